"""A fitted distribution with its schema: every question asked, and answered, in the terms of the user's table."""

import logging
import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Mapping
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from thalweg.core.errors import InputError
from thalweg.core.storage import Stored
from thalweg.schema.amounts import Amount, Date, Readings
from thalweg.schema.categories import Categorical
from thalweg.schema.columns import Unmodelled
from thalweg.schema.context import Style
from thalweg.schema.decoding import sampled_type
from thalweg.schema.schema import Schema
from thalweg.tables.cells import Cells
from thalweg.tables.conversion import as_polars, with_plain_types
from thalweg.tables.filling import Changes
from thalweg.tables.opening import as_table
from thalweg.tables.series import polars
from thalweg.tables.table import Table

if TYPE_CHECKING:
    import polars as pl

log = logging.getLogger("thalweg")

INTERVAL = (0.05, 0.95)  # of a filled number
QUANTILES = (0.05, 0.25, 0.5, 0.75, 0.95)  # the median, and the central 50% and 90%
CELLS_SHOWN = 3  # of an anomaly
CLEARLY_ODD = math.log(5)  # the log odds against any cell that is named after the first
_FEWEST_ROWS_COUNTED = 100  # or an unseen value would hardly surprise a model of a tiny table


class Scores(NamedTuple):
    log_probs: np.ndarray
    errors: np.ndarray | None  # None if every score is exact; NaN for one that is
    unseen: np.ndarray | None  # how many of each row's values the model never saw, if any row has one
    lines: np.ndarray | None = None

    def columns(self) -> dict[str, np.ndarray]:
        columns = {"log_prob": self.log_probs}
        if self.errors is not None:
            columns |= {"std_error": np.nan_to_num(self.errors), "estimated": ~np.isnan(self.errors)}
        return columns | ({} if self.unseen is None else {"unseen": self.unseen})


class Filling(NamedTuple):
    """What is to be said of one column's filled cells."""

    rows: np.ndarray
    cells: Cells  # blank where a cell is left so
    probabilities: np.ndarray  # NaN for a number
    is_exact: np.ndarray
    interval: tuple[Cells, Cells] | None = None

    def frame(self, name: str) -> "pl.DataFrame":
        pl = polars()
        size = len(self.rows)

        def texts(cells: Cells | None) -> Any:
            objects = [None] * size if cells is None else cells.to_list()
            return pl.Series([None if cell is None else str(cell) for cell in objects], dtype=pl.String)

        low, high = self.interval or (None, None)
        columns = {
            "row": self.rows,
            "column": pl.Series([name] * size, dtype=pl.String),
            "value": texts(self.cells),
            "probability": pl.Series(self.probabilities, nan_to_null=True),
            "estimated": ~self.is_exact,
            "low": texts(low),
            "high": texts(high),
        }
        return pl.DataFrame(columns)


class Imputation(NamedTuple):
    changes: Changes
    listed: Callable[[], "pl.DataFrame"]  # a row for each cell, worked out only if it is wanted
    left_blank: dict[str, int]  # by column, how many cells are blank by design

    def report(self) -> None:
        if self.left_blank:
            counts = ", ".join(f"{count:,} of {name}" for name, count in self.left_blank.items())
            log.warning("Some cells stay blank, since such rows never have them: %s.", counts)


class Conditional(NamedTuple):
    """Of one column, in each row."""

    chances: np.ndarray  # of each of a category's values; or of a number, and then of each word
    mean: np.ndarray | None = None
    quantiles: np.ndarray | None = None  # (quantiles, rows)


