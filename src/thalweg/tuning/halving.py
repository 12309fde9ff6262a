"""Successive halving (Jamieson and Talwalkar 2016): many contenders start, and ever fewer go on for ever longer."""

import math
from collections.abc import Callable, Sequence
from typing import NamedTuple, TypeVar

Contender = TypeVar("Contender")

_OPTIMISM = 3  # times the last rung's gain, for each rung to come; gains may speed up after a plateau
_CLOSE = 0.01  # relative; a run that may come this near to the best is not hopeless


class Standing(NamedTuple):
    loss: float
    is_over: bool  # it has converged, diverged or stopped early


class Rung(NamedTuple):
    budget: float  # in passes, from the start
    survivors: int


# Brings each contender's run up to a budget, from wherever it stands.
Evaluate = Callable[[Sequence[Contender], float], list[Standing]]


def race(contenders: Sequence[Contender], evaluate: Evaluate, rungs: Sequence[Rung], best: float = math.inf) -> None:
    """The last rung is the full budget, and `best` a loss to beat. The caller keeps the runs, and picks the winner.

    A run that is over needs no place, so slow ones move up as hasty ones end. Runs that do not differ yet share one.
    """
    earlier = dict.fromkeys(range(len(contenders)), math.inf)  # the last losses of those still in the race
    for number, rung in enumerate(rungs, 1):
        standings = evaluate([contenders[i] for i in earlier], rung.budget)
        best = min([best, *(standing.loss for standing in standings)])
        hopeful = {}
        for i, (loss, is_over) in zip(earlier, standings, strict=True):
            if not is_over and _may_catch_up(loss, earlier[i] - loss, len(rungs) - number, best):
                hopeful[i] = loss
        leading = sorted(set(hopeful.values()))[: rung.survivors]
        earlier = {i: loss for i, loss in hopeful.items() if loss in leading}


def _may_catch_up(loss: float, gain: float, rungs_left: int, best: float) -> bool:
    """A run that has not moved may be on a plateau or, if its steps are costly, have taken none."""
    return gain == 0 or loss - _OPTIMISM * abs(gain) * rungs_left <= best + _CLOSE * abs(best)
