"""What the objectives with compiled kernels share: splitting rows between threads."""

import threading
from abc import abstractmethod
from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from typing import Any

import numpy as np

from thalweg.core.errors import InputError
from thalweg.core.protocols import Objective, Rows
from thalweg.kernels.algebra import add_scaled
from thalweg.kernels.runtime.threads import run_in_rounds, team_size

# Far above what trains on one machine, so that only a slip of the finger meets them.
MOST_PARAMETERS = 500_000_000
MOST_HIDDEN = 100_000


def check_size(what: str, n_parameters: int, hidden: int = 0) -> None:
    if hidden > MOST_HIDDEN:
        raise InputError(f"hidden={hidden:,} is past the limit of {MOST_HIDDEN:,} units")
    if n_parameters > MOST_PARAMETERS:
        raise InputError(f"{what} make {n_parameters:,} parameters; the limit is {MOST_PARAMETERS:,}")


class KernelObjective(Objective):
    n_rows: int
    row_cost: float

    @abstractmethod
    def kernel_for(self, batch_size: int) -> Callable[..., float]: ...

    @abstractmethod
    def new_context(self) -> Any: ...

    def running(self) -> AbstractContextManager[None]:
        return nullcontext()

    def every_row(self, start: int, stop: int) -> np.ndarray:
        """A stretch of the order in which a sum over all rows visits them."""
        return np.arange(start, stop)

    def contexts(self, team: int) -> list[Any]:
        # Kept between calls, and apart for each calling thread.
        kept = vars(vars(self).setdefault("_per_thread", threading.local())).setdefault("contexts", [])
        kept.extend(self.new_context() for _ in range(team - len(kept)))
        return kept

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name not in ("_per_thread", "accelerator")}

    def average(
        self, rows: Rows, outputs: int, add: Callable[..., float], size: int | None = None
    ) -> tuple[float, list[np.ndarray]]:
        """Means over rows, from `add(context, rows, scale, *vectors) -> sum`, which adds to `outputs` vectors."""
        count = self.n_rows if rows is None else len(rows)
        team = team_size(self.threads, count * self.row_cost)
        contexts = self.contexts(team)
        vectors: list[list[np.ndarray]] = [[] for _ in range(team)]

        def part(rank: int, start: int, stop: int) -> float:
            vectors[rank] = vectors[rank] or [np.zeros(size or self.n_parameters, self.dtype) for _ in range(outputs)]
            mine = self.every_row(start, stop) if rows is None else rows[start:stop]
            return add(contexts[rank], mine, 1 / count, *vectors[rank])

        with self.running():
            total = sum(run_in_rounds(part, count, self.row_cost, team))
        for others in vectors[1:]:
            for result, other in zip(vectors[0], others, strict=True):
                add_scaled(result, 1.0, other, result)
        return total / count, vectors[0]

    def mean_vector(self, rows: Rows, add: Callable[..., float], size: int | None = None) -> np.ndarray:
        return self.average(rows, 1, add, size)[1][0]

    def loss_and_grad(self, w: np.ndarray, rows: Rows) -> tuple[float, np.ndarray]:
        accumulate = self.kernel_for(self.n_rows if rows is None else len(rows))
        loss, (gradient,) = self.average(rows, 1, lambda context, *rest: accumulate(context, w, *rest))
        return loss, gradient
