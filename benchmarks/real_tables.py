"""The published tables on which imputation, anomalies and synthetic rows are measured."""

import os
from functools import cache
from pathlib import Path

import numpy as np

import thalweg as tw
from thalweg.schema.encoding import encode
from thalweg.schema.inference import infer_schema

FILES = {
    "house-votes": "house-votes-84.data",
    "mushrooms": "mushrooms.csv",
    "adult": None,
    "haplotypes": "805_SNP_1000G_real.hapt.zip",
}


@cache
def levels_of(name):
    """Each cell's value as a number from 0, or -1 where the file has none. adult is its 5,000 training rows."""
    if FILES[name] is None:
        return tw.datasets.load(name)[0].astype(np.int16)
    table = tw.read_table(Path(os.environ["THALWEG_DATA"]) / "tables" / FILES[name])
    schema = infer_schema(table)
    return schema.variables.levels(encode(schema, table).rows)


def with_nans(levels):
    return np.where(levels < 0, np.nan, levels)


def as_categories(levels):
    """For `columns=`: these numbers are codes, and have no order."""
    return dict.fromkeys(np.flatnonzero(levels.max(axis=0) > 1).tolist(), "categorical")


def one_hot(levels):
    """As peers take it best: a column for each value, or one for a pair. Also each variable's stretch of columns."""
    parts = [
        (c[:, None] == np.arange(c.max() <= 1, max(2, c.max() + 1))) * np.where(c < 0, np.nan, 1)[:, None]
        for c in levels.T
    ]
    return np.hstack(parts), np.cumsum([part.shape[1] for part in parts])[:-1]
