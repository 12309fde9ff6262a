"""What every kind of column offers, and the two kinds that are not modelled."""

from abc import ABC, abstractmethod
from dataclasses import dataclass, fields
from typing import Any, ClassVar, Self

import numpy as np

from thalweg.kernels.levels import ABSENT, UNSEEN
from thalweg.schema.context import Context, Style
from thalweg.tables.cells import Cells
from thalweg.tables.declared import NUMBERS, UNTYPED, Declared

__all__ = ["ABSENT", "UNSEEN", "Column", "Identifier", "Ignored", "Modelled", "Unmodelled"]


@dataclass(frozen=True, kw_only=True)
class Column(ABC):
    kind: ClassVar[str]
    missing: int = 0  # how many cells were, in training
    type: Declared = UNTYPED

    @property
    def size(self) -> int:
        """How many levels it has."""
        return 0

    @abstractmethod
    def summary(self) -> str: ...

    def is_sound(self) -> bool:
        """Whether what a file holds can be used."""
        return True

    def stored(self) -> dict[str, Any]:
        own = {field.name: getattr(self, field.name) for field in fields(self)}
        return own | {"class": type(self).__name__, "type": self.type.stored()}

    @classmethod
    def from_stored(cls, stored: dict[str, Any]) -> Self:
        """Raises ValueError, TypeError or KeyError if it is not sound."""
        own: dict[str, Any] = {
            name: tuple(value) if isinstance(value, list) else value for name, value in stored.items()
        }
        del own["class"]
        own |= {"type": Declared.from_stored(stored["type"]), "missing": int(stored["missing"])}
        column = cls(**own)
        if not column.is_sound():
            raise ValueError("a column of the schema is not sound")
        return column


@dataclass(frozen=True, kw_only=True)
class Modelled(Column):
    """A column whose cells a model knows as levels: its values, or bins of them."""

    @abstractmethod
    def encode(self, cells: Cells, context: Context) -> np.ndarray:
        """Each cell's level, `ABSENT` or `UNSEEN`."""

    @abstractmethod
    def decode(self, levels: np.ndarray, rng: np.random.Generator | None, style: Style) -> Cells:
        """A value for each level, or a blank for `ABSENT`. From a bin it is drawn or, without `rng`, the median."""

    @abstractmethod
    def describe(self, level: int) -> str: ...


@dataclass(frozen=True, kw_only=True)
class Unmodelled(Column):
    reason: str = ""

    def summary(self) -> str:
        return self.reason

    def is_sound(self) -> bool:
        return isinstance(self.reason, str)

    @abstractmethod
    def made_up(self, rows: range) -> Cells:
        """Its cells in these rows of a sample."""


@dataclass(frozen=True, kw_only=True)
class Ignored(Unmodelled):
    kind: ClassVar[str] = "ignored"

    def made_up(self, rows: range) -> Cells:
        return Cells([None], np.zeros(len(rows), np.uint8))


@dataclass(frozen=True, kw_only=True)
class Identifier(Unmodelled):
    """It is copied to a question's answers, to show which row each is about."""

    kind: ClassVar[str] = "id"
    first_free: int | None = None  # a round number from which no real id follows; None if the ids are not numbers

    def is_sound(self) -> bool:
        return super().is_sound() and (self.first_free is None or 0 <= int(self.first_free) < 2**62)

    def made_up(self, rows: range) -> Cells:
        if self.first_free is not None and self.type.family in (*NUMBERS, "untyped"):
            return Cells(np.arange(rows.start, rows.stop) + int(self.first_free))
        return Cells([f"synthetic-{row + 1}" for row in rows])
