"""The weights of a restricted Boltzmann machine, and each layer's distribution given the other."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import DTypeLike

from thalweg.kernels.bits import words_for
from thalweg.kernels.boltzmann.chains import CHAINS, Chains
from thalweg.kernels.boltzmann.groups import Groups, normalise_rows
from thalweg.kernels.runtime.blas import gemm_address
from thalweg.kernels.runtime.views import aligned_zeros, padded_size
from thalweg.rows.packed import Variables

_ROW_GAP = 16  # a cache line, so that rows do not share cache sets


@dataclass(frozen=True, eq=False)
class Machine:
    """p(x, h) is proportional to exp(b.x + c.h + h.Wx). Each variable of either layer has at most one unit on."""

    W: np.ndarray  # (hidden units, visible units)
    b: np.ndarray
    c: np.ndarray
    visible: Variables
    hidden: Variables

    def transposed(self) -> "Machine":
        return Machine(self.W.T, self.c, self.b, self.hidden, self.visible)

    def hidden_logits(self, X: np.ndarray) -> np.ndarray:
        return X @ self.W.T + self.c

    def visible_logits(self, H: np.ndarray) -> np.ndarray:
        return H @ self.W + self.b

    def log_weights(self, X: np.ndarray) -> np.ndarray:
        """Of visible rows: their log-probabilities, but for the partition function."""
        return X @ self.b + normalised(self.hidden_logits(X), self.hidden)[1]

    def flat(self) -> np.ndarray:
        """As the chains take it."""
        return np.concatenate([self.W.T.ravel(), self.b, self.c]).astype(np.float32)


def log_states(layer: Variables) -> float:
    return float(np.log(layer.widths + 1).sum())


def edges_of(layer: Variables) -> np.ndarray:
    return np.append(layer.starts, layer.bits)


def _groups(layer: Variables, dtype: DTypeLike, are_trees: bool = False) -> Groups:
    edges = np.empty(0, np.int64) if layer.linked is None else edges_of(layer)
    return Groups(layer.bits, edges, are_trees, aligned_zeros(padded_size(layer.bits, dtype), dtype))


def normalised(logits: np.ndarray, layer: Variables) -> tuple[np.ndarray, np.ndarray]:
    """Each unit's probability, and the log of each row's normalising constant."""
    chances = np.array(logits, np.float64, order="C")
    log_constants = np.empty(len(logits))
    normalise_rows(_groups(layer, np.float64), chances, log_constants)
    return chances, log_constants


def drawn(chances: np.ndarray, layer: Variables, uniforms: np.ndarray) -> np.ndarray:
    """A variable's uniform number falls in the stretch of one of its units, or past them all."""
    if layer.linked is None:
        return uniforms < chances
    ends = np.cumsum(chances, axis=-1)
    starts = np.concatenate([np.zeros_like(ends[..., :1]), ends[..., :-1]], axis=-1)
    places = (uniforms + starts[..., layer.starts])[..., layer.owners]
    return (starts <= places) & (places < ends)


def drawn_from(logits: np.ndarray, layer: Variables, rng: np.random.Generator) -> np.ndarray:
    return drawn(normalised(logits, layer)[0], layer, rng.random((len(logits), len(layer))))


def new_chains(visible: Variables, hidden: Variables, rng: np.random.Generator, are_trees: bool = False) -> Chains:
    single = np.dtype(np.float32)
    return Chains(
        gemm=gemm_address(single),
        visible=_groups(visible, single),
        hidden=_groups(hidden, single, are_trees),
        visible_centres=np.zeros(visible.bits, single),
        hidden_centres=np.zeros(padded_size(hidden.bits, single), single),
        stream=rng.integers(2**64, size=1, dtype=np.uint64),
        masks=np.zeros(64 * words_for(visible.bits), np.uint64),
        cells=aligned_zeros((CHAINS, visible.bits), single),
        states=aligned_zeros((CHAINS, hidden.bits), single),
        inputs=aligned_zeros((CHAINS + 1, padded_size(hidden.bits, single) + _ROW_GAP), single),
    )
