"""What objectives offer to methods: one base class, and small optional extras."""

import copy
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager
from dataclasses import replace
from typing import Any, Literal, NamedTuple, Protocol, runtime_checkable

import numpy as np
from numpy.typing import ArrayLike, DTypeLike

from thalweg.core.box import Box
from thalweg.core.errors import InputError
from thalweg.core.penalty import Penalty
from thalweg.kernels.coordinates import Cached

Rows = np.ndarray | None  # int64 row numbers, or None for every row
Product = Callable[[np.ndarray], np.ndarray]
CurvatureKind = Literal["hessian", "gauss-newton"]


def float_type(dtype: DTypeLike) -> np.dtype:
    for known in (np.float32, np.float64):
        if dtype in (known, known.__name__) or (dtype is float and known is np.float64):
            return np.dtype(known)
    raise InputError(f"dtype must be 'float32' or 'float64', not {dtype!r}")


class Objective(ABC):
    """The mean of per-row losses over one flat vector, plus a penalty.

    A subclass sets `n_parameters` and, if it has rows, `n_rows`, and defines `initial_point` and `loss_and_grad`.
    """

    n_parameters: int
    n_rows: int | None = None
    dtype: np.dtype = np.dtype(np.float64)
    penalty: Penalty = Penalty()
    threads: int = 1
    is_network: bool = False  # has hidden layers, so the aim is a good point and not an exact minimum
    has_kinks: bool = False  # in the loss itself, where a line's slope may never come near zero
    weight_scale: float = 1.0  # roughly how large good weights are; sets Adam's default step
    needs_training_mode: bool = False  # some of it learns only in `training_loss_and_grad`
    usual_batch: int | None = None  # a batch size that comes with the data
    accelerator: "Accelerator | None" = None

    @abstractmethod
    def initial_point(self, seed: int | None = 0) -> np.ndarray:
        """A new vector from which to start."""

    @abstractmethod
    def loss_and_grad(self, w: np.ndarray, rows: Rows) -> tuple[float, np.ndarray]:
        """The mean loss and a new array of its gradient, without the penalty. The arguments are trusted."""

    def loss(self, w: np.ndarray, rows: Rows) -> float:
        return self.loss_and_grad(w, rows)[0]

    def training_loss_and_grad(self, w: np.ndarray, rows: Rows) -> tuple[float, np.ndarray]:
        """For a step that can do with a different function each time, as under dropout."""
        return self.loss_and_grad(w, rows)

    def snapshot(self) -> Any:
        """What training changes besides w, such as the statistics of batch normalisation."""
        return None

    def restore(self, snapshot: Any) -> None:
        return

    def on(self, *data: Any) -> "Objective":
        """The same model over other rows, such as a validation set."""
        raise InputError(f"{type(self).__name__} cannot take other data: pass an objective or a function of w")

    def subset(self, rows: np.ndarray) -> "Objective":
        """The same model over some of its rows."""
        return (_CurvedSubset if isinstance(self, HasCurvature) else _Subset)(self, rows)

    def detached(self, threads: int) -> "Objective":
        """A copy for trial runs, which leave the model that this stands for as it is."""
        other = copy.copy(self)
        vars(other).update(threads=threads, adopt=_ignore)
        return other

    def within(self, box: Box | None) -> "Objective":
        """The same objective, with its data and its model, under bounds."""
        if box is None:
            return self
        other = object.__new__(type(self))
        vars(other).update(vars(self), penalty=replace(self.penalty, box=box))
        return other

    def adopt(self, w: np.ndarray) -> None:
        """Called with the result of a run, for an objective that stands for a model with weights of its own."""
        return

    def smoothness(self, batch_size: int) -> float | None:
        """How large the curvature of a batch's mean loss gets. None leaves it to be measured."""
        return None

    def metric(self) -> np.ndarray | None:
        """A factor for each coordinate's step that evens out their curvatures, if they are far from even."""
        return None

    def use_metric(self, metric: np.ndarray | None) -> None:
        """Take this for `metric`, as a run that began on other rows goes on with its own."""
        return

    def value(self, w: ArrayLike, rows: ArrayLike | None = None) -> float:
        """The mean loss over `rows` (default: all), plus the penalty."""
        w = self.checked_point(w)
        return self.loss(w, self.checked_rows(rows)) + self.penalty.value(w)

    def value_and_grad(self, w: ArrayLike, rows: ArrayLike | None = None) -> tuple[float, np.ndarray]:
        """`value` and its gradient; at a kink of the L1 penalty, the smallest subgradient."""
        w = self.checked_point(w)
        loss, gradient = self.loss_and_grad(w, self.checked_rows(rows))
        return loss + self.penalty.value(w), self.penalty.slope(w, self.penalty.add_l2(w, gradient))

    def checked_point(self, w: ArrayLike) -> np.ndarray:
        point = np.require(w, self.dtype, ["C", "W", "A", "E"])
        if point.shape != (self.n_parameters,):
            raise InputError(f"expected a flat vector of {self.n_parameters} parameters, not shape {point.shape}")
        return point

    def checked_rows(self, rows: ArrayLike | slice | None) -> Rows:
        if rows is None:
            return None
        if self.n_rows is None:
            raise InputError("this objective has no rows to choose from")
        chosen = np.arange(*rows.indices(self.n_rows)) if isinstance(rows, slice) else np.asarray(rows)
        if chosen.dtype == bool and chosen.shape == (self.n_rows,):
            chosen = np.flatnonzero(chosen)
        if chosen.ndim != 1 or chosen.dtype.kind not in "iu" or not len(chosen):
            raise InputError("rows must be a non-empty list of row numbers, a mask or a slice")
        if chosen.min() < 0 or chosen.max() >= self.n_rows:
            raise InputError(f"rows must be from 0 to {self.n_rows - 1}")
        return np.require(chosen, np.int64, ["C", "W", "A", "E"])


