"""The loss of an orderless NADE: how badly it predicts a row's hidden cells from those that are shown."""

import copy
from collections.abc import Mapping, Sequence
from contextlib import AbstractContextManager
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import ArrayLike, DTypeLike

from thalweg.core.errors import check_count, check_range
from thalweg.core.penalty import Penalty, Term
from thalweg.core.protocols import Rows, float_type
from thalweg.core.workers import thread_count
from thalweg.kernels.orderless import network
from thalweg.kernels.orderless.layout import BLANK, COMPONENTS, NUMBER_OUTPUTS, OFFSET_FACTOR, PLAIN_COMPONENTS, Coded
from thalweg.kernels.runtime.threads import single_threaded_blas
from thalweg.objectives.compiled import KernelObjective, check_size
from thalweg.rows.features import as_row_weights
from thalweg.schema.coding import Coder
from thalweg.schema.inference import infer_schema
from thalweg.schema.schema import Schema
from thalweg.schema.values import ValueReader
from thalweg.tables.opening import as_table

# Together, about a standard normal distribution.
_FIRST_OFFSETS = (0.0, -0.6, 0.6)
_FIRST_LOG_SCALE = -0.7
# So that the SiLUs start near their bend.
_FIRST_STATE_SIZE = 0.4
_FIRST_LAYER_GAIN = 0.7


class Examples(NamedTuple):
    """A table that is ready for the kernels."""

    schema: Schema
    coder: Coder
    cells: Coded

    @classmethod
    def of(cls, X: Any, columns: Mapping[Any, str] | None, missing: Sequence[str] | None) -> "Examples":
        table = as_table(X)
        schema = infer_schema(table, columns, missing)
        values = ValueReader(schema, table).whole()
        coder = Coder.of(schema, values)
        return cls(schema, coder, coder.coded(values))


