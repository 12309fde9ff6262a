"""Which sort of network suits a table's columns."""

import numpy as np

from thalweg.rules.blanks import find_blanks
from thalweg.rules.measures import Measures
from thalweg.schema.amounts import Amount
from thalweg.schema.categories import Ordinal
from thalweg.schema.coding import Coder
from thalweg.schema.schema import Schema
from thalweg.schema.values import ValueReader
from thalweg.tables.table import Table

_MOST_VALUES_AS_BITS = 64  # a bit for each value of a larger category costs the square of their number in weights
_WIDE = 300  # columns; past this, packed rows are so much faster that only numbers are worth giving them up for


def suits_orderless(schema: Schema, table: Table) -> bool:
    """Bits and small categories are modelled best by the network over packed rows, unless blanks are part of them."""
    if schema.is_plain:
        return False
    columns = [schema[number] for number in schema.used]
    if any(isinstance(column, Amount) or column.size > _MOST_VALUES_AS_BITS for column in columns):
        return True
    if len(columns) > _WIDE:
        return False
    if any(isinstance(column, Ordinal) for column in columns):
        return True
    if schema.form == "array" or not any(column.missing for column in columns):
        return False
    values = next(ValueReader(schema, table).blocks())
    coder = Coder(np.array([column.size for column in columns]), {})
    return any(rule.is_blank for rule in find_blanks(values, Measures(schema, coder)))
