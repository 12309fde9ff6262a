"""What the runs of one fit share: threads, a deadline, Ctrl-C, progress and checkpoints."""

import threading
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any, TypeVar

from thalweg.core.progress import Bars
from thalweg.core.protocols import Objective
from thalweg.core.result import Iterate, Result, Status
from thalweg.driver import minimize
from thalweg.fitting.checkpoints import Checkpoints

Job = TypeVar("Job")
Outcome = TypeVar("Outcome")


@dataclass
class Session:
    threads: int
    bars: Bars = field(default_factory=Bars)
    checkpoints: Checkpoints = field(default_factory=lambda: Checkpoints(None))
    halt: threading.Event = field(default_factory=threading.Event)
    halted_by: Status | None = None
    client: Any = None  # of Dask

    def stop(self, reason: Status) -> None:
        self.halted_by = self.halted_by or reason
        self.halt.set()

    @contextmanager
    def limited_to(self, seconds: float | None) -> Iterator[None]:
        timer = threading.Timer(seconds or 0, self.stop, [Status.MAX_SECONDS])
        if seconds is not None:
            timer.start()
        try:
            yield
        finally:
            timer.cancel()

    def minimize(
        self,
        label: str,
        objective: Objective,
        *arguments: Any,
        watch: Callable[[Iterate], bool] | None = None,
        **options: Any,
    ) -> Result:
        with self.bars.task(label) as show:

            def callback(iterate: Iterate) -> bool:
                show(iterate.record)
                return watch is not None and watch(iterate)

            result = minimize(objective, *arguments, callback=callback, interrupt=self.halt, **options)
        if result.status is Status.INTERRUPTED:
            self.stop(Status.INTERRUPTED)
        return result

    @contextmanager
    def hearing_ctrl_c(self) -> Iterator[None]:
        """For a step that the fit can do without."""
        try:
            yield
        except KeyboardInterrupt:
            self.stop(Status.INTERRUPTED)

    def each(self, stage: str, jobs: Sequence[Job], run: Callable[[Job, int], Outcome]) -> list[Outcome]:
        """Run `run(job, threads)` side by side. After a halt, only the jobs that had begun give an outcome."""
        slots = self.threads if self.client is None else sum(self.client.nthreads().values())
        workers = max(1, min(slots, len(jobs)))
        with self.bars.stage(stage, len(jobs)) as tick, ThreadPoolExecutor(workers) as pool:

            def one(number: int) -> list[Outcome]:
                if self.halt.is_set() and number:
                    return []
                outcome = run(jobs[number], self.threads // workers if self.client is None else 1)
                tick()
                return [outcome]

            futures = [pool.submit(one, number) for number in range(len(jobs))]
            with self.hearing_ctrl_c():
                if any(future.exception() for future in wait(futures, return_when="FIRST_EXCEPTION").done):
                    self.halt.set()
            return [outcome for future in futures for outcome in future.result()]
