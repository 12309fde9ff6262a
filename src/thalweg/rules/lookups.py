"""One column is fixed by one or two others, as a route fixes its distance."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from itertools import combinations

import numpy as np

from thalweg.rules.base import Rule, is_evident, most_exceptions
from thalweg.rules.measures import Limits, Measures
from thalweg.schema.amounts import Amount
from thalweg.schema.values import Values

_MOST_KEYS_TO_PAIR = 30  # pairs grow as the square
_ROWS_FOR_A_GLANCE = 400  # most false rules break within so many
_MOST_ENTRIES = 5000  # as many as a category may have
_FEWEST_ROWS_FOR_A_NUMBER = 3  # or it would be one row's own
_LEAST_SHARE_FIXED = 0.9  # of the rows; for the other keys the table says nothing
_MOST_SHARE_VARYING = 0.05  # at a glance, of neighbours with one key; each exception differs from two
_ROWS_TO_OUTVOTE_ONE = 4  # with fewer against it, a value may as well be the right one
_FEWEST_ROWS_OF_A_CLASS = 3  # a value that fewer have may be a misspelling
_SAME = 1e-7  # relative; float32 may hold a number a little off
_NEW_KEY_CHANCE = 0.02  # below this, keys that no row has are taken not to exist


@dataclass(frozen=True)
class Lookup(Rule):
    """Each entry has the values of the keys, and then the last column's, or None where they do not fix it."""

    entries: tuple[tuple[float | None, ...], ...]
    is_complete: bool  # whether new rows nearly always have keys that are listed

    @cached_property
    def table(self) -> np.ndarray:
        return np.array(self.entries, float).reshape(-1, len(self.columns))

    def matches(self, values: Values, without: int) -> tuple[np.ndarray, np.ndarray]:
        """The distinct ways in which rows have its other columns, with the entries that fit; and each row's way."""
        others = [place for place in range(len(self.columns)) if place != without]
        cells = values.plain([self.columns[place] for place in others])
        keys = _as_keys(cells)
        _, firsts, ways = np.unique(keys, return_index=True, return_inverse=True)
        differs = np.abs(cells[firsts, None] - self.table[:, others]) > _SAME * np.abs(self.table[:, others])
        return ~differs.any(axis=2), ways

    def is_broken(self, values: Values, measures: Measures) -> np.ndarray:
        fixed = self._fixed(values)
        own = values.plain(self.columns[-1])
        return np.abs(own - fixed) > _SAME * np.abs(fixed)

    def keys(self, values: Values) -> np.ndarray:
        return values.plain(self.columns[:-1])

    def _fixed(self, values: Values) -> np.ndarray:
        return self.looked_up(self.keys(values))

    def looked_up(self, keys: np.ndarray) -> np.ndarray:
        """What the last column must be, or NaN."""
        listed = _as_keys(self.table[:, :-1])
        asked = _as_keys(keys)
        places = np.searchsorted(listed, asked).clip(max=len(listed) - 1)
        return np.where(listed[places] == asked, self.table[places, -1], np.nan)

    def limit(self, limits: Limits, column: int, values: Values, measures: Measures) -> None:
        if column == self.columns[-1]:
            measures.fix(limits, column, self._fixed(values))
        elif self.is_complete:
            place = self.columns.index(column)
            fits, ways = self.matches(values, place)
            levels = self.table[:, place].astype(int)
            allowed = np.zeros((len(fits), measures.column(column).size), bool)
            way, entry = np.nonzero(fits)
            allowed[way, levels[entry]] = True
            if column in measures.coder.scales:
                lowest = allowed.argmax(axis=1)
                highest = allowed.shape[1] - 1 - allowed[:, ::-1].argmax(axis=1)
                limits.narrow(lowest[ways], highest[ways])
            else:
                limits.allow(allowed[ways])

    def describe(self, measures: Measures) -> str:
        *keys, target = map(measures.label, self.columns)
        return f"{target} is fixed by {' and '.join(keys)}"


def _as_keys(cells: np.ndarray) -> np.ndarray:
    """One or two columns as one that sorts as they do."""
    known = np.nan_to_num(cells, nan=-1e300)
    return known[:, 0] + 1j * known[:, -1]