def _ignore(w: np.ndarray) -> None:
    return


class _Subset(Objective):
    def __init__(self, whole: Objective, rows: np.ndarray) -> None:
        self._whole = whole
        self._rows = rows
        self.n_rows = len(rows)
        for name in Objective.__annotations__.keys() - {"n_rows", "accelerator"}:
            setattr(self, name, getattr(whole, name))

    def _own(self, rows: Rows) -> np.ndarray:
        return self._rows if rows is None else self._rows[rows]

    def initial_point(self, seed: int | None = 0) -> np.ndarray:
        return self._whole.initial_point(seed)

    def loss_and_grad(self, w: np.ndarray, rows: Rows) -> tuple[float, np.ndarray]:
        return self._whole.loss_and_grad(w, self._own(rows))

    def training_loss_and_grad(self, w: np.ndarray, rows: Rows) -> tuple[float, np.ndarray]:
        return self._whole.training_loss_and_grad(w, self._own(rows))

    def loss(self, w: np.ndarray, rows: Rows) -> float:
        return self._whole.loss(w, self._own(rows))


class _CurvedSubset(_Subset):
    def curvature(self, w: np.ndarray, rows: Rows, kind: CurvatureKind) -> Product:
        assert isinstance(self._whole, HasCurvature)
        return self._whole.curvature(w, self._own(rows), kind)


@runtime_checkable
class Compiled(Protocol):
    """An objective whose gradient a compiled loop can call.

    Its kernel, `accumulate(context, w, rows, scale, out)`, adds `scale` times the rows' gradients to `out` and returns
    the sum of their losses. In the kernel for a single row, `out` may be `w`.
    """

    row_cost: float  # rough processor cycles for one row

    def kernel_for(self, batch_size: int) -> Callable[..., float]: ...

    def contexts(self, team: int) -> list[Any]:
        """Data and working memory for each member of a team."""

    def running(self) -> AbstractContextManager[None]:
        """To be held while the kernel runs."""


class Part(NamedTuple):
    """A model over some of an objective's weights, with a flat vector of its own."""

    context: Any  # for `accumulate`, which waits for the other parts and returns the whole model's loss
    size: int
    penalty: np.ndarray  # as `Penalty.table`
    pairs: Callable[[np.ndarray, np.ndarray], list[Any]]  # matching views of a whole vector and of the part's


@runtime_checkable
class HasParts(Compiled, Protocol):
    def parts(self, most: int, barrier: np.ndarray) -> list[Part]:
        """For a team whose members each keep their own weights, and all see every row."""


class Accelerator(Protocol):
    """An objective's rows on another device. `accumulate` is that of `Compiled`, over the device's tensors."""

    def tensor(self, array: Any) -> Any:
        """A copy on the device, unless it is there already."""

    def zeros(self, *shape: int) -> Any: ...

    def accumulate(self, context: None, w: Any, rows: Any, scale: float, out: Any) -> float:
        """Waits for nothing, so it returns 0 and keeps the losses for `take_loss`."""

    def take_loss(self) -> float: ...

    def update_for(self, rule: Any) -> Callable[..., None]:
        """As `kernels.sweep.update_for`."""


@runtime_checkable
class IsLinear(Compiled, Protocol):
    """A row's gradient is the row times one number per output. Its contexts are `kernels.linear.Model`."""

    is_linear: bool
    features: int
    outputs: int
    entries_per_row: float
    least_loss: float

    def row_curvatures(self) -> np.ndarray:
        """The largest that each row's loss can have, in the objective's metric."""

    def contention(self) -> float:
        """The share of a step's weights that another thread would have just written."""

    def far_centres(self) -> np.ndarray | None:
        """The features' means, if some lie far from zero and an intercept can make up for taking them off."""

    def shifted(self, centres: np.ndarray) -> Objective: ...

    def reweighted(self, factors: np.ndarray) -> Objective:
        """With each row's loss times a factor."""


@runtime_checkable
class HasCurvature(Protocol):
    def curvature(self, w: np.ndarray, rows: Rows, kind: CurvatureKind) -> Product:
        """Multiplication by the mean loss's Hessian at w, or by its positive semi-definite Gauss-Newton part.

        The product raises NotImplementedError if it finds that the model has no second derivative.
        """


@runtime_checkable
class HasHessian(Protocol):
    hessian_cost: float  # in gradients of the same rows

    def hessian(self, w: np.ndarray, rows: Rows) -> np.ndarray:
        """The mean loss's whole Hessian, for less than a product per column would cost."""

    def diagonal(self, w: np.ndarray, rows: Rows) -> np.ndarray:
        """Its diagonal, for the cost of a gradient."""


@runtime_checkable
class HasMoments(Protocol):
    def moments(self, w: np.ndarray, rows: Rows) -> tuple[float, np.ndarray, np.ndarray]:
        """The mean loss, the mean of the rows' gradients, and the mean of their squares."""


@runtime_checkable
class HasCoordinates(Protocol):
    row_cost: float

    def coordinate_groups(self, w: np.ndarray, order: Callable[[int], Any]) -> Iterator[Cached]:
        """Every coordinate once, taking any n things in `order(n)`. The caller keeps w in step with its moves."""
