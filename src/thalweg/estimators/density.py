"""What the density estimators share."""

import sys
from abc import abstractmethod
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any, Self

import numpy as np

from thalweg import densities
from thalweg.core import storage
from thalweg.core.errors import InputError, check_count, check_range
from thalweg.core.result import Record, Status
from thalweg.core.workers import connected, thread_count
from thalweg.estimators.base import Estimator, held_out_rows, log, seed_from
from thalweg.fitting.missing import Splits, completed
from thalweg.fitting.session import Session
from thalweg.queries.bit_model import BitModel, blank_shares_of, shuns_empty_rows
from thalweg.queries.completions import marginals
from thalweg.queries.loading import model_from
from thalweg.queries.model import TableModel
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
from thalweg.tables.table import Table

# The density, and as it was before it saw the validation rows; then how the fit went.
Fit = tuple[densities.Density, densities.Density, Status, list[Record], dict[str, Any]]


class DensityEstimator(Estimator):
    """
    Attributes
    ----------
    density_
        The fitted distribution.
    schema_ : Schema
        What each column was taken to be; print it.
    report_ : dict
        What the fit chose, how it did on the validation rows, the "rules" that it found, and why it stopped ("status").
    """

    n_jobs: int | None
    columns: Mapping[Any, str] | None
    missing: Sequence[str] | None

    def _adopt(self, model: TableModel, report: dict[str, Any]) -> Self:
        self.model_ = model
        self.density_ = model.density
        self.schema_ = model.schema
        self.report_ = report
        self._set_columns(len(model.schema.columns), model.schema.names)
        return self

    def _adopt_density(self, density: densities.Density, schema: Schema, report: dict[str, Any]) -> Self:
        return self._adopt(BitModel(density, schema, blank_shares_of(schema)), report)

    def _training_table(self, X: Any) -> tuple[Table, Schema]:
        table = as_table(X)
        schema = infer_schema(table, self.columns, self.missing)
        if getattr(self, "verbose", False):
            print(f"{table.source}: {schema}", file=sys.stderr)
        return table, schema

    def _model(self) -> TableModel:
        self._require_fit()
        return self.model_.to_device(getattr(self, "device", "cpu"))

    def _table(self, X: Any) -> Table:
        table = self._model().table(X)
        if table.form == "array" and table.width not in (len(self.schema_.columns), len(self.schema_.used)):
            expected = f"{type(self).__name__} is expecting {self.n_features_in_} features as input"
            raise InputError(f"X has {table.width} features, but {expected}")
        return table

    def _threads(self) -> int:
        return thread_count(self.n_jobs)

    def score_samples(self, X: Any) -> np.ndarray:
        """The log-probability of each row's known cells, in nats. Named columns are matched by name.

        It is exact, unless a row lacks so many cells that they have to be sampled; `score_table` says which do.
        """
        return self._model().scores(self._table(X), self._threads(), getattr(self, "scheduler", None)).log_probs

    def score(self, X: Any, y: Any = None) -> float:
        """The mean log-probability of the rows."""
        return float(self.score_samples(X).mean())

    def score_table(self, X: Any) -> Any:
        """A data frame of `row` (from 0), the ids, `log_prob`, `std_error`, `estimated` and `unseen`."""
        model = self._model()
        table = self._table(X)
        scores = model.scores(table, self._threads(), getattr(self, "scheduler", None))
        rows = np.arange(len(scores.log_probs))
        blank = {"row": rows, "log_prob": 0, "std_error": 0.0 * rows, "estimated": rows < 0, "unseen": 0 * rows}
        return in_form(model.with_ids(table, polars().DataFrame(blank | scores.columns()), scores.lines), table.form)

    def sample(
        self,
        n_samples: int = 1,
        *,
        given: Mapping[Any, Any] | None = None,
        complete: bool = False,
        random_state: Any = None,
    ) -> Any:
        """Independent draws, as an array or a frame like the training data, with made-up ids and no free text.

        Parameters
        ----------
        given : dict, optional
            For a column, by name or position: a value, a range `(low, high)`, or a list of choices.
        complete : bool
            Leave no cell blank. By default rows have blanks where real ones do.
        random_state : int or generator, optional
            Without it, the draws differ from call to call.
        """
        model = self._model()
        rng = np.random.default_rng(seed_from(random_state))
        check_count("n_samples", n_samples, 0)
        if isinstance(model, BitModel) and model.samples_bits and self.schema_.form in ("array", "file", "libsvm"):
            return BitRows.joined(list(model.sampled_bits(n_samples, given or {}, rng, self._threads()))).dense()
        parts = zip(*model.samples(n_samples, given or {}, complete, rng, self._threads()), strict=True)
        return like_training_rows(self.schema_, list(map(joined, parts)))

    def impute(
        self, X: Any, *, draws: int | None = None, return_probabilities: bool = False, random_state: Any = None
    ) -> Any:
        """A copy of X with expected values for its missing numbers, and the likeliest for its missing categories.

        A cell that such rows never have stays blank.

        Parameters
        ----------
        draws : int, optional
            Return a list of so many copies instead, filled at random as the model expects.
        return_probabilities : bool
            Also return a data frame with a row for each missing cell: its value; a category's probability, given
            the row's known cells, and whether that is an estimate; and a number's 90% interval, `low` to `high`.
        """
        model = self._model()
        table = self._table(X)
        if draws is None:
            imputation = model.imputation(table, self._threads())
            imputation.report()
            filled = with_cells(X, table, imputation.changes)
            return (filled, in_form(imputation.listed(), table.form)) if return_probabilities else filled
        check_count("draws", draws)
        if return_probabilities:
            raise InputError("probabilities are of the most probable values, and do not go with draws")
        rng = np.random.default_rng(seed_from(random_state))
        return [with_cells(X, table, changes) for changes in model.draws(table, draws, rng, self._threads())]

    def conditional(self, X: Any, column: Any) -> Any:
        """What each row's other known cells say of one column, which X need not have.

        Returns a data frame with a row for each of X's. For a category or an ordinal it has the probability of each
        value; for a number or a date, its `mean` and the quantiles `5%`, `25%`, `50%`, `75%` and `95%`.
        """
        model = self._model()
        table = model.table(X)
        found = in_form(model.conditional(table, column, self._threads()), table.form)
        return found.set_axis(X.index) if table.form == "pandas" and hasattr(X, "index") else found

    def anomalies(self, X: Any, *, top: int | None = None) -> Any:
        """A data frame of the rows, or the `top` few, from the most anomalous down.

        It has `row` (from 0), the ids, the `score` by which it is ranked, and `surprise` in nats. Up to three cells
        follow, each with the value expected there given all the row's other cells, and the probability of its own;
        then any `broken_rule`. In a long table only the 1,000 to 50,000 most surprising rows get a score and cells.
        """
        if top is not None:
            check_count("top", top)
        table = self._table(X)
        return in_form(self._model().anomalies(table, top, self._threads()), table.form)

    def _stored(self) -> storage.Stored:
        description, tensors = self.model_.stored()
        return storage.Stored(description | {"report": self.report_}, tensors)

    def _restore(self, stored: storage.Stored) -> None:
        self._adopt(model_from(stored), stored.description["report"])

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "model_")

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()  # type: ignore[misc]
        tags.input_tags.sparse = tags.input_tags.allow_nan = tags.input_tags.string = True
        return tags


