"""A method in a form that is the same in every process, and changes with any of a user's code that it reaches."""

import inspect
import sysconfig
from contextlib import suppress
from types import CodeType, FunctionType
from typing import Any

import joblib
import numpy as np

from thalweg.methods.base import Method

_LIBRARY_FOLDERS = tuple({sysconfig.get_path(name) for name in ("stdlib", "purelib", "platlib")})
_CONSTANTS = (bool, int, float, complex, str, bytes, tuple, np.generic, np.ndarray)  # lists and dicts hold results too


def described(thing: Any) -> Any:
    if isinstance(thing, Method):
        settings = {name: described(value) for name, value in vars(thing).items()}
        return [type(thing).__qualname__, _code_of(type(thing), set()), settings]
    if callable(thing):
        with suppress(Exception):  # a schedule is known by its values
            return np.asarray(thing(np.geomspace(1e-3, 1e5, 200)), float).tolist()
        return _code_of(thing, set()) or repr(thing)
    return joblib.hash(thing) if isinstance(thing, np.ndarray) else repr(thing)


def _is_the_users(thing: Any) -> bool:
    module = thing if inspect.ismodule(thing) else inspect.getmodule(thing)
    name = getattr(thing, "__module__", None) or thing.__name__
    is_installed = (getattr(module, "__file__", None) or "").startswith(_LIBRARY_FOLDERS)
    return not is_installed and name.partition(".")[0] not in ("thalweg", "builtins")


def _code_of(thing: Any, seen: set[int]) -> list[Any]:
    if isinstance(thing, _CONSTANTS):
        return [_code_of(part, seen) for part in thing] if isinstance(thing, tuple) else [joblib.hash(thing)]
    thing = thing.fget if isinstance(thing, property) else getattr(thing, "__wrapped__", thing)
    if id(thing) in seen or not isinstance(thing, type | FunctionType) or not _is_the_users(thing):
        return []
    seen.add(id(thing))
    if isinstance(thing, type):
        members = [member for name, member in vars(thing).items() if name[:2] != "__" or name == "__call__"]
        return [code for part in [*members, *thing.__bases__] if (code := _code_of(part, seen))]
    names = _names_in(thing.__code__)
    reached = [thing.__globals__.get(name) for name in names]
    reached += [cell.cell_contents for cell in thing.__closure__ or ()] + [*(thing.__defaults__ or ())]
    modules = [own for own in reached if inspect.ismodule(own) and _is_the_users(own)]
    reached += [getattr(module, name, None) for module in modules for name in names]
    return [_instructions(thing.__code__), *(_code_of(own, seen) for own in reached)]


def _names_in(code: CodeType) -> list[str]:
    return [*code.co_names, *(name for own in code.co_consts if inspect.iscode(own) for name in _names_in(own))]


def _instructions(code: CodeType) -> list[Any]:
    constants = [_instructions(own) if inspect.iscode(own) else joblib.hash(own) for own in code.co_consts]
    return [code.co_code.hex(), code.co_names, constants]
