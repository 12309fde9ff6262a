"""The questions of `TableModel`, for orderless networks and their rules."""

from collections.abc import Callable, Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING, Any, TypeVar

import numpy as np

from thalweg.core.errors import InputError
from thalweg.core.storage import Stored
from thalweg.core.workers import workers_for
from thalweg.densities.base import require_floats
from thalweg.densities.orderless import Orderless
from thalweg.gpu import uses_gpu
from thalweg.kernels.runtime.threads import single_threaded_blas
from thalweg.queries.given import Wanted, wanted_cells
from thalweg.queries.model import INTERVAL, QUANTILES, Conditional, Filling, Imputation, Scores, TableModel
from thalweg.queries.orderless.anomalies import Findings, cell_surprises, examined, out_of_fold_log_probs
from thalweg.queries.orderless.blending import Blend
from thalweg.queries.orderless.drawing import Condition, completed, meeting
from thalweg.queries.orderless.imputation import Outlook, imputed, outlooks
from thalweg.queries.orderless.ranking import Examination, ranked
from thalweg.rules.measures import Measures
from thalweg.rules.rulebook import Rulebook
from thalweg.schema.amounts import Amount
from thalweg.schema.columns import ABSENT, UNSEEN
from thalweg.schema.context import Style
from thalweg.schema.decoding import sampled_type, styles, with_made_up_cells
from thalweg.schema.schema import Schema
from thalweg.schema.values import ValueReader, Values, cells_of, count_states, is_on_a_line
from thalweg.tables.cells import Cells, joined
from thalweg.tables.filling import Change, Changes
from thalweg.tables.table import Table

if TYPE_CHECKING:
    import polars as pl

Answer = TypeVar("Answer")
_MOST_ROWS_AT_ONCE = 4096  # larger blocks are no faster
_FEWEST_ROWS_FOR_A_THREAD = 500  # fewer do not pay for waking it
_NUMBERS_AT_ONCE = 4_000_000  # bounds the memory of a block's outputs
_ROWS_SAMPLED_AT_ONCE = 1 << 17  # bounds the memory of a long sample
_MOST_EXAMINED = 50_000  # each costs a forecast for every cell


def log_probs_of(density: Orderless, values: Values, threads: int, out_of_fold: bool = False) -> np.ndarray:
    of_cells = partial(out_of_fold_log_probs, density) if out_of_fold else density.cell_log_probs
    parts = _in_parts(density, lambda rows: of_cells(values.taken(rows)).sum(axis=1), values.rows, threads)
    return np.concatenate(parts)


