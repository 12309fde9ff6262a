"""Ten million rows under a memory cap, and gradients on a Dask cluster."""

import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
from common import best_time, header, row

import thalweg as tw
from thalweg.tables.writing import csv_bits

ROWS, COLUMNS, CAP = 10_000_000, 200, 1_000_000_000
# The cap is on all of the process's own writable memory, touched or not. Mapped files do not count.
SCRIPT = f"""
import resource, sys, time
if sys.argv[2] == "capped":
    resource.setrlimit(resource.RLIMIT_DATA, ({CAP}, {CAP}))
import numpy as np, thalweg as tw, thalweg.rows.spill as spill
X = sys.argv[1]
if sys.argv[2] != "capped":
    X, spill.LARGEST_IN_MEMORY = np.load(X), np.inf
model = tw.NADE(effort="quick", hidden=64, direct=False, max_passes=1, refit=False)
model.fit(np.eye(200)).score(np.eye(200))
for job in (model.fit, model.score):
    start = time.perf_counter()
    job(X)
    print(time.perf_counter() - start)
"""


def long_table(folder):
    rng = np.random.default_rng(0)
    array = np.lib.format.open_memmap(folder / "rows.npy", "w+", np.uint8, (ROWS, COLUMNS))
    prototypes, noise = (rng.random((count, COLUMNS)) < share for count, share in [(500, 0.15), (100_000, 0.03)])
    with (folder / "rows.csv").open("wb") as text:
        for start in range(0, ROWS, 100_000):
            array[start : start + 100_000] = block = prototypes[rng.integers(500, size=100_000)] ^ np.roll(
                noise, start // 100_000, 1
            )
            text.write(csv_bits(block.view(np.uint8)))
    header("10,000,000 x 200", "Seconds to read and train a pass", "To read and score", "Share of the in-memory rates")
    rates = []
    for label, name, mode in [
        ("an array in memory", "npy", "free"),
        (".npy, capped", "npy", "capped"),
        (".csv, capped", "csv", "capped"),
    ]:
        done = subprocess.run(
            [sys.executable, "-c", SCRIPT, folder / f"rows.{name}", mode], stdout=subprocess.PIPE, check=True
        )
        rates.append(np.array(done.stdout.split(), float))
        row(label, *rates[-1].tolist(), ", ".join(f"{share:.0%}" for share in rates[0] / rates[-1]))


def cluster():
    import dask.array as da
    from distributed import Client

    cases, seconds = [("binarized_mnist", 500), ("binarized_mnist", 50), ("adult", 50)], {}
    for workers in (1, 2):
        with Client(n_workers=workers, threads_per_worker=1, host="127.0.0.1", dashboard_address=None) as client:
            for name, hidden in cases:
                X = tw.datasets.load(name)[0]
                there = tw.objectives.on_cluster(
                    tw.objectives.NADE, da.from_array(X, (5000, -1)), scheduler=client, hidden=hidden
                )
                w = there.initial_point()
                seconds[name, hidden, workers] = best_time(lambda: there.value_and_grad(w))
                if workers == 1:
                    here = tw.objectives.NADE(X, hidden, n_jobs=1)
                    seconds[name, hidden, 0] = best_time(lambda: here.value_and_grad(w))
    header(
        "Data",
        "H",
        "Megabytes of weights",
        "Milliseconds a gradient: one thread, here",
        "One worker",
        "Two workers",
        "Gain",
    )
    for name, hidden in cases:
        times = [1e3 * seconds[name, hidden, workers] for workers in range(3)]
        row(name, hidden, 8e-6 * hidden * tw.datasets.SOURCES[name].columns, *times, times[1] / times[2])


def run(sets=("memory", "cluster")):
    if "memory" in sets:
        with tempfile.TemporaryDirectory() as folder:
            long_table(Path(folder))
    if "cluster" in sets:
        cluster()
