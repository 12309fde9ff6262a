"""Orderless NADE networks, whose forecasts are averaged cell by cell.

A row's probability is the product of those forecasts in one order of the columns, and so is exact.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

from thalweg.densities.base import log_sum, require, require_floats
from thalweg.densities.forecasts import Forecast
from thalweg.kernels.bits import hash_rows
from thalweg.kernels.orderless.heads import column_losses
from thalweg.kernels.orderless.layout import UNKNOWN, Shape
from thalweg.kernels.orderless.network import new_memory, refine, show_cells
from thalweg.schema.coding import Coder
from thalweg.schema.scales import Scale
from thalweg.schema.values import Values

_LARGEST_HALF = float(np.finfo(np.float16).max)


def as_stored(w: np.ndarray) -> np.ndarray:
    """Weights are stored in half precision. Rounding them first makes a loaded model the very same."""
    return w.clip(-_LARGEST_HALF, _LARGEST_HALF).astype(np.float16).astype(np.float32)


def row_hashes(values: Values, coder: Coder) -> np.ndarray:
    """Model files rely on these numbers, to say which network did not see a row."""
    cells = values.states.astype(np.int64).clip(-1)
    for column, scale in coder.scales.items():
        cells[:, column] += 4 * np.nan_to_num(scale.counts_of(values.numbers[:, column])).astype(np.int64)
    hashes = np.empty(values.rows, np.uint64)
    hash_rows(cells.view(np.uint64), cells[:0].view(np.uint64), hashes)
    return hashes


@dataclass(frozen=True, eq=False)
class Orderless:
    """Network k was trained without the rows whose hash is k, modulo `folds`."""

    coder: Coder
    shape: Shape
    networks: tuple[np.ndarray, ...]
    order: np.ndarray
    folds: int

    kind = "orderless"

    def fold_networks(self, values: Values) -> np.ndarray:
        """For each row, a network that cannot have seen it, where there is one."""
        folds = (row_hashes(values, self.coder) % np.uint64(self.folds)).astype(np.int64)
        return folds % len(self.networks)

    def first_fold(self, values: Values) -> np.ndarray:
        """Whether each row is one that the first network cannot have seen."""
        return row_hashes(values, self.coder) % np.uint64(self.folds) == 0

    def cell_log_probs(self, values: Values, networks: Sequence[int] | None = None, blur: float = 0.0) -> np.ndarray:
        """Of each cell that has a value, given those before it in the model's order; 0 for the others.

        With `blur`, a number stands for all that lie within so many standard deviations of it.
        """
        walk = Walk(self, values, networks)
        log_probs = np.zeros(values.states.shape)
        if blur:
            walk.blur(blur)
        for column in self.order.tolist():
            log_probs[:, column] = walk.log_probs(column)
            walk.show([column])
        return log_probs

    def tensors(self) -> dict[str, np.ndarray]:
        sizes = np.array([self.shape.hidden, self.shape.depth, self.folds], np.int64)
        tensors = {"sizes": sizes, "order": self.order, "weights": np.array(self.networks, np.float16)}
        for column, scale in self.coder.scales.items():
            tensors |= {f"scale{column}.{name}": part for name, part in scale.tensors().items()}
        return tensors

    @classmethod
    def from_tensors(cls, tensors: dict[str, np.ndarray], states: np.ndarray, on_lines: Sequence[int]) -> Self:
        """Raises ValueError or KeyError unless they fit together and fit these columns: kernels trust their shapes."""
        parts = ("facts", "stretch", "line", "shared")
        scales = {c: Scale.from_tensors(*(tensors[f"scale{c}.{name}"] for name in parts)) for c in on_lines}
        hidden, depth, folds = map(int, tensors["sizes"])
        weights = tensors["weights"].astype(np.float32)
        order = tensors["order"].astype(np.int64)
        require(min(hidden, depth, folds, len(weights)) > 0, "a network's shape is impossible")
        require(np.array_equal(np.sort(order), np.arange(len(states))), "the column order is not a permutation")
        coder = Coder(states, scales)
        shape = coder.shape(hidden, depth)
        return cls(
            coder, shape, tuple(require_floats(weights, (len(weights), shape.size), "the weights")), order, folds
        )


class Walk:
    """Some rows, whose cells are shown to the networks a column at a time. It starts with none shown.

    Showing a column costs little, so a pass over all of them costs time in proportion to their number.
    """

    def __init__(self, model: Orderless, values: Values, networks: Sequence[int] | None = None, blanks: bool = False):
        """Unless `blanks` are to be shown as such, they are unknown."""
        self._model = model
        self._coded = model.coder.coded(values)
        if not blanks:
            self._coded.states[self._coded.states < 0] = UNKNOWN
        self._weights = [model.networks[k] for k in networks or range(len(model.networks))]
        self._parts = [model.shape.split(w) for w in self._weights]
        self._first = [np.tile(parts["biases"][0], (values.rows, 1)) for parts in self._parts]
        self._memory = new_memory(model.shape, np.dtype(np.float32))
        self._last: list[np.ndarray] | None = None

    def blur(self, reach: float) -> None:
        for slot, scale in enumerate(self._model.coder.scales.values()):
            self._coded.bounds[:, slot] = scale.widened(self._coded.bounds[:, slot], reach)

    def show(self, columns: Sequence[int] | np.ndarray, sign: float = 1.0) -> None:
        """With a sign of -1, hide them again."""
        for w, first in zip(self._weights, self._first, strict=True):
            show_cells(self._model.shape, self._coded, np.asarray(columns, np.int64), w, sign, first)
        self._last = None

    def replace(self, values: Values, column: int) -> None:
        """Take and show new cells for a column, in place of those that it shows."""
        self.show([column], -1.0)
        self._model.coder.recode(values, column, self._coded)
        self.show([column])

    def settle(self) -> None:
        """Prepare to forecast many columns from what is shown now."""
        self._last = [self._refined(k, slice(None)) for k in range(len(self._weights))]

    def _refined(self, network: int, rows: np.ndarray | slice) -> np.ndarray:
        if self._last is not None:
            return self._last[network][rows]
        first = self._first[network][rows]
        refine(self._model.shape, self._memory, self._weights[network], first, last := np.empty_like(first))
        return last

    def _outputs(self, network: int, column: int, rows: np.ndarray | slice) -> np.ndarray:
        own = slice(*self._model.shape.output_starts[column : column + 2])
        parts = self._parts[network]
        return self._refined(network, rows) @ parts["last"][:, own] + parts["last_biases"][own]

    def forecast(self, column: int, rows: np.ndarray | slice = slice(None)) -> Forecast:
        return self._forecast(column, np.array([self._outputs(k, column, rows) for k in range(len(self._weights))]))

    def forecast_of_one(self, column: int, rows: np.ndarray, rng: np.random.Generator) -> Forecast:
        """By one network for each row, taken at random: a draw from it is a draw from their mean."""
        chosen = rng.integers(len(self._weights), size=len(rows))
        outputs = np.empty((1, len(rows), np.diff(self._model.shape.output_starts)[column]), np.float32)
        for network in np.unique(chosen).tolist():
            outputs[0, chosen == network] = self._outputs(network, column, rows[chosen == network])
        return self._forecast(column, outputs)

    def _forecast(self, column: int, outputs: np.ndarray) -> Forecast:
        coder = self._model.coder
        return Forecast(outputs, int(coder.states[column]), coder.scales.get(column))

    def log_probs(self, column: int) -> np.ndarray:
        """Of the column's own cells, given those that are shown; 0 where it has no value."""
        losses = np.empty((len(self._weights), len(self._coded.states)))
        for network, own in enumerate(losses):
            outputs = self._outputs(network, column, slice(None))
            column_losses(self._model.shape, self._coded, column, outputs, self._memory.scratch, own)
        return log_sum(-losses, axis=0) - np.log(len(losses))
