"""Checking synthetic rows against real ones that their model never saw."""

from typing import Any

import numpy as np
from sklearn.base import clone

from thalweg.core.errors import InputError
from thalweg.core.result import Status
from thalweg.estimators.base import held_out_rows, seed_from
from thalweg.estimators.public import NADE
from thalweg.kernels.bits import hash_rows
from thalweg.schema.amounts import Amount
from thalweg.schema.columns import UNSEEN, Unmodelled
from thalweg.schema.encoding import encode
from thalweg.schema.inference import infer_schema
from thalweg.schema.schema import Schema
from thalweg.schema.values import ValueReader, Values
from thalweg.synthetic.columns import distribution
from thalweg.synthetic.detection import detect
from thalweg.synthetic.likeness import MOST_ROWS_TO_PAIR, moments, nearest_distances
from thalweg.synthetic.outcome import SyntheticCheck
from thalweg.tables.opening import as_table
from thalweg.tables.table import Table

_SHARE_HELD_OUT = 0.2  # leaves the model most of its rows
_FEWEST_ROWS = 10  # so that two are held out
# Of each sort; the AUC is then good to 0.01.
_MOST_ROWS_TO_DETECT = 10_000
_MOST_CELLS_TO_DETECT = 2_000_000
_COMPARED = ("synthetic", "held-out")


def check_synthetic(synthetic: Any, train: Any, held_out: Any, *, schema: Schema | None = None) -> SyntheticCheck:
    """Compare synthetic rows, from any source, with held-out rows, and look for copies of the training rows.

    Each is a table or a file. `schema` is by default inferred from `train`. This is no guarantee of privacy.
    """
    train = as_table(train, "train")
    schema = schema or infer_schema(train)
    given = {"synthetic": synthetic, "training": train, "held-out": held_out}
    tables = {kind: as_table(X, kind, schema.names, schema.form) for kind, X in given.items()}
    rows = {kind: encode(schema, table).rows for kind, table in tables.items()}
    values = {kind: _some_values(schema, tables[kind], len(rows[kind])) for kind in _COMPARED}
    distances = {kind: nearest_distances(rows[kind], rows["training"], schema.variables) for kind in _COMPARED}
    detection = detect(*(np.where(own.states == UNSEEN, UNSEEN, own.plain()) for own in values.values()))
    names = [schema.labels[number] for number in schema.used]
    return SyntheticCheck(
        *moments(rows, schema),
        distances=distances,
        rows={kind: len(own) for kind, own in rows.items()},
        detection_auc=detection.auc,
        detection_error=detection.error,
        give_aways={names[position]: loss for position, loss in detection.give_aways.items()},
        columns={names[p]: distribution(schema[number], p, values) for p, number in enumerate(schema.used)},
        copies=_shares_of_copies(schema, train, values, distances),
    )


def check_model(X: Any, model: Any = None, *, held_out: Any = None, random_state: Any = None) -> SyntheticCheck:
    """Fit a model, and check its samples against real rows that it never saw.

    Parameters
    ----------
    X : table or file
    model : density estimator, optional
        A copy of it is fitted; by default of `NADE()`.
    held_out : table or file, optional
        By default a fifth of X is held out.
    """
    train = as_table(X)
    seed = seed_from(random_state)
    fitted = NADE(random_state=seed) if model is None else clone(model)
    schema = infer_schema(train, fitted.columns, fitted.missing)
    columns = zip(schema.labels, schema.columns, strict=True)
    left_out = {name: column.kind for name, column in columns if isinstance(column, Unmodelled)}
    fitted.columns = (left_out | dict(fitted.columns or {})) or None  # fewer rows might hide what these are
    if held_out is None:
        if schema.rows < _FEWEST_ROWS:
            raise InputError(f"{train.source} has too few rows to hold any out")
        train, held_out = map(train.taken, held_out_rows(schema.rows, _SHARE_HELD_OUT, seed))
    if fitted.fit(train).report_["status"] == Status.INTERRUPTED:
        raise KeyboardInterrupt  # the check of a half-trained model would mislead
    synthetic = fitted.sample(min(fitted.schema_.rows, MOST_ROWS_TO_PAIR), random_state=seed)
    return check_synthetic(synthetic, train, held_out, schema=schema)


def _some_values(schema: Schema, table: Table, rows: int) -> Values:
    """In a random order."""
    most = min(_MOST_ROWS_TO_DETECT, _MOST_CELLS_TO_DETECT // len(schema.used))
    rng = np.random.default_rng(0)
    blocks = ValueReader(schema, table).blocks(reporting=False)
    values = Values.joined([block.taken(rng.random(block.rows) < most / rows) for block in blocks])
    return values.taken(rng.permutation(values.rows))


def _exact_hashes(values: Values) -> np.ndarray:
    cells = np.hstack([values.states, np.nan_to_num(values.numbers) + 0.0]).view(np.uint64)
    hashes = np.empty(values.rows, np.uint64)
    hash_rows(cells, cells[:0], hashes)
    return hashes


def _shares_of_copies(
    schema: Schema, train: Table, values: dict[str, Values], distances: dict[str, np.ndarray]
) -> dict[str, float]:
    """Rows whose numbers merely share their bins are no copies."""
    if not any(isinstance(column, Amount) for column in schema.columns):
        return {kind: float(np.mean(own == 0)) for kind, own in distances.items()}
    seen = np.concatenate(list(map(_exact_hashes, ValueReader(schema, train).blocks(reporting=False))))
    return {kind: float(np.isin(_exact_hashes(own), seen).mean()) for kind, own in values.items()}
