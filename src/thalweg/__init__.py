"""Fast optimisation of machine-learning objectives, and exact density models for binary data."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

__version__ = "0.1.0"

# Names load on first use, so that `thalweg --help` imports neither Numba nor scikit-learn.
_MODULES = ("datasets", "methods", "objectives", "stopping")
_HOMES = {
    "BernoulliMixture": "estimators",
    "FVSBN": "estimators",
    "IndependentBernoulli": "estimators",
    "InputError": "errors",
    "NADE": "estimators",
    "Objective": "protocols",
    "RBM": "estimators",
    "Result": "result",
    "Status": "result",
    "check_gradient": "checks",
    "load": "estimators",
    "minimize": "driver",
}
__all__ = [*_MODULES, *_HOMES]  # noqa: PLE0604

if TYPE_CHECKING:
    from thalweg import datasets, methods, objectives, stopping  # noqa: F401
    from thalweg.checks import check_gradient  # noqa: F401
    from thalweg.driver import minimize  # noqa: F401
    from thalweg.errors import InputError  # noqa: F401
    from thalweg.estimators import FVSBN, NADE, RBM, BernoulliMixture, IndependentBernoulli, load  # noqa: F401
    from thalweg.protocols import Objective  # noqa: F401
    from thalweg.result import Result, Status  # noqa: F401


def __getattr__(name: str) -> Any:
    if name in _MODULES:
        return import_module(f"thalweg.{name}")
    if name in _HOMES:
        return getattr(import_module(f"thalweg.{_HOMES[name]}"), name)
    raise AttributeError(f"module 'thalweg' has no attribute {name!r}")


def __dir__() -> list[str]:
    return sorted(__all__)
