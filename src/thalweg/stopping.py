"""Optional stopping rules, for `minimize(..., stop=[...])`.

A rule is any function of the last two iterates that returns a reason to stop, or None. Slow progress is no proof
of a minimum (NADE starts on a plateau), so these end a run with the status "stopped", which is not a success.
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from thalweg.core.errors import InputError
from thalweg.core.result import Iterate

Rule = Callable[[Iterate, Iterate], str | None]


@dataclass(frozen=True)
class ValueChange:
    """Stop when |J_k - J_{k-1}| < tolerance |J_k| on the training rows."""

    tolerance: float = 1e-3

    def __call__(self, before: Iterate, after: Iterate) -> str | None:
        small = abs(after.record.value - before.record.value) < self.tolerance * abs(after.record.value)
        return f"The objective changed by less than {self.tolerance:g} of itself." if small else None


@dataclass(frozen=True)
class ValidationChange:
    """The same test on the validation loss."""

    tolerance: float = 1e-3

    def __call__(self, before: Iterate, after: Iterate) -> str | None:
        old = before.record.validation
        new = after.record.validation
        if old is None or new is None:
            raise InputError("ValidationChange needs validation data")
        small = abs(new - old) < self.tolerance * abs(new)
        return f"The validation loss changed by less than {self.tolerance:g} of itself." if small else None


@dataclass(frozen=True)
class ParameterChange:
    """Stop when no parameter moved by more than tolerance * max(1, its size)."""

    tolerance: float = 1e-6

    def __call__(self, before: Iterate, after: Iterate) -> str | None:
        small = np.all(np.abs(after.x - before.x) <= self.tolerance * np.maximum(1, np.abs(after.x)))
        return f"No parameter changed by more than {self.tolerance:g}." if small else None


@dataclass(frozen=True)
class Target:
    """Stop when the validation loss or, without one, the objective is at or below `value`."""

    value: float

    def __call__(self, before: Iterate, after: Iterate) -> str | None:
        reached = after.record.value if after.record.validation is None else after.record.validation
        return f"Reached the target of {self.value:g}." if reached <= self.value else None