def _parts(density: Orderless, rows: int) -> list[slice]:
    """They do not depend on the number of threads, so neither does an answer."""
    most = int(np.clip(_NUMBERS_AT_ONCE // density.shape.output_starts[-1], 64, _MOST_ROWS_AT_ONCE))
    count = 1 if rows < min(most, 2 * _FEWEST_ROWS_FOR_A_THREAD) else 2 * -(-rows // (2 * most))
    return [slice(rows * part // count, rows * (part + 1) // count) for part in range(count)]


def _in_parts(density: Orderless, answer: Callable[[slice], Answer], rows: int, threads: int) -> list[Answer]:
    parts = _parts(density, rows)
    with single_threaded_blas(), ThreadPoolExecutor(threads) as pool:
        try:
            return list((pool.map if len(parts) > 1 and threads > 1 else map)(answer, parts))
        finally:
            pool.shutdown(cancel_futures=True)


@dataclass(frozen=True, eq=False)
class OrderlessModel(TableModel):
    density: Orderless
    schema: Schema
    rules: Rulebook
    blend: Blend
    usual_surprises: np.ndarray  # of each column's cells, out of fold
    state_shares: np.ndarray  # of every column's states in turn, among the training rows

    @classmethod
    def of(cls, density: Orderless, rules: Rulebook, some: Values, threads: int) -> "OrderlessModel":
        """`some` are training rows."""

        def of_part(rows: slice) -> np.ndarray:
            return cell_surprises(density, rules.measures, some.taken(rows))

        surprises = np.concatenate(_in_parts(density, of_part, some.rows, threads))
        usual = np.nansum(surprises, axis=0) / (some.states >= 0).sum(axis=0).clip(1)
        counts = [
            np.bincount(own[own >= 0], minlength=size) + 0.5
            for own, size in zip(some.states.T, density.coder.states, strict=True)
        ]
        with single_threaded_blas():
            blend = Blend.of(density, some)
        shares = np.concatenate([own / own.sum() for own in counts])
        return cls(density, rules.measures.schema, rules, blend, usual, shares)

    def stored(self) -> Stored:
        description = {"density": self.density.kind, "names": self.schema.names, "schema": self.schema.stored()}
        tensors = {"usual_surprises": self.usual_surprises, "state_shares": self.state_shares} | self.blend.tensors()
        return Stored(description | {"rules": self.rules.stored()}, self.density.tensors() | tensors)

    @classmethod
    def from_stored(cls, stored: Stored) -> "OrderlessModel":
        about, tensors = stored
        schema = Schema.from_stored(about["schema"], about["names"], len(tensors["order"]))
        columns = [schema[number] for number in schema.used]
        states = np.array(list(map(count_states, columns)), np.int64)
        on_a_line = [position for position, column in enumerate(columns) if is_on_a_line(column)]
        density = Orderless.from_tensors(tensors, states, on_a_line)
        rules = Rulebook.from_stored(Measures(schema, density.coder), about["rules"])
        usual = require_floats(tensors["usual_surprises"], states.shape, "the usual surprises")
        shares = require_floats(tensors["state_shares"], (int(states.sum()),), "the shares")
        return cls(density, schema, rules, Blend.from_tensors(tensors, density.coder), usual, shares)

    def to_device(self, device: str) -> "OrderlessModel":
        """These networks are small, and stay on the processor."""
        uses_gpu(device)
        return self

    def _each(self, answer: Callable[[slice], Answer], rows: int, threads: int) -> list[Answer]:
        return _in_parts(self.density, answer, rows, threads)

    def _cells(self, position: int, values: Values, rows: Any, style: Style) -> Cells:
        column = self.schema[self.schema.used[position]]
        return cells_of(column, values.states[rows, position], values.numbers[rows, position], style)

    def scores(self, table: Table, threads: int, scheduler: Any = None) -> Scores:
        reader = ValueReader(self.schema, table)
        unseen = []

        def jobs(pieces: int) -> Iterator[Callable[[Orderless], np.ndarray]]:
            for values in reader.blocks():
                unseen.append(reader.inspector.rows - values.rows + np.nonzero(values.states == UNSEEN)[0])
                for rows in np.array_split(np.arange(values.rows), min(pieces, values.rows)):
                    yield partial(log_probs_of, values=values.taken(rows), threads=threads if pieces == 1 else 1)

        with workers_for(1, threads, scheduler) as workers:
            log_probs = np.concatenate(list(workers.map(jobs(workers.capacity), self.density)))
        return self._with_unseen(Scores(log_probs, None, None, reader.inspector.lines()), np.concatenate(unseen))

    def _condition(self, position: int, wanted: Wanted) -> Condition:
        if isinstance(self.schema[self.schema.used[position]], Amount):
            number_state = [0] if wanted.ranges else []
            return Condition(np.array(number_state + [word + 1 for word in wanted.levels]), wanted.ranges)
        if position in self.density.coder.scales:
            return Condition(np.array([0]), [(level, level) for level in wanted.levels])
        return Condition(np.array(wanted.levels))

    def samples(
        self, count: int, given: Mapping[Any, Any], complete: bool, rng: np.random.Generator, threads: int
    ) -> Iterator[list[Cells]]:
        schema = self.schema
        rules = self.rules.without_blanks() if complete else self.rules
        wanted = {schema.used.index(number): own for number, own in wanted_cells(schema, given).items()}
        conditions = {position: self._condition(position, own) for position, own in wanted.items()}
        is_strict = np.array([not rule.exceptions for rule in rules.rules], bool)

        def drawn(rows: slice, seed: int) -> Values:
            own_rng = np.random.default_rng([seed, rows.start])
            known = meeting(self.density, rules, rows.stop - rows.start, conditions, own_rng)
            if len(broken := np.flatnonzero(rules.broken(known).all(axis=1) & is_strict)):
                raise InputError(f"what is given breaks a rule: {rules.descriptions()[broken[0]]}")
            return completed(self.density, rules, known, known.states == UNSEEN, own_rng, with_blanks=not complete)

        for start in range(0, max(1, count), _ROWS_SAMPLED_AT_ONCE):
            size = min(_ROWS_SAMPLED_AT_ONCE, count - start)
            values = Values.joined(self._each(partial(drawn, seed=int(rng.integers(2**63))), max(1, size), threads))
            cells = {
                n: self._cells(p, values, slice(size), Style(sampled_type(schema, n)))
                for p, n in enumerate(schema.used)
            }
            yield with_made_up_cells(schema, cells, range(start, start + size))

    def _holes(self, table: Table) -> tuple[ValueReader, Values, np.ndarray, dict[int, Style]]:
        """The rows that have empty cells, their numbers in the table, and the styles of those cells' columns."""
        reader = ValueReader(self.schema, table)
        values = reader.whole()
        is_empty = values.states == ABSENT
        rows = np.flatnonzero(is_empty.any(axis=1))
        positions = np.flatnonzero(is_empty.any(axis=0)).tolist()
        places = {position: reader.places[self.schema.used[position]] or 0 for position in positions}
        return reader, values.taken(rows), rows, styles(self.schema, table, places)

    def _changes(self, values: Values, filled: Values, rows: np.ndarray, own_styles: dict[int, Style]) -> Changes:
        changes = {}
        for position, style in own_styles.items():
            own = np.flatnonzero((values.states[:, position] == ABSENT) & (filled.states[:, position] >= 0))
            if len(own) and style.context:
                changes[style.context.place] = Change(rows[own], self._cells(position, filled, own, style))
        return changes

    def imputation(self, table: Table, threads: int, complete: bool = False) -> Imputation:
        reader, values, rows, own_styles = self._holes(table)
        rules = self.rules.without_blanks() if complete else self.rules

        def looked_at(some: slice) -> tuple[Values, dict[int, Outlook]]:
            own = values.taken(some)
            return own, outlooks(self.density, rules, self.blend, own, own.states == ABSENT)

        def filled_part(some: slice) -> Values:
            return imputed(self.density, rules, *looked_at(some))

        filled = Values.joined(self._each(filled_part, values.rows, threads)) if len(rows) else values

        def described(some: slice) -> dict[int, Filling]:
            own = filled.taken(some)
            found = looked_at(some)[1]
            return {p: self._filling(p, outlook, own, rows[some], own_styles[p]) for p, outlook in found.items()}

        def listed() -> "pl.DataFrame":
            parts = self._each(described, values.rows, threads) if len(rows) else []
            fillings = {self.schema.used[p]: _joined([part[p] for part in parts if p in part]) for p in own_styles}
            return self._listed(table, fillings, reader.inspector.lines())

        left = zip(self.schema.used, (filled.states == ABSENT).sum(axis=0).tolist(), strict=True)
        left_blank = {self.schema.labels[number]: count for number, count in left if count}
        return Imputation(self._changes(values, filled, rows, own_styles), listed, left_blank)

    def _filling(self, position: int, outlook: Outlook, filled: Values, rows: np.ndarray, style: Style) -> Filling:
        column = self.schema[self.schema.used[position]]
        states = filled.states[outlook.rows, position]
        chances = outlook.chances(position, self.rules)
        chosen = np.nan_to_num(filled.plain(position)[outlook.rows])
        is_number = (states == 0) & isinstance(column, Amount)
        own = chances[np.arange(len(states)), np.where(is_number, 0, chosen).astype(int)]
        stated = np.where(is_number | (states < 0), np.nan, self.modest(own, column.size))
        interval = None
        if position in self.density.coder.scales:
            low, high = (outlook.quantile(share, position, self.rules) for share in INTERVAL)
            interval = cells_of(column, states, low, style), cells_of(column, states, high, style)
        cells = self._cells(position, filled, outlook.rows, style)
        return Filling(rows[outlook.rows], cells, stated, np.ones(len(states), bool), interval)

    def draws(self, table: Table, count: int, rng: np.random.Generator, threads: int) -> Iterator[Changes]:
        """Each comes from one network. They were trained on different rows, so the draws differ as fits would."""
        _, values, rows, own_styles = self._holes(table)

        def drawn(some: slice, network: int, seed: int) -> Values:
            own = values.taken(some)
            own_rng = np.random.default_rng([seed, some.start])
            return completed(self.density, self.rules, own, own.states == ABSENT, own_rng, False, [network])

        networks = rng.permutation(len(self.density.networks))
        for copy in range(count):
            answer = partial(drawn, network=int(networks[copy % len(networks)]), seed=int(rng.integers(2**63)))
            filled = Values.joined(self._each(answer, values.rows, threads)) if len(rows) else values
            yield self._changes(values, filled, rows, own_styles)

    def anomalies(self, table: Table, top: int | None, threads: int) -> "pl.DataFrame":
        """A missing cell counts as one of the usual surprise, so a row seems no more usual for lacking it."""
        reader = ValueReader(self.schema, table)
        values = reader.whole()
        shares = np.split(self.state_shares, np.cumsum(self.density.coder.states)[:-1])

        def surprises(rows: slice) -> np.ndarray:
            own = cell_surprises(self.density, self.rules.measures, values.taken(rows))
            return np.where(np.isnan(own), self.usual_surprises, own).sum(axis=1)

        surprise = np.concatenate(self._each(surprises, values.rows, threads))
        surprise += (values.states == UNSEEN).sum(axis=1) * self.surprise_of_unseen
        is_unseen = values.states == UNSEEN
        values = values.with_blanks_unknown()
        is_broken = self.rules.broken(values)
        rows = np.lexsort([-surprise, ~is_broken.any(axis=0)])[: max(top or 0, _MOST_EXAMINED)]

        def findings(some: slice) -> Findings:
            return examined(self.density, self.rules, values.taken(rows[some]), shares)

        parts = self._each(findings, len(rows), threads)
        seen = Examination(rows, is_unseen[rows], is_broken[:, rows], Findings.joined(parts))
        frame = ranked(self, self.rules, table, reader.places, seen, surprise, top)
        return self.with_ids(table, frame, reader.inspector.lines())

    def _conditional(self, table: Table, number: int, threads: int) -> Conditional:
        values = ValueReader(self.schema, table, optional=[number]).whole()
        position = self.schema.used.index(number)

        def answer(rows: slice) -> list[np.ndarray]:
            own = values.taken(rows)
            wanted = np.broadcast_to(np.arange(len(self.schema.used)) == position, own.states.shape)
            outlook = outlooks(self.density, self.rules, self.blend, own, wanted)[position]
            if not isinstance(self.schema[number], Amount):
                return [outlook.chances(position, self.rules)]
            mean = self.density.coder.scales[position].numbers_of(outlook.mean(position, self.rules))
            quantiles = np.column_stack([outlook.quantile(share, position, self.rules) for share in QUANTILES])
            mean = mean.clip(outlook.limits.low, outlook.limits.high)
            return [outlook.chances(position, self.rules), mean, quantiles]

        chances, *numbers = map(np.concatenate, zip(*self._each(answer, values.rows, threads), strict=True))
        return Conditional(chances, numbers[0], numbers[1].T) if numbers else Conditional(chances)


def _joined(parts: list[Filling]) -> Filling:
    rows, cells, probabilities, is_exact, intervals = zip(*parts, strict=True)
    interval = intervals[0] and (joined([low for low, _ in intervals]), joined([high for _, high in intervals]))
    return Filling(
        np.concatenate(rows), joined(cells), np.concatenate(probabilities), np.concatenate(is_exact), interval
    )
