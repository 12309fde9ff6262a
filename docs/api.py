"""Print the API reference, from the docstrings."""

import inspect
import textwrap
from importlib import import_module

import thalweg as tw


def signature(thing):
    shown, marked = [], False
    for parameter in inspect.signature(thing).parameters.values():
        marked |= parameter.kind is parameter.VAR_POSITIONAL
        if parameter.kind is parameter.KEYWORD_ONLY and not marked:
            shown, marked = [*shown, "*"], True
        stars = {parameter.VAR_POSITIONAL: "*", parameter.VAR_KEYWORD: "**"}.get(parameter.kind, "")
        default = getattr(parameter.default, "__name__", repr(parameter.default))
        shown += [stars + parameter.name + f"={default}" * (parameter.default is not parameter.empty)] * (
            parameter.name != "self"
        )
    return ", ".join(shown)


def block(name, thing):
    call = (
        name if inspect.isabstract(thing) or name in ("tw.Status", "tw.InputError") else f"{name}({signature(thing)})"
    )
    head = textwrap.fill(call, 116, subsequent_indent="        ")
    return f"```text\n{head}\n\n{textwrap.indent(inspect.cleandoc(thing.__doc__), '    ')}\n```\n"


def describe(name, thing, described):
    print(f"### `{name}`\n\n{block(name, thing)}")
    is_method = inspect.isclass(thing) and issubclass(thing, tw.methods.Method) and thing is not tw.methods.Method
    for member, function in (
        inspect.getmembers(thing, inspect.isfunction) if inspect.isclass(thing) and not is_method else ()
    ):
        if (
            not member.startswith("_")
            and function.__doc__
            and function.__module__.startswith("thalweg")
            and function not in described
        ):
            described.add(function)
            print(block(f".{member}", function))


if __name__ == "__main__":
    print("# API reference\n\nBuilt from the docstrings. A method that classes share is under the first of them.\n")
    first, described = ["NADE", "minimize", "Objective"], set()
    modules = {
        "tw": [*first, *(name for name in tw.__all__ if name not in first and not inspect.ismodule(getattr(tw, name)))],
        "tw.datasets": ["load"],
        "tw.objectives": tw.objectives.__all__,
        "tw.methods": [name for name in tw.methods.__all__ if name not in ("CATALOGUE", "schedules")],
        "tw.methods.schedules": ["Constant", "Cosine", "HoldThenDecay", "InverseTime"],
        "tw.stopping": ["ParameterChange", "Target", "ValidationChange", "ValueChange"],
        "thalweg.scipy": ["minimize", "method"],
        "thalweg.torch": ["Optimizer"],
    }
    for prefix, names in modules.items():
        print(f"## `{prefix}`\n")
        module = import_module(prefix.replace("tw", "thalweg", 1))
        for name in names:
            describe(f"{prefix}.{name}", getattr(module, name), described)
