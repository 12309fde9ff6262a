"""Every named method, entered once. The command, the docs and the contract tests all read this."""

import difflib
from typing import NamedTuple

from thalweg.core.errors import InputError
from thalweg.methods.auto import Auto
from thalweg.methods.base import Method
from thalweg.methods.centring import Centred
from thalweg.methods.coordinate import BlockCoordinateDescent, CoordinateDescent, CoordinateNewton
from thalweg.methods.first_order import BarzilaiBorwein, BoldDriver, ConjugateGradient, GradientDescent, Rprop
from thalweg.methods.growing import DIBGD, DynamicSampling
from thalweg.methods.newton import HessianFree, Newton, NewtonCG
from thalweg.methods.quasi_newton import LBFGS
from thalweg.methods.sgd_qn import SGDQN
from thalweg.methods.stochastic import (
    SGD,
    Adam,
    AveragedSGD,
    Hogwild,
    MeanGradientSGD,
    MeanUpdateSGD,
    MinibatchBoldDriver,
)
from thalweg.methods.stochastic_newton import SQN, VSGD, MultiBatchLBFGS
from thalweg.methods.variance_reduced import SAG, SAGA, SVRG


class Entry(NamedTuple):
    family: str
    summary: str
    method: Method


CATALOGUE: dict[str, Entry] = {
    "auto": Entry("automatic", "picks one of the others for the objective at hand", Auto()),
    "gd": Entry("batch", "gradient descent", GradientDescent()),
    "gd-heavyball": Entry("batch", "gradient descent with momentum", GradientDescent(momentum=0.9)),
    "gd-bolddriver": Entry("batch", "grows its step after a fall, undoes a rise", BoldDriver()),
    "rprop": Entry("batch", "per-weight steps from the gradient's signs", Rprop()),
    "cg": Entry("batch", "nonlinear conjugate gradients", ConjugateGradient()),
    "barzilai-borwein": Entry("batch", "gradient descent with a secant step", BarzilaiBorwein()),
    "lbfgs": Entry("batch", "limited-memory BFGS with a strong Wolfe line search", LBFGS()),
    "owlqn": Entry("batch", "L-BFGS for an L1 penalty, with exact zeros", LBFGS(memory=6)),
    "newton": Entry("second-order", "solves with the whole Hessian", Newton()),
    "newton-cg": Entry("second-order", "conjugate gradients on a subsampled Hessian", NewtonCG()),
    "hessian-free": Entry("second-order", "damped Gauss-Newton steps for deep models", HessianFree()),
    "cd": Entry("coordinate", "cyclic coordinate descent", CoordinateDescent()),
    "cd-newton": Entry("coordinate", "a Newton step in each coordinate in turn", CoordinateNewton()),
    "block-cd": Entry("coordinate", "blocks of coordinates in random order", BlockCoordinateDescent()),
    "sgd": Entry("stochastic", "one row per step", SGD()),
    "sgd-heavyball": Entry("stochastic", "one row per step, with momentum", SGD(momentum=0.9)),
    "sgd-mean-gradient": Entry("stochastic", "steps along the mean of all past gradients", MeanGradientSGD()),
    "sgd-mean-update": Entry("stochastic", "steps by the mean of all past updates", MeanUpdateSGD()),
    "asgd": Entry("stochastic", "SGD that returns the mean of its iterates", AveragedSGD()),
    "hogwild": Entry("stochastic", "SGD on several threads without locks", Hogwild()),
    "minibatch": Entry("minibatch", "a batch of rows per step", SGD(batch_size=None)),
    "minibatch-heavyball": Entry("minibatch", "batches, with momentum", SGD(batch_size=None, momentum=0.9)),
    "minibatch-bolddriver": Entry("minibatch", "batches, with the step adapted each epoch", MinibatchBoldDriver()),
    "adam": Entry("minibatch", "per-weight steps from running moments", Adam()),
    "sgd-qn": Entry("minibatch", "per-weight gains from secants", SGDQN()),
    "vsgd": Entry("minibatch", "per-weight steps from signal, noise and curvature", VSGD()),
    "sqn": Entry("minibatch", "stochastic quasi-Newton", SQN()),
    "multibatch-lbfgs": Entry("minibatch", "L-BFGS on overlapping batches", MultiBatchLBFGS()),
    "dibgd": Entry("semi-stochastic", "doubles its batch when the gradient is mostly noise", DIBGD()),
    "dynamic-sampling": Entry("semi-stochastic", "L-BFGS on samples that grow by the norm test", DynamicSampling()),
    "svrg": Entry("semi-stochastic", "corrects each step with a periodic full gradient", SVRG()),
    "sag": Entry("semi-stochastic", "steps along the mean of stored gradients", SAG()),
    "saga": Entry("semi-stochastic", "corrects each step with stored gradients", SAGA()),
}


def resolve(method: str | Method) -> Method:
    if isinstance(method, Method):
        return method
    if not isinstance(method, str):
        raise InputError(f"method must be a name or an object from thalweg.methods, not {method!r}")
    name = method.lower().replace("_", "-")
    if name not in CATALOGUE:
        close = difflib.get_close_matches(name, CATALOGUE, 1)
        hint = f"Did you mean {close[0]!r}?" if close else f"Choose from {', '.join(CATALOGUE)}."
        raise InputError(f"There is no method {method!r}. {hint}")
    return CATALOGUE[name].method


def name_of(method: Method) -> str:
    """Its name in the catalogue if it has the default settings, otherwise its settings."""
    if isinstance(method, Centred):
        return name_of(method.inner)
    return next((name for name, entry in CATALOGUE.items() if entry.method == method), repr(method))
