"""An objective from a JAX function of a pytree. JAX is not imported until one is made."""

import copy
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from thalweg.core.errors import InputError
from thalweg.core.penalty import Penalty, Term
from thalweg.core.protocols import CurvatureKind, Objective, Product, Rows
from thalweg.objectives.pytorch import usual_size
from thalweg.objectives.pytorch_data import count_rows

_SIZES_TO_COMPILE = 4  # enough for a batch, the last of an epoch and a sample or two
_ROWS_FOR_A_PROBE = 8  # of whether the loss sums over rows
_REPEATS = 8  # of those rows; a sum grows as many times, and a mean does not


def _is_trainable(leaf: Any) -> bool:
    from jax import numpy as jnp

    return isinstance(leaf, float) or (hasattr(leaf, "dtype") and jnp.issubdtype(leaf.dtype, jnp.inexact))


class JaxObjective(Objective):
    """See `from_jax`."""

    def __init__(
        self, loss: Callable[..., Any], parameters: Any, data: tuple[Any, ...], key: Any, l1: float, l2: float
    ) -> None:
        import jax
        from jax.flatten_util import ravel_pytree

        leaves, structure = jax.tree.flatten(parameters)
        trainable = {place: leaf for place, leaf in enumerate(leaves) if _is_trainable(leaf)}
        flat, unravel = ravel_pytree(trainable)
        if not flat.size or flat.dtype.kind == "c":
            raise InputError("the parameters must have floating-point leaves, and no complex ones")
        self.dtype = np.dtype(np.float64 if flat.dtype == np.float64 else np.float32)
        self._start = np.array(flat, self.dtype)
        self.n_parameters = flat.size
        self._sizes = set[int]()
        self.penalty = Penalty.of(Term(0, self.n_parameters, l1, l2))
        self.weight_scale = usual_size(self.initial_point())
        self.is_network = sum(np.ndim(leaf) > 1 for leaf in trainable.values()) > 1
        self._steps = 0
        self._take(data)

        def tree(w: Any) -> Any:
            own = unravel(w.astype(flat.dtype))
            return jax.tree.unflatten(structure, [own.get(place, leaf) for place, leaf in enumerate(leaves)])

        def mean_loss(w: Any, data: Any, rows: Any, step: Any) -> Any:
            batch = data if rows is None else jax.tree.map(lambda part: part[rows], data)
            value = loss(tree(w), *batch, *([] if key is None else [jax.random.fold_in(key, step)])).mean()
            return value / len(jax.tree.leaves(batch)[0]) if self._sums else value

        self._sums = False
        if self.n_rows:  # a sum grows when the same rows are given again, and a mean does not
            rows = np.arange(min(_ROWS_FOR_A_PROBE, self.n_rows))
            once, often = (float(mean_loss(flat, self._data, np.tile(rows, times), 0)) for times in (1, _REPEATS))
            self._sums = bool(once) and 0.5 < often / once / _REPEATS < 2

        def hessian_times(w: Any, v: Any, *batch: Any) -> Any:
            return jax.jvp(lambda at: jax.grad(mean_loss)(at, *batch), (w,), (v,))[1]

        self._tree = tree
        self._product = jax.jit(hessian_times)
        self._value = jax.jit(mean_loss)
        self._value_and_grad = jax.jit(jax.value_and_grad(mean_loss))

    def _take(self, data: tuple[Any, ...]) -> None:
        import jax

        self._data = jax.device_put(data)
        self.n_rows = count_rows({len(leaf) for leaf in jax.tree.leaves(self._data)})

    def on(self, *data: Any) -> "JaxObjective":
        other = copy.copy(self)
        other._take(data)
        return other

    def initial_point(self, seed: int | None = 0) -> np.ndarray:
        return self._start.copy()

    def unflatten(self, w: ArrayLike) -> Any:
        """The pytree of parameters that a flat vector stands for."""
        return self._tree(self.checked_point(w))

    def _pieces(self, rows: Rows) -> Iterator[tuple[Rows, float]]:
        """With their shares. JAX compiles for each size, so after the first few, sizes are sums of powers of two."""
        if rows is not None and len(self._sizes) < _SIZES_TO_COMPILE:
            self._sizes.add(len(rows))
        if rows is None or len(rows) in self._sizes:
            yield rows, 1.0
            return
        left = rows
        while len(left):
            piece, left = np.split(left, [1 << (len(left).bit_length() - 1)])
            yield piece, len(piece) / len(rows)

    def _evaluated(self, w: np.ndarray, rows: Rows, step: int) -> tuple[float, np.ndarray]:
        value = 0.0
        gradient = np.zeros_like(w)
        for piece, share in self._pieces(rows):
            own_value, own_gradient = self._value_and_grad(w, self._data, piece, step)
            value += share * float(own_value)
            gradient += share * np.asarray(own_gradient)
        return value, gradient

    def loss_and_grad(self, w: np.ndarray, rows: Rows) -> tuple[float, np.ndarray]:
        return self._evaluated(w, rows, 0)

    def training_loss_and_grad(self, w: np.ndarray, rows: Rows) -> tuple[float, np.ndarray]:
        self._steps += 1
        return self._evaluated(w, rows, self._steps)

    def loss(self, w: np.ndarray, rows: Rows) -> float:
        return sum(share * float(self._value(w, self._data, piece, 0)) for piece, share in self._pieces(rows))

    def curvature(self, w: np.ndarray, rows: Rows, kind: CurvatureKind) -> Product:
        """Always the Hessian: a function that returns only the loss does not show where the model ends."""

        def product(v: np.ndarray) -> np.ndarray:
            try:
                parts = [share * self._product(w, v, self._data, piece, 0) for piece, share in self._pieces(rows)]
            except TypeError as error:  # a custom_vjp rule has no forward derivative
                raise NotImplementedError(str(error)) from error
            return np.sum(parts, axis=0, dtype=self.dtype)

        return product


def from_jax(
    loss: Callable[..., Any], parameters: Any, *data: Any, key: Any = None, l1: float = 0.0, l2: float = 0.0
) -> JaxObjective:
    """Make an objective of the mean of `loss(parameters, *data)`, where each array in `data` has a row per example.

    The floating-point leaves are trained, and `objective.unflatten(result.x)` gives the whole pytree back. With a
    random `key`, the loss takes a key last: a new one at each step of a plain stochastic method, and otherwise always
    the same.
    """
    return JaxObjective(loss, parameters, data, key, l1, l2)
