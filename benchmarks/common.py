"""Timing and tables for the benchmarks."""

import os
import platform
import time
from pathlib import Path

import numpy as np

REAL_SETS = ("adult", "connect4", "dna", "mushrooms", "nips", "ocr_letters", "web", "binarized_mnist")


def timed(function):
    start = time.perf_counter()
    value = function()
    return time.perf_counter() - start, value


def best_time(function, budget=0.5, most=30, rest=0.15):
    """The fastest of a few calls after an untimed one, in seconds."""
    time.sleep(rest)  # lets the last contender's threads stop spinning
    function()
    times = [timed(function)[0]]
    while len(times) < 2 or (sum(times) < budget and len(times) < most):
        times.append(timed(function)[0])
    return min(times)


def geometric_mean(values):
    return float(np.exp(np.mean(np.log(values))))


def header(*names):
    print("\n| " + " | ".join(names) + " |\n|" + "---|" * len(names), flush=True)


def row(*cells):
    print(
        "| " + " | ".join(number(cell) if isinstance(cell, float) else str(cell) for cell in cells) + " |", flush=True
    )


def number(value):
    return f"{value:,.0f}" if value >= 100 else f"{value:.3g}"


def machine():
    import numba

    from thalweg.kernels.runtime.vector import REGISTER_BYTES

    name = numba.core.registry.cpu_target.target_context.codegen().magic_tuple()[1]
    versions = f"Python {platform.python_version()}, Numba {numba.__version__}"
    return f"{os.cpu_count()} cores ({name}, {8 * REGISTER_BYTES}-bit vectors), {versions}"


def supervised_file(name):
    return Path(os.environ["THALWEG_DATA"]) / "supervised" / name
