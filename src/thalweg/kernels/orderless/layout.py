"""How an orderless network's weights and a table's cells are laid out.

The cells that are shown add their rows of an embedding to a hidden state. Residual layers refine it, and one last
layer gives every column's outputs. For a column these are: the logit of being blank; a logit for each state, if it has
several; and, for a number, a mixture of logistic distributions. The states of a category are its values. State 0 of a
number is "a number", and the others are its words.
"""

from typing import NamedTuple

import numpy as np

BLANK, UNKNOWN = -1, -2  # in place of a state; an unknown cell is neither shown nor predicted
COMPONENTS, PLAIN_COMPONENTS = 6, 3  # the plain ones live in the column's own units, and the others in normal scores
HATS = 12  # piecewise linear functions of a number's rank, which let the network treat each stretch differently
NUMBER_INPUTS = 2 + HATS  # with its standard score and its normal score
# Logits of the shares, then means, then logs of the scales. The first component's mean and scale move all the others,
# so that a slope is learned once, from every row.
NUMBER_OUTPUTS = 3 * COMPONENTS
# Small factors make Adam slow to use hats and offsets, so a table with few rows gets a model that is nearly linear.
HAT_HEIGHT, OFFSET_FACTOR = 0.4, 0.3
LEAST_LOG_SCALE, MOST_LOG_SCALE = -8.0, 3.0
BLOCK = 128  # rows at a time


class Shape(NamedTuple):
    """The flat vector is the embedding, the layers' weights, the last layer's, and then all their biases."""

    hidden: int
    depth: int
    states: np.ndarray  # by column
    slots: np.ndarray  # a column's place among the numbers, or -1
    input_starts: np.ndarray  # rows of the embedding: a column's blank, its states, and then `NUMBER_INPUTS`
    output_starts: np.ndarray

    @classmethod
    def of(cls, hidden: int, depth: int, states: np.ndarray, is_number: np.ndarray) -> "Shape":
        inputs = 1 + states + NUMBER_INPUTS * is_number
        outputs = 1 + np.where(states > 1, states, 0) + NUMBER_OUTPUTS * is_number
        slots = np.where(is_number, np.cumsum(is_number) - 1, -1)
        return cls(hidden, depth, states, slots, np.append(0, np.cumsum(inputs)), np.append(0, np.cumsum(outputs)))

    @property
    def n_weights(self) -> int:
        return self.hidden * int(self.input_starts[-1] + self.depth * self.hidden + self.output_starts[-1])

    @property
    def size(self) -> int:
        return self.n_weights + (1 + self.depth) * self.hidden + int(self.output_starts[-1])

    @property
    def row_cost(self) -> float:
        """Rough processor cycles for a gradient."""
        return self.hidden * (self.depth * self.hidden + int(self.output_starts[-1])) / 4 + 600 * len(self.states)

    def split(self, w: np.ndarray) -> dict[str, np.ndarray]:
        H, outputs = self.hidden, int(self.output_starts[-1])
        shapes = {
            "embedding": (int(self.input_starts[-1]), H),
            "layers": (self.depth, H, H),
            "last": (H, outputs),
            "biases": (1 + self.depth, H),
            "last_biases": (outputs,),
        }
        parts = np.split(w, np.cumsum([np.prod(shape) for shape in shapes.values()])[:-1])
        return {name: part.reshape(shape) for (name, shape), part in zip(shapes.items(), parts, strict=True)}


class Coded(NamedTuple):
    """A table's cells as the kernels take them."""

    states: np.ndarray  # (rows, columns) of int16
    inputs: np.ndarray  # (rows, numbers, 3): the standard score, the normal score, and the rank as a share
    bounds: np.ndarray  # (rows, numbers, 4): a number's interval in standard scores, and in normal scores

    def taken(self, rows: np.ndarray | slice) -> "Coded":
        return Coded(*(np.ascontiguousarray(part[rows]) for part in self))
