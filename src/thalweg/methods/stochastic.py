"""First-order recipes over the sweep engine."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from thalweg.core.errors import InputError, check_range
from thalweg.core.problem import Problem
from thalweg.core.protocols import IsLinear, Objective
from thalweg.kernels import rules
from thalweg.methods.base import require_rows
from thalweg.methods.schedules import Constant, InverseTime, Schedule
from thalweg.methods.spaces import BATCH_SHARES, HOLDS, MOMENTA, STEPS, Space
from thalweg.methods.sweep import Sweep, SweepState

_MOST_CONTENTION = 0.3  # at about twice this, two threads are no faster than one


@dataclass(frozen=True, kw_only=True)
class SGD(Sweep):
    """Stochastic gradient descent, with Polyak's heavy ball: v = momentum v - step g; w += v."""

    momentum: float = 0.0

    def space(self) -> Space:
        searched = self.momentum and self.batch_size == 1  # a fourth setting would make 750 pilots
        return {**super().space(), "momentum": MOMENTA} if searched else super().space()

    def __post_init__(self) -> None:
        super().__post_init__()
        check_range("momentum", self.momentum, 0, 1, ends="[)")

    @property
    def rule(self) -> rules.Rule:
        return rules.heavy_ball if self.momentum else rules.plain

    def constants(self, state: SweepState, counts: np.ndarray, steps: np.ndarray) -> list[Any]:
        return [self.momentum] if self.momentum else []

    def default_step(self, problem: Problem, x: np.ndarray, batch_size: int) -> float:
        # Momentum averages the noise of about 1 / (1 - momentum) batches, and adds up as many steps.
        memory = 1 / (1 - self.momentum)
        return super().default_step(problem, x, min(problem.n_rows, round(batch_size * memory**0.5))) / memory


@dataclass(frozen=True, kw_only=True)
class Hogwild(Sweep):
    """One-row SGD on several threads, which share the weights without locks (Niu et al. 2011).

    Threads that write the same weights slow each other down. So by default they race only on a sparse linear model
    whose rows seldom share features, and otherwise this is `sgd`. `racing=True` always races. A race's result differs
    a little from run to run.
    """

    racing: bool | None = None

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.batch_size != 1 or isinstance(self.batch_size, float):
            raise InputError("Hogwild takes one row per step; for batches on all cores use 'minibatch'")

    def racers(self, objective: Objective) -> int:
        if self.racing is not None:
            return objective.threads if self.racing else 1
        pays = objective.threads > 1 and isinstance(objective, IsLinear) and objective.contention() < _MOST_CONTENTION
        return objective.threads if pays else 1


@dataclass(frozen=True, kw_only=True)
class MinibatchBoldDriver(Sweep):
    """Minibatch descent whose step is multiplied by `grow` after an epoch that lowered the loss, else by `shrink`."""

    batch_size: int | float | None = None
    grow: float = 1.05
    shrink: float = 0.6

    def space(self) -> Space:
        return {"step": STEPS, "batch_size": BATCH_SHARES}

    def __post_init__(self) -> None:
        super().__post_init__()
        check_range("grow", self.grow, 1, ends="[)")
        check_range("shrink", self.shrink, 0, 1)

    def check(self, objective: Objective) -> None:
        require_rows(self, objective, "gd-bolddriver")

    def default_schedule(self, hold: float) -> Schedule:
        return Constant()

    def end_epoch(self, problem: Problem, state: SweepState, value: float) -> None:
        if state.estimate is not None:
            state.step *= self.grow if value < state.estimate else self.shrink
        state.estimate = value


@dataclass(frozen=True, kw_only=True)
class AveragedSGD(Sweep):
    """SGD whose answer is the mean of its iterates after `burn_in` passes (Polyak and Juditsky 1992; Xu 2011).

    With `forgetting` > 0 the t-th iterate enters with weight (1 + forgetting) / (t + forgetting), so the early
    ones fade (Shamir and Zhang 2013); 0 gives the plain mean.
    """

    burn_in: float = 1.0
    forgetting: float = 3.0

    def __post_init__(self) -> None:
        super().__post_init__()
        check_range("burn_in", self.burn_in, 0, ends="[)")
        check_range("forgetting", self.forgetting, 0, ends="[)")

    @property
    def averages(self) -> bool:
        return True

    def averaging(self, state: SweepState, counts: np.ndarray) -> np.ndarray:
        burn_in = round(self.burn_in * math.ceil(state.pass_rows / state.batch_size))
        return (1 + self.forgetting) / (np.maximum(1, counts - burn_in) + self.forgetting)

    def default_schedule(self, hold: float) -> Schedule:
        return InverseTime(hold, power=0.75)


