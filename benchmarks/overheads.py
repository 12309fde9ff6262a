"""Costs outside the kernel: L-BFGS's own work, memory, and the command's start."""

import os
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
from common import best_time, header, row, timed
from scipy.optimize import minimize as scipy_minimize

import thalweg as tw

_PEAK_MEMORY = """
import re, thalweg as tw
train, valid, _ = tw.datasets.load("binarized_mnist")
tw.NADE(hidden=500, effort="quick", max_passes=1).fit(train, X_val=valid)
print(re.search(r"VmHWM:\\s*(\\d+)", open("/proc/self/status").read())[1])
"""


def lbfgs():
    header(
        "L-BFGS, 785,284 parameters, memory 10",
        "ms per iteration outside the objective",
        "Evaluations to SciPy's value after 40 iterations",
    )
    X = tw.datasets.load("binarized_mnist")[0][:500]
    target = None
    for name, dtype in [
        ("SciPy L-BFGS-B", "float64"),
        ("thalweg, float64", "float64"),
        ("thalweg, float32", "float32"),
    ]:
        objective, inside = tw.objectives.NADE(X, 500, dtype), []
        start, evaluate = objective.initial_point(0), objective.loss_and_grad
        tw.minimize(objective, "lbfgs", max_iterations=2)

        def clocked(w, rows, evaluate=evaluate, inside=inside):
            seconds, value = timed(lambda: evaluate(w, rows))
            inside.append(seconds)
            return value

        objective.loss_and_grad = clocked
        if target is None:
            options = {"jac": True, "method": "L-BFGS-B", "options": {"maxcor": 10, "maxiter": 40}}
            seconds, result = timed(lambda: scipy_minimize(clocked, start, (None,), **options))
            target, iterations = result.fun, result.nit
        else:
            seconds, result = timed(lambda: tw.minimize(objective, "lbfgs", start, stop=[tw.stopping.Target(target)]))
            iterations = result.n_iterations
        row(name, 1e3 * (seconds - sum(inside)) / iterations, len(inside))


def command():
    header("Command", "Measured")
    with tempfile.TemporaryDirectory() as folder:
        np.savetxt(Path(folder, "small.csv"), tw.datasets.load("digits")[2], "%d", ",")

        def thalweg(line):
            program, environment = (Path(sys.executable).with_name("thalweg"), os.environ | {"THALWEG_CACHE": folder})
            subprocess.run([program, *line.split()], cwd=folder, env=environment, capture_output=True, check=True)

        thalweg("fit small.csv -o m --effort quick")
        for line in ("--help", "score m small.csv", "sample m"):
            row(f"`thalweg {line}`", f"{best_time(lambda line=line: thalweg(line), 1):.2f} s")
    if sys.platform == "linux":
        peak = int(subprocess.run([sys.executable, "-c", _PEAK_MEMORY], capture_output=True, check=True).stdout)
        row("peak memory, fitting binarized_mnist with 500 units", f"{peak / 1024:.0f} MB")


def run():
    lbfgs()
    command()
