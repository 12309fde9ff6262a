"""Draw the manual's pictures. Those of measurements are drawn from the manual's own tables."""

import os
import re
import shutil
import tempfile
from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np
import polars as pl
from playwright.sync_api import sync_playwright
from sklearn.datasets import load_digits

import thalweg as tw

DOCS = Path(__file__).parents[1] / "docs"
BLUE, ORANGE, GREEN = "#0072b2", "#d55e00", "#009e73"


def save(figure, name):
    figure.savefig(DOCS / "pictures" / f"{name}.png", dpi=90, bbox_inches="tight")


def table_under(page, heading):
    """The cells of the first table after a heading, without its rule."""
    text = (DOCS / page).read_text().partition(heading)[2]
    header, _, *rows = re.search(r"(?m)(^\|.*\n)+", text)[0].splitlines()
    return [[cell.strip() for cell in line.strip("|").split("|")] for line in [header, *rows]]


def peers():
    _, *rows = table_under("benchmarks.md", "## In short")
    ratios = [float(ratio) for _, _, ratio in rows]
    figure, axes = plt.subplots(figsize=(6, 0.3 * len(rows) + 0.6))
    labels = [f"{job} ({peer})".replace("`", "") for job, peer, _ in rows]
    colours = [BLUE if ratio >= 1 else ORANGE for ratio in ratios]
    bars = axes.barh(labels, np.array(ratios) - 1, left=1, color=colours)
    axes.bar_label(bars, [f"{ratio:g}x" for ratio in ratios], padding=3)
    axes.set(xscale="log", xlim=(0.09, 35), xlabel="thalweg's speed over the peer's; left of 1 is slower")
    axes.set_xticks([0.2, 0.5, 1, 2, 5, 10, 20], ["0.2", "0.5", "1", "2", "5", "10", "20"])
    axes.invert_yaxis()
    axes.axvline(1, color="black", linewidth=1)
    save(figure, "peers")


def thesis():
    """Nats behind the best method on each data set."""
    header, *rows = table_under("thesis-results.md", "### Table 6.6")
    rows = [row for row in rows[:14] if row[0] != "cd"]
    scores = np.array([[float(re.match(r"-?[\d.]+", cell)[0]) for cell in row[1:]] for row in rows])
    gaps = np.maximum(scores.max(axis=0) - scores, 0.01)
    order = np.argsort(np.median(gaps, axis=1))
    figure, axes = plt.subplots(figsize=(7, 4.2))
    for name, column in zip(header[1:], gaps[order].T, strict=True):
        axes.scatter(column, [rows[i][0] for i in order], label=name, s=22)
    axes.set(xscale="log", xlabel="nats behind the best method, at 50 units (0.01 for the best)")
    axes.invert_yaxis()
    axes.legend(loc="center left", bbox_to_anchor=(1, 0.5), frameon=False)
    save(figure, "thesis")


def penguins():
    birds = pl.read_csv(Path(os.environ["THALWEG_DATA"]) / "mixed" / "penguins.csv", null_values="NA")
    synthetic = tw.NADE(random_state=0).fit(birds).sample(344, random_state=0)
    figure, panels = plt.subplots(1, 2, figsize=(8, 3.2), sharex=True, sharey=True)
    x, y = "Culmen Length (mm)", "Flipper Length (mm)"
    for axes, title, rows in zip(panels, ["Real", "Synthetic"], [birds, synthetic], strict=True):
        for species, colour in zip(sorted(birds["Species"].unique()), [BLUE, ORANGE, GREEN], strict=True):
            own = rows.filter(pl.col("Species") == species)
            axes.scatter(own[x], own[y], s=9, color=colour, label=species.split()[0])
        axes.set(title=title, xlabel=x)
    panels[0].set(ylabel=y)
    panels[1].legend(loc="center left", bbox_to_anchor=(1, 0.5), frameon=False)
    save(figure, "penguins")


def minimising():
    X, digit = load_digits(return_X_y=True)
    objective = tw.objectives.Linear(X / 16, digit >= 5, l2=1e-3, intercept=True)
    best = tw.minimize(objective, tol=1e-10).fun
    figure, axes = plt.subplots(figsize=(6, 3.2))
    for name, colour in zip(["gd", "lbfgs", "saga"], [ORANGE, BLUE, GREEN], strict=True):
        points = []
        tw.minimize(objective, name, max_passes=60, callback=points.append)
        gaps = [objective.value(point.x) - best for point in points]
        axes.semilogy([point.record.passes for point in points], gaps, color=colour, label=name)
    axes.set(xlabel="passes", ylabel="objective above its minimum")
    axes.legend(frameon=False)
    save(figure, "minimising")


def report():
    X, digit = load_digits(return_X_y=True)
    study = tw.compare({"digits": (X / 16, digit)}, ["gd", "lbfgs", "adam"], model="mlp", hidden=20, seeds=3, n_jobs=1)
    with tempfile.TemporaryDirectory() as folder, sync_playwright() as driver:
        study.report(Path(folder) / "report.html")
        browser = driver.chromium.launch(executable_path=shutil.which("chromium"))
        page = browser.new_page(viewport={"width": 800, "height": 640})
        page.goto((Path(folder) / "report.html").as_uri())
        page.screenshot(path=DOCS / "pictures" / "report.png")


if __name__ == "__main__":
    plt.rcParams.update({"axes.spines.top": False, "axes.spines.right": False})
    for draw in (peers, thesis, penguins, minimising, report):
        draw()
