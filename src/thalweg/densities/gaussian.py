"""A normal distribution of a table's numbers, whose conditional means are linear regressions on any known cells."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

_PRIOR_ROWS = 0.3  # of independent columns; keeps the covariance invertible, yet lets exact relations show
_NUMBERS_AT_ONCE = 2_000_000  # bounds the memory of the matrices that are solved together


class Gaussian(NamedTuple):
    """Of numbers in standard scores, with NaN for a missing one."""

    mean: np.ndarray
    precision: np.ndarray

    @classmethod
    def standard(cls, columns: int) -> "Gaussian":
        return cls(np.zeros(columns), np.eye(columns))

    def improved(self, X: np.ndarray, steps: int) -> "Gaussian":
        """By EM (Dempster, Laird and Rubin 1977)."""
        model = self
        columns = X.shape[1]
        for _ in range(steps if np.isnan(X).any() else 1):
            filled = X.copy()
            doubt = np.zeros(columns**2)
            for rows, holes, block, pull in model._by_count_of_holes(X):
                covariances = np.linalg.inv(block)
                filled[rows[:, None], holes] = model.mean[holes] - np.einsum("rij,rj->ri", covariances, pull)
                places = holes[:, :, None] * columns + holes[:, None, :]
                doubt += np.bincount(places.ravel(), covariances.ravel(), columns**2)
            centred = filled - filled.mean(axis=0)
            scatter = centred.T @ centred + doubt.reshape(columns, columns) + _PRIOR_ROWS * np.eye(columns)
            model = Gaussian(filled.mean(axis=0), np.linalg.inv(scatter / len(X)))
        return model

    def filled(self, X: np.ndarray) -> np.ndarray:
        filled = X.copy()
        for rows, holes, block, pull in self._by_count_of_holes(X):
            filled[rows[:, None], holes] = self.mean[holes] - np.linalg.solve(block, pull[:, :, None])[:, :, 0]
        return filled

    def _by_count_of_holes(self, X: np.ndarray) -> Iterator[tuple[np.ndarray, ...]]:
        """Rows, their missing columns, those columns' block of the precision, and the known cells' pull on them."""
        is_missing = np.isnan(X)
        counts = is_missing.sum(axis=1)
        pulls = np.nan_to_num(X - self.mean) @ self.precision
        for count in np.unique(counts[counts > 0]).tolist():
            alike = np.flatnonzero(counts == count)
            for rows in np.array_split(alike, 1 + len(alike) * count**2 // _NUMBERS_AT_ONCE):
                holes = np.nonzero(is_missing[rows])[1].reshape(len(rows), count)
                yield rows, holes, self.precision[holes[:, :, None], holes[:, None, :]], pulls[rows[:, None], holes]