class ValidatedEstimator(DensityEstimator):
    """A density that is trained by iteration, and so stops on held-out rows.

    Attributes
    ----------
    trace_ : list of Record
        The learning curve of one of its runs. It is not saved.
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

    def _seed(self, cells: np.ndarray) -> int:
        return seed_from(self.random_state)

    @contextmanager
    def _session(self) -> Iterator[Session]:
        for name in ("max_passes", "max_seconds"):
            if getattr(self, name) is not None:
                check_range(name, getattr(self, name), 0)
        session = Session(thread_count(self.n_jobs))
        with (
            connected(getattr(self, "scheduler", None)) as session.client,
            session.bars.shown(self.verbose),
            session.limited_to(self.max_seconds),
        ):
            self._prepare(session)
            yield session
        if session.halted_by is Status.INTERRUPTED:
            session.checkpoints.flush()
            log.warning("Interrupted; keeping the best model so far.")
        else:
            session.checkpoints.discard()

    def fit(self, X: Any, y: Any = None, *, X_val: Any = None) -> Self:
        """Fit to an array, a sparse matrix, a data frame or a file.

        `X_val` gives the rows on which to stop and to choose settings; by default part of X is held out.
        After Ctrl-C the model is the best so far, and `report_["status"]` says "interrupted".
        """
        return self._fit_packed(*self._training_table(X), X_val)

    def _fit_packed(self, table: Table, schema: Schema, X_val: Any) -> Self:
        train = encode(schema, table).rows
        valid = None if X_val is None else encode(schema, as_table(X_val, "X_val", schema.names, schema.form)).rows
        self._check(train)
        seed = self._seed(train.bits)
        if valid is None:
            parts = held_out_rows(len(train), self.validation_fraction, seed) if len(train) > 1 else ([0], [0])
            train, valid = train[parts[0]], train[parts[1]]
            del parts
        with self._session() as session:
            data = completed(train, valid, session, seed, self.max_passes)
            density, unspoilt, status, self.trace_, report = self._fit(data, session, seed)
        if valid.missing is not None and not session.halted_by:  # the search scored these rows with their cells filled
            report["validation_log_prob"] = float(marginals(unspoilt, valid, session.threads).log_probs.mean())
        model = BitModel(density, schema, blank_shares_of(schema), shuns_empty_rows(density, schema, [train, valid]))
        if model.is_never_empty:
            report["rules"] = ["no row is empty"]
        return self._adopt(model, {"status": str(session.halted_by or status), **report})
