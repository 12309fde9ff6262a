"""Fitted distributions over rows of bits: exact scores and samples, with no need of scikit-learn."""

from thalweg.densities.autoregressive import Autoregressive
from thalweg.densities.base import Density, require
from thalweg.densities.mixture import Mixture
from thalweg.densities.rbm import Boltzmann
from thalweg.errors import InputError
from thalweg.storage import Stored

KINDS: dict[str, type[Density]] = {kind.kind: kind for kind in (Autoregressive, Boltzmann, Mixture)}

__all__ = ["KINDS", "Autoregressive", "Boltzmann", "Density", "Mixture", "from_stored"]


def from_stored(stored: Stored) -> tuple[Density, tuple[str, ...] | None]:
    """A model file's density, and the names of its columns if it has any."""
    if "density" not in stored.description:
        raise InputError(f"a {stored.description['model']} is not a density model; open it with thalweg.load")
    density, names = (KINDS[stored.description["density"]].from_tensors(stored.tensors), stored.description["names"])
    require(
        names is None or len(set(map(str, names))) == len(names) == density.columns, "the names do not fit the columns"
    )
    return density, names and tuple(map(str, names))
