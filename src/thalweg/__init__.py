"""Fast optimisation of machine-learning objectives, and exact density models for tables."""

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
    "LinearClassifier": "estimators",
    "LinearRegressor": "estimators",
    "MLPClassifier": "estimators",
    "MLPRegressor": "estimators",
    "NADE": "estimators",
    "Objective": "protocols",
    "RBM": "estimators",
    "Result": "result",
    "Status": "result",
    "Study": "study",
    "Task": "study",
    "check_gradient": "checks",
    "check_synthetic": "synthetic",
    "compare": "study",
    "load": "estimators",
    "minimize": "driver",
    "multistart": "search.multistart",
    "read_table": "data.files",
    "tune": "search.tuning",
}
__all__ = [*_MODULES, *_HOMES]

if TYPE_CHECKING:
    from thalweg import datasets, methods, objectives, stopping
    from thalweg.checks import check_gradient
    from thalweg.data.files import read_table
    from thalweg.driver import minimize
    from thalweg.errors import InputError
    from thalweg.estimators import (
        FVSBN,
        NADE,
        RBM,
        BernoulliMixture,
        IndependentBernoulli,
        LinearClassifier,
        LinearRegressor,
        MLPClassifier,
        MLPRegressor,
        load,
    )
    from thalweg.protocols import Objective
    from thalweg.result import Result, Status
    from thalweg.search.multistart import multistart
    from thalweg.search.tuning import tune
    from thalweg.study import Study, Task, compare
    from thalweg.synthetic import check_synthetic


def __getattr__(name: str) -> Any:
    if name in _MODULES:
        return import_module(f"thalweg.{name}")
    if name in _HOMES:
        return getattr(import_module(f"thalweg.{_HOMES[name]}"), name)
    raise AttributeError(f"module 'thalweg' has no attribute {name!r}")


def __dir__() -> list[str]:
    return sorted(__all__)
