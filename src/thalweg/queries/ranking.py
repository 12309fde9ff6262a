"""The table of anomalies."""

from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from thalweg.densities import Density
from thalweg.queries.anomalies import FILLINGS_TO_EXAMINE, Expectations, expectations, log_odds_of_a_fault, surprises
from thalweg.queries.model import CELLS_SHOWN, CLEARLY_ODD, TableModel
from thalweg.rows.packed import BitRows, blocks
from thalweg.schema.encoding import Encoded, encode
from thalweg.tables.series import as_text, polars
from thalweg.tables.table import Table

if TYPE_CHECKING:
    import polars as pl

_CYCLES_TO_EXAMINE = 1e11  # about ten seconds
_FEWEST_EXAMINED = 1000  # however costly the model; a user may read that many
_MOST_EXAMINED = 50_000  # a mistake further down the list is seldom found
_CYCLES_FOR_A_GUESS = 300  # for each bit
_NO_CELL = -1  # in place of a column


class _OddCells(NamedTuple):
    """Each is (rows, CELLS_SHOWN), with the oddest first."""

    columns: np.ndarray  # of the schema; an item that it lacks is numbered past them, by its place in the table
    levels: np.ndarray  # that were expected
    chances: np.ndarray  # of the cells' own values


def ranked_anomalies(
    model: TableModel, density: Density, table: Table, top: int | None, threads: int
) -> "pl.DataFrame":
    """Examining a row costs as much as scoring dozens, so in a long table only the most surprising are."""
    encoded = encode(model.schema, table)
    unseen = np.bincount(encoded.unseen[:, 0], minlength=len(encoded.rows))
    surprise = surprises(density, encoded.rows, threads) + unseen * model.surprise_of_unseen
    count = max(top or 0, _affordable_rows(density, encoded.rows))
    examined, others = np.split(np.argsort(-surprise, kind="stable"), [count])

    # If all are to be shown, the work of scoring a row also explains it.
    odds, parts = [], []
    for rows in _in_blocks(examined, density):
        found = expectations(density, encoded.rows[rows], threads) if top is None else None
        odds.append(log_odds_of_a_fault(density, encoded.rows[rows], found, threads))
        if found is not None:
            parts.append(_odd_cells(model, encoded, rows, found))
    odds_of_the_unseen = unseen[examined] * np.exp(model.surprise_of_unseen) / len(density.variables)
    surprise_by_cell = surprise[examined] / len(density.variables)
    scores = np.log(np.exp(np.concatenate(odds)) + odds_of_the_unseen) + surprise_by_cell
    order = np.argsort(-scores, kind="stable")[:top]
    shown = examined[order]

    if top is None:
        cells = _OddCells(*(part[order] for part in _joined(parts)))
    else:
        cells = _explained(model, density, encoded, shown, threads)
    ranked = {"row": shown, "score": scores[order], "surprise": surprise[shown]}
    frame = polars().DataFrame(ranked | _in_words(model, table, encoded, shown, cells))
    if top is None:
        rest = polars().DataFrame({"row": others, "surprise": surprise[others]})
        frame = polars().concat([frame, rest], how="diagonal")
    return model.with_ids(table, frame, encoded.lines)


def _affordable_rows(density: Density, rows: BitRows) -> int:
    _, fold_density = next(density.out_of_fold(rows[:1]))
    cost = fold_density.cost * fold_density.changes_to_try + _CYCLES_FOR_A_GUESS * fold_density.n_bits
    cost *= 1 + FILLINGS_TO_EXAMINE * len(rows.incomplete()) / len(rows)
    return int(np.clip(_CYCLES_TO_EXAMINE / cost, _FEWEST_EXAMINED, _MOST_EXAMINED))


def _in_blocks(rows: np.ndarray, density: Density) -> list[np.ndarray]:
    return [rows[block] for block in blocks(len(rows), density.n_bits)]


def _joined(parts: list[_OddCells]) -> _OddCells:
    return _OddCells(*map(np.concatenate, zip(*parts, strict=True)))


def _explained(model: TableModel, density: Density, encoded: Encoded, rows: np.ndarray, threads: int) -> _OddCells:
    parts = []
    for some in _in_blocks(rows, density):
        parts.append(_odd_cells(model, encoded, some, expectations(density, encoded.rows[some], threads)))
    return _joined(parts)


def _odd_cells(model: TableModel, encoded: Encoded, rows: np.ndarray, found: Expectations) -> _OddCells:
    oddest = np.argsort(-found.odds, axis=1, kind="stable")[:, :CELLS_SHOWN]
    padding = [(0, 0), (0, CELLS_SHOWN - oddest.shape[1])]  # for a table of very few columns

    def of_the_oddest(by_variable: np.ndarray) -> np.ndarray:
        return np.pad(np.take_along_axis(by_variable, oddest, axis=1), padding)

    columns = np.pad(np.array(model.schema.modelled)[oddest], padding)
    least_odds = np.full(CELLS_SHOWN, CLEARLY_ODD)
    least_odds[0] = 0  # the oddest cell is shown if any other value is likelier
    columns[of_the_oddest(found.odds) <= least_odds] = _NO_CELL
    cells = _OddCells(columns, of_the_oddest(found.levels), of_the_oddest(found.probabilities))
    _put_unseen_first(model, encoded, rows, found, cells)
    return cells


def _put_unseen_first(
    model: TableModel, encoded: Encoded, rows: np.ndarray, found: Expectations, cells: _OddCells
) -> None:
    positions = {row: position for position, row in enumerate(rows.tolist())}
    variables = {column: variable for variable, column in enumerate(model.schema.modelled)}
    chance = np.exp(-model.surprise_of_unseen)
    for row, column in encoded.unseen[np.isin(encoded.unseen[:, 0], rows)].tolist():
        position = positions[row]
        if column < 0:
            column = len(model.schema.columns) - 1 - column
        level = found.levels[position, variables[column]] if column in variables else 0
        for part, value in zip(cells, (column, level, chance), strict=True):
            part[position] = [value, *part[position, :-1]]


def _in_words(
    model: TableModel, table: Table, encoded: Encoded, rows: np.ndarray, cells: _OddCells
) -> dict[str, "pl.Series"]:
    schema = model.schema
    width = len(schema.columns)
    named = [column for column in np.unique(cells.columns).tolist() if 0 <= column < width]
    places = {column: place for column in named if (place := encoded.places[column]) is not None}
    texts = dict(zip(places, map(as_text, table.frame(places.values(), rows)), strict=True))

    def words(position: int, column: int, level: int, chance: float) -> tuple[Any, ...]:
        """The column's name, the cell's value, the value expected, and the chance of its own."""
        if column == _NO_CELL:
            return None, None, None, None
        if column >= width:  # an item that no training row had
            return table.labels[column - width], "1", "0", chance
        value = texts[column][position] if column in texts else "0"
        expected = schema[column].describe(level)
        return schema.labels[column], value and value.strip(), expected, model.modest(chance, schema[column].size)

    frame = {}
    for rank in range(CELLS_SHOWN):
        by_row = map(words, range(len(rows)), *(part[:, rank].tolist() for part in cells))
        names, values, expected, chances = zip(*by_row, strict=True)
        frame[f"column_{rank + 1}"] = polars().Series(names, dtype=str)
        frame[f"value_{rank + 1}"] = polars().Series(values, dtype=str)
        frame[f"expected_{rank + 1}"] = polars().Series(expected, dtype=str)
        frame[f"probability_{rank + 1}"] = polars().Series(chances, dtype=float)
    return frame
