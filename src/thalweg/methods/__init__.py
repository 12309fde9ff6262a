from thalweg.methods.quasi_newton import LBFGS
from thalweg.methods.stochastic import *
