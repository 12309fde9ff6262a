"""Restricted Boltzmann machines and deep belief networks."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import Any

import numpy as np

from thalweg.core.errors import InputError, check_count
from thalweg.core.result import Result
from thalweg.densities import BeliefNetwork, Boltzmann
from thalweg.estimators.density import Fit, ValidatedEstimator
from thalweg.fitting.missing import Splits
from thalweg.fitting.rbm import MachineSettings, fit_dbn, fit_rbm
from thalweg.fitting.session import Session
from thalweg.objectives.compiled import check_size
from thalweg.rows.packed import BitRows, Variables

GROUPS = ("binary", "multinomial", "tree")
_USUAL_BITS = 20  # of a hidden state: enough for good scores, and summed over in milliseconds
_USUAL_STATES = 32  # of a group
_MOST_STATES = 1024  # two such groups are the most that can be summed over


def _check_layers(columns: int, units: Sequence[int], gibbs_steps: int | None) -> None:
    for below, above in pairwise([columns, *units]):
        check_size(f"Layers of {below:,} and {above:,} units", below * above, above)
    if gibbs_steps is not None:
        check_count("gibbs_steps", gibbs_steps)


def _outcome(density: Boltzmann | BeliefNetwork, result: Result, valid: BitRows, threads: int) -> Fit:
    report: dict[str, Any] = {"validation_log_prob": float(density.log_prob(valid, threads).mean())}
    top = density.top if isinstance(density, BeliefNetwork) else density
    if top.estimate is not None:
        report["log_partition_error"] = top.estimate.error
    if top is not density:
        report["scores_are_lower_bounds"] = True
    return density, density, result.status, result.trace, report


@dataclass(eq=False, repr=False)
class RBM(ValidatedEstimator):
    """A restricted Boltzmann machine, trained by persistent contrastive divergence.

    Scores and samples are exact if one layer has at most 2^23 states, as the defaults do. Otherwise the partition
    function is estimated by annealed importance sampling, `score_table` marks the scores and gives their error, and
    samples come from annealed Gibbs chains.

    Parameters
    ----------
    hidden : int, optional
        The number of hidden groups; a binary one is a single unit. By default as many as have 2^20 states together.
    gibbs_steps : int, optional
        The steps of the chains between two updates.
    groups : {"binary", "multinomial", "tree"}
        A multinomial group has one of its units on. A tree's state is a path from its root to a leaf, as in the
        RBForest (Larochelle, Bengio and Turian 2010).
    states : int, optional
        Of a multinomial group or a tree, 32 by default. A tree's is a power of two.

    Notes
    -----
    The other parameters are those of `NADE`.
    """

    hidden: int | None = None
    gibbs_steps: int | None = None
    max_passes: float | None = None
    max_seconds: float | None = None
    validation_fraction: float | None = None
    n_jobs: int | None = None
    random_state: Any = None
    verbose: bool = False
    columns: Mapping[Any, str] | None = None
    missing: Sequence[str] | None = None
    groups: str = "binary"
    states: int | None = None

    def _states(self) -> int:
        if self.groups not in GROUPS:
            raise InputError(f"groups must be one of {', '.join(GROUPS)}, not {self.groups!r}")
        if self.states is None:
            return 2 if self.groups == "binary" else _USUAL_STATES
        check_count("states", self.states, 2)
        if self.groups == "binary" and self.states != 2:
            raise InputError("a binary unit has two states; for more, set groups to 'multinomial' or 'tree'")
        if self.groups == "tree" and self.states & (self.states - 1):
            raise InputError(f"a tree's states are its leaves, so they must be a power of two, not {self.states}")
        if self.states > _MOST_STATES:
            raise InputError(f"states={self.states:,} is past the limit of {_MOST_STATES:,}")
        return int(self.states)

    def _groups(self) -> int:
        if self.hidden is None:
            return int(_USUAL_BITS // math.log2(self._states()))
        check_count("hidden", self.hidden)
        return int(self.hidden)

    def _check(self, rows: BitRows) -> None:
        _check_layers(rows.n_bits, [self._groups() * (self._states() - 1)], self.gibbs_steps)

    def _fit(self, data: Splits, session: Session, seed: int) -> Fit:
        hidden = Variables(np.full(self._groups(), self._states() - 1))
        settings = MachineSettings(hidden, self.groups == "tree", self.gibbs_steps, self.max_passes)
        density, result = fit_rbm(data.train, data.valid, settings, session, seed)
        return _outcome(density, result, data.valid, session.threads)


@dataclass(eq=False, repr=False)
class DBN(ValidatedEstimator):
    """A deep belief network: a stack of binary RBMs, each trained on the hidden units of the one below.

    Its scores are estimates of a lower bound on the log-probability; `score_table` gives their error.

    Parameters
    ----------
    hidden : int or sequence of int
        The units of each layer, from the rows up; at least two layers. One number means two layers of that size.

    Notes
    -----
    The other parameters are those of `RBM`. `max_passes` is for each layer.
    """

    hidden: int | Sequence[int] = (500, 500)
    gibbs_steps: int | None = None
    max_passes: float | None = None
    max_seconds: float | None = None
    validation_fraction: float | None = None
    n_jobs: int | None = None
    random_state: Any = None
    verbose: bool = False
    columns: Mapping[Any, str] | None = None
    missing: Sequence[str] | None = None

    def _layers(self) -> list[int]:
        layers = np.ravel(np.array(self.hidden, object)).tolist() if np.iterable(self.hidden) else [self.hidden] * 2
        if len(layers) < 2:
            raise InputError("a deep belief network has at least two hidden layers; for one, use RBM")
        for units in layers:
            check_count("hidden", units)
        return layers

    def _check(self, rows: BitRows) -> None:
        _check_layers(rows.n_bits, self._layers(), self.gibbs_steps)

    def _fit(self, data: Splits, session: Session, seed: int) -> Fit:
        layers = [Variables(np.ones(units, np.int64)) for units in self._layers()]
        stack = [MachineSettings(hidden, False, self.gibbs_steps, self.max_passes) for hidden in layers]
        density, result = fit_dbn(data.train, data.valid, stack, session, seed)
        return _outcome(density, result, data.valid, session.threads)
