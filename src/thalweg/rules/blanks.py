"""A cell is blank by design, or never blank, whenever another has certain values."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from thalweg.rules.base import Rule, is_evident, most_exceptions
from thalweg.rules.measures import Limits, Measures
from thalweg.schema.amounts import Amount
from thalweg.schema.columns import ABSENT, UNSEEN
from thalweg.schema.values import Values

_MOST_RULES_FOR_A_COLUMN = 2  # of each sort; others would say much the same
_LEVELS_SHOWN = 4  # so that a rule fits on a line


def _levels(values: Values, column: int, measures: Measures) -> np.ndarray:
    """All of an amount's numbers are level 0."""
    states = values.states[:, column]
    if isinstance(measures.column(column), Amount):
        return np.minimum(states, 0)
    return np.where(states < 0, states, np.nan_to_num(values.plain(column))).astype(int)


@dataclass(frozen=True)
class BlankWhen(Rule):
    """Whenever the first column has one of `levels`, the second is blank or, if not `is_blank`, has a value."""

    levels: tuple[int, ...]  # `ABSENT` may be among them
    is_blank: bool

    def _contradicts(self, values: Values) -> np.ndarray:
        states = values.states[:, self.columns[1]]
        return states >= 0 if self.is_blank else states == ABSENT

    def is_broken(self, values: Values, measures: Measures) -> np.ndarray:
        return np.isin(_levels(values, self.columns[0], measures), self.levels) & self._contradicts(values)

    def limit(self, limits: Limits, column: int, values: Values, measures: Measures) -> None:
        if column == self.columns[1]:
            applies = np.isin(_levels(values, self.columns[0], measures), self.levels)
            limits.blank[applies & (limits.blank == 0)] = 1 if self.is_blank else -1
            return
        rules_out = self._contradicts(values)
        if ABSENT in self.levels:
            limits.blank[rules_out & (limits.blank == 0)] = -1
        if column not in measures.coder.scales:
            limits.allow(~(rules_out[:, None] & np.isin(np.arange(limits.allowed.shape[1]), self.levels)))

    def describe(self, measures: Measures) -> str:
        key, target = self.columns
        texts = ["blank" if level == ABSENT else measures.column(key).describe(level) for level in self.levels]
        shown = " or ".join(texts[:_LEVELS_SHOWN]) + (" and others" if len(texts) > _LEVELS_SHOWN else "")
        state = "blank" if self.is_blank else "never blank"
        return f"{measures.label(target)} is {state} when {measures.label(key)} is {shown}"


def find_blanks(values: Values, measures: Measures) -> Iterator[BlankWhen]:
    is_blank = values.states == ABSENT
    targets = np.flatnonzero(is_blank.any(axis=0))
    if not len(targets):
        return
    shares = is_blank[:, targets].mean(axis=0)
    found = []
    for key in range(measures.coder.columns):
        levels = _levels(values, key, measures)
        order = np.argsort(levels, kind="stable")
        distinct, starts, sizes = np.unique(levels[order], return_index=True, return_counts=True)
        blanks = np.add.reduceat(is_blank[np.ix_(order, targets)], starts, dtype=np.int32)
        is_a_number = (distinct == 0) & isinstance(measures.column(key), Amount)
        can_be_key = ((distinct != UNSEEN) & ~is_a_number)[:, None] & (targets != key)
        # Exceptions are values that should not be there. Blanks come for many reasons, so rules on them have none.
        tolerated = np.array([most_exceptions(size) for size in sizes.tolist()]) * (distinct != ABSENT)
        sorts = [(True, sizes[:, None] - blanks, tolerated[:, None], shares), (False, blanks, 0, 1 - shares)]
        for sort, exceptions, most, chance in sorts:
            evidence = np.outer(sizes, -np.log(chance.clip(1e-9)))  # minus the log of the chance of no exception
            is_clear = can_be_key & (exceptions <= most) & is_evident(evidence, exceptions)
            for place in np.flatnonzero(is_clear.any(axis=0)).tolist():
                own = tuple(distinct[is_clear[:, place]].tolist())
                # A rule about values comes before one about another blank, which is of no use in imputing.
                rank = own == (ABSENT,), -evidence[is_clear[:, place], place].sum()
                found.append((rank, BlankWhen((key, int(targets[place])), own, sort)))
    seen = Counter[tuple[int, bool]]()
    for _, rule in sorted(found, key=lambda entry: entry[0]):
        subject = rule.columns[1], rule.is_blank
        seen[subject] += 1
        if seen[subject] <= _MOST_RULES_FOR_A_COLUMN:
            yield rule
