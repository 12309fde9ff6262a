"""An orderless network's hidden state, and its loss and gradient when some of a row's cells are hidden."""

from typing import NamedTuple

import numpy as np

from thalweg.kernels.bits import mixed
from thalweg.kernels.dense import Layer, add_outer, affine, pull_back
from thalweg.kernels.functions import sigmoid
from thalweg.kernels.orderless.heads import blank_loss, value_loss
from thalweg.kernels.orderless.layout import BLANK, BLOCK, COMPONENTS, HAT_HEIGHT, HATS, UNKNOWN, Coded, Shape
from thalweg.kernels.runtime.blas import gemm_address
from thalweg.kernels.runtime.jit import inline, kernel, routine
from thalweg.kernels.runtime.views import aligned_zeros, padded, padded_size, span, width

DROPOUT_OFFSETS = 4096  # a row takes its dropout from a random place in one long run of draws
_SKEW_OF_MASKS = 0.8  # below 1, more cells are shown: most questions come with most of a row
_EMPHASIS_OF_CATEGORIES = 2.5  # the steep losses of numbers would otherwise take most of the hidden units


class Memory(NamedTuple):
    """Working memory for a block of rows."""

    gemm: int
    states: np.ndarray  # (1 + depth, BLOCK x hidden): before each layer, and after the last
    activations: np.ndarray  # likewise, what each layer takes in
    slopes: np.ndarray  # the derivatives of those
    errors: np.ndarray  # (2, BLOCK x hidden)
    outputs: np.ndarray
    shown: np.ndarray  # (BLOCK, columns)
    draws: np.ndarray  # a random number for each row
    scratch: np.ndarray


def new_memory(shape: Shape, dtype: np.dtype) -> Memory:
    spare = padded_size(1, dtype)
    size = padded_size(BLOCK * shape.hidden, dtype) + spare
    return Memory(
        gemm_address(dtype),
        aligned_zeros((1 + shape.depth, size), dtype),
        aligned_zeros((shape.depth, size), dtype),
        aligned_zeros((shape.depth, size), dtype),
        aligned_zeros((2, size), dtype),
        aligned_zeros(BLOCK * int(shape.output_starts[-1]) + spare, dtype),
        np.zeros((BLOCK, len(shape.states)), bool),
        np.zeros(BLOCK, np.uint64),
        np.zeros(2 * COMPONENTS),
    )


class Lesson(NamedTuple):
    """What a network is trained on. Row i is the table's row i % rows, with cells hidden by a hash of i and `seed`."""

    shape: Shape
    cells: Coded
    weights: np.ndarray  # of the table's rows
    can_be_blank: np.ndarray  # by column
    ranks: np.ndarray  # of the columns in the order of sampling
    ordered_share: float  # of the rows, which are shown the start of that order and not cells at random
    seed: np.ndarray  # of one number, so that it can be changed between epochs
    dropout: np.ndarray  # factors; empty for none
    memory: Memory


@inline
def _layer(shape: Shape, memory: Memory, number: int) -> Layer:
    H = shape.hidden
    weights_start = H * (shape.input_starts[-1] + number * H)
    biases_start = H * (shape.input_starts[-1] + shape.depth * H + shape.output_starts[-1] + 1 + number)
    return Layer(memory.gemm, H, H if number < shape.depth else shape.output_starts[-1], weights_start, biases_start)


@inline
def _add_row(source: np.ndarray, start: int, scale: float, target: np.ndarray, at: int, size: int) -> None:
    added, total = span(source, start, size), span(target, at, size)
    for i in range(len(total)):
        total[i] += scale * added[i]


@inline
def _input(shape: Shape, cells: Coded, row: int, column: int, number: int) -> tuple[int, float]:
    """One of the five inputs of a number, or the one of any other cell: its row of the embedding, and its value."""
    first = shape.input_starts[column]
    if number == 0:
        return first + 1 + cells.states[row, column], 1.0
    first += 1 + shape.states[column]
    inputs = cells.inputs[row, shape.slots[column]]
    if number < 3:
        return first + number - 1, float(inputs[number - 1])
    position = inputs[2] * (HATS - 1)
    hat = min(int(position), HATS - 2)
    if number == 3:
        return first + 2 + hat, HAT_HEIGHT * (1.0 - (position - hat))
    return first + 3 + hat, HAT_HEIGHT * (position - hat)


@inline
def _count_inputs(shape: Shape, cells: Coded, row: int, column: int) -> int:
    state = cells.states[row, column]
    return 0 if state == UNKNOWN else 5 if state == 0 and shape.slots[column] >= 0 else 1


@routine
def _show(
    shape: Shape, cells: Coded, row: int, column: int, w: np.ndarray, sign: float, out: np.ndarray, at: int
) -> None:
    for number in range(_count_inputs(shape, cells, row, column)):
        index, value = _input(shape, cells, row, column, number)
        _add_row(w, index * shape.hidden, sign * value, out, at, shape.hidden)


@routine
def _forward(shape: Shape, memory: Memory, w: np.ndarray, count: int, dropout: np.ndarray) -> None:
    """From states[0] to states[depth]: each layer adds an affine function of the state's SiLU."""
    H = shape.hidden
    for number in range(shape.depth):
        for r in range(count):
            state = span(memory.states[number], r * H, H)
            activations, slopes = padded(memory.activations[number], r * H), padded(memory.slopes[number], r * H)
            kept = span(dropout, np.int64(mixed(memory.draws[r] + np.uint64(number)) % np.uint64(DROPOUT_OFFSETS)), H)
            for i in range(len(state)):
                gate = sigmoid(state[i])
                factor = gate * kept[i] if len(dropout) else gate
                activations[i] = factor * state[i]
                slopes[i] = factor * (1.0 + state[i] * (1.0 - gate))
        affine(_layer(shape, memory, number), count, memory.activations[number], w, memory.states[number + 1])
        _add_row(memory.states[number], 0, 1.0, memory.states[number + 1], 0, count * H)


