"""What the density estimators share."""

import sys
from abc import abstractmethod
from collections.abc import Mapping, Sequence
from typing import Any, Self

import numpy as np
from sklearn.base import DensityMixin
from sklearn.utils.validation import check_is_fitted

from thalweg import densities
from thalweg.core import storage
from thalweg.core.errors import InputError, check_count, check_range
from thalweg.core.result import Record, Status
from thalweg.core.workers import connected, thread_count
from thalweg.estimators.base import Estimator, held_out_rows, log, seed_from
from thalweg.fitting.missing import Splits, completed
from thalweg.fitting.session import Session
from thalweg.queries.model import TableDensity
from thalweg.rows.packed import BitRows
from thalweg.schema.decoding import like_training_rows
from thalweg.schema.encoding import encode
from thalweg.schema.inference import infer_schema
from thalweg.schema.schema import Schema
from thalweg.tables.cells import joined
from thalweg.tables.conversion import in_form
from thalweg.tables.filling import with_cells
from thalweg.tables.opening import as_table
from thalweg.tables.series import polars

Fit = tuple[densities.Density, Status, list[Record], dict[str, Any]]


class DensityEstimator(DensityMixin, Estimator):
    """
    Attributes
    ----------
    density_ : Density
        The fitted distribution.
    schema_ : Schema
        What each column was taken to be; print it.
    report_ : dict
        What the fit chose, how it did on the validation rows, and why it stopped ("status").
    """

    n_jobs: int | None
    columns: Mapping[Any, str] | None
    missing: Sequence[str] | None

    def _adopt(self, density: densities.Density, schema: Schema, report: dict[str, Any]) -> Self:
        self.density_, self.schema_, self.report_ = density, schema, report
        self._set_columns(len(schema.columns), schema.names)
        return self

    def _training_rows(self, X: Any) -> tuple[BitRows, Schema]:
        table = as_table(X)
        schema = infer_schema(table, self.columns, self.missing)
        if getattr(self, "verbose", False):
            print(f"{table.source}: {schema}", file=sys.stderr)
        return encode(schema, table).rows, schema

    def _model(self) -> TableDensity:
        check_is_fitted(self)
        return TableDensity(self.density_.to_device(getattr(self, "device", "cpu")), self.schema_)

    def _threads(self) -> int:
        return thread_count(self.n_jobs)

    def score_samples(self, X: Any) -> np.ndarray:
        """The log-probability of each row's known cells, in nats. Named columns are matched by name.

        It is exact, unless a row lacks so many cells that they have to be sampled; `score_table` says which do.
        """
        model = self._model()
        return model.scores(model.table(X), self._threads(), getattr(self, "scheduler", None)).log_probs

    def score(self, X: Any, y: Any = None) -> float:
        """The mean log-probability of the rows."""
        return float(self.score_samples(X).mean())

    def score_table(self, X: Any) -> Any:
        """A data frame of `row` (from 0), the ids, `log_prob`, `std_error`, `estimated` and `unseen`."""
        table = (model := self._model()).table(X)
        scores = model.scores(table, self._threads(), getattr(self, "scheduler", None))
        blank = {
            "row": (rows := np.arange(len(scores.log_probs))),
            "log_prob": 0,
            "std_error": 0.0 * rows,
            "estimated": rows < 0,
            "unseen": 0 * rows,
        }
        return in_form(model.with_ids(table, polars().DataFrame(blank | scores.columns()), scores.lines), table.form)

    def sample(self, n_samples: int = 1, *, given: Mapping[Any, Any] | None = None, random_state: Any = None) -> Any:
        """Independent draws, as an array or a frame like the training data, with made-up ids and no free text.

        `given` fixes columns, by name or position. The draws are exact, unless the given cells are very rare
        together; a warning then says so. Without a seed they differ from call to call.
        """
        model, rng = self._model(), np.random.default_rng(seed_from(random_state))
        check_count("n_samples", n_samples, 0)
        if self.schema_.is_plain and self.schema_.form not in ("pandas", "polars", "baskets"):
            return BitRows.joined(list(model.sampled_bits(n_samples, given, rng, self._threads()))).dense()
        parts = zip(*model.samples(n_samples, given, rng, self._threads()), strict=True)
        return like_training_rows(self.schema_, list(map(joined, parts)))

    def impute(
        self, X: Any, *, draws: int | None = None, return_probabilities: bool = False, random_state: Any = None
    ) -> Any:
        """A copy of X with each row's missing cells filled with their jointly most probable values.

        Parameters
        ----------
        draws : int, optional
            Return a list of so many copies instead, filled at random as the model expects.
        return_probabilities : bool
            Also return a data frame with a row for each filled cell: its value, the probability of that given
            the row's known cells, and whether these are estimates.
        """
        table = (model := self._model()).table(X)
        if draws is None:
            changes, cells = model.imputation(table, self._threads())
            filled = with_cells(X, table, changes)
            return (filled, in_form(cells(), table.form)) if return_probabilities else filled
        check_count("draws", draws)
        if return_probabilities:
            raise InputError("probabilities are of the most probable values, and do not go with draws")
        rng = np.random.default_rng(seed_from(random_state))
        return [with_cells(X, table, changes) for changes in model.draws(table, draws, rng, self._threads())]

    def anomalies(self, X: Any, *, top: int | None = None) -> Any:
        """A data frame of the rows, or the `top` few, from the most anomalous down.

        It has `row` (from 0), the ids, the `score` by which it is ranked, and `surprise` in nats. Up to three cells
        follow, each with the value expected there given all the row's other cells, and the probability of its own.
        In a long table only the 1,000 to 50,000 most surprising rows get a score and cells.
        """
        from thalweg.queries.ranking import ranked_anomalies

        if top is not None:
            check_count("top", top)
        table = (model := self._model()).table(X)
        return in_form(ranked_anomalies(model, table, top, self._threads()), table.form)

    def _stored(self) -> storage.Stored:
        description, tensors = TableDensity(self.density_, self.schema_).stored()
        return storage.Stored(description | {"report": self.report_}, tensors)

    def _restore(self, stored: storage.Stored) -> None:
        model = TableDensity.from_stored(stored)
        self._adopt(model.density, model.schema, stored.description["report"])

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = tags.input_tags.allow_nan = tags.input_tags.categorical = True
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
    def _fit(self, data: Splits, session: Session, seed: int) -> Fit: ...

    def _check(self, rows: BitRows) -> None:
        """Refuse bad settings before any work."""

    def _prepare(self, session: Session) -> None:
        return

    def _seed(self, rows: BitRows) -> int:
        return seed_from(self.random_state)

    def fit(self, X: Any, y: Any = None, *, X_val: Any = None) -> Self:
        """Fit to an array, a sparse matrix, a data frame or a file.

        `X_val` gives the rows on which to stop and to choose settings; by default part of X is held out.
        After Ctrl-C the model is the best so far, and `report_["status"]` says "interrupted".
        """
        rows, schema = self._training_rows(X)
        valid = None if X_val is None else encode(schema, as_table(X_val, "X_val", schema.names, schema.form)).rows
        return self.fit_rows(rows, valid, schema)

    def fit_rows(self, train: BitRows, valid: BitRows | None, schema: Schema) -> Self:
        """`fit`, for rows that a schema has encoded."""
        for name in ("max_passes", "max_seconds"):
            if getattr(self, name) is not None:
                check_range(name, getattr(self, name), 0)
        self._check(train)
        seed, session = self._seed(train), Session(thread_count(self.n_jobs))
        if valid is None:
            parts = held_out_rows(len(train), self.validation_fraction, seed) if len(train) > 1 else ([0], [0])
            train, valid = train[parts[0]], train[parts[1]]
            del parts
        with (
            connected(getattr(self, "scheduler", None)) as session.client,
            session.bars.shown(self.verbose),
            session.limited_to(self.max_seconds),
        ):
            self._prepare(session)
            density, status, self.trace_, report = self._fit(
                completed(train, valid, session, seed, self.max_passes), session, seed
            )
        session.checkpoints.flush() if session.halted_by is Status.INTERRUPTED else session.checkpoints.discard()
        if session.halted_by is Status.INTERRUPTED:
            log.warning("Interrupted; keeping the best model so far.")
        return self._adopt(density, schema, {"status": str(session.halted_by or status), **report})
