"""A NADE as several smaller ones, each with some of its hidden units, for a team of threads to train.

Weights and the optimiser's state then stay in one core's cache, and only logits cross. Even a single part gains, since
its units are padded to whole cache lines.
"""

from functools import partial
from typing import Any

import numpy as np

from thalweg.core.penalty import Penalty
from thalweg.core.protocols import Part
from thalweg.kernels.nade.layout import TILE, Shape, Team, b_start, new_workspace, u_start
from thalweg.kernels.runtime.views import aligned_zeros, padded_size
from thalweg.rows.packed import BitRows

_LINE_BYTES = 64  # of the cache
_DIRECT_WEIGHTS_PER_UNIT = 12  # of a column; so many cost about as much as one hidden unit


def parts_of(
    shape: Shape, data: BitRows, penalty: Penalty, dtype: np.dtype, members: int, barrier: np.ndarray
) -> list[Part]:
    """The first part also has the direct weights and the biases, and so fewer units."""
    slab = padded_size(1, dtype)
    line = _LINE_BYTES // dtype.itemsize
    slabs = -(-shape.hidden // slab)
    direct_slabs = shape.direct / _DIRECT_WEIGHTS_PER_UNIT / slab
    even_edges = np.linspace(-direct_slabs, slabs, members + 1)
    inner_edges = [int(edge) * slab for edge in np.unique(even_edges.round()) if 0 < edge < slabs]
    edges = [0, *inner_edges, shape.hidden]
    board = aligned_zeros((2, len(edges) - 1, padded_size(shape.columns * TILE, dtype)), dtype)
    parts = []
    for rank in range(len(edges) - 1):
        units = range(edges[rank], edges[rank + 1])
        own = Shape(shape.columns, len(units) + -len(units) % line, 0 if rank else shape.direct)
        context = new_workspace(own, data.bits, data.linked, dtype)
        context = context._replace(units=len(units), team=Team(rank, barrier, board))
        table = _penalty_table(shape, own, penalty)
        parts.append(Part(context, own.size, table, partial(_pairs, shape, own, units)))
    return parts


def _pairs(shape: Shape, own: Shape, units: range, whole: np.ndarray, part: np.ndarray) -> list[Any]:
    there = shape.split(whole)
    here = own.split(part)
    pairs = [(there[name][..., units.start : units.stop], here[name][..., : len(units)]) for name in "WVc"]
    if units.start == 0:
        pairs += [(there[name], here[name]) for name in "Ub"]
    return pairs


def _penalty_table(shape: Shape, own: Shape, penalty: Penalty) -> np.ndarray:
    """NADE's penalty changes only at the borders between kinds of weights."""
    borders = {0: 0, u_start(shape, 0): u_start(own, 0), b_start(shape): b_start(own)}
    terms = [term._replace(start=borders[term.start], stop=borders[term.stop]) for term in penalty.terms]
    return Penalty.of(*terms).table(own.size)
