"""The table of anomalies, from what the networks and the rules found."""

from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from thalweg.densities.base import log_sum
from thalweg.queries.model import CELLS_SHOWN, CLEARLY_ODD, TableModel
from thalweg.queries.orderless.anomalies import Findings
from thalweg.rules.rulebook import Rulebook
from thalweg.schema.amounts import Amount
from thalweg.schema.columns import Modelled
from thalweg.schema.values import Values
from thalweg.tables.series import as_text, polars
from thalweg.tables.table import Table

if TYPE_CHECKING:
    import polars as pl


class Examination(NamedTuple):
    """Of a table's most surprising rows."""

    rows: np.ndarray
    is_unseen: np.ndarray  # (rows, columns)
    is_broken: np.ndarray  # (rules, rows)
    found: Findings


def ranked(
    model: TableModel,
    rules: Rulebook,
    table: Table,
    places: list[int | None],
    seen: Examination,
    surprise: np.ndarray,
    top: int | None,
) -> "pl.DataFrame":
    """`surprise` covers all the table's rows."""
    odds = np.where(seen.is_unseen, model.surprise_of_unseen, seen.found.odds)
    for rule, is_broken in zip(rules.rules, seen.is_broken, strict=True):
        odds[np.ix_(is_broken, rule.columns)] += model.surprise_of_unseen - np.log(1 + rule.exceptions)
    stand_ins = [_odds_of_a_missing_cell(own) for own in seen.found.odds.T]
    scores = log_sum(np.where(np.isinf(odds), stand_ins, odds), axis=1) - np.log(odds.shape[1])
    order = np.argsort(-scores, kind="stable")[:top]
    rows = seen.rows[order]
    pl = polars()
    columns = {"row": rows, "score": scores[order], "surprise": surprise[rows]}
    columns |= _in_words(model, table, places, seen, odds, order)
    if rules.rules:
        first = np.where(seen.is_broken.any(axis=0), seen.is_broken.argmax(axis=0), len(rules.rules))
        columns["broken_rule"] = pl.Series([*rules.descriptions(), None], dtype=pl.String).gather(first[order])
    others = np.setdiff1d(np.arange(len(surprise) if top is None else 0), seen.rows)
    others = others[np.argsort(-surprise[others], kind="stable")]
    unexamined = pl.DataFrame({"row": others, "surprise": surprise[others]})
    return pl.concat([pl.DataFrame(columns), unexamined], how="diagonal")


def _odds_of_a_missing_cell(odds: np.ndarray) -> float:
    """The column's lower quartile: with less to vouch for them, the row's other cells already seem more suspect."""
    known = odds[np.isfinite(odds)]
    return float(np.quantile(known, 0.25)) if len(known) else 0.0


def _in_words(
    model: TableModel, table: Table, places: list[int | None], seen: Examination, odds: np.ndarray, order: np.ndarray
) -> dict[str, "pl.Series"]:
    schema = model.schema
    pl = polars()
    oddest = np.argsort(-odds[order], axis=1, kind="stable")[:, :CELLS_SHOWN]
    is_odd = np.take_along_axis(odds[order], oddest, axis=1) > np.where(np.arange(oddest.shape[1]), CLEARLY_ODD, 0)
    shown = np.unique(oddest[is_odd]).tolist()
    own_cells = table.frame([places[schema.used[position]] or 0 for position in shown], seen.rows[order])
    words = np.full((4, len(order), CELLS_SHOWN), None, object)
    labels, values, expected, probabilities = words
    for position, cells in zip(shown, own_cells, strict=True):
        column = schema[schema.used[position]]
        at, rank = np.nonzero(is_odd & (oddest == position))
        chances = np.where(seen.is_unseen[order[at], position], 0, seen.found.probabilities[order[at], position])
        labels[at, rank] = schema.labels[schema.used[position]]
        values[at, rank] = as_text(cells.gather(at)).str.strip_chars().to_list()
        expected[at, rank] = _expected_texts(column, seen.found.expected.taken(order[at]), position)
        probabilities[at, rank] = model.modest(chances, column.size)
    names = {"column": pl.String, "value": pl.String, "expected": pl.String, "probability": pl.Float64}
    return {
        f"{name}_{rank + 1}": pl.Series(own[:, rank].tolist(), dtype=dtype)
        for rank in range(CELLS_SHOWN)
        for (name, dtype), own in zip(names.items(), words, strict=True)
    }


def _expected_texts(column: Modelled, expected: Values, position: int) -> list[str]:
    if not isinstance(column, Amount):
        return [column.describe(int(level)) for level in expected.plain(position)]
    cells = zip(expected.states[:, position].tolist(), expected.numbers[:, position].tolist(), strict=True)
    return [column.words[state - 1] if state else column.text_of(number) for state, number in cells]
