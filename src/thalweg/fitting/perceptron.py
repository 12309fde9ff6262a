"""Fitting a perceptron that is given no budget: when to stop, and how strong a penalty its rows call for."""

import math
from functools import cache

import numpy as np

from thalweg.core.result import Iterate, Result, Status
from thalweg.driver import minimize
from thalweg.methods import Method
from thalweg.objectives import MLP

# When to stop without validation rows, as scikit-learn's perceptrons do.
_MOST_EPOCHS = 200
_EPOCHS_WITHOUT_GAIN = 10
_LEAST_GAIN = 1e-4
# A strength is l2 times the rows: the precision of a prior on the weights, and so the same for a sample of the rows.
_STRENGTHS = (0.1, 0.3, 1.0, 3.0, 10.0, 30.0, 100.0)  # from that for clean images to that for noisy surveys
WEAKEST = _STRENGTHS[0]
_FIRST_TRIED = 3  # the middle one
_MOST_ROWS_TO_SEARCH = 2500  # keeps the search short beside a long fit
_FEWEST_ROWS_TO_SEARCH = 40  # fewer leave too few to judge by
_FOLDS = 4
_ROWS_TO_JUDGE_BY = 250  # folds are added until so many rows have been held out
_EPOCHS_OF_A_TRIAL = 100  # enough to overfit


def until_level(objective: MLP, method: str | Method, seed: int, epochs: int = _MOST_EPOCHS) -> Result:
    lows = [math.inf]

    def levelled(_: Iterate, latest: Iterate) -> str | None:
        lows.append(min(lows[-1], latest.record.value))
        slow = len(lows) > _EPOCHS_WITHOUT_GAIN and lows[-1 - _EPOCHS_WITHOUT_GAIN] - lows[-1] < _LEAST_GAIN
        return "The training loss has levelled off." if slow else None

    return minimize(objective, method, max_iterations=epochs, stop=[levelled], seed=seed)


def searched_l2(objective: MLP, l1: float, total_weight: float, seed: int) -> float:
    """The penalty that predicts held-out rows best, by a climb from the middle of the usual ones."""
    counted = np.flatnonzero(objective.weights) if len(objective.weights) else np.arange(objective.n_rows)
    if len(counted) < _FEWEST_ROWS_TO_SEARCH:
        return WEAKEST / total_weight
    splits = _splits(objective, np.random.default_rng([seed, 2]).permutation(counted)[:_MOST_ROWS_TO_SEARCH])

    @cache
    def held_out_loss(place: int) -> float:
        if not 0 <= place < len(_STRENGTHS):
            return math.inf
        loss = 0.0
        for train, held_out in splits:
            l2 = _STRENGTHS[place] / (total_weight * train.n_rows / len(counted))
            result = until_level(train.with_penalty(l1, l2), "auto", seed, _EPOCHS_OF_A_TRIAL)
            if result.status is Status.INTERRUPTED:
                raise KeyboardInterrupt
            loss += held_out.loss(result.x, None)
        return loss

    place = _FIRST_TRIED
    way = 1 if held_out_loss(place + 1) < held_out_loss(place) else -1
    while held_out_loss(place + way) < held_out_loss(place):
        place += way
    return _STRENGTHS[place] / total_weight


def _splits(objective: MLP, rows: np.ndarray) -> list[tuple[MLP, MLP]]:
    folds = np.array_split(rows, _FOLDS)
    needed = math.ceil(_ROWS_TO_JUDGE_BY / len(folds[0]))
    return [(objective.subset(np.setdiff1d(rows, fold)), objective.subset(fold)) for fold in folds[:needed]]
