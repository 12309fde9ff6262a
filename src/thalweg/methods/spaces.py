"""Search spaces: the values of each setting that are worth trying. The first five are Table 4.1 of Nikolaou (2012)."""

from collections.abc import Mapping, Sequence
from typing import Any

# A tie goes to the value that is listed first.
Space = Mapping[str, Sequence[Any]]

STEPS = (5.0, 0.5, 0.05, 0.005, 0.0005)  # far apart; a search adds to them at the edges
HOLDS = (0.0, 0.1, 0.25, 0.5, 0.8)  # the share of the budget before the step starts to fall as 1 / t
MOMENTA = (0.9, 0.5, 0.1, 0.01, 0.001, 0.0001)  # its 1 never damps the ball, so 0.9 and 0.5 stand in
BOLD_DRIVER = {"step": STEPS, "grow": (1.3, 1.2, 1.1, 1.01, 1.001), "shrink": (0.5, 0.6, 0.7, 0.8, 0.9)}
BATCH_SHARES = (0.02, 0.04, 0.05, 0.08, 0.1)  # of the rows
UNIT_STEPS = (1.0, 0.3, 0.1, 0.03, 0.01)  # for a method that scales its own direction
