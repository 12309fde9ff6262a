"""Fitting orderless networks by cross-validation.

Each network leaves out one fold of the rows, and stops when it no longer improves on them. So every row is trained
on, their mean is better than any one of them, and each row has a network by which it can be judged as new.
"""

import math
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from thalweg.core import storage
from thalweg.core.protocols import Objective
from thalweg.core.result import Record, Status
from thalweg.core.version import VERSION
from thalweg.densities.orderless import Orderless, as_stored, row_hashes
from thalweg.fitting.runs import Outcome, Run, resumably
from thalweg.fitting.session import Session
from thalweg.kernels.orderless.layout import Shape
from thalweg.methods import Adam, Method
from thalweg.methods.catalogue import name_of
from thalweg.methods.schedules import Cosine
from thalweg.objectives.orderless import Examples, OrderlessNADE
from thalweg.queries.orderless.model import OrderlessModel, log_probs_of
from thalweg.rules.measures import Measures
from thalweg.rules.rulebook import Rulebook
from thalweg.schema.coding import Coder
from thalweg.schema.schema import Schema
from thalweg.schema.values import ValueReader, Values
from thalweg.tables.table import Table


class Effort(NamedTuple):
    networks: int
    folds: int
    hidden: int
    rows_visited: float  # at most, by a network of a table of `_USUAL_ROWS`


EFFORTS = {
    "quick": Effort(networks=1, folds=8, hidden=128, rows_visited=2e5),
    "default": Effort(networks=4, folds=4, hidden=128, rows_visited=4e5),
    "thorough": Effort(networks=8, folds=8, hidden=192, rows_visited=1.5e6),
}
_USUAL_ROWS = 5000  # the budget grows as the square root of the rows past these
_CELLS_TO_MEASURE_BY = 100_000  # for a model's usual surprises; more would only take time
_MOST_CELLS_KEPT = 10_000_000  # of a longer table, a part teaches as much as the whole
_FEWEST_ROWS_KEPT = 10_000  # however wide it is
_COPIES_OF_A_COMMON_ROW = 5  # from which on every network sees it, or it would seem a rare one
_VALIDATION_ROWS = 3000  # with their masks, for each look
_UPDATES_BETWEEN_LOOKS = 60  # at the validation loss; a look costs about eight
_PATIENCE = 4  # in looks
# Chosen on held-out cells and rows of real tables of 300 to 5,000 rows. A larger step suits the longer ones.
_DEPTH = 3
_DROPOUT = 0.05
_BATCH_SIZE = 128
_STEP = 0.005
_LAST_STEP_SHARE = 0.05
_WEIGHT_DECAY = 0.07
_UPDATES_AVERAGED = 150
_SETTLING_STEP = 0.001
_MOST_PASSES_TO_SETTLE = 0.3  # as a share of the budget
_LATER_EPOCHS = 1 << 32  # keeps the masks of settling apart from those before
_PASSES_FOR_OTHER_METHODS = 10  # times the budget, which was set for Adam
_ORDERED_SHARE = 0.4  # of the masks, which show what scores and samples are given: the start of the model's order


@dataclass(frozen=True)
class OrderlessSettings:
    """What the user fixed. None leaves the choice to the fit."""

    effort: str
    hidden: int | None = None
    networks: int | None = None
    l1: float = 0.0
    l2: float = 0.0
    order: Any = None
    method: Method | None = None
    patience: int | None = None
    max_passes: float | None = None
    validation_fraction: float | None = None
    dtype: str = "float32"


class Fitted(NamedTuple):
    model: OrderlessModel
    status: Status
    trace: list[Record]
    report: dict[str, Any]


def training_values(schema: Schema, table: Table, weights: np.ndarray | None) -> tuple[Values, np.ndarray | None]:
    """All the rows that weigh anything or, of a very long table, an even random share."""
    share = max(_FEWEST_ROWS_KEPT, _MOST_CELLS_KEPT / len(schema.used)) / schema.rows
    rng = np.random.default_rng(0)
    parts = []
    rows = []
    done = 0
    for values in ValueReader(schema, table).blocks():
        is_kept = rng.random(values.rows) < share
        kept = np.flatnonzero(is_kept if weights is None else is_kept & (weights[done : done + values.rows] > 0))
        parts.append(values.taken(kept))
        rows.append(done + kept)
        done += values.rows
    return Values.joined(parts), None if weights is None else weights[np.concatenate(rows)]


