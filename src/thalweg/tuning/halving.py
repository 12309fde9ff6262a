"""Successive halving (Jamieson and Talwalkar 2016): many contenders start, and ever fewer go on for ever longer."""

import math
from collections.abc import Callable, Sequence
from typing import NamedTuple, TypeVar

Contender = TypeVar("Contender")


class Standing(NamedTuple):
    loss: float  # the lowest so far
    gain: float  # in the loss, over the second half of the run so far
    is_over: bool  # it has converged, diverged or stopped early


class Rung(NamedTuple):
    budget: float  # in passes, from the start
    survivors: int


# Brings each contender's run up to a budget, from wherever it stands.
Evaluate = Callable[[Sequence[Contender], float], list[Standing]]


def race(contenders: Sequence[Contender], evaluate: Evaluate, rungs: Sequence[Rung]) -> None:
    """The last rung is the full budget. The caller keeps the runs, and picks the winner from them."""
    best = math.inf
    for budget, survivors in rungs:
        standings = evaluate(contenders, budget)
        best = min([best, *(standing.loss for standing in standings)])
        chosen = _survivors(standings, survivors, best, math.log2(rungs[-1].budget / budget))
        contenders = [
            contender for contender, standing in zip(contenders, standings, strict=True) if standing in chosen
        ]


def _survivors(standings: list[Standing], count: int, best: float, doublings_left: float) -> set[Standing]:
    """By turns the leader and the most promising, since a short run favours a large step.

    A run that is over needs no place. Runs that have not differed yet share one.
    """

    def promise(standing: Standing) -> float:
        return standing.loss - standing.gain * doublings_left

    running = {standing for standing in standings if not standing.is_over}
    chosen: set[Standing] = set()
    while running and len(chosen) < count:
        taken = min(running) if len(chosen) % 2 == 0 else min(sorted(running), key=promise)
        chosen.add(taken)
        running.remove(taken)
    return chosen


def standing_of(passes: Sequence[float], losses: Sequence[float], is_over: bool) -> Standing:
    """From a learning curve."""
    halfway = min(loss for done, loss in zip(passes, losses, strict=True) if done <= max(passes[0], passes[-1] / 2))
    return Standing(min(losses), halfway - min(losses), is_over)
