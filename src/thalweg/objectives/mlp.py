"""A multilayer perceptron for classification or regression."""

import copy
from collections.abc import Sequence
from contextlib import AbstractContextManager
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, DTypeLike

from thalweg.core.errors import InputError, check_count
from thalweg.core.penalty import Penalty, Term
from thalweg.core.protocols import CurvatureKind, Product, Rows
from thalweg.kernels import mlp
from thalweg.kernels.runtime.blas import gemm_address
from thalweg.kernels.runtime.threads import single_threaded_blas
from thalweg.kernels.runtime.views import aligned_zeros, padded_size
from thalweg.objectives.compiled import check_size
from thalweg.objectives.supervised import Supervised


class MLP(Supervised):
    """The mean loss of a fully connected network, plus l1 |w|_1 + l2 / 2 |w|^2 over its weights.

    Parameters
    ----------
    hidden : int or sequence of int
        The width of each hidden layer.
    loss : str
        As for `Linear`.
    activation : {"relu", "tanh", "sigmoid"}

    The other parameters are those of `Linear`.
    """

    kernels = mlp
    is_network = True

    def __init__(
        self,
        X: Any,
        y: ArrayLike,
        hidden: int | Sequence[int] = (100,),
        loss: str = "multinomial",
        *,
        activation: str = "relu",
        l1: float = 0.0,
        l2: float = 0.0,
        sample_weight: ArrayLike | None = None,
        classes: ArrayLike | None = None,
        dtype: DTypeLike | None = "float32",
        n_jobs: int | None = None,
    ) -> None:
        super().__init__(X, y, loss, classes, dtype, n_jobs)
        if activation not in mlp.ACTIVATIONS:
            raise InputError(f"activation must be one of {', '.join(mlp.ACTIVATIONS)}, not {activation!r}")
        widths = np.ravel(np.array(hidden, object)).tolist()
        for units in widths:
            check_count("hidden", units)
        self.activation, self.sizes = activation, np.array([self.features, *widths, self.outputs], np.int64)
        check_size(
            f"Layers of {self.sizes.tolist()}",
            sum((a + 1) * b for a, b in zip([self.features, *widths], [*widths, self.outputs], strict=True)),
        )
        self._weight_starts = np.cumsum([0, *(self.sizes[:-1] * self.sizes[1:])])
        self._bias_starts = self._weight_starts[-1] + np.cumsum([0, *self.sizes[1:]])
        self.n_parameters = int(self._bias_starts[-1])
        self.row_cost = 100 + self.n_parameters / 4
        self.weight_scale = min(0.5, float(self.sizes[:-1].max()) ** -0.5)
        self.penalty = Penalty.of(Term(0, int(self._weight_starts[-1]), l1, l2))
        self._take(self.X, y, sample_weight)

    def with_penalty(self, l1: float = 0.0, l2: float = 0.0) -> "MLP":
        """The same network on the same rows."""
        other = copy.copy(self)
        other.penalty = Penalty.of(Term(0, int(self._weight_starts[-1]), l1, l2))
        return other

    def split(self, w: ArrayLike) -> list[tuple[np.ndarray, np.ndarray]]:
        """Each layer's weights (inputs x outputs) and biases, as views of a flat vector."""
        parts = np.split(self.checked_point(w), [*self._weight_starts[1:], *self._bias_starts[1:-1]])
        layers = len(self.sizes) - 1
        return [(parts[i].reshape(self.sizes[i], -1), parts[layers + i]) for i in range(layers)]

    def initial_point(self, seed: int | None = 0) -> np.ndarray:
        """Uniform weights that keep the signal's variance from layer to layer (He et al. 2015), and zero biases."""
        rng = np.random.default_rng(seed)
        w = np.zeros(self.n_parameters, self.dtype)
        layers = self.split(w)
        for number, (weights, _) in enumerate(layers):
            gain = {"relu": 2, "tanh": 1, "sigmoid": 8}[self.activation] if 0 < number < len(layers) - 1 else 1
            weights[:] = (rng.random(weights.shape, np.float32) - 0.5) * np.sqrt(12 * gain / len(weights))
        return w

    def running(self) -> AbstractContextManager[None]:
        return single_threaded_blas()

    def new_context(self) -> mlp.Network:
        spare = padded_size(1, self.dtype)  # a level's last vector may run past its end
        level_starts = np.cumsum([0, *(mlp.BLOCK * self.sizes + spare)])
        return mlp.Network(
            self.new_model(mlp.BLOCK),
            gemm_address(self.dtype),
            mlp.ACTIVATIONS.index(self.activation),
            self.sizes,
            self._weight_starts,
            self._bias_starts,
            level_starts,
            *aligned_zeros((4, level_starts[-1]), self.dtype),
        )

    def curvature(self, w: np.ndarray, rows: Rows, kind: CurvatureKind) -> Product:
        return lambda v: self.mean_vector(
            rows, lambda net, *rest: mlp.add_products(net, w, v, kind == "hessian", *rest)
        )
