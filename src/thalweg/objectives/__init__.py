"""Objectives: the mean of per-row losses over one flat vector."""

from thalweg.objectives.function import from_function
from thalweg.objectives.linear import Linear
from thalweg.objectives.nade import FVSBN, NADE

__all__ = ["FVSBN", "NADE", "Linear", "from_function"]
