"""An objective from a PyTorch module. PyTorch is not imported until one is made."""

import copy
import inspect
import math
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cached_property
from typing import Any

import numpy as np

from thalweg.core.errors import InputError
from thalweg.core.penalty import Penalty, Term
from thalweg.core.protocols import CurvatureKind, Objective, Product, Rows
from thalweg.objectives.pytorch_data import TorchRows, each_tensor

_NUMBERS_AT_ONCE = 1 << 19  # of input; bounds the activations
_FEWEST_ROWS_AT_ONCE = 64  # fewer would leave the time to PyTorch's overhead
_MOST_ROWS_AT_ONCE = 16_384  # more are no faster
_NUMBERS_THAT_MUST_STAY_TOGETHER = 1 << 23  # larger pieces, for a loss that is no sum of its parts
_ROWS_FOR_A_PROBE = 4  # enough to reach every operation
_ROWS_TO_PROBE_A_MEAN = 63  # three equal parts, each large enough to have its own mix of classes


def usual_size(start: np.ndarray) -> float:
    return max(0.05, 2 * float(np.sqrt(np.mean(start**2)))) if start.any() else 1.0


class FlatTensors(Objective):
    """An objective whose vector stands for some tensors, and whose result goes back into them."""

    def __init__(self, parameters: Any) -> None:
        import torch

        self._torch = torch
        self._parameters = [parameter for parameter in parameters if parameter.requires_grad]
        if not self._parameters:
            raise InputError("there are no parameters that require a gradient")
        if any(parameter.is_complex() for parameter in self._parameters):
            raise InputError("complex parameters are not supported; keep them real, and use torch.view_as_complex")
        self._sizes = [parameter.numel() for parameter in self._parameters]
        self.dtype = np.dtype(np.float64 if self._parameters[0].dtype == torch.float64 else np.float32)
        self.n_parameters = sum(self._sizes)
        self.weight_scale = usual_size(self.initial_point())

    def _flat(self, tensors: Any) -> np.ndarray:
        flat = self._torch.cat([tensor.detach().to_dense().reshape(-1) for tensor in tensors])
        return flat.to("cpu", getattr(self._torch, self.dtype.name)).numpy()

    def _tensors(self, w: np.ndarray) -> list[Any]:
        parts = self._torch.from_numpy(np.require(w, requirements="W")).split(self._sizes)
        return [part.view(like.shape).to(like) for part, like in zip(parts, self._parameters, strict=True)]

    def initial_point(self, seed: int | None = 0) -> np.ndarray:
        return self._flat(self._parameters)

    def adopt(self, w: np.ndarray) -> None:
        with self._torch.no_grad():
            for parameter, tensor in zip(self._parameters, self._tensors(w), strict=True):
                parameter.copy_(tensor)


