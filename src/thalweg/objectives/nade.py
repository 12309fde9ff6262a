"""The negative log-likelihood of NADE and of FVSBN."""

import copy
from collections.abc import Callable, Iterator
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, DTypeLike

from thalweg.core.errors import InputError, check_count
from thalweg.core.penalty import Penalty, Term
from thalweg.core.protocols import CurvatureKind, Part, Product, Rows, float_type
from thalweg.core.workers import thread_count
from thalweg.gpu import uses_gpu
from thalweg.kernels.coordinates import Cached
from thalweg.kernels.nade import evaluate
from thalweg.kernels.nade.curvature import add_products
from thalweg.kernels.nade.layout import Shape, Workspace, b_start, new_workspace, u_start
from thalweg.objectives.compiled import KernelObjective, check_size
from thalweg.objectives.coordinates import nade_groups
from thalweg.objectives.nade_parts import parts_of
from thalweg.rows.packed import BitRows, as_bit_rows
from thalweg.schema.matching import with_columns_of

_ROWS_IN_A_RUN = 256  # a few tiles, so that few are cut between runs
_GOLDEN_RATIO = (1 + 5**0.5) / 2  # its multiples spread most evenly


class NADE(KernelObjective):
    """NADE's mean negative log-likelihood, in nats per row (Larochelle and Murray 2011), with untied weights.

    Parameters
    ----------
    X : array, sparse matrix or data frame of zeros and ones
        Columns are modelled in this order.
    hidden : int
        The number of hidden units.
    l1, l2 : float
        Add l1 |w|_1 + l2 / 2 |w|^2 over the weights. Biases are free.
    direct : int
        Give each column direct weights from so many of the columns before it, as in FVSBN.
    direct_l1 : float, optional
        The L1 constant of the direct weights, if it is not `l1`.
    n_jobs : int, optional
        Threads; all cores by default.
    device : {"cpu", "cuda"}
        Where losses, gradients and the sweeps of stochastic methods are computed.
    """

    weight_scale = 0.5

    def __init__(
        self,
        X: Any,
        hidden: int = 500,
        dtype: DTypeLike = "float32",
        *,
        l1: float = 0.0,
        l2: float = 0.0,
        direct: int = 0,
        direct_l1: float | None = None,
        n_jobs: int | None = None,
        device: str = "cpu",
    ) -> None:
        check_count("hidden", hidden, 0)
        check_count("direct", direct, 0)
        data = as_bit_rows(X)
        self.shape = shape = Shape(data.n_bits, int(hidden), min(int(direct), data.n_bits - 1))
        check_size(f"{shape.columns:,} columns with hidden={hidden:,} and direct={shape.direct:,}", shape.size, hidden)
        self.n_parameters = shape.size
        self.dtype = float_type(dtype)
        self.threads = thread_count(n_jobs)
        self.penalty = Penalty.of(
            Term(0, u_start(shape, 0), l1, l2),
            Term(u_start(shape, 0), b_start(shape), l1 if direct_l1 is None else direct_l1, l2),
        )
        self._uses_gpu = uses_gpu(device)
        if self._uses_gpu and self.dtype != np.float32:
            raise InputError("device='cuda' works in float32 only")
        self.is_network = shape.hidden > 0
        self._take(data)

    def _take(self, data: BitRows) -> None:
        self.data = data
        self.n_rows = len(data)
        self.density = data.density()
        self.row_cost = self.shape.row_cost(self.density)
        for cached in ("_alike", "accelerator"):
            vars(self).pop(cached, None)

    def replace_bits(self, bits: np.ndarray) -> None:
        """Other values for the same rows, between two epochs of a run."""
        self.data.bits[:] = bits
        vars(self).pop("accelerator", None)

    @cached_property
    def accelerator(self) -> Any:  # type: ignore[override]
        if not self._uses_gpu:
            return None
        from thalweg.gpu.nade import DeviceRows

        return DeviceRows(self.shape, self.data)

    def on(self, *data: Any) -> "NADE":
        other = copy.copy(self)
        other._take(with_columns_of(self.data, as_bit_rows(data[0], "validation"), "validation"))
        return other

    def subset(self, rows: np.ndarray) -> "NADE":
        return self.on(self.data[rows])

    def every_row(self, start: int, stop: int) -> np.ndarray:
        return np.arange(start, stop) if self._alike is None else self._alike[start:stop]

    @cached_property
    def _alike(self) -> np.ndarray | None:
        """The kernel shares the work of neighbours that start alike. Runs are dealt out, to even the threads' loads."""
        if (order := self.data.sorted_order()) is None:
            return None
        runs = np.split(order, np.arange(_ROWS_IN_A_RUN, len(order), _ROWS_IN_A_RUN))
        turns = np.argsort(np.arange(len(runs) - 1) * _GOLDEN_RATIO % 1)
        return np.concatenate([*(runs[turn] for turn in turns), runs[-1]])

    def initial_point(self, seed: int | None = 0) -> np.ndarray:
        """Small random hidden weights around the model of independent columns."""
        rng = np.random.default_rng(seed)
        w = np.zeros(self.n_parameters, self.dtype)
        parts = self.shape.split(w)
        ones = self.data.ones()
        W = parts["W"]
        V = parts["V"]
        W[:] = (rng.random(W.shape, np.float32) - 0.5) * (2 / np.sqrt(1 + self.density * self.shape.columns))
        V[:] = (rng.random(V.shape, np.float32) - 0.5) * (0.2 / np.sqrt(max(1, self.shape.hidden)))
        parts["b"][:] = np.log((ones + 1) / (self.data.chances() - ones + 1)) - V.sum(axis=1) / 2
        return w

    def split(self, w: ArrayLike) -> dict[str, np.ndarray]:
        """The parts of a flat vector: W and V (columns x hidden), the direct weights U, and the biases b and c."""
        return self.shape.split(self.checked_point(w))

    def kernel_for(self, batch_size: int) -> Callable[..., float]:
        return evaluate.accumulate if batch_size >= evaluate.ROWS_WORTH_A_TILE else evaluate.accumulate_singly

    def new_context(self) -> Workspace:
        return new_workspace(self.shape, self.data.bits, self.data.linked, self.dtype)

    def parts(self, most: int, barrier: np.ndarray) -> list[Part]:
        return parts_of(self.shape, self.data, self.penalty, self.dtype, most, barrier)

    def loss_and_grad(self, w: np.ndarray, rows: Rows) -> tuple[float, np.ndarray]:
        return self.accelerator.loss_and_grad(w, rows) if self.accelerator else super().loss_and_grad(w, rows)

    def loss(self, w: np.ndarray, rows: Rows) -> float:
        if self.accelerator:
            return float(self.accelerator.row_losses(self.accelerator.tensor(w), rows).mean())

        def add(work: Workspace, rows: np.ndarray, scale: float) -> float:
            losses = np.empty(len(rows))
            evaluate.row_losses(work, w, rows, losses)
            return float(losses.sum())

        return self.average(rows, 0, add)[0]

    def moments(self, w: np.ndarray, rows: Rows) -> tuple[float, np.ndarray, np.ndarray]:
        loss, (mean, square) = self.average(rows, 2, lambda work, *rest: evaluate.accumulate_moments(work, w, *rest))
        return loss, mean, square

    def curvature(self, w: np.ndarray, rows: Rows, kind: CurvatureKind) -> Product:
        def product(v: np.ndarray) -> np.ndarray:
            return self.mean_vector(rows, lambda work, *rest: add_products(work, w, v, kind == "hessian", *rest))

        return product

    def coordinate_groups(self, w: np.ndarray, order: Callable[[int], Any]) -> Iterator[Cached]:
        return nade_groups(self.shape, self.data, w, order)

    def smoothness(self, batch_size: int) -> float:
        # A logit's curvature is at most a quarter of its inputs' squared length. Hidden values are near 1/2
        # and shared by all rows; the ones that feed the direct weights differ from row to row.
        shape = self.shape
        shared = (1 + shape.hidden / 4 + shape.direct * self.density**2) / 4
        noise = 16 + shape.hidden / 4 + shape.direct * self.density
        return max(shared / 2, noise / batch_size**0.75) + self.penalty.largest_l2


class FVSBN(NADE):
    """The fully visible sigmoid belief net: a logistic regression of each column on those before it. Convex."""

    def __init__(
        self,
        X: Any,
        dtype: DTypeLike = "float32",
        *,
        l1: float = 0.0,
        l2: float = 0.0,
        n_jobs: int | None = None,
        device: str = "cpu",
    ) -> None:
        data = as_bit_rows(X)
        super().__init__(data, 0, dtype, l1=l1, l2=l2, direct=data.n_bits, n_jobs=n_jobs, device=device)
