"""Generated data, and slow versions of the models written from their formulas."""

import itertools

import numpy as np
import pandas as pd
from scipy.special import expit

import thalweg as tw


def all_rows(columns):
    return np.array(list(itertools.product([0, 1], repeat=columns)), np.uint8)


def clustered_bits(rows, columns, seed=0):
    """Noisy copies of three prototypes, which are the same for every seed."""
    prototypes = np.random.default_rng(99).random((3, columns)) < np.linspace(0.2, 0.8, columns)
    rng = np.random.default_rng(seed)
    return (prototypes[rng.integers(3, size=rows)] ^ (rng.random((rows, columns)) < 0.1)).astype(np.uint8)


def labelled(rows=300, features=5, seed=0):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(rows, features))
    return X, (X @ np.linspace(-1, 2, features) + 0.5 + rng.logistic(size=rows) > 0).astype(int)


def logistic(**options):
    return tw.objectives.Linear(*labelled(), **{"l2": 0.02, "intercept": True, **options})


def as_function(objective, calls=None):
    """The same objective with nothing but a Python function to offer. Appends each call's rows to `calls`."""

    def fun(w, rows):
        if calls is not None:
            calls.append(len(rows))
        return objective.value_and_grad(w, rows)

    return tw.objectives.from_function(fun, objective.initial_point(0), objective.n_rows)


def slow_nade_losses(objective, w, X):
    parts = {name: part.astype(float) for name, part in objective.split(w).items()}
    D, reach, weights = X.shape[1], objective.shape.direct, iter(parts["U"])
    direct = np.zeros((D, D))
    for j in range(D):
        for d in range(j + 1, min(D, j + 1 + reach)):
            direct[j, d] = next(weights)
    losses = np.zeros(len(X))
    for d in range(D):
        logit = parts["b"][d] + expit(parts["c"] + X[:, :d] @ parts["W"][:d]) @ parts["V"][d] + X @ direct[:, d]
        losses += np.logaddexp(0, logit) - X[:, d] * logit
    return losses


def central_differences(function, w, h=1e-5):
    return np.array([(function(w + h * e) - function(w - h * e)) / (2 * h) for e in np.eye(len(w))])


def relative_error(actual, expected):
    return np.linalg.norm(actual - expected) / np.linalg.norm(expected)


def assert_frequencies_match(samples, probabilities):
    """Pearson's test over all rows, in the order of `all_rows`, with the rare ones pooled."""
    from scipy.stats import chisquare

    counts = np.bincount(samples @ (1 << np.arange(samples.shape[1]))[::-1], minlength=len(probabilities))
    expected = probabilities / probabilities.sum() * len(samples)
    rare = expected < max(10, np.sort(expected)[1] + 1e-9)
    pooled = [np.append(values[~rare], values[rare].sum()) for values in (counts, expected)]
    assert chisquare(*pooled).pvalue > 1e-4


def cells(table):
    return table.to_polars().rows()


def survey(rows=60):
    rng = np.random.default_rng(0)
    return [
        [
            f"P{n:03}",
            rng.choice(["Yes", "No"]),
            rng.choice(["red", "dark green", "blue", ""]),
            f"{rng.normal(5, 2):.2f}",
        ]
        for n in range(rows)
    ]


def saved(rows, separator=",", end="\n", above="", cell=str):
    return above + "".join(separator.join(map(cell, row)) + end for row in [["id", "smokes", "colour", "dose"], *rows])


def patients(rows=1500, seed=0):
    """`ward` follows from `town`, and `copy` is nearly always `smokes`."""
    rng = np.random.default_rng(seed)
    town, smokes = rng.choice(3, rows, p=[0.5, 0.3, 0.2]), rng.random(rows) < 0.4
    columns = {
        "patient_id": [f"P{n:05}" for n in range(rows)],
        "town": np.array(["Ayr", "Bath", "=Cork"])[town],
        "smokes": np.where(smokes, "Yes", "No"),
        "ward": np.array(["north", "south", "west"])[town],
        "age": (rng.normal(40, 5, rows) + 25 * smokes).round().astype(int),
        "copy": np.where(smokes ^ (rng.random(rows) < 0.01), "Yes", "No"),
        "site": "main",
        "notes": [f"note {n // 2}" for n in range(rows)],
    }
    return pd.DataFrame(columns, index=np.arange(rows)[::-1] * 2)
