"""Every public call and command on generated tables: seconds, and peak megabytes in brackets.

Nothing was tuned to these tables. Each size runs in a new process. Fits have a fixed budget, so that their times
show how a pass grows; the last rows are yardsticks.
"""

import json
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
import polars as pl
from common import header, number, row, timed

import thalweg as tw
import thalweg.scipy
from thalweg.methods import CATALOGUE
from thalweg.schema.encoding import encode
from thalweg.schema.inference import infer_schema

SIZES = {"small": (300, 8), "usual": (3000, 30), "10x rows": (30_000, 30), "10x columns": (3000, 300)}


def survey(rows, columns):
    """Answers that follow from three hidden traits: yes/no, words and numbers, with a cell in 200 left empty."""
    rng = np.random.default_rng(0)
    scores, cells = rng.normal(size=(rows, 3)) @ rng.normal(size=(3, columns)) + rng.normal(size=(rows, columns)), {}
    for n, score in enumerate(scores.T):
        words = np.array(["never", "seldom", "often", "always"])[np.digitize(score, [-2, 0, 1.5])]
        values = pl.Series(
            score.round(2) if n % 10 == 7 else words if n % 3 == 1 else np.where(score > 0.5, "Yes", "No")
        )
        cells[f"q{n}"] = values.scatter(np.flatnonzero(rng.random(rows) < 0.005 * (n > 0)), None)
    return pl.DataFrame(cells).with_row_index("id"), scores > 0.5


def calls(rows, columns):
    frame, bits = survey(rows, columns)
    frame.write_csv("table.csv")
    frame.write_parquet("table.parquet")
    for ending in ("csv", "parquet"):
        yield f"read {ending}", lambda: encode(infer_schema(table := tw.read_table(f"table.{ending}")), table)
    model = tw.NADE(hidden=64, effort="quick", networks=2, max_passes=3, random_state=0)
    yield "fit NADE, 2 networks, 3 passes", lambda: model.fit(frame)
    for kind, options in {tw.FVSBN: {"effort": "quick"}, tw.BernoulliMixture: {"components": 16}}.items():
        yield f"fit {kind.__name__}, 3 passes", lambda: kind(max_passes=3, **options).fit(frame)
    for label, machine in {"RBM": tw.RBM(12), "RBForest": tw.RBM(groups="tree"), "DBN": tw.DBN((40, 12))}.items():
        yield f"fit {label}, 3 passes", lambda: machine.set_params(max_passes=3).fit(frame)
    yield "score by that DBN", lambda: machine.score_samples(frame)
    of_bits = tw.NADE(hidden=64, effort="quick", max_passes=3, random_state=0)
    yield "fit NADE to bits, 3 passes", lambda: of_bits.fit(bits)
    yield "fit IndependentBernoulli", lambda: tw.IndependentBernoulli().fit(frame)
    for kind in (tw.LinearClassifier, tw.MLPClassifier):
        yield f"fit {kind.__name__}, 10 passes", lambda: kind(max_passes=10).fit(frame, "q0")
    yield "score", lambda: model.score_samples(frame)
    yield "sample as many rows", lambda: model.sample(rows)
    yield "the same, one cell given", lambda: model.sample(rows, given={"q3": "Yes"})
    yield "impute", lambda: model.impute(frame)
    yield "anomalies, top 100", lambda: model.anomalies(frame, top=100)
    yield "conditional", lambda: model.conditional(frame, "q7")
    yield "Imputer, quick", lambda: tw.Imputer(effort="quick").fit(frame[:3000]).transform(frame)
    yield "check_synthetic", lambda: tw.check_synthetic(frame[::3], frame[1::3], frame[2::3])
    yield "save", lambda: model.save("model")
    yield "load", lambda: tw.load("model")
    objective = tw.objectives.Linear(bits[:, 1:], bits[:, 0], l2=1e-3)
    for name in CATALOGUE:
        budget = {"max_iterations": 1} if name == "newton" else {"max_passes": 5}  # its one step costs more
        yield f"minimize {name}", lambda: tw.minimize(objective, name, tol=0, **budget)
    start, limit = np.zeros(columns - 1), {"maxiter": 5}
    yield "minimize lbfgs, bounded", lambda: tw.minimize(objective, "lbfgs", bounds=(0, 1), max_passes=5)
    yield "scipy.minimize", lambda: thalweg.scipy.minimize(objective.value_and_grad, start, jac=True, options=limit)
    yield "tune sgd, 40 passes", lambda: tw.tune(objective, "sgd", max_passes=40)
    options = {"seeds": 2, "max_passes": 3, "hidden": 16, "search": None}
    yield (
        "compare, 4 runs of 3 passes",
        lambda: tw.compare(bits, "adam,lbfgs", folder=tempfile.mkdtemp(dir="."), **options),
    )
    study = tw.compare(bits, "adam,lbfgs", n_jobs=1, folder="study", **options)
    yield "report", lambda: study.report("report.html")
    yield "yardstick: polars.read_csv", lambda: pl.read_csv("table.csv")
    nade = tw.objectives.NADE(bits, 64, direct=columns)
    w = nade.initial_point()
    yield "yardstick: a NADE gradient", lambda: nade.value_and_grad(w)
    yield "yardstick: 5 logistic gradients", lambda: [objective.value_and_grad(np.zeros(columns - 1)) for _ in range(5)]


COMMANDS = {
    "schema": "table.csv",
    "fit": "table.csv -o other --effort quick --hidden 64 --max-passes 3",
    "score": "model table.csv",
    "sample": "model -n 10000",
    "impute": "model table.csv",
    "predict": "model table.csv --target q7",
    "anomalies": "model table.csv --top 100",
    "report": "study",
}


WITH_PEAK = """
import atexit, sys, thalweg.cli
atexit.register(lambda: print(open("/proc/self/status").read(), file=sys.stderr))
thalweg.cli.main()
"""


def peak_megabytes():
    return int(Path("/proc/self/status").read_text().split("VmHWM:")[1].split()[0]) / 1e3


def measure(rows, columns):
    for _, call in calls(1200, 30):  # loads the kernels
        call()
    figures = {}
    for name, call in calls(rows, columns):
        Path("/proc/self/clear_refs").write_text("5")  # resets the peak
        figures[name] = timed(call)[0], peak_megabytes()
    return figures


def run(sets=SIZES):
    columns = {}
    for size in sets:
        with tempfile.TemporaryDirectory() as folder:
            done = subprocess.run([sys.executable, __file__, size], cwd=folder, stdout=subprocess.PIPE, check=True)
            columns[size] = figures = json.loads(done.stdout)
            for name, arguments in COMMANDS.items():
                command = [sys.executable, "-c", WITH_PEAK, name, *arguments.split()]
                seconds, done = timed(lambda: subprocess.run(command, cwd=folder, capture_output=True, check=True))
                figures[f"thalweg {name}"] = seconds, int(done.stderr.split(b"VmHWM:")[1].split()[0]) / 1e3
    header("Call", *(f"{SIZES[size][0]:,} x {SIZES[size][1]}" for size in columns))
    for name in figures:
        row(name, *(f"{number(column[name][0])} ({column[name][1]:.0f})" for column in columns.values()))


if __name__ == "__main__":
    print(json.dumps(measure(*SIZES[sys.argv[1]])))
