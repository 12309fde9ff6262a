"""Progress bars on standard error."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

from thalweg.core.result import Record


class Bars:
    """A bar for each stage of a fit, and a line for each run under way. Silent until `shown`."""

    def __init__(self) -> None:
        self._display: Any = None
        self._stages: dict[str, tuple[Any, int]] = {}  # a stage that comes round again keeps its bar

    @contextmanager
    def shown(self, show: bool) -> Iterator["Bars"]:
        if not show:
            yield self
            return
        from rich.console import Console
        from rich.progress import BarColumn, Progress, TextColumn, TimeElapsedColumn

        columns = [
            TextColumn("{task.description}"),
            BarColumn(20),
            TimeElapsedColumn(),
            TextColumn("{task.fields[note]}"),
        ]
        with Progress(*columns, console=Console(stderr=True), redirect_stdout=False) as self._display:
            yield self
        self._display = None
        self._stages = {}

    @contextmanager
    def stage(self, name: str, jobs: int) -> Iterator[Callable[[], None]]:
        if self._display is None:
            yield lambda: None
            return
        task, before = self._stages.get(name) or (self._display.add_task(name, note=""), 0)
        self._stages[name] = task, (total := before + jobs)
        self._display.update(task, total=total, note="1 run" if total == 1 else f"{total} runs")
        yield lambda: self._display.advance(task)

    @contextmanager
    def task(self, label: str) -> Iterator[Callable[[Record], None]]:
        if self._display is None:
            yield lambda _: None
            return
        task = self._display.add_task(f"  {label}", total=None, note="")

        def show(record: Record) -> None:
            held_out = "" if record.validation is None else f", validation {record.validation:.3f}"
            self._display.update(task, note=f"pass {record.passes:.0f}, training {record.value:.3f}{held_out}")

        try:
            yield show
        finally:
            self._display.remove_task(task)
