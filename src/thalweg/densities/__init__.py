"""Fitted distributions over rows of bits: scores and samples, with no need of scikit-learn."""

from thalweg.densities.autoregressive import Autoregressive
from thalweg.densities.base import Density
from thalweg.densities.boltzmann import BeliefNetwork, Boltzmann
from thalweg.densities.mixture import Mixture

KINDS: dict[str, type[Density]] = {kind.kind: kind for kind in (Autoregressive, BeliefNetwork, Boltzmann, Mixture)}

__all__ = ["KINDS", "Autoregressive", "BeliefNetwork", "Boltzmann", "Density", "Mixture"]
