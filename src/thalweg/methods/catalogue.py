"""Every named method, entered once. The command, the docs and the contract tests all read this."""

import difflib
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from thalweg.errors import InputError
from thalweg.methods.base import Method, State
from thalweg.methods.quasi_newton import LBFGS
from thalweg.methods.stochastic import (
    SGD,
    Adam,
    AveragedSGD,
    MeanGradientSGD,
    MeanUpdateSGD,
    MinibatchBoldDriver,
)


class Entry(NamedTuple):
    family: str
    summary: str
    method: Method


CATALOGUE: dict[str, Entry] = {
    "lbfgs": Entry("batch", "limited-memory BFGS, strong Wolfe line search", LBFGS()),
    "sgd": Entry("stochastic", "one row per step", SGD()),
    "sgd-heavyball": Entry("stochastic", "one row per step, with momentum", SGD(momentum=0.9)),
    "sgd-mean-gradient": Entry("stochastic", "steps along the mean of all past gradients", MeanGradientSGD()),
    "sgd-mean-update": Entry("stochastic", "steps by the mean of all past updates", MeanUpdateSGD()),
    "asgd": Entry("stochastic", "SGD that returns the mean of its iterates", AveragedSGD()),
    "minibatch": Entry("minibatch", "a batch of rows per step", SGD(batch_size=None)),
    "minibatch-heavyball": Entry("minibatch", "batches, with momentum", SGD(batch_size=None, momentum=0.9)),
    "minibatch-bolddriver": Entry("minibatch", "batches, with the step adapted each epoch", MinibatchBoldDriver()),
    "adam": Entry("minibatch", "per-weight steps from running moments", Adam()),
}


def resolve(method: str | Method) -> Method:
    if isinstance(method, Method):
        return method
    if not isinstance(method, str):
        raise InputError(f"method must be a name or an object from thalweg.methods, not {method!r}")
    name = method.lower().replace("_", "-")
    if name == "auto":
        name = "lbfgs"
    if name not in CATALOGUE:
        close = difflib.get_close_matches(name, CATALOGUE, 1)
        hint = f"Did you mean {close[0]!r}?" if close else f"Choose from {', '.join(CATALOGUE)}."
        raise InputError(f"There is no method {method!r}. {hint}")
    return CATALOGUE[name].method


def name_of(method: Method) -> str:
    """Its name in the catalogue if it has the default settings, otherwise its settings."""
    return next((name for name, entry in CATALOGUE.items() if entry.method == method), repr(method))
