"""What each method reaches by name alone in a fixed time: the gap to the optimum, or NADE's validation loss."""

from common import header, row
from linear import load

import thalweg as tw
from thalweg.methods import CATALOGUE


def run():
    convex = [tw.objectives.Linear(X, y, l2=1 / len(y)) for X, y in map(load, ("a9a", "news20"))]
    optima = [tw.minimize(objective, tol=1e-9).fun for objective in convex]
    train, valid, _ = tw.datasets.load("connect4")
    problems = [(convex[0], 0.1, None), (convex[1], 0.5, None), (tw.objectives.NADE(train, 50), 1.0, valid)]
    header("Method", "a9a, 0.1 s", "news20, 0.5 s", "NADE-50 on connect4, 1 s")
    small = [
        tw.objectives.Linear(convex[0].X[:50], convex[0].targets[:50], l2=0.1),
        tw.objectives.NADE(train[:50, :5], 2),
    ]
    for name in CATALOGUE:
        for objective in small:  # compiles
            tw.minimize(objective, name, max_iterations=2)
        cells = []
        for number, (objective, seconds, validation) in enumerate(problems):
            try:
                too_large = name == "newton" and objective.n_parameters > 1000
                result = None if too_large else tw.minimize(objective, name, max_seconds=seconds, validation=validation)
            except tw.InputError:
                result = None
            if result is None:
                cells.append("too large")
            else:
                cells.append(
                    f"{result.validation:.2f}" if number == 2 else f"{max(result.fun / optima[number] - 1, 1e-12):.0e}"
                )
        row(f"`{name}`", *cells)
