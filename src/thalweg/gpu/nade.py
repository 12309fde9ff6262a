"""Launching the kernels on rows that stay on the device."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import torch
from triton import cdiv, next_power_of_2

from thalweg.core.errors import InputError
from thalweg.core.protocols import Rows
from thalweg.gpu import kernels, torch_device
from thalweg.kernels.bits import pack_rows
from thalweg.kernels.nade.layout import Shape, b_start
from thalweg.rows.packed import BitRows, blocks

TILE = {"ROWS": 32, "UNITS": 64}
BLOCK = {"ROWS": 64, "COLUMNS": 32}
_FLOATS_AT_ONCE = 1 << 28  # bounds the working memory, and keeps offsets within 32 bits
_SAMPLER_REGISTERS, _WIDEST_TO_SAMPLE = 4096, 16_384


def to_device(array: np.ndarray) -> Any:
    return torch.tensor(array, device=torch_device())


def _empty(*shape: int) -> Any:
    return torch.empty(shape, dtype=torch.float32, device=torch_device())


def _closed(rows: BitRows) -> np.ndarray:
    """The bits that come after the 1 of their variable."""
    closed, variables = np.zeros_like(rows.bits), rows.variables()
    for block in blocks(len(rows), rows.n_bits) if rows.linked is not None else ():
        before = np.cumsum(dense := rows[block].dense(), axis=1, dtype=np.int32) - dense
        closed[block] = pack_rows(before > before[:, variables.starts[variables.owners]])
    return closed


class DeviceRows:
    """NADE's loss and gradient over one set of rows. It is the `Accelerator` of `objectives.NADE`."""

    tensor = staticmethod(to_device)

    def __init__(self, shape: Shape, rows: BitRows) -> None:
        self.shape, self.count = shape, len(rows)
        self._bits, self._closed = (to_device(bits.view(np.int32)) for bits in (rows.bits, _closed(rows)))

    def _stretches(self, w: Any, rows: Any) -> Iterator[tuple[Any, Any, Any, Any]]:
        """For each stretch of the rows: their numbers, losses, errors and last hidden inputs."""
        (D, H, reach), bits, start = self.shape, self._bits, b_start(self.shape)
        slabs, column_blocks = cdiv(H, TILE["UNITS"]), cdiv(D, BLOCK["COLUMNS"])
        for chosen in rows.split(max(1, _FLOATS_AT_ONCE // ((slabs + 2) * D + H))):
            n = len(chosen)
            sizes = n, bits.shape[1], D, H
            parts, states, errors, losses = (
                _empty(slabs or 1, D, n),
                _empty(n, H or 1),
                _empty(D, n),
                _empty(column_blocks, n),
            )
            if slabs:
                kernels.forward[cdiv(n, TILE["ROWS"]), slabs](w, bits, chosen, parts, states, *sizes, start, **TILE)
            kernels.outputs[cdiv(n, BLOCK["ROWS"]), column_blocks](
                w, bits, self._closed, chosen, parts, errors, losses, *sizes, reach, start, slabs, **BLOCK
            )
            yield chosen, losses.sum(0, dtype=torch.float64), errors, states

    def accumulate(self, _: Any, w: Any, rows: Any, scale: float, out: Any) -> Any:
        """As `Compiled.accumulate`, on tensors. It waits for nothing."""
        (D, H, reach), bits, start, loss = self.shape, self._bits, b_start(self.shape), 0.0
        for chosen, losses, errors, states in self._stretches(w, rows):
            sizes, loss = (len(chosen), bits.shape[1], D, H), loss + losses.sum()
            out[start : start + D].add_(errors.sum(1), alpha=scale)
            if H:
                grid = cdiv(len(chosen), TILE["ROWS"]), cdiv(H, TILE["UNITS"])
                kernels.backward[grid](w, bits, chosen, errors, states, out, scale, *sizes, start, **TILE)
            if reach:
                grid = cdiv(D, BLOCK["COLUMNS"]), cdiv(reach, BLOCK["COLUMNS"]) + 1
                kernels.direct_backward[grid](bits, chosen, errors, out, scale, *sizes, reach, **BLOCK)
        return loss

    def _numbers(self, rows: Rows) -> Any:
        return torch.arange(self.count, device=torch_device()) if rows is None else to_device(rows)

    def row_losses(self, w: Any, rows: Rows) -> np.ndarray:
        return torch.cat([losses for _, losses, _, _ in self._stretches(w, self._numbers(rows))]).cpu().numpy()

    def loss_and_grad(self, w: np.ndarray, rows: Rows) -> tuple[float, np.ndarray]:
        weights, chosen = to_device(w), self._numbers(rows)
        loss = self.accumulate(None, weights, chosen, 1 / len(chosen), gradient := torch.zeros_like(weights))
        return float(loss) / len(chosen), gradient.cpu().numpy()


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