def fit_orderless(
    schema: Schema,
    train: Values,
    weights: np.ndarray | None,
    valid: Values | None,
    settings: OrderlessSettings,
    session: Session,
    seed: int,
) -> Fitted:
    coder = Coder.of(schema, train)
    hashes = row_hashes(train, coder)
    rules = Rulebook.of(Measures(schema, coder), train, hashes)
    order = np.array(_column_order(settings.order, schema, coder, seed))
    trainer = _Trainer(
        Examples(schema, coder, coder.coded(train)), weights, valid, hashes, order, settings, session, seed
    )
    outcomes = session.each("Training", range(trainer.networks), trainer.fit)
    networks = tuple(as_stored(outcome.w) for outcome in outcomes)
    density = Orderless(coder, trainer.shape, networks, order, trainer.folds)
    some = train.taken(slice(None, None, 1 + train.rows * coder.columns // _CELLS_TO_MEASURE_BY))
    model = OrderlessModel.of(density, rules, some, session.threads)
    validation = log_probs_of(density, some if valid is None else valid, session.threads, out_of_fold=valid is None)
    report = {
        "family": density.kind,
        "method": name_of(settings.method) if settings.method else "adam",
        "networks": [{"hidden": density.shape.hidden, "passes": outcome.passes} for outcome in outcomes],
        "validation_log_prob": float(validation.mean()),
        "rules": rules.descriptions(),
    }
    return Fitted(model, outcomes[0].status, outcomes[0].trace, report)


def objective_for(model: OrderlessModel, values: Values, settings: OrderlessSettings, threads: int) -> OrderlessNADE:
    """For training a fitted model's networks on more rows."""
    density = model.density
    examples = Examples(model.schema, density.coder, density.coder.coded(values))
    return _objective(examples, density.shape, density.order, settings, threads)


def _objective(
    examples: Examples, shape: Shape, order: np.ndarray, settings: OrderlessSettings, threads: int
) -> OrderlessNADE:
    options: dict[str, Any] = {"l1": settings.l1, "l2": settings.l2, "dtype": settings.dtype, "n_jobs": threads}
    objective = OrderlessNADE(examples, shape.hidden, shape.depth, masks=1, dropout=_DROPOUT, **options)
    objective.favour(order, _ORDERED_SHARE)
    return objective


def _default_method(objective: Objective, step: float, passes: float) -> Method:
    return Adam(
        step=step,
        batch_size=_BATCH_SIZE,
        beta2=0.99,
        weight_decay=_WEIGHT_DECAY,
        average=_UPDATES_AVERAGED * _BATCH_SIZE / (objective.n_rows or 1),
        schedule=Cosine(passes, _LAST_STEP_SHARE),
    )


def _column_order(wanted: Any, schema: Schema, coder: Coder, seed: int) -> list[int]:
    """By default categories come first: they split the rows into groups whose numbers are simpler."""
    columns = list(range(coder.columns))
    if wanted == "random":
        return np.random.default_rng([seed, 6]).permutation(columns).tolist()
    if wanted in ("file", "reversed"):
        return columns if wanted == "file" else columns[::-1]
    if wanted not in (None, "learned"):
        varying = [schema.used.index(schema.modelled[variable]) for variable in wanted]
        return [column for column in columns if column not in varying] + varying
    return sorted(columns, key=lambda column: column in coder.scales and not coder.scales[column].is_closed)


@dataclass
class _Trainer:
    examples: Examples
    weights: np.ndarray | None
    valid: Values | None
    hashes: np.ndarray
    order: np.ndarray
    settings: OrderlessSettings
    session: Session
    seed: int

    def __post_init__(self) -> None:
        settings = self.settings
        effort = EFFORTS[self.settings.effort]
        self.networks = settings.networks or effort.networks
        self.folds = max(effort.folds, self.networks)
        if settings.validation_fraction is not None:
            self.folds = max(2, round(1 / settings.validation_fraction))
        self.shape = self.examples.coder.shape(settings.hidden or effort.hidden, _DEPTH)
        self._rows_visited = effort.rows_visited * max(1, len(self.hashes) / _USUAL_ROWS) ** 0.5
        _, copies_of, copies = np.unique(self.hashes, return_inverse=True, return_counts=True)
        self._can_be_left_out = copies[copies_of] < _COPIES_OF_A_COMMON_ROW
        if self._can_be_left_out.mean() < 0.5:  # in a table of few distinct rows, copies go to folds at random
            self.hashes = np.random.default_rng([self.seed, 7]).permutation(len(self.hashes)).astype(np.uint64)
            self._can_be_left_out[:] = True
        facts = [VERSION, self.seed, repr(settings), self.order.tolist()]
        tensors = {"hashes": self.hashes} | ({} if self.weights is None else {"weights": self.weights})
        self._fingerprint = storage.digest(facts, tensors | ({} if self.valid is None else self.valid._asdict()))

    def _objectives(self, network: int, threads: int) -> tuple[OrderlessNADE, OrderlessNADE]:
        settings = self.settings
        cells = self.examples.cells
        is_left_out = self._can_be_left_out & (self.hashes % np.uint64(self.folds) == network % self.folds)
        if is_left_out.all() or not is_left_out.any():  # a handful of rows
            kept = left_out = np.arange(len(is_left_out))
        else:
            kept = np.flatnonzero(~is_left_out)
            left_out = np.flatnonzero(is_left_out)[:_VALIDATION_ROWS]
        whole = _objective(self.examples, self.shape, self.order, settings, threads)
        weights = np.ones(len(is_left_out)) if self.weights is None else self.weights
        masks = max(1, round(_UPDATES_BETWEEN_LOOKS * _BATCH_SIZE / len(kept)))
        objective = whole.with_cells(cells.taken(kept), weights[kept], masks, whole.dropout)
        if self.valid is None:
            held_out = cells.taken(left_out)
            held_weights = weights[left_out]
        else:
            held_out = self.examples.coder.coded(self.valid.taken(slice(10 * _VALIDATION_ROWS)))
            held_weights = None
        return objective, whole.with_cells(held_out, held_weights, math.ceil(_VALIDATION_ROWS / len(held_out.states)))

    def fit(self, network: int, threads: int) -> Outcome:
        settings = self.settings
        objective, validation = self._objectives(network, threads)
        usual_passes = self._rows_visited / objective.n_rows
        passes = settings.max_passes / objective.masks if settings.max_passes else usual_passes
        seed = int(np.random.SeedSequence([self.seed, network]).generate_state(1)[0])
        run = Run(
            label=f"network {network + 1}",
            key=storage.digest([self._fingerprint, network], {}),
            objective=objective,
            method=_default_method(objective, _STEP, passes),
            validation=validation,
            passes=passes,
            patience=settings.patience or _PATIENCE,
            seed=seed,
            between_epochs=lambda own, epoch: own.redraw_masks(seed + epoch),
            least_gain=0.0,
        )
        if settings.method:
            method = settings.method.for_objective(objective)
            passes = passes if settings.max_passes else _PASSES_FOR_OTHER_METHODS * passes
            patience = settings.patience or method.patience
            run = replace(run, method=method, passes=passes, patience=patience, least_gain=None)
        outcome = resumably(run, self.session)
        if outcome.status is Status.EARLY_STOPPED and not settings.method:
            outcome = self._settled(run, outcome)
        return outcome._replace(passes=outcome.passes * objective.masks)

    def _settled(self, first: Run, outcome: Outcome) -> Outcome:
        """A run that stops early still has a large step, whose noise a network learns as spread in its numbers."""
        passes = min(first.passes - outcome.passes, _MOST_PASSES_TO_SETTLE * first.passes)
        seed = first.seed + 1
        run = replace(
            first,
            key=storage.digest([first.key, "settling"], {}),
            method=_default_method(first.objective, _SETTLING_STEP, passes),
            start=outcome.w,
            passes=passes,
            seed=seed,
            between_epochs=lambda own, epoch: own.redraw_masks(seed + _LATER_EPOCHS + epoch),
        )
        settled = resumably(run, self.session)
        status = settled.status if settled.status is Status.INTERRUPTED else outcome.status
        return Outcome(settled.w, outcome.passes + settled.passes, status, outcome.trace)
