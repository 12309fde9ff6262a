"""NADE's entry points for likelihoods and gradients."""

import numpy as np

from thalweg.kernels.nade.backward import backward_tile
from thalweg.kernels.nade.layout import TILE, Workspace
from thalweg.kernels.nade.rows import backward_row, forward_row
from thalweg.kernels.nade.slabs import fill_factors
from thalweg.kernels.nade.tiles import forward_tile
from thalweg.kernels.runtime.jit import kernel, routine

ROWS_WORTH_A_TILE = 6  # a tile first pays for an exponential of every input weight


@routine
def _by_tiles(
    work: Workspace, w: np.ndarray, rows: np.ndarray, scale: float, out: np.ndarray, squares: np.ndarray | None
) -> float:
    rooted, loss = fill_factors(work, w), 0.0
    for start in range(0, len(rows), TILE):
        tile = rows[start : start + TILE]
        forward_tile(work, w, tile, rooted, squares is None)  # squares need each row's own gradient
        if len(work.scores):
            for r in range(len(tile)):
                work.scores[start + work.positions[r]] = work.losses[r]
        else:
            backward_tile(work, w, len(tile), rooted, scale, out, squares)
        for r in range(len(tile)):
            loss += work.losses[r]
    return loss


@kernel
def accumulate(work: Workspace, w: np.ndarray, rows: np.ndarray, scale: float, out: np.ndarray) -> float:
    """Add `scale` times the rows' gradients to `out`, and return the sum of their losses."""
    return _by_tiles(work, w, rows, scale, out, None)


@kernel
def accumulate_singly(work: Workspace, w: np.ndarray, rows: np.ndarray, scale: float, out: np.ndarray) -> float:
    """The same, for too few rows to fill a tile. For a single row, `out` may be `w`."""
    loss = 0.0
    for row in rows:
        row_loss, ones = forward_row(work, w, row)
        backward_row(work, w, ones, scale, out)
        loss += row_loss
    return loss


@kernel
def accumulate_moments(
    work: Workspace, w: np.ndarray, rows: np.ndarray, scale: float, out: np.ndarray, squares: np.ndarray
) -> float:
    """Like `accumulate`, and add `scale` times the squares of each row's gradient to `squares`."""
    return _by_tiles(work, w, rows, scale, out, squares)


def row_losses(work: Workspace, w: np.ndarray, rows: np.ndarray, out: np.ndarray) -> None:
    """Always by tiles, so that a row gets the very same score alone and in company."""
    accumulate(work._replace(scores=out), w, rows, 0.0, np.empty(0, w.dtype))