@dataclass(frozen=True, kw_only=True)
class MeanGradientSGD(Sweep):
    """w -= step * (the mean of all gradients so far): the method that Nikolaou (2012, Alg. 15) calls ASGD."""

    @property
    def rule(self) -> rules.Rule:
        return rules.mean_gradient

    def constants(self, state: SweepState, counts: np.ndarray, steps: np.ndarray) -> list[Any]:
        return [1 / counts]

    def default_step(self, problem: Problem, x: np.ndarray, batch_size: int) -> float:
        return super().default_step(problem, x, batch_size) / 2


@dataclass(frozen=True, kw_only=True)
class MeanUpdateSGD(MeanGradientSGD):
    """w -= the mean of step * gradient over all updates so far: IAGD of Nikolaou (2012, Alg. 16)."""

    @property
    def rule(self) -> rules.Rule:
        return rules.mean_update

    def constants(self, state: SweepState, counts: np.ndarray, steps: np.ndarray) -> list[Any]:
        return [1 / counts, (state.step_total + np.cumsum(steps)) / counts / np.maximum(steps, 1e-20)]

    def default_step(self, problem: Problem, x: np.ndarray, batch_size: int) -> float:
        noisy = batch_size < problem.n_rows and not problem.objective.is_network
        return super().default_step(problem, x, batch_size) / (10 if noisy else 1)  # its noise never dies down

    def default_schedule(self, hold: float) -> Schedule:
        return Constant()  # a falling step would take away its only friction, and it would swing for ever


@dataclass(frozen=True, kw_only=True)
class Adam(Sweep):
    """Adam (Kingma and Ba 2015): w -= step m / (sqrt(v) + epsilon), from running means of g and g^2.

    `weight_decay` is decoupled, as in AdamW. With `average` = a > 0, the answer is an exponential average of the
    iterates that remembers about a passes.
    """

    batch_size: int | float | None = None
    beta1: float = 0.9
    beta2: float = 0.999
    epsilon: float = 1e-8
    weight_decay: float = 0.0
    average: float = 0.0

    def space(self) -> Space:
        return {"step": (0.1, 0.03, 0.01, 0.003, 0.001), "hold": HOLDS}

    def __post_init__(self) -> None:
        super().__post_init__()
        check_range("beta1", self.beta1, 0, 1, ends="[)")
        check_range("beta2", self.beta2, 0, 1, ends="[)")
        check_range("epsilon", self.epsilon, 0)
        check_range("weight_decay", self.weight_decay, 0, ends="[)")
        check_range("average", self.average, 0, ends="[)")

    @property
    def rule(self) -> rules.Rule:
        return rules.adam

    @property
    def averages(self) -> bool:
        return self.average > 0

    def constants(self, state: SweepState, counts: np.ndarray, steps: np.ndarray) -> list[Any]:
        unbiasing = [1 / (1 - self.beta1**counts), 1 / np.sqrt(1 - self.beta2**counts)]
        return [1 - self.beta1, 1 - self.beta2, *unbiasing, self.epsilon, self.weight_decay]

    def averaging(self, state: SweepState, counts: np.ndarray) -> np.ndarray:
        memory = max(1, self.average * state.pass_rows / state.batch_size)
        return np.maximum(1 / memory, 5 / (counts + 4))  # early on, forget the start quickly

    def default_step(self, problem: Problem, x: np.ndarray, batch_size: int) -> float:
        return 0.02 * problem.objective.weight_scale

    def searches_its_step(self, objective: Objective) -> bool:
        return False

    def draws_unevenly(self, objective: Objective) -> bool:
        return False

    def carry_over(self, problem: Problem, state: SweepState) -> None:
        """Its step does not depend on the curvature."""
        state.position = 0
        state.epoch_loss = 0.0
        state.fallback = None

    def default_metric(self, problem: Problem) -> np.ndarray | None:
        metric = problem.metric()
        return None if metric is None else np.sqrt(metric)  # dividing by sqrt(v) does the other half