@kernel
def show_cells(shape: Shape, cells: Coded, columns: np.ndarray, w: np.ndarray, sign: float, states: np.ndarray) -> None:
    """Add some columns' cells to every row's first state or, with a sign of -1, take them out."""
    for row in range(len(states)):
        for column in columns:
            _show(shape, cells, row, column, w, sign, states[row], 0)


@kernel
def refine(shape: Shape, memory: Memory, w: np.ndarray, states: np.ndarray, out: np.ndarray) -> None:
    """The last states, from the first."""
    H = shape.hidden
    for start in range(0, len(states), BLOCK):
        count = min(BLOCK, len(states) - start)
        first, last = span(states, start * H, count * H), span(out, start * H, count * H)
        for i in range(len(first)):
            padded(memory.states[0], 0)[i] = first[i]
        _forward(shape, memory, w, count, w[:0])
        for i in range(len(last)):
            last[i] = padded(memory.states[shape.depth], 0)[i]


@inline
def _uniform(draw: np.uint64) -> float:
    return np.float64(draw >> np.uint64(11)) * 2.0**-53


@routine
def _hide_cells(lesson: Lesson, index: int, r: int) -> None:
    """Show a random share of the columns, short of all."""
    columns, shown = len(lesson.ranks), lesson.memory.shown[r]
    draw = lesson.memory.draws[r] = mixed(mixed(lesson.seed[0]) + np.uint64(index))
    wanted = int(_uniform(draw) ** _SKEW_OF_MASKS * columns)
    is_ordered = _uniform(mixed(draw)) < lesson.ordered_share
    for column in range(columns):
        if is_ordered:
            shown[column] = lesson.ranks[column] < wanted
        else:
            shown[column] = _uniform(mixed(draw ^ np.uint64(column + 1))) * (columns - column) < wanted
            wanted -= shown[column]


@routine
def _row_loss(lesson: Lesson, row: int, r: int) -> float:
    """Summed over the hidden cells: to weigh up the rows that hide few would only add noise."""
    shape, memory = lesson.shape, lesson.memory
    outputs, columns = memory.outputs[r * shape.output_starts[-1] :], len(shape.states)
    loss, weight = 0.0, lesson.weights[row]
    for column in range(columns):
        state, at = lesson.cells.states[row, column], shape.output_starts[column]
        is_asked = state != UNKNOWN and not memory.shown[r, column]
        if is_asked and lesson.can_be_blank[column]:
            loss += blank_loss(outputs, at, state == BLANK, weight)
        else:
            outputs[at] = 0.0
        if is_asked and state != BLANK:
            emphasis = _EMPHASIS_OF_CATEGORIES if shape.slots[column] < 0 else 1.0
            loss += emphasis * value_loss(
                shape, lesson.cells, row, column, outputs, at, emphasis * weight, memory.scratch
            )
        else:
            outputs[at + 1 : shape.output_starts[column + 1]] = 0.0
    return weight * loss


@routine
def _backward(lesson: Lesson, w: np.ndarray, rows: np.ndarray, scale: float, out: np.ndarray) -> None:
    shape, memory, count = lesson.shape, lesson.memory, len(rows)
    H, errors, through = shape.hidden, memory.errors[0], memory.errors[1]
    last = _layer(shape, memory, shape.depth)
    pull_back(last, count, memory.outputs, w, 0.0, errors)
    add_outer(last, count, memory.states[shape.depth], memory.outputs, scale, out, True)
    for number in range(shape.depth - 1, -1, -1):
        layer = _layer(shape, memory, number)
        pull_back(layer, count, errors, w, 0.0, through)
        add_outer(layer, count, memory.activations[number], errors, scale, out, True)
        for i in range(-(-count * H // width(w))):
            padded(errors, 0)[i] += padded(through, 0)[i] * padded(memory.slopes[number], 0)[i]
    for r in range(count):
        row = rows[r] % len(lesson.weights)
        _add_row(errors, r * H, scale, out, _layer(shape, memory, 0).bias_start - H, H)
        for column in range(len(shape.states)):
            for number in range(_count_inputs(shape, lesson.cells, row, column) if memory.shown[r, column] else 0):
                index, value = _input(shape, lesson.cells, row, column, number)
                _add_row(errors, r * H, scale * value, out, index * H, H)


@kernel
def accumulate(lesson: Lesson, w: np.ndarray, rows: np.ndarray, scale: float, out: np.ndarray) -> float:
    """Add `scale` times the rows' gradients to `out`, unless it is empty, and return the sum of their losses."""
    shape, memory, loss = lesson.shape, lesson.memory, 0.0
    H = shape.hidden
    for start in range(0, len(rows), BLOCK):
        block = rows[start : start + BLOCK]
        biases = span(w, _layer(shape, memory, 0).bias_start - H, H)
        for r in range(len(block)):
            _hide_cells(lesson, block[r], r)
            for i in range(len(biases)):
                padded(memory.states[0], r * H)[i] = biases[i]
            for column in range(len(shape.states)):
                if memory.shown[r, column]:
                    _show(shape, lesson.cells, block[r] % len(lesson.weights), column, w, 1.0, memory.states[0], r * H)
        _forward(shape, memory, w, len(block), lesson.dropout)
        affine(_layer(shape, memory, shape.depth), len(block), memory.states[shape.depth], w, memory.outputs)
        for r in range(len(block)):
            loss += _row_loss(lesson, block[r] % len(lesson.weights), r)
        if len(out):
            _backward(lesson, w, block, scale, out)
    return loss
