"""How far a number lies from the bulk of its column.

A network that is trained on a table with mistakes learns that ages of 340 and -22 do occur. The bulk does not.
"""

import numpy as np

from thalweg.rules.measures import Measures
from thalweg.schema.values import Values

_SCORES = np.array([-1.88, -0.67, 0.67, 1.88])  # normal scores of the quantiles 3%, 25%, 75% and 97%
# A shoulder is the way from the quartile to 97%. An exponential tail falls 2.1 nats in each, but real ones are longer.
_FREE_SHOULDERS = 0.75
_NATS_PER_SHOULDER = 1.2
_MOST_NATS = 8.0


def wildness(values: Values, column: int, measures: Measures) -> np.ndarray:
    """In nats, to be added to each cell's surprise; 0 for any within the bulk, and for a category."""
    if column not in measures.with_amounts:
        return np.zeros(values.rows)
    scale = measures.coder.scales[column]
    quantiles = Values.unknown(len(_SCORES), measures.coder.columns)
    counts = np.floor(scale.counts_at(_SCORES, True)).clip(scale.least, scale.greatest)
    quantiles.numbers[:, column] = scale.numbers_of(counts)
    least, low, high, greatest = measures.amounts(quantiles, column)
    if least == greatest:
        return np.zeros(values.rows)
    amounts = measures.amounts(values, column)
    shortest = (greatest - least) / 4
    below = (least - amounts) / max(low - least, shortest)
    above = (amounts - greatest) / max(greatest - high, shortest)
    nats = _NATS_PER_SHOULDER * (np.fmax(below, above) - _FREE_SHOULDERS)
    has_the_wrong_sign = (least >= 0) & (amounts < 0) & (-amounts >= low)
    return np.where(has_the_wrong_sign, _MOST_NATS, np.nan_to_num(nats).clip(0, _MOST_NATS))
