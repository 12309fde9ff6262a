"""The per cent of the gap from start to optimum that each stochastic method closes in 30 passes, by name alone."""

import numpy as np
from common import header, row
from linear import load
from mixed_tables import load as load_table
from sklearn.datasets import load_breast_cancer

import thalweg as tw
from thalweg.methods import CATALOGUE

NAMES = [name for name, entry in CATALOGUE.items() if entry.family in ("stochastic", "minibatch")] + [
    "svrg",
    "sag",
    "saga",
]


def problems():
    """Logistic regression, or least squares for the prices of diamonds; l2 is 1 / rows."""
    credit, diamonds = load_table("credit").dropna(), load_table("diamonds").select_dtypes("number")
    data = {name: load(name) for name in ("a9a", "ijcnn1", "reuters", "news20")}
    data["cancer, unscaled"] = load_breast_cancer(return_X_y=True)
    data["credit, unscaled"] = credit.select_dtypes("number").to_numpy(float), credit["Status"].to_numpy(str)
    found = {name: tw.objectives.Linear(X, y, l2=1 / len(y), intercept=True) for name, (X, y) in data.items()}
    X, y = diamonds.drop(columns="price").to_numpy(), diamonds["price"].to_numpy()
    return found | {"diamonds, unscaled": tw.objectives.Linear(X, y, "square", l2=1 / len(y), intercept=True)}


def run(names=NAMES):
    objectives = problems()
    ends = [(own.value(own.initial_point()), tw.minimize(own).fun) for own in objectives.values()]
    header("Method", *objectives)
    for name in names:
        values = np.array([tw.minimize(own, name, max_passes=30).fun for own in objectives.values()])
        starts, bests = np.transpose(ends)
        row(name, *(f"{share:.1f}" for share in 100 * (starts - values) / (starts - bests)))
