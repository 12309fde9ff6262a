"""Print the tables of docs/thesis-results.md, from the three studies' folders.

    python studies/tables.py THESIS LATER_METHODS QUESTIONS

`printed.csv` holds the figures of Nikolaou (2012), as its tables print them.
"""

import csv
import json
import sys
from pathlib import Path

import polars as pl

import thalweg as tw
from thalweg.report.tables import figure

with Path(__file__).with_name("printed.csv").open() as file:
    PRINTED = {(row.pop("table"), row.pop("method")): row for row in csv.DictReader(file)}
METHODS = [method for table, method in PRINTED if table == "6.5"]
SETS = list(PRINTED["6.4", "mixture"])
CELL = ["data", "model", "method"]


def cells_of(folder):
    """The summary's rows by data, model and method, with the updates that search and training made."""
    study = tw.Study(folder)
    timed_out = {tuple(row) for row in study.runs().filter(pl.col("status") == "max_seconds")[CELL].iter_rows()}
    cells = {tuple(row[name] for name in CELL): row for row in study.table().iter_rows(named=True)}
    for key, cell in cells.items():
        cell |= {"mark": "†" if key in timed_out else "", "search_updates": 0, "updates": updates(cell)}
    for trial in study.trials().iter_rows(named=True):
        cells[tuple(trial[name] for name in CELL)]["search_updates"] += updates(trial)
    return cells


def updates(run):
    """In the thesis's units: rows for SGD, batches for minibatches, and otherwise iterations."""
    if run["method"].startswith("sgd"):
        return (run["passes"] or 0) * tw.datasets.SOURCES[run["data"]].rows[0]
    if run["method"].startswith("minibatch"):
        rows = tw.datasets.SOURCES[run["data"]].rows[0]
        return (run["iterations"] or 0) / json.loads(run["settings"] or "{}").get("batch_size", 128 / rows)
    return run["iterations"] or 0


def show(title, rows, sets, cell):
    print(f"\n### {title}\n\n| | {' | '.join(sets)} |\n|{'---|' * (len(sets) + 1)}")
    for row in rows:
        print(f"| {row} | {' | '.join(cell(row, data) for data in sets)} |")


def beside(ours, table, method, data, form=str):
    theirs = PRINTED.get((table, method), {}).get(data)
    return f"{ours} ({form(theirs)})" if theirs else ours


def score(cell):
    """Nats gained over the published mixture."""
    if cell is None:
        return ""
    if not cell["seeds"]:
        return "diverged" if cell["diverged"] else "not run"
    gain = float(PRINTED["6.4", "mixture"][cell["data"]]) - cell["loss"]
    lost = f", {cell['diverged']} diverged" if cell["diverged"] else ""
    return f"{gain:.2f}" + ("" if cell["interval"] is None else f" ±{cell['interval']:.2f}") + cell["mark"] + lost


def short(count):
    count = float(count)
    return f"{count / 1e6:.1f}M" if count >= 1e6 else f"{count / 1e3:.0f}k" if count >= 1e4 else f"{count:.0f}"


def thesis_tables(cells, later):
    def likelihoods(table, hidden):
        return lambda method, data: beside(score(cells.get((data, f"NADE {hidden}", method))), table, method, data)

    def large(method, data):
        return PRINTED["6.3", method].get(data, "") if method == "2011" else likelihoods("6.3", 500)(method, data)

    def iterations(row, data):
        method, stage = row.split(", ")
        count = cells[data, "NADE 50", method]["search_updates" if stage == "search" else "updates"]
        return beside(short(count), f"6.7 {stage}", method, data, short)

    def milliseconds(method, data):
        cell = cells[data, "NADE 50", method]
        return beside(
            figure(1e3 * cell["seconds"] / cell["updates"], 2), "6.8", method, data, lambda t: figure(int(t) / 100, 2)
        )

    def seconds(method, data):
        cell = cells[data, "NADE 50", method]
        return beside(
            f"{figure(cell['search_seconds'], 2)} + {figure(cell['seconds'], 2)}{cell['mark']}", "6.9", method, data
        )

    def with_later(method, data):
        if method in METHODS:
            return likelihoods("6.6", 50)(method, data)
        return score(later.get((data, "NADE 50", method)))

    show("Table 6.3: 500 hidden units", ["2011", "sgd", "lbfgs"], SETS, large)
    show("Table 6.5: 5 hidden units", METHODS, SETS[:-1], likelihoods("6.5", 5))
    show(
        "Table 6.6: 50 hidden units, and the later methods",
        [*METHODS, *dict.fromkeys(key[2] for key in later)],
        SETS,
        with_later,
    )
    show(
        "Table 6.7: iterations",
        [f"{method}, {stage}" for method in METHODS for stage in ("search", "training")],
        SETS,
        iterations,
    )
    show(
        "Table 6.8: milliseconds an iteration",
        [method for table, method in PRINTED if table == "6.8"],
        SETS,
        milliseconds,
    )
    show("Table 6.9: seconds of search + training", METHODS, SETS, seconds)


def question_tables(cells):
    sets, methods = (list(dict.fromkeys(key[place] for key in cells)) for place in (0, 2))

    def cell(method, data):
        return cells[data, "NADE 50", method]

    def convex(method, data):
        best = min(cells[data, "FVSBN", "lbfgs"]["objective"], (own := cells[data, "FVSBN", method])["objective"])
        return f"{own['objective'] - best:.2f}"

    show(
        "Batch size", [method for method in methods if method.startswith("batch")], sets, lambda *key: score(cell(*key))
    )
    sizes = sorted((key[1] for key in cells if key[0] == sets[0] and key[2] == "sgd"), key=lambda name: int(name[5:]))
    show("Hidden units, with `sgd`", sizes, sets, lambda model, data: score(cells[data, model, "sgd"]))
    for title, start, cost in [
        ("Stopping L-BFGS: score; passes", "lbfgs", "passes"),
        ("Searches: score; passes of search", "minibatch", "search_passes"),
    ]:
        chosen = [method for method in methods if method.startswith(start)]
        show(title, chosen, sets, lambda *key, cost=cost: f"{score(cell(*key))}; {cell(*key)[cost]:.0f}")
    show("FVSBN: the objective above L-BFGS's, after 100 passes", ["dibgd", "gd", "minibatch"], sets, convex)


if __name__ == "__main__":
    thesis, later, questions = map(cells_of, sys.argv[1:])
    thesis_tables(thesis, later)
    question_tables(questions)
