"""Seconds to read a CSV file, infer its schema and pack its rows, beside `polars.read_csv` alone."""

import tempfile
from pathlib import Path

import numpy as np
import polars as pl
from common import header, row, timed

import thalweg as tw
from thalweg.schema.encoding import encode
from thalweg.schema.inference import infer_schema

CELLS = {
    "0 and 1": ["0", "1"],
    "0 and 1, an id, empty cells": ["0", "1", "0", "1", None],
    "Yes and No": ["Yes", "No"],
    "five words": ["red", "green", "blue", "white", "black"],
    "numbers": [f"{number:.4f}" for number in np.random.default_rng(0).normal(size=20_000)],
}


def ours(path):
    table = tw.read_table(path)
    return encode(infer_schema(table), table)


def run():
    header("Rows x columns", "Cells", "thalweg", "Polars", "Ratio")
    rng = np.random.default_rng(0)
    with tempfile.TemporaryDirectory() as folder:
        (path := Path(folder) / "table.csv").write_text("a,b\nx,1\ny,\n")
        ours(path)
        for size, columns in [(1_000_000, 100), (5000, 10_000)]:
            for name, values in CELLS.items():
                rows = size // 10 if name == "numbers" else size  # a number takes 16 bits, and a word 1 to 4
                words = pl.Series(values, dtype=pl.Enum(sorted(set(values) - {None})))
                frame = pl.DataFrame(
                    {f"c{n}": words.gather(rng.integers(len(values), size=rows)) for n in range(columns)}
                )
                (frame.with_row_index("id") if None in values else frame).write_csv(path)
                own, peer = (
                    min(timed(lambda read=read: read(path))[0] for _ in range(3)) for read in (ours, pl.read_csv)
                )
                row(f"{rows:,} x {columns:,}", name, own, peer, own / peer)
