"""Orders in which to model the columns."""

import numpy as np

from thalweg.kernels.bits import pack_rows
from thalweg.rows.packed import BitRows

KINDS = ("file", "reversed", "learned", "random")
# Networks in one order make the same mistakes. Starting elsewhere keeps neighbours together, and differs.
VARIATIONS = {"file": "rotated", "reversed": "reversed and rotated"}
MOST_COLUMNS_TO_LEARN = 10_000  # the time grows as their square
_CELLS_TO_LEARN_FROM = 10_000_000


def column_order(kind: str | tuple[int, ...], rows: BitRows, rng: np.random.Generator) -> np.ndarray:
    """An order of the bits that keeps each variable's together. A tuple is an order of the variables."""
    variables = rows.variables()
    if not isinstance(kind, str):
        order = np.array(kind)
    elif kind == "learned":
        order = np.array(list(dict.fromkeys(variables.owners[_learned(rows, rng)].tolist())))
    elif kind == "random":
        order = rng.permutation(len(variables))
    else:
        order = np.arange(len(variables))[:: -1 if "reversed" in kind else 1]
        order = np.roll(order, rng.integers(len(variables)) if kind in VARIATIONS.values() else 0)
    return variables.bit_order(order)


def _learned(rows: BitRows, rng: np.random.Generator) -> np.ndarray:
    """Grow a tree from a random column, always adding the one most correlated with a column in it (Prim).

    Correlations are counted as they are needed, so no D x D matrix is held. Noise in them gives each call an
    order of its own.
    """
    n = min(len(rows), 8192, max(64, _CELLS_TO_LEARN_FROM // rows.n_bits))
    columns = pack_rows(rows[rng.choice(len(rows), n, replace=False)].dense().T)
    means = np.bitwise_count(columns).sum(axis=1) / n
    spreads = means * (1 - means) + 1 / n
    order = [int(rng.choice(rows.n_bits, p=spreads / spreads.sum()))]
    links = np.zeros(rows.n_bits)
    while len(order) < rows.n_bits:
        last = order[-1]
        covariances = np.bitwise_count(columns & columns[last]).sum(axis=1) / n - means * means[last]
        strengths = covariances**2 / (spreads * spreads[last]) * rng.uniform(0.8, 1.25, rows.n_bits)
        links = np.where(links < 0, links, np.maximum(links, strengths))
        links[last] = -1
        order.append(int(links.argmax()))
    return np.array(order)
