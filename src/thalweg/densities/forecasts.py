"""What an orderless model expects of one column's cell, in each of some rows."""

from functools import cached_property

import numpy as np

from thalweg.kernels.orderless.layout import (
    COMPONENTS,
    LEAST_LOG_SCALE,
    MOST_LOG_SCALE,
    NUMBER_OUTPUTS,
    OFFSET_FACTOR,
    PLAIN_COMPONENTS,
)
from thalweg.schema.scales import Scale

# The means of a logistic distribution's eight equally likely stretches: a quadrature that is exact for a line.
_CUTS = np.linspace(0, 1, 9).clip(1e-12, 1 - 1e-12)
_NODES = (8 * np.diff(_CUTS * np.log(_CUTS) + (1 - _CUTS) * np.log1p(-_CUTS))).astype(np.float32)
_HALVINGS = 60


def _sigmoid(x: np.ndarray) -> np.ndarray:
    return 1 / (1 + np.exp(-x.clip(-80, 80)))


def _softmax(logits: np.ndarray) -> np.ndarray:
    weights = np.exp(logits - logits.max(axis=-1, keepdims=True))
    return weights / weights.sum(axis=-1, keepdims=True)


def draw_from(weights: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """A place in each row, in proportion to its weight."""
    totals = np.cumsum(weights, axis=1, dtype=float)
    places = (totals <= rng.random((len(totals), 1)) * totals[:, -1:]).sum(axis=1)
    return places.clip(max=weights.shape[1] - 1)


class Forecast:
    """The mean of several networks' distributions. Numbers are counts, as a `Scale` has them."""

    def __init__(self, outputs: np.ndarray, states: int, scale: Scale | None) -> None:
        """`outputs` is (networks, rows, the column's outputs)."""
        self._outputs = outputs
        self._states = states
        self._scale = scale

    @property
    def scale(self) -> Scale:
        assert self._scale is not None
        return self._scale

    @property
    def blank(self) -> np.ndarray:
        """The chance that the cell is."""
        return _sigmoid(self._outputs[:, :, 0]).mean(axis=0)

    @cached_property
    def _states_by_network(self) -> np.ndarray:
        if self._states == 1:
            return np.ones((*self._outputs.shape[:2], 1), np.float32)
        return _softmax(self._outputs[:, :, 1 : 1 + self._states])

    @cached_property
    def states(self) -> np.ndarray:
        """(rows, states), given that the cell is not blank."""
        chances = self._states_by_network.mean(axis=0, dtype=float)
        return chances / chances.sum(axis=1, keepdims=True)

    @cached_property
    def _mixture(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Shares, means and scales, each (rows, components, networks), given that the cell is a number."""
        logits, means, log_scales = np.split(self._outputs[:, :, -NUMBER_OUTPUTS:], 3, axis=2)
        factors = np.float32(OFFSET_FACTOR) * (np.arange(COMPONENTS) > 0)
        means, log_scales = (part[:, :, :1] + factors * part for part in (means, log_scales))
        shares = _softmax(logits) * (self._states_by_network[:, :, :1] + 1e-30)
        shares /= shares.sum(axis=(0, 2), keepdims=True)
        scales = np.exp(log_scales.clip(LEAST_LOG_SCALE, MOST_LOG_SCALE))
        shares, means, scales = (np.ascontiguousarray(part.transpose(1, 2, 0)) for part in (shares, means, scales))
        return shares, means, scales

    def _below(self, counts: np.ndarray) -> np.ndarray:
        """Each component's mass below the start of these counts."""
        _, means, scales = self._mixture
        starts = np.repeat(np.column_stack(self.scale.starts(counts)), PLAIN_COMPONENTS, axis=1)
        return _sigmoid((starts[:, :, None] - means) / scales)

    def mass(self, least: np.ndarray, greatest: np.ndarray) -> np.ndarray:
        return (self._mixture[0] * (self._below(greatest + 1) - self._below(least))).sum(axis=(1, 2)).clip(0)

    def drawn(self, least: np.ndarray, greatest: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        """From within these limits."""
        shares, means, scales = (part.reshape(len(least), -1) for part in self._mixture)
        low, high = (self._below(counts).reshape(shares.shape) for counts in (least, greatest + 1))
        chosen = np.arange(len(least)), draw_from(shares * (high - low) + 1e-300, rng)
        position = rng.uniform(low[chosen], np.maximum(low, high)[chosen]).clip(1e-35, 1 - 1e-16)
        scores = means[chosen] + scales[chosen] * (np.log(position) - np.log1p(-position))
        is_normal = chosen[1] >= shares.shape[1] * PLAIN_COMPONENTS // COMPONENTS
        return np.floor(self.scale.counts_at(scores, is_normal)).clip(least, greatest)

    def mean(self, least: np.ndarray, greatest: np.ndarray) -> np.ndarray:
        """What lies beyond the limits counts as at them. Codes such as -999 are left out."""
        shares, means, scales = self._mixture
        scores = means[..., None] + scales[..., None] * _NODES
        parts = self.scale.rough_counts(scores[:, :PLAIN_COMPONENTS], scores[:, PLAIN_COMPONENTS:])
        counts = np.concatenate(parts, axis=1).clip(least[:, None, None, None], greatest[:, None, None, None])
        if self.scale.fences[0] < self.scale.least and self.scale.greatest < self.scale.fences[1]:
            return np.einsum("rcn,rcnk->r", shares, counts) / len(_NODES)
        weights = shares[..., None] * (~np.isnan(self.scale.ordinary(counts)) + 1e-12)
        return (weights * counts).sum(axis=(1, 2, 3)) / weights.sum(axis=(1, 2, 3))

    def quantile(self, share: float, least: np.ndarray, greatest: np.ndarray) -> np.ndarray:
        """Of what lies within these limits, by bisection."""
        wanted = share * self.mass(least, greatest)
        low = least.copy()
        high = greatest.copy()
        for _ in range(_HALVINGS):
            if (low >= high).all():
                break
            middle = np.floor((low + high) / 2)
            is_enough = self.mass(least, middle) >= wanted
            low = np.where(is_enough, low, np.minimum(middle + 1, high))
            high = np.where(is_enough, middle, high)
        return high
