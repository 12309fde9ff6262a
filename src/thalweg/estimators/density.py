"""What the density estimators share."""

from abc import abstractmethod
from typing import Any, Self

import numpy as np
from sklearn.base import DensityMixin
from sklearn.utils.validation import check_is_fitted

from thalweg import densities, storage
from thalweg.data.binary import BitRows, as_bit_rows
from thalweg.errors import check_count, check_range
from thalweg.estimators.base import Estimator, held_out_rows, log, seed_from
from thalweg.kernels.threads import thread_count
from thalweg.result import Record, Status
from thalweg.search.session import Session

Fit = tuple[densities.Density, Status, list[Record], dict[str, Any]]


class DensityEstimator(DensityMixin, Estimator):
    """
    Attributes
    ----------
    density_ : Density
        The fitted distribution.
    report_ : dict
        What the fit chose, how it did on the validation rows, and why it stopped ("status").
    """

    n_jobs: int | None

    def _adopt(self, density: densities.Density, names: tuple[str, ...] | None, report: dict[str, Any]) -> Self:
        self.density_, self.report_ = density, report
        self._set_columns(density.columns, names)
        return self

    def _rows(self, X: Any) -> BitRows:
        check_is_fitted(self)
        return as_bit_rows(X).matched(self.n_features_in_, self._names())

    def score_samples(self, X: Any) -> np.ndarray:
        """The exact log-probability of each row, in nats. A data frame's columns are matched by name."""
        rows = self._rows(X)
        return self.density_.log_prob(rows, thread_count(self.n_jobs))

    def score(self, X: Any, y: Any = None) -> float:
        """The mean log-probability of the rows."""
        return float(self.score_samples(X).mean())

    def sample(self, n_samples: int = 1, *, random_state: Any = None) -> np.ndarray:
        """Exact, independent draws, as uint8 in the training data's columns. Without a seed they differ."""
        check_is_fitted(self)
        check_count("n_samples", n_samples, 0)
        return self.density_.sample(
            n_samples, np.random.default_rng(seed_from(random_state)), thread_count(self.n_jobs)
        )

    def _stored(self) -> storage.Stored:
        description = {"density": self.density_.kind, "names": self._names(), "report": self.report_}
        return storage.Stored(description, self.density_.tensors())

    def _restore(self, stored: storage.Stored) -> None:
        self._adopt(*densities.from_stored(stored), stored.description["report"])

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = tags.input_tags.positive_only = True
        return tags


class ValidatedEstimator(DensityEstimator):
    """A density that is trained by iteration, and so stops on held-out rows.

    Attributes
    ----------
    trace_ : list of Record
        The learning curve of the best run. It is not saved.
    """

    validation_fraction: float | None
    max_passes: float | None
    max_seconds: float | None
    random_state: Any
    verbose: bool

    @abstractmethod
    def _fit(self, train: BitRows, valid: BitRows, session: Session, seed: int) -> Fit: ...

    def _seed(self, rows: BitRows) -> int:
        return seed_from(self.random_state)

    def fit(self, X: Any, y: Any = None, *, X_val: Any = None) -> Self:
        """Fit to rows of zeros and ones, in an array, a sparse matrix or a data frame.

        `X_val` gives the rows on which to stop and to choose settings; by default part of X is held out.
        After Ctrl-C the model is the best so far, and `report_["status"]` says "interrupted".
        """
        for name in ("max_passes", "max_seconds"):
            if getattr(self, name) is not None:
                check_range(name, getattr(self, name), 0)
        train = valid = as_bit_rows(X)
        seed, session = self._seed(train), Session(thread_count(self.n_jobs))
        if X_val is not None:
            valid = as_bit_rows(X_val, "X_val").matched(train.columns, train.names, "X_val")
        elif len(train) > 1:
            train, valid = (train[part] for part in held_out_rows(len(train), self.validation_fraction, seed))
        with session.bars.shown(self.verbose), session.limited_to(self.max_seconds):
            density, status, self.trace_, report = self._fit(train, valid, session, seed)
        if session.halted_by is Status.INTERRUPTED:
            log.warning("Interrupted; keeping the best model so far.")
        return self._adopt(density, train.names, {"status": str(session.halted_by or status), **report})
