"""Optimisation methods: frozen settings that know how to advance a state."""

from thalweg.methods import schedules
from thalweg.methods.auto import Auto
from thalweg.methods.base import Method, State
from thalweg.methods.catalogue import CATALOGUE
from thalweg.methods.composite import Chain
from thalweg.methods.coordinate import BlockCoordinateDescent, CoordinateDescent, CoordinateNewton
from thalweg.methods.descent import Descent
from thalweg.methods.dual import DualCoordinateDescent
from thalweg.methods.first_order import BarzilaiBorwein, BoldDriver, ConjugateGradient, GradientDescent, Rprop
from thalweg.methods.growing import DIBGD, DynamicSampling
from thalweg.methods.newton import HessianFree, Newton, NewtonCG
from thalweg.methods.proximal_newton import ProximalNewton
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

__all__ = [
    "CATALOGUE",
    "DIBGD",
    "LBFGS",
    "SAG",
    "SAGA",
    "SGD",
    "SGDQN",
    "SQN",
    "SVRG",
    "VSGD",
    "Adam",
    "Auto",
    "AveragedSGD",
    "BarzilaiBorwein",
    "BlockCoordinateDescent",
    "BoldDriver",
    "Chain",
    "ConjugateGradient",
    "CoordinateDescent",
    "CoordinateNewton",
    "Descent",
    "DualCoordinateDescent",
    "DynamicSampling",
    "GradientDescent",
    "HessianFree",
    "Hogwild",
    "MeanGradientSGD",
    "MeanUpdateSGD",
    "Method",
    "MinibatchBoldDriver",
    "MultiBatchLBFGS",
    "Newton",
    "NewtonCG",
    "ProximalNewton",
    "Rprop",
    "State",
    "schedules",
]
