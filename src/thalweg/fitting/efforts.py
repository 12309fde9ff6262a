"""How much a NADE fit may spend, and what the user has fixed."""

from dataclasses import dataclass
from typing import NamedTuple

_MOST_DIRECT_WEIGHTS = 2_000_000  # a wider table gets them from nearby columns only


class Effort(NamedTuple):
    rounds: int  # of the climb over step and penalties
    networks: int
    most_hidden: int
    most_rows: float  # that one network visits
    most_cost: float  # of the full networks together, in rough processor cycles
    replicas: int = 1  # networks in one column order that may be averaged
    memorises: bool = False  # whether a network may learn rows by heart, where new rows repeat old ones


EFFORTS = {
    "quick": Effort(rounds=0, networks=1, most_hidden=256, most_rows=1e6, most_cost=0),
    "default": Effort(rounds=3, networks=8, most_hidden=512, most_rows=5e5, most_cost=4e10),
    "thorough": Effort(
        rounds=5, networks=24, most_hidden=1024, most_rows=2e6, most_cost=6e12, replicas=3, memorises=True
    ),
}


@dataclass(frozen=True)
class FixedSettings:
    """What the user fixed. None leaves the choice to the search."""

    effort: str
    hidden: int | None
    direct: int
    l1: float | None
    l2: float
    order: str | tuple[int, ...] | None
    networks: int | None
    max_passes: float | None
    refit: bool
    timed: bool  # whether there is a deadline


def default_direct(columns: int) -> int:
    return min(columns - 1, _MOST_DIRECT_WEIGHTS // columns)
