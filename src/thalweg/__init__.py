"""Fast optimisation of machine-learning objectives, and exact density models for tables."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from thalweg.core.version import VERSION

__version__ = VERSION

# Names load on first use, so that `thalweg --help` imports neither Numba nor scikit-learn.
_MODULES = ("datasets", "methods", "objectives", "stopping")
_HOMES = {
    "BernoulliMixture": "estimators.public",
    "DBN": "estimators.public",
    "FVSBN": "estimators.public",
    "Imputer": "estimators.imputer",
    "IndependentBernoulli": "estimators.public",
    "InputError": "core.errors",
    "LinearClassifier": "estimators.linear",
    "LinearRegressor": "estimators.linear",
    "MLPClassifier": "estimators.mlp",
    "MLPRegressor": "estimators.mlp",
    "NADE": "estimators.public",
    "Objective": "core.protocols",
    "RBM": "estimators.public",
    "Result": "core.result",
    "Status": "core.result",
    "Study": "study",
    "Task": "study",
    "check_gradient": "objectives.checks",
    "check_model": "synthetic.check",
    "check_synthetic": "synthetic.check",
    "compare": "study",
    "load": "estimators.public",
    "minimize": "driver",
    "multistart": "tuning.multistart",
    "read_table": "tables.files",
    "tune": "tuning.tune",
}
__all__ = [*_MODULES, *_HOMES]

if TYPE_CHECKING:
    from thalweg import datasets, methods, objectives, stopping
    from thalweg.core.errors import InputError
    from thalweg.core.protocols import Objective
    from thalweg.core.result import Result, Status
    from thalweg.driver import minimize
    from thalweg.estimators.imputer import Imputer
    from thalweg.estimators.linear import LinearClassifier, LinearRegressor
    from thalweg.estimators.mlp import MLPClassifier, MLPRegressor
    from thalweg.estimators.public import DBN, FVSBN, NADE, RBM, BernoulliMixture, IndependentBernoulli, load
    from thalweg.objectives.checks import check_gradient
    from thalweg.study import Study, Task, compare
    from thalweg.synthetic.check import check_model, check_synthetic
    from thalweg.tables.files import read_table
    from thalweg.tuning.multistart import multistart
    from thalweg.tuning.tune import tune


def __getattr__(name: str) -> Any:
    if name in _MODULES:
        return import_module(f"thalweg.{name}")
    if name in _HOMES:
        return getattr(import_module(f"thalweg.{_HOMES[name]}"), name)
    raise AttributeError(f"module 'thalweg' has no attribute {name!r}")


def __dir__() -> list[str]:
    return sorted(__all__)
