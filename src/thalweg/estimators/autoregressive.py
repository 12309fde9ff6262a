"""NADE and FVSBN."""

import os
from abc import abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import repeat
from typing import Any, Self

import numpy as np

from thalweg import objectives
from thalweg.core import storage
from thalweg.core.errors import InputError, check_count, check_range
from thalweg.core.protocols import float_type
from thalweg.densities.autoregressive import Autoregressive, Network
from thalweg.densities.orderless import as_stored
from thalweg.estimators.base import log, one_more_pass, seed_from
from thalweg.estimators.density import Fit, ValidatedEstimator
from thalweg.fitting.checkpoints import Checkpoints
from thalweg.fitting.efforts import EFFORTS, FixedSettings, default_direct
from thalweg.fitting.families import suits_orderless
from thalweg.fitting.missing import Splits, filled_independently
from thalweg.fitting.nade import fit_nade
from thalweg.fitting.networks import Trainer
from thalweg.fitting.orderless import OrderlessSettings, fit_orderless, objective_for, training_values
from thalweg.fitting.orders import KINDS, column_order
from thalweg.fitting.session import Session
from thalweg.gpu import uses_gpu
from thalweg.kernels.nade.layout import Shape
from thalweg.methods import Adam, Auto, Method
from thalweg.methods.catalogue import name_of, resolve
from thalweg.objectives.compiled import check_size
from thalweg.queries.completions import posterior_draws
from thalweg.queries.orderless.model import OrderlessModel
from thalweg.rows.features import as_row_weights
from thalweg.rows.packed import BitRows
from thalweg.schema.encoding import encode
from thalweg.schema.schema import Schema
from thalweg.schema.values import ValueReader
from thalweg.tables.opening import as_table

_ONLINE_HIDDEN = 128  # a middling size, since a stream allows no search
_ONLINE_STEP = 0.001  # for orderless networks that are trained already


class _AutoregressiveEstimator(ValidatedEstimator):
    method: str | Method
    effort: str
    l1: float | None
    l2: float
    order: Any
    refit: bool
    patience: int | None
    dtype: Any
    device: str
    checkpoint: str | os.PathLike[str] | None

    @abstractmethod
    def _structure(self, columns: int) -> dict[str, Any]:
        """`hidden`, `reach` and `networks`, as `FixedSettings` takes them."""

    def _checked_order(self, variables: int) -> Any:
        """After checking the other settings that both sorts of network have."""
        if self.effort not in EFFORTS:
            raise InputError(f"effort must be one of {', '.join(EFFORTS)}, not {self.effort!r}")
        check_range("l1", self.l1 or 0, 0, ends="[)")
        check_range("l2", self.l2, 0, ends="[)")
        is_named = self.order is None or isinstance(self.order, str)
        order = self.order if is_named else tuple(np.ravel(self.order).tolist())
        if order not in (None, *KINDS) and sorted(order or ()) != list(range(variables)):
            choices = f"one of {', '.join(KINDS)}, or a permutation of the {variables} modelled columns"
            raise InputError(f"order must be {choices}")
        return order

    def _fixed_settings(self, rows: BitRows) -> FixedSettings:
        columns = rows.n_bits
        order = self._checked_order(len(rows.variables()))
        common = {"l1": self.l1, "l2": self.l2, "max_passes": self.max_passes, "refit": self.refit}
        common["timed"] = self.max_seconds is not None
        fixed = FixedSettings(self.effort, order=order, **common, **self._structure(columns))  # type: ignore[arg-type]
        shape = Shape(columns, fixed.hidden or 0, fixed.direct)
        check_size(f"{columns:,} columns with these settings", shape.size, shape.hidden)
        return fixed

    def _chosen_method(self) -> Method | None:
        method = resolve(self.method)
        return None if isinstance(method, Auto) else method

    def _seed(self, cells: np.ndarray) -> int:
        if self.random_state is None and self.checkpoint is not None:  # a resumed fit must make the same choices
            return int(storage.digest(None, {"bits": cells})[:15], 16)
        return super()._seed(cells)

    def _check(self, rows: BitRows) -> None:
        self._fixed_settings(rows)
        self._chosen_method()
        uses_gpu(self.device)

    def _prepare(self, session: Session) -> None:
        session.checkpoints = Checkpoints(self.checkpoint)

    def _fit(self, data: Splits, session: Session, seed: int) -> Fit:
        method = self._chosen_method()
        dtype = float_type(self.dtype).name
        trainer = Trainer(
            data.train, data.valid, session, seed, dtype, method, self.patience, data.redraws, self.device
        )
        fitted = fit_nade(trainer, self._fixed_settings(data.train), data.hashes)
        self.__dict__.pop("_online", None)
        report = {"method": name_of(method) if method else "adam", **fitted.chosen}
        return fitted.density, fitted.before_refit, fitted.best.status, fitted.best.trace, report

    def partial_fit(self, X: Any, y: Any = None) -> Self:
        """One pass over these rows, keeping the optimiser's state from call to call.

        Nothing is searched or held out. The first call makes one network, unless `fit` or `load` gave a model.
        """
        known: Any = getattr(self, "density_", None)
        table, schema = (self._table(X), self.schema_) if known else self._training_table(X)
        rows = encode(schema, table).rows
        fixed = self._fixed_settings(rows)
        seed = seed_from(self.random_state)
        if rows.missing is not None:
            rng = np.random.default_rng(seed)
            rows = posterior_draws(known, rows, 1, rng, self._threads()) if known else filled_independently(rows, rng)
        density = known or self._blank(rows, fixed, seed)
        method = self._chosen_method() or Adam(step=0.003)
        results = []
        for network, last in zip(
            density.networks, vars(self).get("_online") or [None] * len(density.networks), strict=True
        ):
            coded = rows.recoded(network.order, network.flips)
            _, hidden, reach = network.shape
            options: dict[str, Any] = {"l1": self.l1 or 0.0, "l2": self.l2, "direct": reach, "n_jobs": self.n_jobs}
            objective = objectives.NADE(coded, hidden, network.w.dtype, device=self.device, **options)
            results.append(one_more_pass(objective, method, network.w if known else None, last, seed))
        networks = tuple(
            replace(network, w=result.x) for network, result in zip(density.networks, results, strict=True)
        )
        self._online = results
        report = {"status": str(results[0].status), "method": results[0].method}
        return self._adopt_density(replace(density, networks=networks, fold_networks=()), schema, report)

    def _blank(self, rows: BitRows, fixed: FixedSettings, seed: int) -> Autoregressive:
        order = column_order(fixed.order or "file", rows, np.random.default_rng(seed))
        shape = Shape(rows.n_bits, _ONLINE_HIDDEN if fixed.hidden is None else fixed.hidden, fixed.direct)
        network = Network(shape, np.empty(0, float_type(self.dtype)), order, np.zeros(rows.n_bits, bool))
        return Autoregressive((network,), np.ones(1), rows.linked)


