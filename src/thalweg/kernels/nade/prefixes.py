"""Rows of a tile that start alike have the same hidden values until they differ, so one can stand for all.

Each row gets a slot. A slot is born at the column where its row first differs from its parent's, and slots are
numbered in order of birth, so the live ones at any column are the first few.
"""

import numpy as np

from thalweg.kernels.bits import ONE, first_bits, gather_columns, pop_lowest
from thalweg.kernels.nade.layout import Workspace
from thalweg.kernels.runtime.jit import inline, routine


@inline
def _add_slot(work: Workspace, slot: int, members: np.uint64, parent: int, birth: int) -> None:
    work.members[slot], work.positions[slot] = members, pop_lowest(members)[0]
    work.parents[slot], work.births[slot] = parent, birth


@routine
def arrange(work: Workspace, rows: np.ndarray, share: bool) -> None:
    """Give out the slots, and fill `work.masks` with a bit for each. Without `share`, all are live from the start."""
    count, D, members = len(rows), work.shape.columns, work.members
    gather_columns(work.bits, rows, work.masks)
    work.births[count] = D + 1
    if not share:
        for slot in range(count):
            _add_slot(work, slot, ONE << np.uint64(slot), slot, -1)
        return
    _add_slot(work, 0, first_bits(count), 0, -1)
    used, crowded = 1, ONE  # the slots that stand for more than one row
    for d in range(D):
        waiting = crowded if work.masks[d] else np.uint64(0)
        while waiting:
            slot, waiting = pop_lowest(waiting)
            own_bit = (work.masks[d] >> np.uint64(work.positions[slot])) & ONE
            leaving = members[slot] & (~work.masks[d] if own_bit else work.masks[d])
            if leaving:
                _add_slot(work, used, leaving, slot, d)
                members[slot] ^= leaving
                crowded |= np.uint64(pop_lowest(leaving)[1] != 0) << np.uint64(used)
                crowded ^= np.uint64(pop_lowest(members[slot])[1] == 0) << np.uint64(slot)
                used += 1
    for slot in range(used):  # what is left are duplicates, which never need a life of their own
        copies = pop_lowest(members[slot])[1]
        while copies:
            _add_slot(work, used, copies, slot, D)
            used, copies = used + 1, pop_lowest(copies)[1]
    for slot in range(count):
        work.slot_rows[slot] = rows[work.positions[slot]]
    gather_columns(work.bits, work.slot_rows[:count], work.masks)


@inline
def live_before(work: Workspace, d: int) -> int:
    live = 0
    while work.births[live] < d:
        live += 1
    return live


@routine
def inherit_logits(work: Workspace, count: int) -> None:
    live = 0
    for d in range(min(work.shape.columns, work.births[count - 1] + 1)):
        while work.births[np.uint64(live)] < d:
            live += 1
        logits = work.logits[d]
        for slot in range(np.uint64(live), np.uint64(count)):
            logits[slot] = logits[np.uint64(work.parents[slot])]


@routine
def pool_errors(work: Workspace, count: int) -> None:
    for slot in range(count - 1, 0, -1):
        own, parent = np.uint64(slot), np.uint64(work.parents[slot])
        for d in range(min(work.shape.columns, work.births[slot] + 1)):
            work.logits[d, parent] += work.logits[d, own]