class TableModel(ABC):
    density: Any
    schema: Schema

    @abstractmethod
    def stored(self) -> Stored: ...

    @abstractmethod
    def to_device(self, device: str) -> "TableModel": ...

    @abstractmethod
    def scores(self, table: Table, threads: int, scheduler: Any = None) -> Scores: ...

    @abstractmethod
    def samples(
        self, count: int, given: Mapping[Any, Any], complete: bool, rng: np.random.Generator, threads: int
    ) -> Iterator[list[Cells]]:
        """Every column of the source, some rows at a time."""

    @abstractmethod
    def imputation(self, table: Table, threads: int, complete: bool = False) -> Imputation:
        """Unless rows are to be `complete`, a cell that is blank by design is left so."""

    @abstractmethod
    def draws(self, table: Table, count: int, rng: np.random.Generator, threads: int) -> Iterator[Changes]: ...

    @abstractmethod
    def anomalies(self, table: Table, top: int | None, threads: int) -> "pl.DataFrame": ...

    @abstractmethod
    def _conditional(self, table: Table, number: int, threads: int) -> Conditional: ...

    def table(self, X: Any, source: str = "X") -> Table:
        return as_table(X, source, self.schema.names, self.schema.form)

    @property
    def _rows(self) -> int:
        return max(self.schema.rows, _FEWEST_ROWS_COUNTED)

    @property
    def surprise_of_unseen(self) -> float:
        """By the rule of succession, a value never seen in n rows has a chance of 1 / (n + 2)."""
        return math.log(self._rows + 2)

    def modest(self, probabilities: Any, choices: Any) -> Any:
        """For stating: so many rows cannot show that one of so many choices is rarer than if one more row had it."""
        return (self._rows * probabilities + 1 / choices) / (self._rows + 1)

    def _with_unseen(self, scores: Scores, rows: np.ndarray) -> Scores:
        """`rows` has an entry for each value that the model never saw."""
        if not len(rows):
            return scores
        counts = np.bincount(rows, minlength=len(scores.log_probs))
        return scores._replace(log_probs=scores.log_probs - counts * self.surprise_of_unseen, unseen=counts)

    def conditional(self, table: Table, name: Any, threads: int) -> "pl.DataFrame":
        number = self.schema.position(name)
        column = self.schema.columns[number]
        if isinstance(column, Unmodelled):
            raise InputError(f"the column {name!r} is not modelled: it is {column.kind}")
        found = self._conditional(table, number, threads)
        if isinstance(column, Categorical):
            labels = map(column.describe, range(column.size))
            return polars().DataFrame(dict(zip(labels, self.modest(found.chances, column.size).T, strict=True)))
        assert isinstance(column, Amount)
        assert found.quantiles is not None
        labels_of_numbers = ["mean", *(f"{share:.0%}" for share in QUANTILES)]
        columns = {
            label: self._series(number, own)
            for label, own in zip(labels_of_numbers, [found.mean, *found.quantiles], strict=True)
        }
        return polars().DataFrame(columns | dict(zip(column.words, found.chances[:, 1:].T, strict=True)))

    def _series(self, number: int, numbers: Any) -> "pl.Series":
        column = self.schema[number]
        if not isinstance(column, Date):
            return polars().Series(numbers)
        declared = sampled_type(self.schema, number)
        cells = column.cells_of(Readings(np.rint(numbers), np.full(len(numbers), -1)), Style(declared))
        return with_plain_types(as_polars(cells, declared))

    def predictions(self, table: Table, name: Any, threads: int) -> "pl.DataFrame":
        """With the table's ids: the likeliest value and its probability, or the mean and a 90% interval."""
        found = self.conditional(table, name, threads)
        if isinstance(self.schema.columns[self.schema.position(name)], Amount):
            own = {"prediction": found["mean"], "low": found["5%"], "high": found["95%"]}
        else:
            chances = found.to_numpy()
            own = {
                "prediction": polars().Series(found.columns).gather(chances.argmax(axis=1)),
                "probability": chances.max(axis=1),
            }
        ids = self.schema.ids(table, self.schema.places(table, [self.schema.position(name)]))
        return polars().DataFrame(dict(zip(ids, table.frame(ids.values()), strict=True)) | own)

    def _listed(self, table: Table, fillings: Mapping[int, Filling], lines: np.ndarray | None) -> "pl.DataFrame":
        none = Filling(np.empty(0, np.int64), Cells([]), np.empty(0), np.empty(0, bool))
        frames = [fillings[number].frame(self.schema.labels[number]) for number in sorted(fillings)]
        listed = polars().concat([none.frame(""), *frames]).sort("row", maintain_order=True)
        has_numbers = any(isinstance(column, Amount) for column in self.schema.columns) or listed["low"].count()
        return self.with_ids(table, listed if has_numbers else listed.drop("low", "high"), lines)

    def ids(self, table: Table) -> dict[str, int]:
        return self.schema.ids(table, self.schema.places(table))

    def with_ids(self, table: Table, frame: "pl.DataFrame", lines: np.ndarray | None) -> "pl.DataFrame":
        """With the table's ids after the column "row", which says where in the table each row of `frame` is."""
        places = self.ids(table)
        rows = frame["row"].to_numpy()
        found = dict(zip(places, table.frame(places.values(), rows), strict=True))
        own = frame.columns + ([] if lines is None else ["line"])
        added = [column.alias(f"{name} (id)" if name in own else name) for name, column in found.items()]
        if lines is not None:
            added.insert(0, polars().Series("line", lines[rows]))
        return frame.select("row", *added, *frame.columns[1:])
