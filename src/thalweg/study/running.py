"""Carrying out the jobs that a store lacks."""

import logging
from collections import deque
from concurrent.futures import FIRST_COMPLETED, CancelledError, Future, wait
from dataclasses import replace
from typing import Any

from thalweg.core.progress import Bars
from thalweg.core.workers import workers_for
from thalweg.study.jobs import Job, failure
from thalweg.study.plan import Cell
from thalweg.study.store import Store

log = logging.getLogger("thalweg")


def run_missing(cells: list[Cell], store: Store, processes: int, scheduler: Any, bars: Bars) -> None:
    waiting: dict[str, tuple[Cell, int | None]] = {}  # a seed, or None for the search
    for cell in cells:
        keys = {cell.search_key(): None} | {cell.run_key(seed): seed for seed in range(len(cell.seeds))}
        waiting |= {key: (cell, seed) for key, seed in keys.items() if key and not store.is_finished(key)}
    if not waiting:
        return
    order = deque(waiting)
    running = dict[Future, str]()
    threads = max(cell.job.rules.threads for cell in cells)
    count = min(len(waiting), max(1, processes // threads))

    def next_ready() -> str | None:
        key = next(
            (key for key in order if waiting[key][1] is None or waiting[key][0].search_key() not in waiting), None
        )
        if key is not None:
            order.remove(key)
        return key

    def finish(key: str, outcome: dict[str, Any]) -> None:
        cell, seed = waiting.pop(key)
        store.write(f"jobs/{key}", outcome)
        if outcome["status"] == "failed" and not seed:
            log.warning("%s on %s failed: %s", cell.method, cell.data, outcome["message"])
        tick()

    with bars.stage("Comparing", len(waiting)) as tick, workers_for(count, threads, scheduler) as workers:
        while waiting:
            capacity = workers.capacity
            while len(running) < capacity and (key := next_ready()):
                cell, seed = waiting[key]
                search = store.job(cell.search_key()) or {"settings": {}}
                if seed is not None and "settings" not in search:
                    finish(key, search)
                    continue
                job: Job = cell.job if seed is None else replace(cell.job, seed=seed, settings=search["settings"])
                running[workers.submit(job, cell.source)] = key
            for future in wait(running, return_when=FIRST_COMPLETED).done:
                error = CancelledError("the cluster dropped the job") if future.cancelled() else future.exception()
                finish(running.pop(future), failure(error) if error else future.result())
