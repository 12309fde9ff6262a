"""A default fit of generated mixed tables of growing size, each in a process of its own."""

import multiprocessing
import re
import tempfile
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import numpy as np
import pandas as pd
from common import header, row, timed

import thalweg as tw

SIZES = ((2000, 20, 5), (20_000, 20, 5), (200_000, 20, 5), (2000, 200, 5), (2000, 10, 400))


def generated(rows, columns, values):
    """Half numbers and half categories of so many values, driven by five factors, with 5% of the cells blank."""
    rng = np.random.default_rng(0)
    cells = rng.normal(size=(rows, 5)) @ rng.normal(size=(5, columns)) + rng.normal(size=(rows, columns))
    frame = pd.DataFrame(cells.round(2)).add_prefix("c")
    for name in frame.columns[::2]:
        frame[name] = "v" + pd.qcut(frame[name].rank(method="first"), values, labels=False).astype(str)
    return frame.mask(rng.random(frame.shape) < 0.05)


def peak_megabytes():
    """`getrusage` would count the parent's peak too."""
    return int(re.search(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text())[1]) / 1e3


def measure(size):
    tw.NADE(max_passes=1).fit(first := generated(100, 4, 3)).impute(first)
    frame = generated(*size)
    fitting, model = timed(lambda: tw.NADE(random_state=0).fit(frame))
    others = [
        timed(lambda: ask(frame))[0] for ask in (model.impute, model.anomalies, lambda own: model.sample(len(own)))
    ]
    with tempfile.TemporaryDirectory() as folder:
        model.save(path := Path(folder) / "model")
        return fitting, *others, peak_megabytes(), path.stat().st_size / 1e6


def run():
    header("Rows x columns", "Values in a category", "Fit, s", "Impute", "Anomalies", "Sample", "Peak MB", "Model MB")
    for size in SIZES:
        with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
            row(f"{size[0]:,} x {size[1]}", size[2], *pool.submit(measure, size).result())