class OrderlessNADE(KernelObjective):
    """The loss of a deep NADE that predicts any of a row's cells from any others (Uria, Murray and Larochelle 2014).

    Its rows are the table's, each taken `masks` times with other cells hidden. A row's loss is minus the
    log-probability of each hidden cell given those shown, summed, with categories weighted up.
    The masks are fixed, so every method can be used.

    Parameters
    ----------
    X : table or file
        With categories, numbers, dates and blanks.
    hidden, depth : int
        The width of the residual layers, and how many there are.
    masks : int
    dropout : float
        It is fixed for each row, like the mask, and is off for validation.
    l1, l2 : float
        Add l1 |w|_1 + l2 / 2 |w|^2 over the weights.
    columns, missing
        As for `thalweg.NADE`.
    """

    is_network = True
    weight_scale = 0.2

    def __init__(
        self,
        X: Any,
        hidden: int = 128,
        depth: int = 3,
        *,
        masks: int = 8,
        dropout: float = 0.0,
        l1: float = 0.0,
        l2: float = 0.0,
        sample_weight: ArrayLike | None = None,
        columns: Mapping[Any, str] | None = None,
        missing: Sequence[str] | None = None,
        dtype: DTypeLike = "float32",
        n_jobs: int | None = None,
    ) -> None:
        for name, count in {"hidden": hidden, "depth": depth, "masks": masks}.items():
            check_count(name, count)
        check_range("dropout", dropout, 0, 1, ends="[)")
        self.schema, self.coder, cells = X if isinstance(X, Examples) else Examples.of(X, columns, missing)
        self.shape = self.coder.shape(int(hidden), int(depth))
        check_size(f"{self.coder.columns:,} columns with hidden={hidden:,}", self.shape.size, hidden)
        self.n_parameters = self.shape.size
        self.dtype = float_type(dtype)
        self.threads = thread_count(n_jobs)
        self.penalty = Penalty.of(Term(0, self.shape.n_weights, l1, l2))
        self.row_cost = self.shape.row_cost
        self.masks = int(masks)
        self.dropout = dropout
        self.can_be_blank = np.array([self.schema.columns[number].missing > 0 for number in self.schema.used])
        self.ranks = np.arange(self.coder.columns)
        self.ordered_share = 0.0
        self._seed = np.zeros(1, np.uint64)
        self._take(cells, sample_weight)

    def _take(self, cells: Coded, sample_weight: ArrayLike | None) -> None:
        rows = len(cells.states)
        weights = as_row_weights(sample_weight, rows, np.dtype(np.float64))
        self.cells = cells
        self.weights = weights if len(weights) else np.ones(rows)
        self.n_rows = rows * self.masks

    def favour(self, order: np.ndarray, share: float) -> None:
        """Let this share of the masks show the start of one order of the columns."""
        self.ranks = np.argsort(order)
        self.ordered_share = share

    def redraw_masks(self, seed: int) -> None:
        """Between two epochs of a run."""
        self._seed[0] = seed

    def with_cells(self, cells: Coded, sample_weight: ArrayLike | None, masks: int, dropout: float = 0.0) -> Self:
        other = copy.copy(self)
        other.masks = masks
        other.dropout = dropout
        other._seed = np.zeros(1, np.uint64)
        other._take(cells, sample_weight)
        return other

    def on(self, *data: Any) -> Self:
        table = as_table(data[0], "validation", self.schema.names, self.schema.form)
        return self.with_cells(self.coder.coded(ValueReader(self.schema, table).whole()), None, self.masks)

    def subset(self, rows: np.ndarray) -> Self:
        own = rows % len(self.weights)
        return self.with_cells(self.cells.taken(own), self.weights[own], 1, self.dropout)

    def initial_point(self, seed: int | None = 0) -> np.ndarray:
        """Small random weights, around the model of independent columns."""
        rng = np.random.default_rng(seed)
        w = np.zeros(self.n_parameters, self.dtype)
        shape = self.shape
        parts = shape.split(w)
        sizes = {
            "embedding": _FIRST_STATE_SIZE / np.sqrt(self.coder.columns),
            "layers": _FIRST_LAYER_GAIN / np.sqrt(shape.hidden),
        }
        for name, size in sizes.items():
            parts[name][:] = size * rng.standard_normal(parts[name].shape, np.float32)
        for column, biases in enumerate(np.split(parts["last_biases"], shape.output_starts[1:-1])):
            states = self.cells.states[:, column]
            size = shape.states[column]
            blanks = np.count_nonzero(states == BLANK)
            counts = np.bincount(states[states >= 0], minlength=size)
            biases[0] = np.log((blanks + 0.5) / (counts.sum() + 0.5))
            if size > 1:
                logits = np.log(counts + 0.5)
                biases[1 : 1 + size] = logits - logits.mean()
            if shape.slots[column] >= 0:
                _, means, log_scales = biases[-NUMBER_OUTPUTS:].reshape(3, COMPONENTS)
                means[:] = np.tile(_FIRST_OFFSETS, COMPONENTS // PLAIN_COMPONENTS) / OFFSET_FACTOR
                log_scales[0] = _FIRST_LOG_SCALE
        return w

    def kernel_for(self, batch_size: int) -> Any:
        return network.accumulate

    def running(self) -> AbstractContextManager[None]:
        return single_threaded_blas()

    def new_context(self) -> network.Lesson:
        draws = np.random.default_rng(0).random(network.DROPOUT_OFFSETS + self.shape.hidden if self.dropout else 0)
        factors = ((draws >= self.dropout) / (1 - self.dropout)).astype(self.dtype)
        masking = self.can_be_blank, self.ranks, self.ordered_share, self._seed
        memory = network.new_memory(self.shape, self.dtype)
        return network.Lesson(self.shape, self.cells, self.weights, *masking, factors, memory)

    def loss(self, w: np.ndarray, rows: Rows) -> float:
        return self.average(rows, 0, lambda context, *rest: self.kernel_for(1)(context, w, *rest, w[:0]))[0]
