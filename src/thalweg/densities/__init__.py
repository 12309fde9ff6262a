"""Fitted distributions over rows of bits: exact scores and samples, with no need of scikit-learn."""

from thalweg.densities.autoregressive import Autoregressive
from thalweg.densities.base import Density
from thalweg.densities.mixture import Mixture
from thalweg.densities.rbm import Boltzmann

KINDS: dict[str, type[Density]] = {kind.kind: kind for kind in (Autoregressive, Boltzmann, Mixture)}

__all__ = ["KINDS", "Autoregressive", "Boltzmann", "Density", "Mixture"]