def find_lookups(values: Values, measures: Measures) -> Iterator[Lookup]:
    columns = range(measures.coder.columns)
    keys = [c for c in columns if not isinstance(measures.column(c), Amount) and measures.column(c).size > 1]
    cells = values.plain()
    largest = sorted(keys, key=lambda key: -measures.column(key).size)
    can_be_fixed = np.array([not getattr(measures.column(column), "words", ()) for column in columns])
    fixed_by: dict[int, tuple[int, ...]] = {}
    for own in [*((key,) for key in largest), *combinations(sorted(largest[:_MOST_KEYS_TO_PAIR]), 2)]:
        if len(own) == 1 or can_be_fixed[list(own)].all():
            targets = likely_targets(cells, own, can_be_fixed)
        else:  # keys that are fixed themselves add nothing, except the way back to an ordinal that fixes both
            source = fixed_by.get(own[0], ())
            is_way_back = len(source) == 1 and source == fixed_by.get(own[1]) and source[0] in measures.coder.scales
            targets = list(source) if is_way_back else []
        for target in targets:
            if rule := verified_lookup(cells[:, [*own, target]], (*own, target), measures):
                can_be_fixed[target] = False
                fixed_by[target] = own
                can_be_fixed[list(own)] &= len(own) == 2  # or two columns that go one to one would make two rules
                yield rule


def likely_targets(cells: np.ndarray, keys: tuple[int, ...], can_be_fixed: np.ndarray) -> list[int]:
    """The columns that hardly ever differ between rows with the same keys."""
    cells = cells[:_ROWS_FOR_A_GLANCE]
    cells = cells[~np.isnan(cells[:, keys]).any(axis=1)]
    ordered = cells[np.argsort(_as_keys(cells[:, keys]), kind="stable")]
    steps = np.abs(np.diff(ordered, axis=0))
    steps = steps[(steps[:, keys] == 0).all(axis=1)]
    is_likely = can_be_fixed & ((steps > 0).sum(axis=0) <= _MOST_SHARE_VARYING * len(steps)) & (steps == 0).any(axis=0)
    return [target for target in np.flatnonzero(is_likely).tolist() if target not in keys]


def verified_lookup(cells: np.ndarray, columns: tuple[int, ...], measures: Measures) -> Lookup | None:
    cells = cells[~np.isnan(cells[:, :-1]).any(axis=1)]
    key_of_row = _as_keys(cells[:, :-1])
    _, firsts, groups, sizes = np.unique(key_of_row, return_index=True, return_inverse=True, return_counts=True)
    is_known = ~np.isnan(cells[:, -1])
    targets = cells[is_known, -1]
    groups = groups[is_known]
    is_exception = _are_outvoted(groups, targets)
    exceptions = np.count_nonzero(is_exception)
    tolerated = most_exceptions(len(targets))
    is_number = isinstance(measures.column(columns[-1]), Amount)
    if exceptions > tolerated or (not is_number and _are_a_rare_class(targets, is_exception)):
        return None
    targets = targets[~is_exception]
    groups = groups[~is_exception]
    counts = np.bincount(groups, minlength=len(sizes))
    least = np.full(len(sizes), np.inf)
    greatest = np.full(len(sizes), -np.inf)
    np.minimum.at(least, groups, targets)
    np.maximum.at(greatest, groups, targets)
    fewest = max(_FEWEST_ROWS_FOR_A_NUMBER, 2 * measures.schema.rows_of_one_person) if is_number else 1
    is_fixed = (least == greatest) & (counts >= fewest)
    chance_of_differing = 1 - ((np.unique(targets, return_counts=True)[1] / len(targets)) ** 2).sum()
    by_chance = (counts[is_fixed] - 1).sum() * chance_of_differing / 2
    rows_fixed = counts[is_fixed & (counts > 1)].sum()
    rows_varying = counts[least < greatest].sum()  # an airport may have been measured anew
    is_rule = rows_fixed >= _LEAST_SHARE_FIXED * len(targets) and rows_varying <= tolerated
    if not is_rule or not is_evident(by_chance, exceptions) or len(sizes) > _MOST_ENTRIES:
        return None
    fixed = [value if own else None for value, own in zip(least.tolist(), is_fixed, strict=True)]
    entries = tuple((*keys, value) for keys, value in zip(cells[firsts, :-1].tolist(), fixed, strict=True))
    return Lookup(columns, entries, bool(np.mean(np.repeat(sizes, sizes) == 1) <= _NEW_KEY_CHANCE))


def _are_outvoted(groups: np.ndarray, targets: np.ndarray) -> np.ndarray:
    """For each row, whether far more rows of its group have other values than have its own."""
    _, pairs, counts = np.unique(_as_keys(np.column_stack([groups, targets])), return_inverse=True, return_counts=True)
    alike = counts[pairs]
    others = np.bincount(groups)[groups] - alike
    return others >= _ROWS_TO_OUTVOTE_ONE * alike


def _are_a_rare_class(levels: np.ndarray, is_exception: np.ndarray) -> bool:
    """Whether the exceptions hold most rows of some level, which samples would then never have."""
    rows = np.bincount(levels.astype(int))
    exceptions = np.bincount(levels.astype(int), is_exception)
    return bool(((exceptions >= _FEWEST_ROWS_OF_A_CLASS) & (2 * exceptions > rows)).any())
