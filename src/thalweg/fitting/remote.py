"""Carrying out one run of a fit on a Dask worker, in a session of its own that halts with the fit's."""

import threading
from collections.abc import Callable
from functools import partial
from typing import Any, TypeVar

from thalweg.core.workers import submit_whole
from thalweg.fitting.session import Session

Outcome = TypeVar("Outcome")

_SECONDS_BETWEEN_LOOKS = 0.2  # for a halt; Ctrl-C should act within a second


def remotely(run: Callable[[Session], Outcome], session: Session, seconds_to_halt: float = 10) -> Outcome:
    """A run that has begun answers a halt within `seconds_to_halt`, even while it compiles."""
    import distributed

    halt = distributed.Event(client=session.client)
    future = submit_whole(session.client, partial(_on_a_worker, run, halt.name))
    done = threading.Event()
    future.add_done_callback(lambda _: done.set())
    while not done.wait(_SECONDS_BETWEEN_LOOKS):
        if session.halt.is_set():
            halt.set()
            if not done.wait(seconds_to_halt):  # no worker has taken it up; here it ends at once
                future.cancel()
                return run(session)
    return future.result()


def _on_a_worker(run: Callable[[Session], Any], halt_name: str) -> Any:
    import distributed

    session = Session(1)
    halt = distributed.Event(halt_name, distributed.get_client())

    def listen() -> None:
        while not session.halt.is_set():
            if halt.wait(_SECONDS_BETWEEN_LOOKS):
                session.halt.set()

    threading.Thread(target=listen, daemon=True).start()
    try:
        return run(session)
    finally:
        session.halt.set()
