"""Teams of Python threads that run compiled kernels.

Numba's `parallel=True` kills a forked child or aborts under two calling threads, depending on its backend.
Plain threads around `nogil` kernels survive both.
"""

import os
import threading
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import contextmanager
from functools import cache
from typing import Any, TypeVar

import numpy as np

from thalweg.kernels.runtime.jit import inline
from thalweg.kernels.runtime.machine import atomic_add, atomic_read, flush_denormals, set_float_mode, yield_processor

Value = TypeVar("Value")

# Costs are in rough processor cycles. They are estimates, not timings, so a job is always split the same way.
COST_WORTH_A_THREAD = 400_000
COST_BETWEEN_INTERRUPTS = 500_000_000  # Python sees Ctrl-C and the clock only between compiled calls
_ARRIVALS, _ABANDONED = 0, 8  # positions in a barrier, a cache line apart
_SPINS_BEFORE_YIELDING = 2000

_local = threading.local()
_blas_lock = threading.Lock()
_blas_limits: list[Any] = []
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=lambda: vars(_local).clear())


@cache
def _libraries() -> Any:
    import scipy.linalg  # noqa: F401  (its BLAS must be loaded to be found)
    from threadpoolctl import ThreadpoolController

    return ThreadpoolController()


def _let_any_thread_set_limits() -> None:
    """From version 3.8 threadpoolctl ignores every thread but the first to set a limit, until that one lets go."""
    for library in _libraries().lib_controllers:
        if hasattr(library, "clear_controlling_thread"):
            library.clear_controlling_thread()


@contextmanager
def single_threaded_blas() -> Iterator[None]:
    """While a team calls BLAS, BLAS must not start threads of its own. The last caller out restores the limit."""
    with _blas_lock:
        _blas_limits.append(_libraries().limit(limits=1, user_api="blas"))
        _let_any_thread_set_limits()
    try:
        yield
    finally:
        with _blas_lock:
            _blas_limits.pop().restore_original_limits()
            _let_any_thread_set_limits()


def team_size(threads: int, cost: float, least: float = COST_WORTH_A_THREAD) -> int:
    return int(max(1, min(threads, cost // least)))


@inline
def share(size: int, rank: int, team: int, unit: int) -> tuple[int, int]:
    """The range of `size` items that falls to one member of a team, cut at multiples of `unit`."""
    units = (size + unit - 1) // unit
    return min(size, units * rank // team * unit), min(size, units * (rank + 1) // team * unit)


@contextmanager
def denormals_flushed() -> Iterator[None]:
    """Saturated units and decaying averages make denormals, which cost some processors 100 cycles each."""
    mode = flush_denormals()
    try:
        yield
    finally:
        set_float_mode(mode)


def run_team(task: Callable[[int], Value], team: int, barrier: np.ndarray | None = None) -> list[Value]:
    """Run task(0), ..., task(team - 1) all at once. If one fails, those waiting at `barrier` are released."""
    if team == 1:
        with denormals_flushed():
            return [task(0)]
    # Each calling thread has its own helpers: in a shared pool, two teams could wait for each other for ever.
    if getattr(_local, "team", 0) < team:
        _local.team, _local.pool = team, ThreadPoolExecutor(team - 1, "thalweg")

    def member(rank: int) -> Value:
        try:
            with denormals_flushed():
                return task(rank)
        except BaseException:
            _abandon(barrier)
            raise

    helpers = []
    try:
        for rank in range(1, team):
            helpers.append(_local.pool.submit(member, rank))
        return [member(0), *(helper.result() for helper in helpers)]
    except BaseException:
        _abandon(barrier)
        wait(helpers)
        raise


def run_in_rounds(task: Callable[[int, int, int], Value], size: int, cost: float, team: int) -> list[Value]:
    """Run task(rank, start, stop) over `size` items of this `cost` each, in rounds short enough for Ctrl-C."""
    per_round = team * 64 * int(min(1024, max(1, COST_BETWEEN_INTERRUPTS // (64 * cost))))
    results: list[Value] = []
    for first in range(0, size, per_round):

        def member(rank: int, first: int = first) -> Value:
            start, stop = share(min(per_round, size - first), rank, team, 8)
            return task(rank, first + start, first + stop)

        results += run_team(member, team)
    return results


def new_barrier() -> np.ndarray:
    return np.zeros(16, np.int64)


def _abandon(barrier: np.ndarray | None) -> None:
    if barrier is not None:
        barrier[_ABANDONED] = 1


@inline
def meetings(barrier: np.ndarray, team: int) -> int:
    """How often the team has met."""
    return atomic_read(barrier, _ARRIVALS) // team


@inline
def meet(barrier: np.ndarray, team: int) -> bool:
    """Wait for the whole team. False if the job was abandoned. Spins: a sleep would outlast a minibatch."""
    if team == 1:
        return True
    everyone = (atomic_add(barrier, _ARRIVALS) // team + 1) * team
    spins = 0
    while atomic_read(barrier, _ARRIVALS) < everyone:
        spins += 1
        if spins > _SPINS_BEFORE_YIELDING:
            if atomic_read(barrier, _ABANDONED):
                return False
            yield_processor()
    return True
