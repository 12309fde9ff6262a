"""Checking synthetic rows against real ones that their model never saw."""

import os
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from sklearn.base import clone

from thalweg.core.errors import InputError
from thalweg.core.result import Status
from thalweg.disk.atomic import atomic_writer
from thalweg.estimators import NADE
from thalweg.estimators.base import held_out_rows, seed_from
from thalweg.rows.packed import BitRows, blocks
from thalweg.schema.encoding import encode
from thalweg.schema.inference import infer_schema
from thalweg.schema.schema import Schema
from thalweg.tables.opening import as_table

_SHARE_HELD_OUT, _FEWEST_ROWS = 0.2, 10
_MOST_VALUES_TO_PAIR, _MOST_ROWS_TO_PAIR = 1000, 50_000
_MOST_ROWS_TO_PLACE, _MOST_COMPARISONS = 2000, 3e11


@dataclass(frozen=True)
class SyntheticCheck:
    """The outcome of `check_synthetic`. Each dict has the keys "synthetic", "training" and "held-out".

    Attributes
    ----------
    values : list of str
        The values whose frequencies and correlations are compared; at most the 1,000 most even.
    frequencies, correlations : dict of ndarray
        Of each value, and of each pair of values from different columns.
    distances : dict of ndarray
        In cells, from each of up to 2,000 synthetic and held-out rows to its nearest training row.
    """

    values: list[str] = field(repr=False)
    frequencies: dict[str, np.ndarray] = field(repr=False)
    correlations: dict[str, np.ndarray] = field(repr=False)
    distances: dict[str, np.ndarray] = field(repr=False)
    rows: dict[str, int]

    def summary(self) -> dict[str, tuple[float, float]]:
        """Each measure for the synthetic rows, and what real rows achieve."""

        def error(figures: dict[str, np.ndarray], kind: str) -> float:
            return float(np.sqrt(np.mean((figures[kind] - figures["held-out"]) ** 2))) if len(figures[kind]) else 0.0

        near, real = self.distances["synthetic"], self.distances["held-out"]
        return {
            "frequency_error": (error(self.frequencies, "synthetic"), error(self.frequencies, "training")),
            "correlation_error": (error(self.correlations, "synthetic"), error(self.correlations, "training")),
            "mean_distance": (float(near.mean()), float(real.mean())),
            "lowest_5%_distance": (float(np.quantile(near, 0.05)), float(np.quantile(real, 0.05))),
            "share_of_copies": (float(np.mean(near == 0)), float(np.mean(real == 0))),
        }

    def report(self, path: str | os.PathLike[str]) -> None:
        """Write one self-contained HTML page."""
        from thalweg.synthetic.page import synthetic_page

        page = synthetic_page(self).encode()
        with atomic_writer(path) as file:
            file.write(page)


def check_synthetic(synthetic: Any, train: Any, held_out: Any, *, schema: Schema | None = None) -> SyntheticCheck:
    """Compare synthetic rows, from any source, with held-out rows, and look for copies of the training rows.

    Each is a table or a file. `schema` is by default inferred from `train`. This is no guarantee of privacy.
    """
    train = as_table(train, "train")
    schema = schema or infer_schema(train)
    tables = {"synthetic": synthetic, "training": train, "held-out": held_out}
    return check_rows(
        {k: encode(schema, as_table(X, k, schema.names, schema.form)).rows for k, X in tables.items()}, schema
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
    train, seed = as_table(X), seed_from(random_state)
    fitted = NADE(random_state=seed) if model is None else clone(model)
    schema = infer_schema(train, fitted.columns, fitted.missing)
    if held_out is None:
        if schema.rows < _FEWEST_ROWS:
            raise InputError(f"{train.source} has too few rows to hold any out")
        train, held_out = map(train.taken, held_out_rows(schema.rows, _SHARE_HELD_OUT, seed))
    if fitted.fit(train).report_["status"] == Status.INTERRUPTED:
        raise KeyboardInterrupt  # the check of a half-trained model would mislead
    synthetic = fitted.sample(min(fitted.schema_.rows, _MOST_ROWS_TO_PAIR), random_state=seed)
    return check_synthetic(synthetic, train, held_out, schema=schema)


def check_rows(rows: dict[str, BitRows], schema: Schema) -> SyntheticCheck:
    layout = schema.variables
    owners = np.repeat(np.arange(len(layout)), layout.widths + 1)
    levels = np.arange(len(owners)) - (layout.starts + np.arange(len(layout)))[owners]

    def indicators(some: BitRows, chosen: np.ndarray | slice) -> tuple[np.ndarray, np.ndarray]:
        found = layout.levels(some)[:, owners[chosen]]
        return (found == levels[chosen]).astype(np.float32), (found >= 0).astype(np.float32)

    shares = indicators(_some(rows["training"], 2000), slice(None))[0].mean(axis=0)
    distinct = np.flatnonzero((layout.widths[owners] > 1) | (levels > 0))  # "no" says nothing that "yes" does not
    chosen = np.sort(distinct[np.argsort(np.abs(shares[distinct] - 0.5), kind="stable")[:_MOST_VALUES_TO_PAIR]])
    pairs, frequencies, correlations = owners[chosen, None] < owners[chosen], {}, {}
    for kind, own in rows.items():
        own = _some(own, _MOST_ROWS_TO_PAIR)
        ones, known = map(
            np.concatenate, zip(*(indicators(own[b], chosen) for b in blocks(len(own), own.n_bits)), strict=True)
        )
        frequencies[kind] = means = ones.sum(axis=0) / known.sum(axis=0).clip(1)
        scaled = (ones - means) * known / np.sqrt(means * (1 - means)).clip(1e-6)
        correlations[kind] = (scaled.T @ scaled / (known.T @ known).clip(1))[pairs].clip(-1, 1)
    distances, train = {}, rows["training"]
    count = int(np.clip(_MOST_COMPARISONS / (len(train) * len(owners)), 100, _MOST_ROWS_TO_PLACE))
    for kind in ("synthetic", "held-out"):
        asked = _some(rows[kind], count)
        ones, known, nearest = indicators(asked, slice(None))[0], ~layout.absent(asked), np.full(len(asked), np.inf)
        for block in blocks(len(train), max(len(owners), count)):
            shared = known.astype(np.float32) @ (~layout.absent(train[block])).T.astype(np.float32)
            differing = shared - ones @ indicators(train[block], slice(None))[0].T
            # Over the cells that both rows have, scaled up to whole rows. A row that shares few proves nothing.
            scaled = np.where(2 * shared > known.sum(axis=1)[:, None], differing / shared.clip(1), 1.0) * len(layout)
            nearest = np.minimum(nearest, scaled.min(axis=1).round(3))
        distances[kind] = nearest
    columns = [schema.modelled[owner] for owner in owners[chosen]]
    values = [f"{schema.labels[c]} = {schema[c].describe(v)}" for c, v in zip(columns, levels[chosen], strict=True)]
    return SyntheticCheck(values, frequencies, correlations, distances, {kind: len(own) for kind, own in rows.items()})


def _some(rows: BitRows, most: int) -> BitRows:
    return rows if len(rows) <= most else rows[np.sort(np.random.default_rng(0).choice(len(rows), most, replace=False))]
