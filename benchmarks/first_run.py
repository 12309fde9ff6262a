"""Seconds for commands on a few hundred rows: with no compiled kernels, and again."""

import os
import subprocess
import sys
import tempfile
from pathlib import Path

from common import header, row, timed

DATA = Path(os.environ.get("THALWEG_DATA", ""))
TABLES = {"penguins": DATA / "mixed" / "penguins.csv", "house votes": DATA / "tables" / "house-votes-84.data"}


def seconds(folder, *arguments):
    command = [sys.executable, "-m", "thalweg", *map(str, arguments)]
    environment = os.environ | {"THALWEG_CACHE": str(folder)}
    return timed(lambda: subprocess.run(command, env=environment, cwd=folder, capture_output=True, check=True))[0]


def run():
    header("Commands", "First run", "Again", "Of which `fit`")
    lists = {
        f"fit, impute, anomalies and sample of {name}": [
            ("fit", path, "-o", "m"),
            ("impute", "m", path),
            ("anomalies", "m", path),
            ("sample", "m"),
        ]
        for name, path in TABLES.items()
    }
    lists["fit of a linear classifier"] = [("fit", TABLES["penguins"], "-o", "m", "--target", "Species")]
    for title, commands in lists.items():
        with tempfile.TemporaryDirectory() as folder:
            first, again = ([seconds(folder, *command) for command in commands] for _ in range(2))
        row(title, sum(first), sum(again), again[0])
