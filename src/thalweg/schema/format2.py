"""Schemas from model files of format 2, which read and answer as they did."""

from dataclasses import dataclass
from itertools import product
from typing import Any

import numpy as np

from thalweg.schema.amounts import Amount
from thalweg.tables.declared import Declared

_LONGEST_MARK_IN_EVERY_CASE = 6  # each letter doubles the spellings


@dataclass(frozen=True, kw_only=True)
class Binned(Amount):
    """Numbers of which only each bin's least, middle and greatest are known."""

    lows: tuple[float, ...]
    middles: tuple[float, ...]
    highs: tuple[float, ...]

    def within(self, bins: np.ndarray, positions: np.ndarray | None) -> np.ndarray:
        if positions is None:
            return np.array(self.middles, float)[bins]
        half = 0.4999 * 10.0**-self.decimals
        lows = np.array(self.lows)[bins]
        highs = np.array(self.highs)[bins]
        return np.round(lows - half + positions * (highs - lows + 2 * half), self.decimals).clip(lows, highs)

    def extent(self, level: int) -> tuple[float, float]:
        return self.lows[level], self.highs[level]

    def text_of(self, number: float) -> str:
        return f"{number:g}"

    def is_sound(self) -> bool:
        numbers = np.array([self.lows, self.middles, self.highs], float)
        return super().is_sound() and numbers.shape == (3, self.bins) and bool(np.isfinite(numbers).all())


def migrated(schema: dict[str, Any]) -> dict[str, Any]:
    """In the present format."""
    columns = schema["columns"] and [column and _column(column, schema["form"]) for column in schema["columns"]]
    marks = [variant for mark in schema["missing"] for variant in _letter_cases(str(mark))]
    return schema | {"columns": columns, "missing": list(dict.fromkeys(marks))}


def _letter_cases(mark: str) -> list[str]:
    """Marks matched in any letter case then."""
    if len(mark) > _LONGEST_MARK_IN_EVERY_CASE:
        return [mark, mark.lower(), mark.upper(), mark.title(), mark.capitalize()]
    return [mark, *map("".join, product(*({letter.lower(), letter.upper()} for letter in mark)))]


def _column(old: dict[str, Any], form: str) -> dict[str, Any]:
    common = {"missing": old["missing"], "type": _declared(old, form).stored()}
    if old["kind"] in ("id", "ignored"):
        return common | {"class": "Identifier" if old["kind"] == "id" else "Ignored"}
    if old["kind"] != "numeric":
        return common | {
            "class": {"binary": "Binary", "categorical": "Categorical"}[old["kind"]],
            "levels": old["levels"],
        }
    lows = np.array(old["lows"], float)
    highs = np.array(old["highs"], float)
    span = highs[-1] - lows[0]
    edges = [np.nextafter(lows[0] - span, -np.inf), *(highs[:-1] / 2 + lows[1:] / 2), highs[-1] + span]
    bins = {"lows": lows.tolist(), "middles": old["levels"], "highs": highs.tolist(), "edges": np.array(edges).tolist()}
    return common | bins | {"class": "Binned", "decimals": old["decimals"]}


def _declared(old: dict[str, Any], form: str) -> Declared:
    name = old.get("type", "")
    if name in ("category", "ordered"):
        categories = tuple(old.get("categories", ()))
        family = "string" if all(isinstance(category, str) for category in categories) else "mixed"
        return Declared(family, is_category=True, categories=categories, is_ordered=name == "ordered")
    if name in ("s", "ms", "us", "ns"):
        return Declared("datetime", name, pandas=f"datetime64[{name}]" if form == "pandas" else "")
    return Declared("date" if name == "date" else "untyped")
