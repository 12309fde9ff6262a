"""Restricted Boltzmann machines, and deep belief networks made of them."""

from thalweg.densities.boltzmann.belief import BeliefNetwork
from thalweg.densities.boltzmann.rbm import Boltzmann

__all__ = ["BeliefNetwork", "Boltzmann"]
