"""Objectives: the mean of per-row losses over one flat vector."""

from thalweg.objectives.cluster import on_cluster
from thalweg.objectives.function import from_function
from thalweg.objectives.linear import Linear
from thalweg.objectives.mlp import MLP
from thalweg.objectives.nade import FVSBN, NADE
from thalweg.objectives.orderless import OrderlessNADE
from thalweg.objectives.pytorch import from_torch
from thalweg.objectives.pytrees import from_jax

__all__ = ["FVSBN", "MLP", "NADE", "Linear", "OrderlessNADE", "from_function", "from_jax", "from_torch", "on_cluster"]
