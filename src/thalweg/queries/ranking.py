"""The table of anomalies."""

from typing import TYPE_CHECKING, Any

import numpy as np

from thalweg.densities import Density
from thalweg.queries.anomalies import FILLINGS_TO_EXAMINE, Expectations, expectations, log_odds_of_a_fault, surprises
from thalweg.queries.model import CELLS_SHOWN, CLEARLY_ODD, TableModel
from thalweg.rows.packed import blocks
from thalweg.schema.encoding import Encoded, encode
from thalweg.tables.series import as_text, polars
from thalweg.tables.table import Table

if TYPE_CHECKING:
    import polars as pl

_CYCLES_TO_EXAMINE = 1e11
_FEWEST_EXAMINED = 1000
_MOST_EXAMINED = 50_000
_CYCLES_FOR_A_GUESS = 300


def ranked_anomalies(
    model: TableModel, density: Density, table: Table, top: int | None, threads: int
) -> "pl.DataFrame":
    """Examining a row costs as much as scoring dozens, so in a long table only the most surprising are."""
    encoded = encode(model.schema, table)
    unseen = np.bincount(encoded.unseen[:, 0], minlength=len(encoded.rows))
    surprise = surprises(density, encoded.rows, threads) + unseen * model.surprise_of_unseen
    fold_density = next(density.out_of_fold(encoded.rows[:1]))[1]
    cost = fold_density.cost * fold_density.changes_to_try + _CYCLES_FOR_A_GUESS * fold_density.n_bits
    cost *= 1 + FILLINGS_TO_EXAMINE * len(encoded.rows.incomplete()) / len(encoded.rows)
    count = max(top or 0, int(np.clip(_CYCLES_TO_EXAMINE / cost, _FEWEST_EXAMINED, _MOST_EXAMINED)))
    examined, others = np.split(np.argsort(-surprise, kind="stable"), [count])

    def examine(rows: np.ndarray, score: bool, explain: bool) -> list[np.ndarray]:
        parts = []
        for some in (rows[block] for block in blocks(len(rows), density.n_bits)):
            found = expectations(density, encoded.rows[some], threads) if explain else None
            odds = [log_odds_of_a_fault(density, encoded.rows[some], found, threads)] if score else []
            parts.append([*odds, *(_odd_cells(model, encoded, some, found) if found else ())])
        return [np.concatenate(part) for part in zip(*parts, strict=True)]

    odds, *cells = examine(examined, score=True, explain=top is None)
    strange = unseen[examined] * np.exp(model.surprise_of_unseen) / len(density.variables)
    scores = np.log(np.exp(odds) + strange) + surprise[examined] / len(density.variables)
    order = np.argsort(-scores, kind="stable")[:top]
    cells = [part[order] for part in cells] or examine(examined[order], score=False, explain=True)
    ranked = {"row": (rows := examined[order]), "score": scores[order], "surprise": surprise[rows]}
    frame = polars().DataFrame(ranked | _in_words(model, table, encoded, rows, *cells))
    rest = polars().DataFrame({"row": others, "surprise": surprise[others]})
    return model.with_ids(table, frame if top else polars().concat([frame, rest], how="diagonal"), encoded.lines)


def _odd_cells(model: TableModel, encoded: Encoded, rows: np.ndarray, found: Expectations) -> tuple[np.ndarray, ...]:
    """For each row: the oddest columns, or -1; the level expected in each; and the chance of its own value.

    An item that the schema lacks is numbered past the schema's columns, by its place in the table.
    """
    modelled = model.schema.modelled
    oddest = np.argsort(-found.odds, axis=1, kind="stable")[:, :CELLS_SHOWN]
    chosen = [np.array(modelled)[oddest], *(np.take_along_axis(part, oddest, 1) for part in found)]
    columns, levels, chances, odds = (np.pad(part, [(0, 0), (0, CELLS_SHOWN - oddest.shape[1])]) for part in chosen)
    columns[odds <= np.where(np.arange(CELLS_SHOWN), CLEARLY_ODD, 0)] = -1
    positions, variables = ({key: place for place, key in enumerate(keys)} for keys in (rows.tolist(), modelled))
    for row, column in encoded.unseen[np.isin(encoded.unseen[:, 0], rows)].tolist():  # these come first
        at = positions[row]
        column = column if column >= 0 else len(model.schema.columns) - 1 - column
        level = found.levels[at, variables[column]] if column in variables else 0
        for part, value in [(columns, column), (levels, level), (chances, np.exp(-model.surprise_of_unseen))]:
            part[at] = [value, *part[at, :-1]]
    return columns, levels, chances


def _in_words(
    model: TableModel, table: Table, encoded: Encoded, rows: np.ndarray, *cells: np.ndarray
) -> dict[str, "pl.Series"]:
    schema = model.schema
    shown = np.unique(cells[0][(cells[0] >= 0) & (cells[0] < len(model.schema.columns))])
    places = {column: place for column in shown.tolist() if (place := encoded.places[column]) is not None}
    texts = dict(zip(places, map(as_text, table.frame(places.values(), rows)), strict=True))

    def words(position: int, column: int, level: int, chance: float) -> tuple[Any, ...]:
        if column < 0:
            return (None,) * 4
        if column >= len(schema.columns):
            return table.labels[column - len(schema.columns)], "1", "0", chance
        value = texts[column][position] if column in texts else "0"
        return (
            schema.labels[column],
            value and value.strip(),
            schema[column].describe(level),
            model.modest(chance, schema[column].size),
        )

    frame = {}
    for rank in range(CELLS_SHOWN):
        found = map(words, range(len(rows)), *(part[:, rank].tolist() for part in cells))
        for name, values in zip(("column", "value", "expected", "probability"), zip(*found, strict=True), strict=True):
            frame[f"{name}_{rank + 1}"] = polars().Series(values, dtype=float if name == "probability" else str)
    return frame
