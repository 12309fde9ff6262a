"""What every rule offers."""

import math
from abc import ABC, abstractmethod
from dataclasses import asdict, dataclass, field
from typing import Any, Self

import numpy as np

from thalweg.rules.measures import Limits, Measures
from thalweg.schema.values import Values

FEWEST_EXPECTED_BREACHES = 20  # were the columns independent; a rule with fewer may hold by chance
_MOST_SHARE_OF_EXCEPTIONS = 0.01  # real tables have mistakes; a rule that more rows break is only a tendency


def most_exceptions(rows: int) -> int:
    """Of so many rows, how many may break a rule."""
    return math.ceil(_MOST_SHARE_OF_EXCEPTIONS * rows)


def is_evident(expected_breaches: Any, exceptions: Any) -> Any:
    """Each exception calls for as much evidence again. Takes numbers or arrays."""
    return expected_breaches >= FEWEST_EXPECTED_BREACHES * (1 + exceptions)


@dataclass(frozen=True)
class Rule(ABC):
    columns: tuple[int, ...]  # by position among those that the schema uses; the one to draw last comes last
    exceptions: int = field(default=0, kw_only=True)  # the training rows that break it

    @abstractmethod
    def limit(self, limits: Limits, column: int, values: Values, measures: Measures) -> None:
        """Narrow the limits on one of its columns, going by the others' cells that are known."""

    @abstractmethod
    def is_broken(self, values: Values, measures: Measures) -> np.ndarray:
        """By each row. An unknown cell breaks nothing."""

    @abstractmethod
    def describe(self, measures: Measures) -> str: ...

    def stored(self) -> dict[str, Any]:
        return asdict(self) | {"class": type(self).__name__}

    @classmethod
    def from_stored(cls, stored: dict[str, Any]) -> Self:
        def frozen(value: Any) -> Any:
            return tuple(map(frozen, value)) if isinstance(value, list) else value

        return cls(**{name: frozen(value) for name, value in stored.items() if name != "class"})
