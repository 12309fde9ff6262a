"""What all estimators share: seeds, saving, and learning online."""

import copy
import logging
import os
import secrets
from abc import ABC, abstractmethod
from inspect import signature
from numbers import Integral
from typing import Any, Self

import numpy as np

from thalweg.core import storage
from thalweg.core.errors import InputError, check_range
from thalweg.core.problem import Meter, Problem
from thalweg.core.protocols import Objective
from thalweg.core.result import Result, Status
from thalweg.core.version import VERSION
from thalweg.driver import minimize
from thalweg.estimators.settings import decode_all, encode_all
from thalweg.methods import Method

log = logging.getLogger("thalweg")

_MOST_HELD_OUT = 100_000  # more would only slow each look at the validation loss
_OF_THE_MACHINE = ("checkpoint", "device", "scheduler")  # a file has no say in where later work is done


def seed_from(random_state: Any) -> int:
    if random_state is None:
        return secrets.randbits(63)
    if isinstance(random_state, np.random.Generator | np.random.RandomState):
        return int.from_bytes(random_state.bytes(7))
    if not isinstance(random_state, Integral) or int(random_state) < 0:
        raise InputError(f"random_state must be None, a generator or a whole number from 0, not {random_state!r}")
    return int(random_state)


def held_out_rows(n_rows: int, fraction: float | None, seed: int) -> tuple[np.ndarray, np.ndarray]:
    """Training and validation rows. By default a tenth, up to 100,000, or a quarter to make 200 rows."""
    if fraction is not None:
        check_range("validation_fraction", fraction, 0, 1)
    usual = min(max(n_rows / 10, min(200, n_rows / 4)), _MOST_HELD_OUT)
    count = usual if fraction is None else fraction * n_rows
    is_held_out = np.zeros(n_rows, bool)
    is_held_out[np.random.default_rng([seed, 2]).permutation(n_rows)[: min(n_rows - 1, max(1, round(count)))]] = True
    return np.flatnonzero(~is_held_out), np.flatnonzero(is_held_out)


def one_more_pass(objective: Objective, method: Method, x: np.ndarray | None, last: Result | None, seed: int) -> Result:
    """An iteration on new rows. A method whose state outlives its rows keeps it, as if never stopped."""
    if last is not None and last.state.method.streams and last.state.method == method:
        method.carry_over(Problem(objective, Meter(), seed), last.state.state)
        result = minimize(objective, max_iterations=1, resume=last)
    else:
        result = minimize(objective, method, x, max_iterations=1, seed=seed)
    if result.status is Status.INTERRUPTED:
        raise KeyboardInterrupt  # the caller's loop must stop too; the model is as it was
    if result.status is Status.DIVERGED:
        raise InputError(f"Training with {result.method} diverged. Give it a smaller step.")
    result.state.history.forget()
    return result


class Estimator(ABC):
    """A dataclass of settings. It comes before scikit-learn's `BaseEstimator` among a public class's bases."""

    @abstractmethod
    def __sklearn_is_fitted__(self) -> bool: ...

    def _require_fit(self) -> None:
        if not self.__sklearn_is_fitted__():
            from sklearn.exceptions import NotFittedError

            raise NotFittedError(f"This {type(self).__name__} instance is not fitted yet. Call 'fit' first.")

    @abstractmethod
    def _stored(self) -> storage.Stored:
        """What was learned."""

    @abstractmethod
    def _restore(self, stored: storage.Stored) -> None: ...

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the model to a safetensors file, replacing any old one whole or not at all. See `thalweg.load`."""
        self._require_fit()
        learned, tensors = self._stored()
        kind = next(base for base in type(self).__mro__ if base.__module__.startswith("thalweg."))
        settings = {
            name: getattr(self, name) for name in sorted(signature(kind).parameters) if name not in _OF_THE_MACHINE
        }
        about = {"model": kind.__name__, "settings": encode_all(settings), "version": VERSION}
        storage.write(path, storage.Stored(about | learned, tensors))

    @classmethod
    def from_stored(cls, stored: storage.Stored) -> Self:
        settings = decode_all(stored.description["settings"])
        estimator = cls(**{name: value for name, value in settings.items() if name not in _OF_THE_MACHINE})
        estimator._restore(stored)
        return estimator

    def __sklearn_clone__(self) -> Self:
        """A Dask client cannot be copied, so clones share it."""
        unshared = copy.copy(self)
        shared = {"scheduler": vars(self)["scheduler"]} if "scheduler" in vars(self) else {}
        vars(unshared).update(dict.fromkeys(shared))
        cloned = super(Estimator, unshared).__sklearn_clone__()  # type: ignore[misc]
        return cloned.set_params(**shared)

    def __getstate__(self) -> dict[str, Any]:
        state = dict(super().__getstate__())  # type: ignore[call-overload]
        if hasattr(state.get("scheduler"), "scheduler"):
            state["scheduler"] = state["scheduler"].scheduler.address
        return state

    def _names(self) -> tuple[str, ...] | None:
        return tuple(self.feature_names_in_) if hasattr(self, "feature_names_in_") else None

    def _set_columns(self, count: int, names: Any) -> None:
        self.n_features_in_ = count
        self.__dict__.pop("feature_names_in_", None)
        if names:
            self.feature_names_in_ = np.array(names, object)
