"""Where jobs run: in this process, in a process for each core, or on a Dask cluster."""

import logging
import os
import pickle
import signal
import threading
import warnings
from abc import ABC, abstractmethod
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import BrokenExecutor, Future
from contextlib import ExitStack, contextmanager
from functools import cache
from numbers import Integral
from typing import Any

from thalweg.core.errors import InputError, require_extra

log = logging.getLogger("thalweg")

_SECONDS_TO_CONNECT = 10  # a wrong address should fail soon


@cache
def _cores() -> int:
    from joblib import cpu_count  # knows of affinity masks and containers' quotas

    # Worker pools (joblib's, and so scikit-learn's) share out the cores through this variable.
    return min(cpu_count(), int(os.environ.get("NUMBA_NUM_THREADS") or cpu_count()))


def thread_count(n_jobs: int | None) -> int:
    """None and -1 mean every core, -2 all but one, and so on."""
    if n_jobs is None:
        return _cores()
    if not isinstance(n_jobs, Integral) or n_jobs == 0 or n_jobs > 1024:
        raise InputError(f"n_jobs must be from 1 to 1024, or negative to count back from all cores, not {n_jobs!r}")
    return int(n_jobs) if n_jobs > 0 else max(1, _cores() + 1 + int(n_jobs))


class Workers(ABC):
    @property
    @abstractmethod
    def capacity(self) -> int:
        """How many jobs to have under way."""

    @abstractmethod
    def submit(self, job: Callable[[Any], Any], data: Any) -> Future:
        """Run `job(data)`. Data that many jobs share goes to a cluster only once."""

    def map(self, jobs: Iterable[Callable[[Any], Any]], data: Any) -> Iterator[Any]:
        """The outcomes in order, with no more jobs taken up than can be under way."""
        running = deque[Future]()
        capacity = self.capacity
        for job in jobs:
            running.append(self.submit(job, data))
            if len(running) >= capacity:
                yield running.popleft().result()
        yield from (future.result() for future in running)

    def close(self) -> None:
        return


class _Here(Workers):
    capacity = 1

    def submit(self, job: Callable[[Any], Any], data: Any) -> Future:
        future: Future = Future()
        future.set_result(job(data))
        return future


def _start_worker(parent: int) -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # the parent hears Ctrl-C, and ends its workers

    def leave_with_parent() -> None:
        while os.getppid() == parent:
            threading.Event().wait(0.5)
        os._exit(1)

    threading.Thread(target=leave_with_parent, daemon=True).start()


class _Processes(Workers):
    """Pools of one, so that a job that kills its process takes no other job with it."""

    def __init__(self, count: int, threads: int) -> None:
        self._limits = dict.fromkeys(("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "NUMBA_NUM_THREADS"), str(threads))
        self._pools = [self._new_pool() for _ in range(count)]
        self._last = dict[int, Future]()

    def _new_pool(self) -> Any:
        from joblib.externals.loky import ProcessPoolExecutor

        return ProcessPoolExecutor(1, initializer=_start_worker, initargs=(os.getpid(),), env=self._limits)

    @property
    def capacity(self) -> int:
        return len(self._pools)

    def submit(self, job: Callable[[Any], Any], data: Any) -> Future:
        idle = next(number for number in range(self.capacity) if number not in self._last or self._last[number].done())
        try:
            self._last[idle] = self._pools[idle].submit(job, data)
        except BrokenExecutor:
            self._pools[idle] = self._new_pool()
            self._last[idle] = self._pools[idle].submit(job, data)
        return self._last[idle]

    def close(self) -> None:
        for pool in self._pools:
            pool.shutdown(kill_workers=True)


def _call(job: Callable[[Any], Any], data: Any) -> Any:
    return job(data)


def _call_pickled(pickled: bytes) -> Any:
    return pickle.loads(pickled)()


def submit_whole(client: Any, job: Callable[[], Any]) -> Any:
    """Dask's future of a job that holds its data. Pickled here, it is not searched for parts that Dask knows."""
    import cloudpickle

    with warnings.catch_warnings(action="ignore", category=UserWarning):  # that the data make the task large
        return client.submit(_call_pickled, cloudpickle.dumps(job), pure=False)


def _keep_on_cluster(client: Any, data: Any) -> Any:
    """Unlike scattered data, this can be made again if the worker that holds it dies."""
    return submit_whole(client, lambda: data)


class _Cluster(Workers):
    def __init__(self, client: Any) -> None:
        self._client = client
        self._executor = client.get_executor(pure=False)
        self._sent: dict[int, tuple[Any, Any]] = {}

    @property
    def capacity(self) -> int:
        return 2 * max(1, sum(self._client.nthreads().values()))

    def submit(self, job: Callable[[Any], Any], data: Any) -> Future:
        if id(data) not in self._sent:
            self._sent[id(data)] = data, _keep_on_cluster(self._client, data)
        return self._executor.submit(_call, job, self._sent[id(data)][1])

    def close(self) -> None:
        self._executor.shutdown(wait=False)


def client_for(scheduler: Any) -> Any:
    """A Dask client, from one that is open already, a cluster, or a scheduler's address; None is the current one."""
    require_extra("distributed", "dask", "a cluster")
    from distributed import Client, get_client

    if isinstance(scheduler, Client):
        return scheduler
    try:
        return (
            get_client() if scheduler is None else Client(scheduler, timeout=_SECONDS_TO_CONNECT, set_as_default=False)
        )
    except (OSError, ValueError) as error:
        raise InputError(f"no Dask scheduler answers at {scheduler}: {error}") from error


@contextmanager
def connected(scheduler: Any) -> Iterator[Any]:
    """A client that is closed afterwards if it was opened here, or None if there is no scheduler."""
    client = None if scheduler is None else client_for(scheduler)
    try:
        if client is not None and not client.nthreads():
            log.warning("Waiting for a worker to join %s.", client.scheduler.address)
            client.wait_for_workers(1)
        yield client
    finally:
        if client is not None and client is not scheduler:
            client.close()


@contextmanager
def workers_for(count: int, threads: int, scheduler: Any) -> Iterator[Workers]:
    with ExitStack() as stack:
        workers: Workers
        if scheduler is not None:
            workers = _Cluster(stack.enter_context(connected(scheduler)))
        else:
            workers = _Processes(count, threads) if count > 1 else _Here()
        stack.callback(workers.close)
        yield workers
