"""Launching the kernels on rows that stay on the device."""

import threading
from collections.abc import Sequence
from functools import cache
from typing import Any, NamedTuple

import numpy as np
import torch
from triton import cdiv, next_power_of_2

from thalweg.core.errors import InputError
from thalweg.core.protocols import Rows
from thalweg.gpu import kernels, torch_device
from thalweg.gpu.updates import update_for
from thalweg.kernels.bits import pack_rows
from thalweg.kernels.nade.layout import Shape, b_start
from thalweg.rows.packed import BitRows, blocks

TILES = [{"ROWS": rows, "UNITS": units} for rows, units in [(32, 64), (32, 32), (16, 32), (16, 16), (8, 16)]]
BLOCK = {"ROWS": 64, "COLUMNS": 32}
_FLOATS_AT_ONCE = 1 << 28  # bounds the working memory, and keeps offsets within 32 bits
_SAMPLER_REGISTERS, _WIDEST_TO_SAMPLE = 4096, 16_384


def to_device(array: Any) -> Any:
    return array if isinstance(array, torch.Tensor) else torch.tensor(array, device=torch_device())


def _empty(*shape: int) -> Any:
    return torch.empty(shape, dtype=torch.float32, device=torch_device())


def _closed(rows: BitRows) -> np.ndarray:
    """The bits that come after the 1 of their variable."""
    closed, variables = np.zeros_like(rows.bits), rows.variables()
    for block in blocks(len(rows), rows.n_bits) if rows.linked is not None else ():
        before = np.cumsum(dense := rows[block].dense(), axis=1, dtype=np.int32) - dense
        closed[block] = pack_rows(before > before[:, variables.starts[variables.owners]])
    return closed


def _zeros(*shape: int) -> Any:
    return torch.zeros(shape, dtype=torch.float32, device=torch_device())


@cache
def _processors() -> int:
    return torch.cuda.get_device_properties(0).multi_processor_count if torch_device() == "cuda" else 1


def tile_for(n_rows: int, hidden: int, processors: int) -> dict[str, int]:
    """The largest tile that still gives every processor work; a program's walk along the columns is serial."""
    for tile in TILES:
        if cdiv(n_rows, tile["ROWS"]) * cdiv(hidden, tile["UNITS"]) >= processors:
            return tile
    return TILES[-1]


class _Scratch(NamedTuple):
    parts: Any  # each slab's part of the logits
    states: Any  # the hidden inputs after the last column
    errors: Any
    losses: Any  # of each block of columns


