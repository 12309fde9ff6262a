"""Objectives from PyTorch modules and JAX pytrees. Neither library is imported until it is used."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from thalweg.core.errors import InputError
from thalweg.core.penalty import Penalty, Term
from thalweg.core.protocols import CurvatureKind, Objective, Product, Rows

_ROWS_AT_ONCE = 16_384  # bounds the activations that automatic differentiation keeps


def _count_rows(data: tuple[Any, ...]) -> int | None:
    if len(lengths := {len(array) for array in data}) > 1 or 0 in lengths:
        raise InputError(f"the data must have the same, non-zero number of rows, not {sorted(lengths)}")
    return lengths.pop() if lengths else None


def _usual_size(start: np.ndarray) -> float:
    return max(0.05, 2 * float(np.sqrt(np.mean(start**2)))) if start.any() else 1.0


class TorchObjective(Objective):
    """See `from_torch`."""

    def __init__(self, module: Any, loss: Callable[..., Any], inputs: Any, targets: Any, l1: float, l2: float) -> None:
        import torch

        self._torch, self._module, self._loss = torch, module, loss
        self._parameters = [parameter for parameter in module.parameters() if parameter.requires_grad]
        if not self._parameters:
            raise InputError("the module has no parameters that require a gradient")
        like = self._parameters[0]
        self._data = tuple(torch.as_tensor(part, device=like.device) for part in (inputs, targets))
        self._data = tuple(part.to(like.dtype) if part.is_floating_point() else part for part in self._data)
        self._sizes = [parameter.numel() for parameter in self._parameters]
        self.dtype = np.dtype(np.float64 if like.dtype == torch.float64 else np.float32)
        self.n_rows, self.n_parameters = _count_rows(self._data), sum(self._sizes)
        self.penalty = Penalty.of(Term(0, self.n_parameters, l1, l2))
        self.weight_scale = _usual_size(self.initial_point())

    def _flat(self, tensors: Any) -> np.ndarray:
        flat = self._torch.cat([tensor.detach().reshape(-1) for tensor in tensors])
        return flat.to("cpu", getattr(self._torch, self.dtype.name)).numpy()

    def _tensors(self, w: np.ndarray) -> list[Any]:
        parts = self._torch.from_numpy(w).split(self._sizes)
        return [part.view_as(like).to(like) for part, like in zip(parts, self._parameters, strict=True)]

    def initial_point(self, seed: int | None = 0) -> np.ndarray:
        return self._flat(self._parameters)

    def adopt(self, w: np.ndarray) -> None:
        with self._torch.no_grad():
            for parameter, tensor in zip(self._parameters, self._tensors(w), strict=True):
                parameter.copy_(tensor)

    @contextmanager
    def _at(self, w: np.ndarray) -> Iterator[None]:
        """Lend the module these weights, in evaluation mode: dropout and batch statistics would make the function
        change under a line search."""
        modes = [(module, module.training) for module in self._module.modules()]
        own = [parameter.data for parameter in self._parameters]
        try:
            self._module.eval()
            for parameter, tensor in zip(self._parameters, self._tensors(w), strict=True):
                parameter.data = tensor
            with self._torch.enable_grad():
                yield
        finally:
            for parameter, tensor in zip(self._parameters, own, strict=True):
                parameter.data = tensor
            for module, training in modes:
                module.training = training

    def _batches(self, rows: Rows) -> Iterator[tuple[Any, Any]]:
        """The outputs for each run of rows, and its share of the mean loss."""
        count = (self.n_rows or 0) if rows is None else len(rows)
        for start in range(0, count, _ROWS_AT_ONCE):
            chosen = slice(start, start + _ROWS_AT_ONCE)
            inputs, targets = (part[chosen if rows is None else rows[chosen]] for part in self._data)
            outputs = self._module(inputs)
            loss = self._loss(outputs, targets).mean()
            yield outputs, loss if len(inputs) == count else loss * (len(inputs) / count)

    def _grad(self, outputs: Any, inputs: Any, weights: Any = None, **options: bool) -> Any:
        return self._torch.autograd.grad(outputs, inputs, weights, materialize_grads=True, **options)

    def loss_and_grad(self, w: np.ndarray, rows: Rows) -> tuple[float, np.ndarray]:
        with self._at(w):
            parts = ((loss.item(), self._flat(self._grad(loss, self._parameters))) for _, loss in self._batches(rows))
            value, gradient = next(parts)
            for more_value, more_gradient in parts:
                value, gradient = value + more_value, gradient + more_gradient
        return value, gradient

    def loss(self, w: np.ndarray, rows: Rows) -> float:
        with self._at(w), self._torch.no_grad():
            return sum(loss.item() for _, loss in self._batches(rows))

    def _batch_product(self, outputs: Any, loss: Any, v: list[Any], kind: CurvatureKind) -> Any:
        if kind == "hessian":
            return self._grad(self._grad(loss, self._parameters, create_graph=True), self._parameters, v)
        # The Jacobian times v is the derivative of (Jacobian' u) . v in u.
        u = self._torch.zeros_like(outputs, requires_grad=True)
        rates = self._grad(self._grad(outputs, self._parameters, u, create_graph=True), u, v)
        bent = self._grad(self._grad(loss, outputs, create_graph=True), outputs, rates, retain_graph=True)
        return self._grad(outputs, self._parameters, bent)

    def _product(self, w: np.ndarray, rows: Rows, kind: CurvatureKind, v: np.ndarray) -> np.ndarray:
        with self._at(w):
            parts = [self._batch_product(*batch, self._tensors(v), kind) for batch in self._batches(rows)]
        return np.sum([self._flat(part) for part in parts], axis=0)

    @cached_property
    def _has_second_derivatives(self) -> bool:
        """Tried on a few rows: an operation without them may raise an error, or silently give zeros."""
        w, rows = self.initial_point(), np.arange(min(4, self.n_rows or 0))
        v = np.random.default_rng(0).normal(0, np.finfo(self.dtype).eps ** 0.5 / 10, len(w)).astype(self.dtype)
        expected = (self.loss_and_grad(w + v, rows)[1] - self.loss_and_grad(w - v, rows)[1]) / 2
        try:
            found = self._product(w, rows, "hessian", v)
        except RuntimeError:
            return False
        # Only a gross shortfall counts, since a difference across a ReLU's kink is far too large.
        return bool(np.median(np.abs(found - expected)) <= 0.3 * np.mean(np.abs(expected)))

    def curvature(self, w: np.ndarray, rows: Rows, kind: CurvatureKind) -> Product:
        def product(v: np.ndarray) -> np.ndarray:
            if not self._has_second_derivatives:
                raise NotImplementedError("the module or the loss has no second derivative")
            return self._product(w, rows, kind, v)

        return product


def from_torch(
    module: Any, loss: Callable[..., Any], inputs: Any, targets: Any, *, l1: float = 0.0, l2: float = 0.0
) -> TorchObjective:
    """Make an objective of the mean of `loss(module(inputs), targets)`, over the parameters that need gradients.

    `minimize` starts from the module's weights and writes its result back into them. The module is evaluated in
    evaluation mode, so dropout is off and batch normalisation uses its stored statistics.
    """
    return TorchObjective(module, loss, inputs, targets, l1, l2)


class JaxObjective(Objective):
    """See `from_jax`."""

    def __init__(self, loss: Callable[..., Any], parameters: Any, data: tuple[Any, ...], l1: float, l2: float) -> None:
        import jax
        from jax.flatten_util import ravel_pytree

        flat, self._unravel = ravel_pytree(parameters)
        self.dtype = np.dtype(np.float64 if flat.dtype == np.float64 else np.float32)
        self._start, self._data = np.array(flat, self.dtype), jax.device_put(data)
        self.n_rows, self.n_parameters = _count_rows(data), flat.size
        self.penalty = Penalty.of(Term(0, self.n_parameters, l1, l2))
        self.weight_scale = _usual_size(self.initial_point())

        def mean_loss(w: Any, data: Any, rows: Any) -> Any:
            batch = data if rows is None else [part[rows] for part in data]
            return loss(self._unravel(w.astype(flat.dtype)), *batch).mean()

        def hessian_times(w: Any, v: Any, *batch: Any) -> Any:
            return jax.jvp(lambda at: jax.grad(mean_loss)(at, *batch), (w,), (v,))[1]

        self._value_and_grad, self._product = jax.jit(jax.value_and_grad(mean_loss)), jax.jit(hessian_times)

    def initial_point(self, seed: int | None = 0) -> np.ndarray:
        return self._start.copy()

    def unflatten(self, w: ArrayLike) -> Any:
        """The pytree of parameters that a flat vector stands for."""
        return self._unravel(self.checked_point(w).copy())

    def loss_and_grad(self, w: np.ndarray, rows: Rows) -> tuple[float, np.ndarray]:
        value, gradient = self._value_and_grad(w, self._data, rows)
        return float(value), np.array(gradient, self.dtype)

    def curvature(self, w: np.ndarray, rows: Rows, kind: CurvatureKind) -> Product:
        """Always the Hessian: a function that returns only the loss does not show where the model ends."""

        def product(v: np.ndarray) -> np.ndarray:
            try:
                return np.array(self._product(w, v, self._data, rows), self.dtype)
            except TypeError as error:  # a custom_vjp rule has no forward derivative
                raise NotImplementedError(str(error)) from error

        return product


def from_jax(loss: Callable[..., Any], parameters: Any, *data: Any, l1: float = 0.0, l2: float = 0.0) -> JaxObjective:
    """Make an objective of the mean of `loss(parameters, *data)`, where each array of `data` has a row per example.

    `objective.unflatten(result.x)` gives the pytree back.
    """
    return JaxObjective(loss, parameters, data, l1, l2)
