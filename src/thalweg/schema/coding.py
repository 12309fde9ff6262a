"""From a table's values to what an orderless network's kernels take."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from thalweg.kernels.orderless.layout import Coded, Shape
from thalweg.schema.scales import Scale
from thalweg.schema.schema import Schema
from thalweg.schema.values import Values, count_states, is_on_a_line


@dataclass(frozen=True, eq=False)
class Coder:
    """Its columns are those that a schema uses."""

    states: np.ndarray  # how many each has
    scales: dict[int, Scale]  # of those that lie on a line

    @classmethod
    def of(cls, schema: Schema, values: Values) -> "Coder":
        scales = {}
        for position, number in enumerate(schema.used):
            if is_on_a_line(schema[number]):
                numbers = values.numbers[:, position]
                scales[position] = Scale.of(schema[number], numbers[~np.isnan(numbers)], schema.rows_of_one_person)
        return cls(np.array([count_states(schema[number]) for number in schema.used], np.int64), scales)

    @property
    def columns(self) -> int:
        return len(self.states)

    @cached_property
    def is_number(self) -> np.ndarray:
        return np.isin(np.arange(self.columns), list(self.scales))

    def shape(self, hidden: int, depth: int) -> Shape:
        return Shape.of(hidden, depth, self.states, self.is_number)

    def coded(self, values: Values) -> Coded:
        size = values.rows, len(self.scales)
        coded = Coded(values.states.copy(), np.empty((*size, 3), np.float32), np.empty((*size, 4)))
        for slot, (column, scale) in enumerate(self.scales.items()):
            coded.inputs[:, slot], coded.bounds[:, slot] = scale.coded(values.numbers[:, column])
        return coded

    def recode(self, values: Values, column: int, coded: Coded) -> None:
        """After that column's cells have changed."""
        coded.states[:, column] = values.states[:, column]
        if column in self.scales:
            slot = np.count_nonzero(self.is_number[:column])
            coded.inputs[:, slot], coded.bounds[:, slot] = self.scales[column].coded(values.numbers[:, column])
