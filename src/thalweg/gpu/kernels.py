# mypy: allow-untyped-defs, allow-incomplete-defs
"""NADE's Triton kernels, over the flat vector of `kernels.nade.layout`.

A program keeps a tile of rows by a slab of hidden units in registers, and walks along the columns. The backward
pass undoes the forward steps, so no activation is stored. Arrays over cells are (columns, rows).
"""

import triton
import triton.language as tl


@triton.jit
def _bit(bits, rows, d, words, mask):
    return (tl.load(bits + rows * words + d // 32, mask, 0) >> d % 32) & 1


@triton.jit
def _direct_index(j, d, D, H, reach):
    """Where the weight from column j to a later column d lies."""
    cut_short = tl.maximum(0, j - D + reach).to(tl.int64)
    return 2 * D * H + j * reach - cut_short * (cut_short + 1) // 2 + d - j - 1


@triton.jit
def forward(w, bits, chosen, parts, states, n, words, D, H, b_start, ROWS: tl.constexpr, UNITS: tl.constexpr):
    """Each slab's part of the logits, and the hidden inputs after the last column."""
    r, unit = tl.program_id(0) * ROWS + tl.arange(0, ROWS), tl.program_id(1) * UNITS + tl.arange(0, UNITS)
    rows, real = tl.load(chosen + r, r < n, 0), unit < H
    a = tl.zeros((ROWS, UNITS), tl.float32) + tl.load(w + b_start + D + unit, real, 0.0)[None, :]
    for d in range(D):
        v = tl.load(w + (D + d) * H + unit, real, 0.0)
        tl.store(parts + (tl.program_id(1) * D + d) * n + r, tl.sum(tl.sigmoid(a) * v[None, :], 1), r < n)
        a += _bit(bits, rows, d, words, r < n).to(tl.float32)[:, None] * tl.load(w + d * H + unit, real, 0.0)[None, :]
    tl.store(states + r[:, None] * H + unit[None, :], a, (r < n)[:, None] & real[None, :])


@triton.jit
def outputs(
    w, bits, closed, chosen, parts, errors, losses, total, out, scale, n, words, D, H, reach, b_start, slabs,
    LEARNS: tl.constexpr, ROWS: tl.constexpr, COLUMNS: tl.constexpr,
):  # fmt: skip
    """Finish the logits of a block of cells. Store each row's loss over the block.

    If it LEARNS, store p - x instead, add the losses to `total`, and add `scale` times b's gradient to `out`. A
    negative scale is for SVRG's anchor, whose loss does not count.
    """
    r, first = tl.program_id(0) * ROWS + tl.arange(0, ROWS), tl.program_id(1) * COLUMNS
    d = first + tl.arange(0, COLUMNS)
    rows, inside = tl.load(chosen + r, r < n, 0)[None, :], (d < D)[:, None] & (r < n)[None, :]
    cells = d[:, None] * n + r[None, :]
    logits = tl.zeros((COLUMNS, ROWS), tl.float32) + tl.load(w + b_start + d, d < D, 0.0)[:, None]
    for slab in range(slabs):
        logits += tl.load(parts + slab * D * n + cells, inside, 0.0)
    for start in range(tl.maximum(0, first - reach), (first + COLUMNS - 1) * tl.minimum(reach, 1), COLUMNS):
        j = start + tl.arange(0, COLUMNS)
        near = (j[None, :] < d[:, None]) & (d[:, None] - j[None, :] <= reach) & (d < D)[:, None]
        direct = tl.load(w + _direct_index(j[None, :], d[:, None], D, H, reach), near, 0.0)
        earlier = _bit(bits, rows, j[:, None], words, (j < D)[:, None] & (r < n)[None, :]).to(tl.float32)
        logits += tl.dot(direct, earlier, input_precision="ieee")
    sign = 1.0 - 2.0 * _bit(bits, rows, d[:, None], words, inside).to(tl.float32)
    counted, surprise = inside & (_bit(closed, rows, d[:, None], words, inside) == 0), sign * logits
    small = tl.exp(-tl.abs(surprise))
    loss = tl.maximum(surprise, 0.0) + tl.log(1.0 + small)
    row_losses = tl.sum(tl.where(counted, loss, 0.0), 0)
    if LEARNS:
        error = tl.where(counted, sign * tl.where(surprise < 0, small, 1.0) / (1.0 + small), 0.0)
        tl.store(errors + cells, error, inside)
        if scale > 0:
            tl.atomic_add(total, tl.sum(row_losses).to(tl.float64), sem="relaxed")
        tl.atomic_add(out + b_start + d, scale * tl.sum(error, 1), d < D, sem="relaxed")
    else:
        tl.store(losses + tl.program_id(1) * n + r, row_losses, r < n)


@triton.jit
def backward(
    w, bits, chosen, errors, states, out, scale, n, words, D, H, b_start, ROWS: tl.constexpr, UNITS: tl.constexpr
):
    """Add `scale` times the gradients of W, V and c to `out`."""
    r, unit = tl.program_id(0) * ROWS + tl.arange(0, ROWS), tl.program_id(1) * UNITS + tl.arange(0, UNITS)
    rows, real = tl.load(chosen + r, r < n, 0), unit < H
    a = tl.load(states + r[:, None] * H + unit[None, :], (r < n)[:, None] & real[None, :], 0.0)
    later = tl.zeros((ROWS, UNITS), tl.float32)  # the gradient in a, over all later columns
    for step in range(D):
        d = D - 1 - step
        x = _bit(bits, rows, d, words, r < n).to(tl.float32)[:, None]
        tl.atomic_add(out + d * H + unit, tl.sum(x * later, 0), real, sem="relaxed")
        a -= x * tl.load(w + d * H + unit, real, 0.0)[None, :]
        h = tl.sigmoid(a)
        weighted = scale * tl.load(errors + d * n + r, r < n, 0.0)[:, None] * h
        tl.atomic_add(out + (D + d) * H + unit, tl.sum(weighted, 0), real, sem="relaxed")
        later += weighted * (1.0 - h) * tl.load(w + (D + d) * H + unit, real, 0.0)[None, :]
    tl.atomic_add(out + b_start + D + unit, tl.sum(later, 0), real, sem="relaxed")


@triton.jit
def direct_backward(bits, chosen, errors, out, scale, n, words, D, H, reach, ROWS: tl.constexpr, COLUMNS: tl.constexpr):
    """Add `scale` times the gradient of a block of the direct weights to `out`."""
    j = tl.program_id(0) * COLUMNS + tl.arange(0, COLUMNS)
    d = j + tl.program_id(1) * COLUMNS
    total = tl.zeros((COLUMNS, COLUMNS), tl.float32)
    for start in range(0, n, ROWS):
        r = start + tl.arange(0, ROWS)
        rows = tl.load(chosen + r, r < n, 0)[None, :]
        earlier = _bit(bits, rows, j[:, None], words, (j < D)[:, None] & (r < n)[None, :]).to(tl.float32)
        later = tl.load(errors + d[None, :] * n + r[:, None], (d < D)[None, :] & (r < n)[:, None], 0.0)
        total += tl.dot(earlier, later, input_precision="ieee")
    near = (j[:, None] < d[None, :]) & (d[None, :] - j[:, None] <= reach) & (d < D)[None, :]
    places = out + _direct_index(j[:, None], d[None, :], D, H, reach)
    tl.store(places, tl.load(places, near, 0.0) + scale * total, near)


@triton.jit
def sample(w, linked, out, seed, n, D, H, reach, b_start, ROWS: tl.constexpr, UNITS: tl.constexpr, RING: tl.constexpr):
    """Ancestral sampling. A program holds every hidden unit and, for the direct weights, the latest columns."""
    r, unit, slot = tl.program_id(0) * ROWS + tl.arange(0, ROWS), tl.arange(0, UNITS), tl.arange(0, RING)
    a = tl.zeros((ROWS, UNITS), tl.float32) + tl.load(w + b_start + D + unit, unit < H, 0.0)[None, :]
    ring, taken = tl.zeros((ROWS, RING), tl.float32), tl.zeros((ROWS,), tl.float32)
    for d in range(D):
        j = d - 1 - ((d - 1 - slot) & (RING - 1))
        direct = tl.load(w + _direct_index(j, d, D, H, reach), (j >= 0) & (d - j <= reach), 0.0)
        v = tl.load(w + (D + d) * H + unit, unit < H, 0.0)
        logit = tl.load(w + b_start + d) + tl.sum(tl.sigmoid(a) * v[None, :], 1) + tl.sum(ring * direct[None, :], 1)
        taken *= tl.load(linked + d)
        x = tl.where(tl.rand(seed, r * D + d) < tl.sigmoid(logit), 1.0 - taken, 0.0)
        tl.store(out + d * n + r, x.to(tl.uint8), r < n)
        taken += x
        a += x[:, None] * tl.load(w + d * H + unit, unit < H, 0.0)[None, :]
        ring = tl.where(slot[None, :] == (d & (RING - 1)), x[:, None], ring)
