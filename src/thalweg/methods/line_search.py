"""Line searches. Each returns the accepted point and its step, or None if it finds no progress."""

import math
from typing import NamedTuple

import numpy as np

from thalweg.core.problem import Point, Problem
from thalweg.core.result import Status, Stop
from thalweg.kernels.algebra import dot, moved

SUFFICIENT = 1e-4  # share of the predicted decrease that a step must bring
_MOST_TRIALS = 50  # so many halvings reach the rounding of any step
_MOST_GROWTH = 100  # of a step that was too short, towards a cubic's minimum
_BLIND_GROWTH = 10  # likewise, where the cubic has none

Found = tuple[Point, float] | None


class _Trial(NamedTuple):
    step: float
    value: float
    rate: float  # the derivative along the line
    point: Point


def step_along(problem: Problem, start: Point, step: float, direction: np.ndarray) -> np.ndarray:
    """A point on the line, except that weights under an L1 penalty stop at zero, and any at a bound."""
    return problem.objective.penalty.project(start.x, start.slope, moved(start.x, step, direction))


def rounding_noise(point: Point) -> float:
    """Values closer than this cannot be told apart, so only derivatives can guide a search."""
    return 4 * float(np.finfo(point.x.dtype).eps) * abs(point.value)


def improves(start: Point, trial: Point, reference: float | None = None) -> bool:
    """Armijo's test; within rounding noise, its form in derivatives (Hager and Zhang 2005)."""
    change = moved(trial.x, -1, start.x)
    predicted = dot(start.slope, change)
    if not (trial.is_finite and predicted < 0):
        return False
    if abs(trial.value - start.value) > rounding_noise(start):
        return trial.value <= (start.value if reference is None else reference) + SUFFICIENT * predicted
    return dot(trial.gradient, change) - dot(start.gradient, change) <= -1.8 * predicted


def backtrack(
    problem: Problem,
    start: Point,
    direction: np.ndarray,
    step: float,
    reference: float | None = None,
    shrink: float | None = None,
) -> Found:
    """Shorten the step until the value is sufficiently below `reference` (by default, the start's).

    It shrinks by `shrink` or, by default, to the minimum of a parabola.
    """
    rate = dot(start.slope, direction)
    if not rate < 0:
        return _give_up(start)
    trial = start
    for _ in range(_MOST_TRIALS):
        x = step_along(problem, start, step, direction)
        if trial is not start and np.array_equal(x, start.x):
            break
        trial = problem.evaluate(x)
        if improves(start, trial, reference):
            return trial, step
        rise = trial.value - start.value - step * rate
        step *= shrink or _to_the_parabolas_minimum(-rate * step, rise)
    return _give_up(trial)


def _to_the_parabolas_minimum(predicted_fall: float, rise: float) -> float:
    """The factor on the step, kept from a tenth to a half in case the function is far from a parabola."""
    if not rise > 0:
        return 0.25
    return min(0.5, max(0.1, predicted_fall / (2 * rise)))


def _give_up(last_trial: Point) -> Found:
    if not last_trial.is_finite:
        raise Stop(Status.DIVERGED, "The objective is not finite, however short the step.")
    return None


def strong_wolfe(problem: Problem, start: Point, direction: np.ndarray, step: float, flatness: float) -> Found:
    """A step with sufficient decrease where |slope| <= flatness |first slope| (Nocedal and Wright, Alg. 3.5).

    A point that is not finite counts as too far. Along a line with kinks of an L1 penalty, this backtracks. On a loss
    with kinks, or where bounds bend the line, any slope above the bound will do, as stopping on a kink jams BFGS
    (Lewis and Overton 2013).
    """
    penalty = problem.objective.penalty
    box = problem.objective.penalty.box
    if penalty.has_l1:
        return backtrack(problem, start, direction, step)

    def tried(step: float, point: Point) -> _Trial:
        heading = direction if box is None else direction * ~box.blocks(point.x, direction)
        return _Trial(step, point.value, dot(point.gradient, heading), point)

    origin = tried(0.0, start)
    straight = math.inf if box is None else box.longest_step(start.x, direction)
    low = origin
    high = None
    noise = rounding_noise(start)
    for _ in range(_MOST_TRIALS if origin.rate < 0 else 0):
        point = problem.evaluate(penalty.clip(moved(start.x, step, direction)))
        trial = tried(step, point)
        before = low
        is_bent = step > straight
        predicted = dot(start.gradient, point.x - start.x) if is_bent else step * origin.rate
        ceiling = min(low.value, origin.value + SUFFICIENT * predicted) + noise
        steepness = -trial.rate if problem.objective.has_kinks or is_bent else abs(trial.rate)
        if not (math.isfinite(trial.value + trial.rate) and trial.value <= ceiling):
            high = trial
        elif steepness <= -flatness * origin.rate:
            return point, step
        else:
            if trial.rate * (trial.step - low.step) >= 0:
                high = low
            low = trial
        if high is None:
            guess = _minimum_between(before, low, noise)
            step = min(_MOST_GROWTH * step, max(2 * step, guess)) if guess > step else _BLIND_GROWTH * step
        elif abs(high.step - low.step) <= 1e-6 * max(low.step, high.step):
            break
        else:
            share = (_minimum_between(low, high, noise) - low.step) / (high.step - low.step)
            step = low.step + (high.step - low.step) * (min(0.9, max(0.1, share)) if math.isfinite(share) else 0.25)
    return (low.point, low.step) if low.value < origin.value else _give_up((high or low).point)


def _minimum_between(a: _Trial, b: _Trial, noise: float) -> float:
    """Where the cubic through two trials has its minimum; NaN if it has none."""
    gap = b.step - a.step
    if abs(a.value - b.value) <= 10 * noise:
        return a.step + gap * a.rate / (a.rate - b.rate) if a.rate != b.rate else math.nan
    d1 = a.rate + b.rate - 3 * (b.value - a.value) / gap
    radicand = d1 * d1 - a.rate * b.rate
    if not 0 <= radicand < math.inf:
        return math.nan
    d2 = math.copysign(math.sqrt(radicand), gap)
    denominator = b.rate - a.rate + 2 * d2
    return b.step - gap * (b.rate + d2 - d1) / denominator if denominator else math.nan
