"""Ways to choose the points of a search space for pilots to try."""

import itertools
import math
from collections.abc import Callable, Sequence
from numbers import Real
from typing import Any

import numpy as np

from thalweg.core.errors import InputError, require_extra
from thalweg.methods.spaces import Space
from thalweg.tuning.trials import Settings

# Runs a pilot for each point that has not had one. Returns keys that sort the best first; each starts with the loss.
Evaluate = Callable[[Sequence[Settings]], list[tuple[float, ...]]]

_POPULATION = 20  # these three are the thesis's
_GENERATIONS = 25  # at most
_MUTATION = 0.1  # the chance for each gene
USUAL_TRIALS = 25  # the size of SGD's grid


def grid_points(space: Space, most: int | None, rng: np.random.Generator) -> list[Settings]:
    """Every combination, or so many of them at random."""
    points = [dict(zip(space, values, strict=True)) for values in itertools.product(*space.values())]
    return [points[i] for i in np.sort(rng.permutation(len(points))[:most])]


def grid(space: Space, evaluate: Evaluate, trials: int | None, rng: np.random.Generator) -> None:
    evaluate(grid_points(space, trials, rng))


def _interval(values: Sequence[Any]) -> tuple[float, float, bool] | None:
    """The range that a list of fractions spans, and whether it is better covered on a log scale."""
    if len(values) < 2 or not all(isinstance(value, Real) and not isinstance(value, int) for value in values):
        return None
    low = float(min(values))
    high = float(max(values))
    return low, high, low > 0 and high > 20 * low


def random(space: Space, evaluate: Evaluate, trials: int | None, rng: np.random.Generator) -> None:
    """Independent draws from between each setting's lowest and highest value (Bergstra and Bengio 2012)."""

    def draw(values: Sequence[Any]) -> Any:
        if (interval := _interval(values)) is None:
            return values[int(rng.integers(len(values)))]
        low, high, logarithmic = interval
        return _short(
            math.exp(rng.uniform(math.log(low), math.log(high))) if logarithmic else rng.uniform(low, high), low, high
        )

    evaluate([{name: draw(values) for name, values in space.items()} for _ in range(trials or USUAL_TRIALS)])


def _short(value: float, low: float, high: float) -> float:
    """With fewer digits, unless they are needed to tell values in this range apart."""
    return min(high, max(low, float(f"{value:.4g}"))) if high - low > 0.01 * abs(high) else value


def genetic(space: Space, evaluate: Evaluate, trials: int | None, rng: np.random.Generator) -> None:
    """The better half survives, and pairs off for one-point crossover and mutation (Nikolaou 2012, section 4.4)."""
    sizes = np.array([len(values) for values in space.values()])
    seen = set[tuple[int, ...]]()
    population = rng.integers(sizes, size=(_POPULATION, len(sizes)))
    for _ in range(_GENERATIONS):
        affordable = []
        for genes in map(tuple, population):
            if genes in seen or trials is None or len(seen) < trials:
                seen.add(genes)
                affordable.append(genes)
        keys = evaluate([{name: space[name][i] for name, i in zip(space, genes, strict=True)} for genes in affordable])
        if len(affordable) < _POPULATION:
            return
        survivors = population[sorted(range(_POPULATION), key=keys.__getitem__)[: _POPULATION // 2]]
        mothers, fathers = np.split(rng.permutation(survivors), 2)
        early = np.arange(len(sizes)) < rng.integers(1, max(2, len(sizes)), size=(len(mothers), 1))
        children = np.vstack([np.where(early, mothers, fathers), np.where(early, fathers, mothers)])
        others = (children + rng.integers(1, np.maximum(2, sizes), size=children.shape)) % sizes
        population = np.vstack([survivors, np.where(rng.random(children.shape) < _MUTATION, others, children)])


def tpe(space: Space, evaluate: Evaluate, trials: int | None, rng: np.random.Generator) -> None:
    """Optuna's tree-structured Parzen estimator (Bergstra et al. 2011), over the ranges of `random`."""
    import optuna

    def suggest(trial: Any, name: str) -> Any:
        if (interval := _interval(space[name])) is None:
            return space[name][trial.suggest_categorical(name, list(range(len(space[name]))))]
        return _short(trial.suggest_float(name, *interval[:2], log=interval[2]), *interval[:2])

    verbosity = optuna.logging.get_verbosity()
    optuna.logging.set_verbosity(optuna.logging.WARNING)
    try:
        study = optuna.create_study(sampler=optuna.samplers.TPESampler(seed=int(rng.integers(2**31))))
        for _ in range(trials or USUAL_TRIALS):
            trial = study.ask()
            study.tell(trial, evaluate([{name: suggest(trial, name) for name in space}])[0][0])
    finally:
        optuna.logging.set_verbosity(verbosity)


STRATEGIES = {"grid": grid, "random": random, "genetic": genetic, "tpe": tpe}


def check_search(search: str) -> None:
    if search != "halving" and search not in STRATEGIES:
        raise InputError(f"search must be one of halving, {', '.join(STRATEGIES)}, not {search!r}")
    if search == "tpe":
        require_extra("optuna", "tpe", "search='tpe'")
