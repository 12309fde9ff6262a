"""Fitting a restricted Boltzmann machine by contrastive divergence (Hinton 2002)."""

from typing import Any

import numpy as np

from thalweg.core.protocols import Objective, Rows
from thalweg.core.result import Result
from thalweg.densities.rbm import Boltzmann
from thalweg.fitting.session import Session
from thalweg.methods import Adam
from thalweg.rows.packed import BitRows


def _sigmoid(x: np.ndarray) -> np.ndarray:
    return 0.5 + 0.5 * np.tanh(x / 2)


class _ContrastiveDivergence(Objective):
    """Its "gradient" is the estimate from a short Gibbs chain, and its "loss" the squared error of a row after
    one step of that chain. The validation loss is the exact one."""

    dtype = np.dtype(np.float32)

    def __init__(self, rows: BitRows, hidden: int, gibbs_steps: int, seed: int) -> None:
        self.rows, self.hidden, self.gibbs_steps, self._rng = (rows, hidden, gibbs_steps, np.random.default_rng(seed))
        self.n_rows, self.n_parameters = len(rows), (rows.n_bits + 1) * hidden + rows.n_bits

    def split(self, w: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        D, H = self.rows.n_bits, self.hidden
        return w[: D * H].reshape(H, D), w[D * H : -H], w[-H:]

    def initial_point(self, seed: int | None = 0) -> np.ndarray:
        w, ones = np.zeros(self.n_parameters, self.dtype), self.rows.ones()
        W, b, _ = self.split(w)
        W[:], b[:] = self._rng.normal(0, 0.01, W.shape), np.log((ones + 1) / (len(self.rows) - ones + 1))
        return w

    def _draw(self, chances: np.ndarray) -> np.ndarray:
        return (self._rng.random(chances.shape, np.float32) < chances).astype(np.float32)

    def _step(self, w: np.ndarray, hidden: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        W, b, c = self.split(w)
        visible = self._draw(_sigmoid(self._draw(hidden) @ W + b))
        return visible, _sigmoid(visible @ W.T + c)

    def loss(self, w: np.ndarray, rows: Rows) -> float:
        return self.loss_and_grad(w, np.arange(min(256, len(self.rows))) if rows is None else rows)[0]

    def loss_and_grad(self, w: np.ndarray, rows: Rows) -> tuple[float, np.ndarray]:
        (W, _, c), X = self.split(w), self.rows[rows].dense().astype(np.float32)
        hidden = _sigmoid(X @ W.T + c)
        dreamt, dreamt_hidden = self._step(w, hidden)
        error = float(np.abs(dreamt - X).sum(axis=1).mean())
        for _ in range(self.gibbs_steps - 1):
            dreamt, dreamt_hidden = self._step(w, dreamt_hidden)
        parts = [
            dreamt_hidden.T @ dreamt - hidden.T @ X,
            (dreamt - X).sum(axis=0),
            (dreamt_hidden - hidden).sum(axis=0),
        ]
        return error, np.concatenate([part.ravel() for part in parts]) / len(X)


def fit_rbm(
    train: BitRows, valid: BitRows, session: Session, seed: int, hidden: int, gibbs_steps: int, passes: float | None
) -> tuple[Boltzmann, Result]:
    objective = _ContrastiveDivergence(train, hidden, gibbs_steps, seed)

    def density(w: np.ndarray) -> Boltzmann:
        return Boltzmann(*objective.split(w.astype(np.float64)))

    def held_out(w: np.ndarray) -> float:
        return -float(density(w).log_prob(valid, session.threads).mean())

    method = Adam(step=0.02, batch_size=64, average=1.0)
    limits: dict[str, Any] = {
        "max_passes": passes or max(10, min(300, 1e6 / len(train))),
        "patience": max(3, 5000 // len(train)),
    }
    result = session.minimize(f"{hidden} units", objective, method, validation=held_out, seed=seed, **limits)
    return density(result.x), result
