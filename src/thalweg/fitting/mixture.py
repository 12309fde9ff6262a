"""Fitting a Bernoulli mixture by expectation-maximisation."""

from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np

from thalweg.core.problem import Problem
from thalweg.core.protocols import Objective, Rows
from thalweg.core.result import Result, Status, Stop
from thalweg.densities.mixture import Mixture
from thalweg.fitting.session import Session
from thalweg.methods import Method, State
from thalweg.rows.packed import BitRows

_PRIORS = (0.3, 3.0)  # in rows; a weak one for clean clusters, and a strong one for few rows
_SIZES = tuple(2**power for power in range(11))  # up to the 1,024 of Larochelle and Murray (2011)
_FEWEST_STEPS = 10  # the components start alike, and part slowly
_LEAST_CHANGE = 1e-5  # relative; about the rounding of the sums


def independent_columns(rows: BitRows, pseudocount: float) -> Mixture:
    """A column's missing cells are left out of its count, which sums them out exactly."""
    variables = rows.variables()
    known = len(rows) - (0 if rows.missing is None else rows.with_bits(rows.missing).ones())
    means = (rows.ones() + pseudocount) / (known + pseudocount * (variables.widths[variables.owners] + 1))
    return Mixture(means[:, None], np.ones(1), rows.linked)


class MixtureLikelihood(Objective):
    """The flat vector is the means (columns x components), then the shares.

    The prior adds `prior` rows to each component, with the column frequencies of the whole table.
    """

    def __init__(self, rows: BitRows, components: int, prior: float, threads: int) -> None:
        self.rows = rows
        self.components = components
        self.prior = prior
        self.threads = threads
        self.n_rows = len(rows)
        self.n_parameters = (rows.n_bits + 1) * components
        self._frequencies = independent_columns(rows, 1.0).means

    def density(self, w: np.ndarray) -> Mixture:
        table = w.reshape(-1, self.components)
        return Mixture(table[:-1], table[-1], self.rows.linked)

    def initial_point(self, seed: int | None = 0) -> np.ndarray:
        """Each component leans a little from the column frequencies towards a row of its own."""
        chosen = np.random.default_rng(seed).choice(len(self.rows), self.components, self.components > len(self.rows))
        means = 0.9 * self._frequencies + 0.1 * self.rows[chosen].dense().T
        return np.append(means, np.full(self.components, 1 / self.components))

    def loss_and_grad(self, w: np.ndarray, rows: Rows) -> tuple[float, np.ndarray]:
        raise NotImplementedError("a mixture is fitted by EM, which needs no gradient")

    def loss(self, w: np.ndarray, rows: Rows) -> float:
        chosen = self.rows if rows is None else self.rows[rows]
        return -float(self.density(w).expectation(chosen, self.threads, np.float32, count=False)[0].mean())

    def em_step(self, w: np.ndarray) -> tuple[float, np.ndarray]:
        """The loss at w, and the next point."""
        log_probs, counts = self.density(w).expectation(self.rows, self.threads, np.float32, count=True)
        sizes = counts[-1] + self.prior
        means = ((counts[:-1] + self.prior * self._frequencies) / sizes).clip(1e-12)
        variables = self.rows.variables()
        # Counts in float32 can round to more than the component's size.
        counts[:-1] = means / variables.spread(np.maximum(1, variables.totals(means) + 1e-12))
        counts[-1] = sizes / sizes.sum()
        return -float(log_probs.mean()), counts.ravel()


@dataclass(frozen=True, kw_only=True)
class _EM(Method):
    patience: ClassVar[int] = 5

    def start(self, problem: Problem, x: np.ndarray) -> State:
        return State(x=x)

    def advance(self, problem: Problem, state: State) -> None:
        problem.meter.charge(problem.n_rows)
        objective: Any = problem.objective
        before = state.estimate
        state.estimate, state.x = objective.em_step(state.x)
        if (
            before is not None
            and state.iteration > _FEWEST_STEPS
            and abs(before - state.estimate) < _LEAST_CHANGE * before
        ):
            state.finished = Stop(Status.CONVERGED, "The likelihood has stopped changing.")


def fit_mixture(
    train: BitRows,
    valid: BitRows,
    session: Session,
    seed: int,
    components: int | None,
    prior: float | None,
    passes: float,
) -> tuple[Mixture, Result, dict[str, Any]]:
    """Unless their number is given, doubles the components until that has twice failed to help."""

    def run(job: tuple[int, float], threads: int) -> tuple[Result, MixtureLikelihood]:
        objective = MixtureLikelihood(train, *job, threads)
        held_out = MixtureLikelihood(valid, *job, threads)
        label = f"{job[0]} components"
        return session.minimize(label, objective, _EM(), validation=held_out, max_passes=passes, seed=seed), objective

    fits: list[tuple[Result, MixtureLikelihood]] = []
    sizes = [components] if components else [size for size in _SIZES if size <= len(train)]
    for size in sizes:
        jobs = [(size, strength) for strength in ([prior] if prior else _PRIORS)]
        fits += session.each(f"{size} components", jobs, run)
        result, objective = min(fits, key=lambda fit: fit[0].validation or 0.0)
        if session.halt.is_set() or size >= 4 * objective.components:
            break
    return objective.density(result.x), result, {"components": objective.components, "prior": objective.prior}
