"""Carrying out the jobs that a store lacks."""

import logging
from collections import deque
from concurrent.futures import FIRST_COMPLETED, CancelledError, Future, wait
from dataclasses import replace
from typing import Any

from thalweg.core.progress import Bars
from thalweg.core.workers import Workers, workers_for
from thalweg.study.jobs import failure
from thalweg.study.plan import Cell
from thalweg.study.store import Store

log = logging.getLogger("thalweg")


class _Queue:
    """The jobs that a store lacks. A run is ready once its search has finished."""

    def __init__(self, cells: list[Cell], store: Store) -> None:
        self._store = store
        self.unfinished: dict[str, tuple[Cell, int | None]] = {}  # a seed, or None for the search
        for cell in cells:
            keys = {cell.search_key(): None} | {cell.run_key(seed): seed for seed in range(len(cell.seeds))}
            self.unfinished |= {key: (cell, seed) for key, seed in keys.items() if key and not store.is_finished(key)}
        self._not_begun = deque(self.unfinished)

    def take(self) -> str | None:
        for key in self._not_begun:
            cell, seed = self.unfinished[key]
            if seed is None or cell.search_key() not in self.unfinished:
                self._not_begun.remove(key)
                return key
        return None

    def submit(self, key: str, workers: Workers) -> Future:
        cell, seed = self.unfinished[key]
        if seed is None:
            return workers.submit(cell.job, cell.source)
        search = self._store.job(cell.search_key()) or {"settings": {}}
        if "settings" in search:
            return workers.submit(replace(cell.job, seed=seed, settings=search["settings"]), cell.source)
        failed: Future = Future()  # as its search did
        failed.set_result(search)
        return failed

    def finish(self, key: str, future: Future) -> None:
        error = CancelledError("the cluster dropped the job") if future.cancelled() else future.exception()
        outcome = failure(error) if error else future.result()
        cell, seed = self.unfinished.pop(key)
        self._store.write(f"jobs/{key}", outcome)
        if outcome["status"] == "failed" and not seed:
            log.warning("%s on %s failed: %s", cell.method, cell.data, outcome["message"])


def run_missing(cells: list[Cell], store: Store, processes: int, scheduler: Any, bars: Bars) -> None:
    queue = _Queue(cells, store)
    if not queue.unfinished:
        return
    threads = max(cell.job.rules.threads for cell in cells)
    count = min(len(queue.unfinished), max(1, processes // threads))
    running: dict[Future, str] = {}
    with bars.stage("Comparing", len(queue.unfinished)) as tick, workers_for(count, threads, scheduler) as workers:
        while queue.unfinished:
            capacity = workers.capacity
            while len(running) < capacity and (key := queue.take()):
                running[queue.submit(key, workers)] = key
            for future in wait(running, return_when=FIRST_COMPLETED).done:
                queue.finish(running.pop(future), future)
                tick()