@dataclass(eq=False, repr=False)
class NADE(_AutoregressiveEstimator):
    """The neural autoregressive distribution estimator: exact likelihoods and samples for the rows of a table.

    Whatever is left at None is chosen on validation rows; `report_` says what was chosen.

    Parameters
    ----------
    hidden : int, optional
        Hidden units in each network.
    method : str or Method
        "auto" is Adam with averaged weights and a searched step.
    effort : {"quick", "default", "thorough"}
        "quick" trains one network, with no search. The others search, and mix several networks. Where new rows
        often repeat old ones, "thorough" also learns rows by heart.
    networks : int, optional
        How many networks to mix.
    direct : bool or int
        Direct weights from earlier columns: all of them, or so many of the nearest. Past 1,400 columns, True
        means as many as make two million weights.
    l1, l2 : float
        Add l1 |w|_1 + l2 / 2 |w|^2 to the mean loss.
    order : {"file", "reversed", "learned", "random"} or a permutation, optional
        The order in which the columns are modelled. It never shows in the input or output.
    refit : bool
        End with some training on the validation rows too.
    max_passes : float, optional
        A limit for each network.
    max_seconds : float, optional
        A limit for the whole fit.
    patience : int, optional
        Iterations without a better validation loss before a run stops.
    validation_fraction : float, optional
        The share of X to hold out if there is no `X_val`. By default a tenth, or up to a quarter of a small table.
    dtype : {"float32", "float64"}
    n_jobs : int, optional
        Threads; all cores by default. A seed and a number of threads always give the same model.
    device : {"cpu", "cuda"}
        Where to train, score and sample. It is not saved with the model.
    checkpoint : path, optional
        A folder in which a long fit keeps its progress. The same fit, started again, resumes from it.
    random_state : int or generator, optional
    verbose : bool
        Show the schema and progress bars on standard error.
    columns : dict, optional
        Overrides the kind of a column, by name or position: "id", "binary", "categorical", "ordinal", "numeric",
        "date" or "ignored".
    missing : list of str, optional
        The cells that stand for no value, besides empty ones. By default ?, NA, N/A, #N/A, NaN and null.
    scheduler : optional
        The address of a Dask scheduler, or a client. The networks then train on its workers, and rows are scored there.
    """

    hidden: int | None = None
    method: str | Method = "auto"
    effort: str = "default"
    networks: int | None = None
    direct: bool | int = True
    l1: float | None = None
    l2: float = 0.0
    order: Any = None
    refit: bool = True
    max_passes: float | None = None
    max_seconds: float | None = None
    patience: int | None = None
    validation_fraction: float | None = None
    dtype: Any = "float32"
    n_jobs: int | None = None
    device: str = "cpu"
    checkpoint: str | os.PathLike[str] | None = None
    random_state: Any = None
    verbose: bool = False
    columns: Mapping[Any, str] | None = None
    missing: Sequence[str] | None = None
    scheduler: Any = None

    def fit(self, X: Any, y: Any = None, sample_weight: Any = None, *, X_val: Any = None) -> Self:
        """Fit to an array, a sparse matrix, a data frame or a file. Only the orderless network takes row weights.

        `X_val` gives the rows on which to stop and to choose settings; by default parts of X are held out.
        After Ctrl-C the model is the best so far, and `report_["status"]` says "interrupted".
        """
        table, schema = self._training_table(X)
        weights = table.weights if sample_weight is None else sample_weight
        if weights is None and not suits_orderless(schema, table):
            return self._fit_packed(table, schema, X_val)
        weights = None if weights is None else as_row_weights(weights, schema.rows, np.dtype(np.float64))
        settings = self._orderless_settings(schema)
        train, weights = training_values(schema, table, weights)
        valid = (
            None if X_val is None else ValueReader(schema, as_table(X_val, "X_val", schema.names, schema.form)).whole()
        )
        with self._session() as session:
            fitted = fit_orderless(schema, train, weights, valid, settings, session, self._seed(train.numbers))
        self.trace_ = fitted.trace
        self.__dict__.pop("_online", None)
        return self._adopt(fitted.model, {"status": str(session.halted_by or fitted.status), **fitted.report})

    def _orderless_settings(self, schema: Schema) -> OrderlessSettings:
        structure = self._structure(len(schema.used))
        order = self._checked_order(len(schema.modelled))
        if uses_gpu(self.device):
            log.info("The orderless network is small, and trains on the processor.")
        if self.validation_fraction is not None:
            check_range("validation_fraction", self.validation_fraction, 0, 1)
        return OrderlessSettings(
            self.effort,
            structure["hidden"],
            structure["networks"],
            self.l1 or 0.0,
            self.l2,
            order,
            self._chosen_method(),
            self.patience,
            self.max_passes,
            self.validation_fraction,
            float_type(self.dtype).name,
        )

    def partial_fit(self, X: Any, y: Any = None) -> Self:
        """One pass over these rows, keeping the optimiser's state from call to call.

        Nothing is searched or held out. The first call makes one network over packed rows, in which numbers are bins,
        unless `fit` or `load` gave a model.
        """
        model = getattr(self, "model_", None)
        if not isinstance(model, OrderlessModel):
            return super().partial_fit(X)
        values = ValueReader(model.schema, self._table(X)).whole()
        seed = seed_from(self.random_state)
        objective = objective_for(model, values, self._orderless_settings(model.schema), self._threads())
        method = self._chosen_method() or Adam(step=_ONLINE_STEP)
        results = []
        for w, last in zip(model.density.networks, vars(self).get("_online") or repeat(None), strict=False):
            objective.redraw_masks(seed + (last.n_iterations if last else 0))
            results.append(one_more_pass(objective, method, w, last, seed))
        self._online = results
        density = replace(model.density, networks=tuple(as_stored(result.x) for result in results))
        rules = model.rules.obeyed_by(values)
        news = {"status": str(results[0].status), "method": results[0].method, "rules": rules.descriptions()}
        return self._adopt(replace(model, density=density, rules=rules), self.report_ | news)

    def _structure(self, columns: int) -> dict[str, Any]:
        for name in ("hidden", "networks"):
            if getattr(self, name) is not None:
                check_count(name, getattr(self, name))
        if not isinstance(self.direct, bool | np.bool_):
            check_count("direct", self.direct, 0)
        reach = (
            default_direct(columns)
            if self.direct is True or self.direct is np.True_
            else min(int(self.direct), columns - 1)
        )
        return {"hidden": self.hidden and int(self.hidden), "direct": reach, "networks": self.networks}


@dataclass(eq=False, repr=False)
class FVSBN(_AutoregressiveEstimator):
    """The fully visible sigmoid belief net: a logistic regression of each column on all those before it.

    It has D (D + 1) / 2 parameters. Its settings are those of `NADE`.
    """

    method: str | Method = "auto"
    effort: str = "default"
    l1: float | None = None
    l2: float = 0.0
    order: Any = None
    refit: bool = True
    max_passes: float | None = None
    max_seconds: float | None = None
    patience: int | None = None
    validation_fraction: float | None = None
    dtype: Any = "float32"
    n_jobs: int | None = None
    device: str = "cpu"
    checkpoint: str | os.PathLike[str] | None = None
    random_state: Any = None
    verbose: bool = False
    columns: Mapping[Any, str] | None = None
    missing: Sequence[str] | None = None
    scheduler: Any = None

    def _structure(self, columns: int) -> dict[str, Any]:
        return {"hidden": 0, "direct": columns - 1, "networks": 1}
