"""What a source says that a column is."""

from dataclasses import asdict, dataclass, replace
from typing import Any

NUMBERS = ("integer", "float", "decimal")
MOMENTS = ("date", "datetime")
SPANS = ("time", "duration")
FAMILIES = ("untyped", "string", "boolean", *NUMBERS, *MOMENTS, *SPANS, "mixed", "nested")


@dataclass(frozen=True)
class Declared:
    """A column's type in a frame, Parquet, JSON, a workbook or ARFF. Delimited text declares none."""

    family: str = "untyped"
    size: str = ""  # the name of a number's type, such as "Int32"; the unit of a time; or a decimal's "precision,scale"
    zone: str = ""
    pandas: str = ""  # the type's name there, or "interval" for the categories that `pandas.cut` makes
    is_category: bool = False
    categories: tuple[Any, ...] = ()  # in their order, if the source lists them
    is_ordered: bool = False

    def without_categories(self) -> "Declared":
        """For a column that is not modelled: they may be people's names."""
        return Declared(self.family) if self.is_category else self

    def stored(self) -> dict[str, Any]:
        return {name: value for name, value in asdict(self).items() if value != getattr(UNTYPED, name)}

    @classmethod
    def from_stored(cls, stored: dict[str, Any]) -> "Declared":
        found = replace(cls(**stored), categories=tuple(stored.get("categories", ())))
        are_texts = all(isinstance(text, str) for text in (found.size, found.zone, found.pandas))
        are_values = all(isinstance(value, str | int | float) for value in found.categories)
        if found.family not in FAMILIES or not are_texts or not are_values:
            raise ValueError("a column's type is not sound")
        return found


UNTYPED = Declared()
