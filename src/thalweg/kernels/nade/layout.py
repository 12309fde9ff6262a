"""Where each weight lies in NADE's flat vector, and the memory that one thread works in."""

from typing import NamedTuple

import numpy as np
from numpy.typing import DTypeLike

from thalweg.kernels.runtime.jit import inline
from thalweg.kernels.runtime.threads import new_barrier
from thalweg.kernels.runtime.views import aligned_zeros, padded_size

TILE = 64  # rows at a time: one bit of a word each
STATE_GAP = 272  # elements between a tile's state arrays, so that they do not share cache sets
CLOSED = -1e4  # the logit of a bit after the 1 of its variable: certain to be 0, so it has no loss and no gradient


class Shape(NamedTuple):
    """The flat vector is W (D x H), V (D x H), U, b (D), c (H).

    U holds, for each column in turn, its direct weights to the next `direct` columns.
    """

    columns: int
    hidden: int
    direct: int = 0

    @property
    def size(self) -> int:
        return c_start(self) + self.hidden

    def split(self, w: np.ndarray) -> dict[str, np.ndarray]:
        """Views of the named parts of a flat vector."""
        W, V, U, b, c = np.split(w, [v_start(self, 0), u_start(self, 0), b_start(self), c_start(self)])
        matrix = (self.columns, self.hidden)
        return {"W": W.reshape(matrix), "V": V.reshape(matrix), "U": U, "b": b, "c": c}

    def row_cost(self, density: float) -> float:
        """Rough processor cycles for one row's gradient."""
        return self.columns * (10 + self.hidden * (0.3 + density) + self.direct * density / 4)


@inline
def w_start(shape: Shape, d: int) -> int:
    return d * shape.hidden


@inline
def v_start(shape: Shape, d: int) -> int:
    return (shape.columns + d) * shape.hidden


@inline
def u_start(shape: Shape, d: int) -> int:
    cut_short = max(0, d - shape.columns + shape.direct)  # earlier columns whose reach passes the last one
    return 2 * shape.columns * shape.hidden + d * shape.direct - cut_short * (cut_short + 1) // 2


@inline
def u_size(shape: Shape, d: int) -> int:
    return min(shape.direct, shape.columns - 1 - d)


@inline
def b_start(shape: Shape) -> int:
    return u_start(shape, shape.columns)


@inline
def c_start(shape: Shape) -> int:
    return b_start(shape) + shape.columns


class Team(NamedTuple):
    """Threads that each hold some of a network's hidden units, and add up their logits."""

    rank: int  # the first member also holds the biases
    barrier: np.ndarray
    board: np.ndarray  # (2, members, logits); meetings use its halves in turn, so that one wait is enough


class Workspace(NamedTuple):
    """A slab is one vector of hidden units; arrays with a slab axis end in one vector's lanes."""

    shape: Shape
    units: int  # of `shape.hidden`; the rest are padding, which stays zero
    team: Team
    bits: np.ndarray  # the data, shared between threads
    linked: np.ndarray  # per column, whether it goes on with the last one's variable; empty if none does
    masks: np.ndarray  # per column, a bit for each row of the tile
    factors: np.ndarray  # (slab, D + 1, lanes): what a 1 in each column does to a state; last, the first state
    history: np.ndarray  # a single row's hidden values after each of its ones; then a derivative for each
    ones: np.ndarray  # the columns of that row's ones
    segments: np.ndarray  # per column, how many of those come before it
    scores: np.ndarray  # if not empty, it takes each row's loss, and no gradient is computed
    states: np.ndarray  # (slab, TILE, lanes): each row's hidden state after the last column
    scratch: np.ndarray
    logits: np.ndarray  # (D, TILE); the backward pass finds the errors p - x here
    by_row: np.ndarray  # (TILE, D and padding): the same, transposed, for the direct weights
    losses: np.ndarray  # this and the rest are per slot; see `prefixes`
    members: np.ndarray  # a bit for each row that the slot stands for
    positions: np.ndarray  # of its own row in the tile
    slot_rows: np.ndarray
    parents: np.ndarray
    births: np.ndarray


def new_workspace(shape: Shape, bits: np.ndarray, linked: np.ndarray | None, dtype: DTypeLike) -> Workspace:
    """Pages that a job never touches, such as the history when scoring, cost no memory."""
    lanes, units = padded_size(1, dtype), padded_size(shape.hidden, dtype)
    slabs = units // lanes
    return Workspace(
        shape,
        units=shape.hidden,
        team=Team(0, new_barrier(), np.zeros((2, 1, 0), dtype)),
        bits=bits,
        linked=np.zeros(0, bool) if linked is None else linked,
        masks=np.zeros(64 * bits.shape[1], np.uint64),
        factors=aligned_zeros((slabs, shape.columns + 1, lanes), dtype),
        history=aligned_zeros((2 * shape.columns, units), dtype),
        ones=np.zeros(shape.columns, np.int64),
        segments=np.zeros(shape.columns, np.int64),
        scores=np.zeros(0),
        states=aligned_zeros((slabs, TILE, lanes), dtype),
        scratch=aligned_zeros(max(4 * (TILE * lanes + STATE_GAP), TILE * (units + lanes)), dtype),
        logits=aligned_zeros((shape.columns + lanes, TILE), dtype),
        by_row=aligned_zeros((TILE, padded_size(shape.columns, dtype) + lanes), dtype),
        losses=np.zeros(TILE),
        members=np.zeros(TILE, np.uint64),
        **{name: np.zeros(TILE + 1, np.int64) for name in ("positions", "slot_rows", "parents", "births")},
    )
