"""The table of anomalies."""

from typing import Any

import numpy as np
import polars as pl

from thalweg.data.binary import blocks
from thalweg.data.encoding import Encoded
from thalweg.data.table import Table
from thalweg.queries.anomalies import expectations, surprises
from thalweg.queries.model import TableDensity

MOST_EXPLAINED = 10_000
CELLS_SHOWN = 3
_CLEARLY_ODD = np.log(5)  # the odds against any cell that is named after the first


def ranked_anomalies(model: TableDensity, table: Table, top: int | None, threads: int) -> pl.DataFrame:
    encoded = model.schema.encode(table)
    unseen = np.bincount(encoded.unseen[:, 0], minlength=len(encoded.rows))
    scores = surprises(model.density, encoded.rows, threads) + unseen * model.surprise_of_unseen
    order = np.argsort(-scores, kind="stable")[:top]
    explained = order[: top or MOST_EXPLAINED]
    parts = [
        _odd_cells(model, encoded, explained[block], threads) for block in blocks(len(explained), encoded.rows.columns)
    ]
    columns, expected, probabilities = (np.concatenate(part) for part in zip(*parts, strict=True))
    frame, schema = {"row": order, "surprise": scores[order]}, model.schema
    texts = {
        column: table.column(place).cast(pl.String)
        for column in np.unique(columns[columns >= 0]).tolist()
        if (place := _place(encoded, column)) is not None
    }
    for rank in range(CELLS_SHOWN):
        cells: list[tuple[Any, ...]] = []
        for row, column, level, chance in zip(
            explained.tolist(),
            columns[:, rank].tolist(),
            expected[:, rank].tolist(),
            probabilities[:, rank].tolist(),
            strict=True,
        ):
            if column < 0:
                cells.append((None,) * 4)
            elif column >= len(schema.columns):
                cells.append((table.labels[column - len(schema.columns)], "1", "0", chance))
            else:
                value = texts[column][row].strip() if column in texts else "0"
                cells.append((schema.labels[column], value, schema.columns[column].describe(level), chance))
        cells += [(None,) * 4] * (len(order) - len(explained))
        for name, values in zip(("column", "value", "expected", "probability"), zip(*cells, strict=True), strict=True):
            frame[f"{name}_{rank + 1}"] = pl.Series(values, dtype=pl.Float64 if name == "probability" else pl.String)
    return model.with_ids(table, pl.DataFrame(frame))


def _place(encoded: Encoded, column: int) -> int | None:
    return encoded.places[column] if column < len(encoded.places) else None


def _odd_cells(model: TableDensity, encoded: Encoded, rows: np.ndarray, threads: int) -> tuple[np.ndarray, ...]:
    """For each row: the schema's oddest columns, or -1; the level expected in each; the chance of its own value."""
    found, modelled = expectations(model.density, encoded.rows[rows], threads), np.array(model.schema.modelled)
    oddest = np.argsort(-found.odds, axis=1, kind="stable")[:, :CELLS_SHOWN]
    levels, chances, odds = (
        np.pad(np.take_along_axis(part, oddest, 1), [(0, 0), (0, CELLS_SHOWN - oddest.shape[1])]) for part in found
    )
    columns = np.pad(modelled[oddest], [(0, 0), (0, CELLS_SHOWN - oddest.shape[1])])
    columns[odds <= np.where(np.arange(CELLS_SHOWN), _CLEARLY_ODD, 0)] = -1
    positions, variables = (
        dict(zip(rows.tolist(), range(len(rows)), strict=True)),
        dict(zip(modelled.tolist(), range(len(modelled)), strict=True)),
    )
    for row, column in encoded.unseen[np.isin(encoded.unseen[:, 0], rows)].tolist():  # these come first
        at, column = positions[row], column if column >= 0 else len(model.schema.columns) - 1 - column
        level = found.levels[at, variables[column]] if column in variables else 0
        for part, value in [(columns, column), (levels, level), (chances, np.exp(-model.surprise_of_unseen))]:
            part[at] = [value, *part[at, :-1]]
    return columns, levels, chances