class DeviceRows:
    """NADE's loss and gradient over one set of rows. It is the `Accelerator` of `objectives.NADE`."""

    tensor = staticmethod(to_device)
    zeros = staticmethod(_zeros)
    update_for = staticmethod(update_for)

    def __init__(self, shape: Shape, rows: BitRows) -> None:
        self.shape, self.count = shape, len(rows)
        self._bits = to_device(rows.bits.view(np.int32))
        self._closed = to_device(_closed(rows).view(np.int32))
        self._most_rows = max(
            1, _FLOATS_AT_ONCE // ((cdiv(shape.hidden, TILES[0]["UNITS"]) + 2) * shape.columns + shape.hidden)
        )
        self._own = threading.local()  # pilots side by side share one objective

    def _scratch(self, n: int, slabs: int) -> _Scratch:
        """Kept while the batches are of one size, so that an update allocates nothing."""
        D, H, _ = self.shape
        if getattr(self._own, "n", None) != n:
            blocks = cdiv(D, BLOCK["COLUMNS"])
            self._own.scratch = _Scratch(_empty(slabs or 1, D, n), _empty(n, H or 1), _empty(D, n), _empty(blocks, n))
            self._own.n = n
        return self._own.scratch

    def _total(self) -> Any:
        if not hasattr(self._own, "total"):
            self._own.total = to_device(np.zeros(1))
        return self._own.total

    def _stretches(self, rows: Any) -> Sequence[Any]:
        return rows.split(self._most_rows) if len(rows) > self._most_rows else [rows]

    def _launch(self, w: Any, chosen: Any, scale: float, out: Any) -> _Scratch:
        """Add the gradient to `out`; or if that is None, fill the losses."""
        (D, H, reach), bits, start, n = self.shape, self._bits, b_start(self.shape), len(chosen)
        tile = tile_for(n, H, _processors())
        tiles = (cdiv(n, tile["ROWS"]), cdiv(H, tile["UNITS"]))
        parts, states, errors, losses = scratch = self._scratch(n, tiles[1])
        sizes, learns = (n, bits.shape[1], D, H), out is not None
        if H:
            kernels.forward[tiles](w, bits, chosen, parts, states, *sizes, start, **tile)
        kernels.outputs[cdiv(n, BLOCK["ROWS"]), len(losses)](
            w, bits, self._closed, chosen, parts, errors, losses, self._total(), out if learns else w, scale,
            *sizes, reach, start, tiles[1], learns, **BLOCK,
        )  # fmt: skip
        if learns and H:
            kernels.backward[tiles](w, bits, chosen, errors, states, out, scale, *sizes, start, **tile)
        if learns and reach:
            grid = cdiv(D, BLOCK["COLUMNS"]), cdiv(reach, BLOCK["COLUMNS"]) + 1
            kernels.direct_backward[grid](bits, chosen, errors, out, scale, *sizes, reach, **BLOCK)
        return scratch

    def accumulate(self, _: Any, w: Any, rows: Any, scale: float, out: Any) -> float:
        for chosen in self._stretches(rows):
            self._launch(w, chosen, scale, out)
        return 0.0

    def take_loss(self) -> float:
        loss = float(self._total())
        self._total().zero_()
        return loss

    def _numbers(self, rows: Rows) -> Any:
        return torch.arange(self.count, device=torch_device()) if rows is None else to_device(rows)

    def row_losses(self, w: Any, rows: Rows) -> np.ndarray:
        stretches = self._stretches(self._numbers(rows))
        losses = [self._launch(w, chosen, 0.0, None).losses.sum(0, dtype=torch.float64) for chosen in stretches]
        return torch.cat(losses).cpu().numpy()

    def loss_and_grad(self, w: np.ndarray, rows: Rows) -> tuple[float, np.ndarray]:
        chosen, gradient = self._numbers(rows), _zeros(len(w))
        self.accumulate(None, to_device(w), chosen, 1 / len(chosen), gradient)
        return self.take_loss() / len(chosen), gradient.cpu().numpy()


def sampler_sizes(shape: Shape) -> dict[str, int]:
    units, ring = (next_power_of_2(max(2, size)) for size in shape[1:])
    if max(units, ring) > _WIDEST_TO_SAMPLE:
        raise InputError(f"the GPU samples with at most {_WIDEST_TO_SAMPLE:,} hidden units or direct inputs")
    return {"ROWS": min(256, max(1, _SAMPLER_REGISTERS // max(units, ring))), "UNITS": units, "RING": ring}


def sample(shape: Shape, w: Any, linked: np.ndarray | None, count: int, rng: np.random.Generator) -> np.ndarray:
    """Packed rows, in the network's own order."""
    links, sizes = (
        to_device(np.zeros(shape.columns, "f") if linked is None else linked.astype("f")),
        sampler_sizes(shape),
    )
    parts = [pack_rows(np.empty((0, shape.columns), np.uint8))]
    for block in blocks(count, 1 + shape.columns // 16):
        n, seed = int(block.stop - block.start), int(rng.integers(2**32, 2**62))
        out = torch.empty((shape.columns, n), dtype=torch.uint8, device=torch_device())
        kernels.sample[(cdiv(n, sizes["ROWS"]),)](w, links, out, seed, n, *shape, b_start(shape), **sizes)
        parts.append(pack_rows(out.T.contiguous().cpu().numpy()))
    return np.concatenate(parts)