class TorchObjective(FlatTensors):
    """See `from_torch`."""

    def __init__(self, module: Any, loss: Callable[..., Any], inputs: Any, targets: Any, l1: float, l2: float) -> None:
        super().__init__(module.parameters())
        self._module = module
        self._loss = loss
        self._layers = list(module.modules())
        self._own_buffers: list[Any] | None = None  # a trial run's, in place of the module's
        self._loss_differentiates = False
        self.is_network = sum(parameter.ndim > 1 for parameter in self._parameters) > 1
        self.penalty = Penalty.of(Term(0, self.n_parameters, l1, l2))
        self.needs_training_mode = self._normalises_batches and module.training
        self._take(inputs, targets)

    def _take(self, inputs: Any, targets: Any) -> None:
        self._rows = TorchRows(inputs, targets, self._parameters[0])
        self.n_rows = self._rows.count
        self.usual_batch = self._rows.batch_size
        sizes = [1]
        each_tensor(lambda tensor: sizes.append(tensor.numel()), self._rows.batch(slice(1)).inputs)
        self._sums, self._is_additive = self._probed()
        if self._is_additive:
            self._rows_at_once = int(np.clip(_NUMBERS_AT_ONCE // sum(sizes), _FEWEST_ROWS_AT_ONCE, _MOST_ROWS_AT_ONCE))
        else:
            self._rows_at_once = max(_FEWEST_ROWS_AT_ONCE, _NUMBERS_THAT_MUST_STAY_TOGETHER // sum(sizes))

    def _probed(self) -> tuple[bool, bool]:
        """Whether the loss sums over rows, and whether that of a batch follows from those of its parts.

        It does not under class weights or ignored targets, since each part is then divided by its own total weight.
        """
        if not self.n_rows:
            return False, True
        rows = np.linspace(0, self.n_rows - 1, _ROWS_TO_PROBE_A_MEAN).astype(int)
        with self._at(self.initial_point()), self._torch.random.fork_rng(devices=[]):
            whole, *parts = (self._evaluated(own)[1].item() for own in [rows, *np.split(rows, 3)])
        sums = bool(whole) and math.isclose(whole, sum(parts), rel_tol=1e-4)
        return sums, sums or math.isclose(whole, sum(parts) / 3, rel_tol=1e-5)

    def on(self, *data: Any) -> "TorchObjective":
        if len(data) > 2:
            raise InputError("validation data for a module is a DataLoader, inputs, or (inputs, targets)")
        other = copy.copy(self)
        other._take(data[0], data[1] if len(data) == 2 else None)
        return other

    def detached(self, threads: int) -> Objective:
        other: Any = super().detached(threads)
        other._own_buffers = self.snapshot()
        return other

    def snapshot(self) -> list[Any]:
        return [buffer.clone() for buffer in self._own_buffers or self._module.buffers()]

    def restore(self, snapshot: list[Any]) -> None:
        for buffer, kept in zip(self._own_buffers or self._module.buffers(), snapshot, strict=True):
            buffer.copy_(kept)

    @contextmanager
    def _at(self, w: np.ndarray) -> Iterator[None]:
        with self._lent(w), self._fixed():
            yield

    @contextmanager
    def _lent(self, w: np.ndarray) -> Iterator[None]:
        """The module has these weights for a while."""
        tensors = [*self._parameters, *(self._module.buffers() if self._own_buffers else ())]
        own = [tensor.data for tensor in tensors]
        try:
            for tensor, lent in zip(tensors, [*self._tensors(w), *(self._own_buffers or ())], strict=True):
                tensor.data = lent
            with self._torch.enable_grad():
                yield
        finally:
            for tensor, data in zip(tensors, own, strict=True):
                tensor.data = data

    @contextmanager
    def _fixed(self) -> Iterator[None]:
        """Dropout and batch statistics would make the function change under a line search."""
        modes = [layer.training for layer in self._layers]
        dropouts = {layer: layer.dropout for layer in self._layers if isinstance(layer, self._torch.nn.RNNBase)}
        try:
            self._module.eval()
            for layer in dropouts:  # cuDNN differentiates a recurrent layer only in training mode
                layer.training = True
                layer.dropout = 0.0
            yield
        finally:
            for layer, mode in zip(self._layers, modes, strict=True):
                layer.training = mode
            for layer, dropout in dropouts.items():
                layer.dropout = dropout

    @cached_property
    def _loss_takes_two(self) -> bool:
        parameters = inspect.signature(getattr(self._loss, "forward", self._loss)).parameters.values()
        return sum(own.default is own.empty for own in parameters) > 1

    def _evaluated(self, rows: np.ndarray | slice) -> tuple[Any, Any]:
        """The outputs, and their loss."""
        inputs, targets = self._rows.batch(rows)
        if inputs is None:
            return None, self._loss(self._module).mean()
        if isinstance(inputs, dict):
            outputs = self._module(**inputs)
        else:
            outputs = self._module(*inputs) if isinstance(inputs, tuple) else self._module(inputs)
        if targets is None and not self._loss_takes_two:
            return outputs, self._loss(outputs).mean()
        return outputs, self._loss(outputs, inputs if targets is None else targets).mean()

    def _batches(self, rows: Rows, at_once: int | None = None) -> Iterator[tuple[Any, Any]]:
        """The outputs for each piece of the rows, and its share of the mean loss."""
        count = (self.n_rows or 1) if rows is None else len(rows)
        at_once = at_once or self._rows_at_once
        pieces = -(-count // at_once)
        for piece in range(pieces):
            if self._is_additive:
                chosen = slice(piece * count // pieces, (piece + 1) * count // pieces)
            else:
                chosen = slice(piece, count, pieces)  # interleaved, so that each has the same mix of classes
            outputs, loss = self._evaluated(chosen if rows is None else rows[chosen])
            share = (1 if self._sums else len(range(count)[chosen])) / count
            yield outputs, loss if share == 1 else loss * share

    def _grad(self, outputs: Any, inputs: Any, weights: Any = None, **options: bool) -> Any:
        return self._torch.autograd.grad(outputs, inputs, weights, materialize_grads=True, **options)

    def _summed(self, batches: Iterator[tuple[Any, Any]]) -> tuple[float, np.ndarray]:
        parts = ((loss.item(), self._flat(self._grad(loss, self._parameters))) for _, loss in batches)
        value, gradient = next(parts)
        for more_value, more_gradient in parts:
            value = value + more_value
            gradient = gradient + more_gradient
        return value, gradient

    def loss_and_grad(self, w: np.ndarray, rows: Rows) -> tuple[float, np.ndarray]:
        with self._at(w):
            return self._summed(self._batches(rows))

    def training_loss_and_grad(self, w: np.ndarray, rows: Rows) -> tuple[float, np.ndarray]:
        if rows is not None and len(rows) == 1 and self._normalises_batches:  # one row has no statistics
            return self.loss_and_grad(w, rows)
        with self._lent(w):
            return self._summed(self._batches(rows, _MOST_ROWS_AT_ONCE))

    @cached_property
    def _normalises_batches(self) -> bool:
        return any(hasattr(layer, "running_mean") for layer in self._layers)

    def loss(self, w: np.ndarray, rows: Rows) -> float:
        try:
            with self._at(w), self._torch.set_grad_enabled(self._loss_differentiates):
                return sum(loss.item() for _, loss in self._batches(rows))
        except RuntimeError:
            if self._loss_differentiates:
                raise
        self._loss_differentiates = True  # as that of a differential equation does
        return self.loss(w, rows)

    def _batch_product(self, outputs: Any, loss: Any, v: list[Any], kind: CurvatureKind) -> Any:
        if kind == "hessian" or self._loss_differentiates or not isinstance(outputs, self._torch.Tensor):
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
        w = self.initial_point()
        rows = np.arange(min(_ROWS_FOR_A_PROBE, self.n_rows)) if self.n_rows else None
        self.loss(w, rows)  # finds out whether the loss differentiates, and so is no function of the outputs alone
        if self.penalty.box is not None:
            return False  # the trial would leave the bounds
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
    module: Any, loss: Callable[..., Any], inputs: Any = None, targets: Any = None, *, l1: float = 0.0, l2: float = 0.0
) -> TorchObjective:
    """Make an objective of the mean of `loss(module(inputs), targets)`, over the parameters that need gradients.

    `minimize` starts from the module's weights and writes its result back into them. Plain stochastic methods, such
    as `adam`, leave the module in the mode that it is in, so dropout and batch normalisation train. All others need
    one fixed function, and get evaluation mode, as does validation.

    Parameters
    ----------
    inputs : tensor, tuple or dict of tensors, or DataLoader, optional
        A tuple or a dict holds several arguments. A loader's batches end with their targets, and its batch size
        becomes the default. With no inputs, `loss(module)` is minimised.
    targets : tensor, or tuple or dict of tensors, optional
        Without them the loss gets the outputs alone or, if it takes two arguments, the inputs too.
    """
    return TorchObjective(module, loss, inputs, targets, l1, l2)
