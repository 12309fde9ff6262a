"""thalweg's methods as a PyTorch optimiser."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import torch

from thalweg.core.errors import InputError
from thalweg.core.problem import Problem
from thalweg.core.protocols import Rows
from thalweg.core.result import Result, Status
from thalweg.core.snapshots import put_together, taken_apart
from thalweg.driver import minimize
from thalweg.methods import LBFGS, Method, State
from thalweg.methods.catalogue import name_of, resolve
from thalweg.methods.descent import DescentState, Progress
from thalweg.methods.sweep import SweepState
from thalweg.objectives.pytorch import FlatTensors

__all__ = ["Optimizer"]

_USUAL_ITERATIONS = 20  # of a batch method in one step, as in torch.optim.LBFGS
_TOLERANCE = 1e-7  # likewise
_USUAL_STOCHASTIC_STEP = 0.001  # as in torch.optim.Adam


class _Closure(FlatTensors):
    closure: Callable[[], Any]

    def begin(self, closure: Callable[[], Any]) -> None:
        self.closure = closure
        self._last = (np.empty(0), 0.0, np.empty(0))
        self.first_loss = None

    def loss_and_grad(self, w: np.ndarray, rows: Rows) -> tuple[float, np.ndarray]:
        if not np.array_equal(w, self._last[0]):
            self.adopt(w)
            for parameter in self._parameters:
                parameter.grad = None
            with torch.enable_grad():
                loss = self.closure()
            if all(parameter.grad is None for parameter in self._parameters):
                raise InputError("the closure must call backward() on the loss")
            gradients = [torch.zeros_like(own) if own.grad is None else own.grad for own in self._parameters]
            self._last = w.copy(), float(torch.as_tensor(loss).detach()), self._flat(gradients)
            self.first_loss = loss if self.first_loss is None else self.first_loss
        return self._last[1], self._last[2].copy()


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class _Continued(Method):
    """A method that starts with what it remembers of an earlier run, on a function that may have changed."""

    inner: Method
    state: State | None
    step: float | None

    def __repr__(self) -> str:
        return name_of(self.inner)

    def start(self, problem: Problem, x: np.ndarray) -> State:
        if isinstance(self.state, DescentState):
            return replace(self.state, x=x, iteration=0, point=problem.evaluate(x), progress=Progress(), stalled=False)
        if not isinstance(self.state, SweepState):
            return self.inner.start(problem, x)
        self.state.x[:] = x
        self.state.iteration = 0
        self.state.step = self.step or self.state.step
        return self.state

    def advance(self, problem: Problem, state: Any) -> None:
        self.inner.advance(problem, state)


class Optimizer(torch.optim.Optimizer):
    """In place of `torch.optim.LBFGS`, with any method that needs no rows. `step` takes a closure.

    The method remembers from step to step, even if the closure's batch changes. `result` says how the last step ended.

    Parameters
    ----------
    method : str or Method
    max_iter, max_eval : int, optional
        Limits for one step. By default it is 20 iterations of a batch method, or one update of a stochastic one.
    tolerance_grad : float
        As `tol` in `minimize`.
    history_size : int, optional
        The memory of L-BFGS.
    lr, line_search_fn, tolerance_change
        A batch method searches for its step, so these have no effect on it. `lr` is a stochastic method's step.
    """

    def __init__(
        self,
        params: Any,
        method: str | Method = "lbfgs",
        *,
        lr: float | None = None,
        max_iter: int | None = None,
        max_eval: int | None = None,
        tolerance_grad: float = _TOLERANCE,
        tolerance_change: float | None = None,
        history_size: int | None = None,
        line_search_fn: str | None = None,
    ) -> None:
        lr = lr or (_USUAL_STOCHASTIC_STEP if resolve(method).streams else 1.0)
        super().__init__(params, {"lr": lr, "max_iter": max_iter, "max_eval": max_eval, "tol": tolerance_grad})
        self._method = resolve(method).for_objective(self._objective())
        if history_size is not None and isinstance(self._method, LBFGS):
            self._method = LBFGS(memory=history_size)
        if self._method.streams:
            self._method = self._method.with_settings({"step": lr}, 1)
        self._method.check(self._objective())
        self._state: Any = None
        self.result: Result | None = None

    def _objective(self) -> "_Closure":
        return _Closure(self.param_groups[0]["params"])

    def add_param_group(self, param_group: dict[str, Any]) -> None:
        if self.param_groups:
            raise InputError("groups of parameters are not supported")
        super().add_param_group(param_group)

    def __getstate__(self) -> dict[str, Any]:
        return super().__getstate__() | {"_method": self._method, "_state": self._state, "result": None}

    def step(self, closure: Callable[[], Any] | None = None) -> Any:
        """Returns the loss from before the step."""
        if closure is None:
            raise InputError("step needs a closure that computes the loss, calls backward() and returns the loss")
        objective = self._objective()
        settings = self.param_groups[0]
        objective.begin(closure)
        iterations = settings["max_iter"] or (1 if self._method.streams else _USUAL_ITERATIONS)
        method = _Continued(inner=self._method, state=self._state, step=settings["lr"])
        limits = {"max_iterations": iterations, "max_passes": settings["max_eval"]}
        limits["tol"] = 0 if self._method.streams else settings["tol"]  # the test would cost a gradient
        self.result = minimize(objective, method, **limits)
        self._state = None if self.result.status is Status.DIVERGED else self.result.state.state
        if self.result.status is Status.INTERRUPTED:
            raise KeyboardInterrupt
        return objective.first_loss

    def state_dict(self) -> dict[str, Any]:
        return super().state_dict() | {"method_state": taken_apart(self._state, torch.from_numpy)}

    def load_state_dict(self, state_dict: dict[str, Any]) -> None:
        super().load_state_dict({name: state_dict[name] for name in ("state", "param_groups")})
        self._state = put_together(state_dict["method_state"], lambda tensor: tensor.cpu().numpy())
