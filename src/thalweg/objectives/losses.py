"""The losses of supervised models. Their formulas are in `kernels.linear`, under the same codes."""

from typing import Literal, NamedTuple

from thalweg.core.errors import InputError
from thalweg.kernels import linear


class Loss(NamedTuple):
    code: int
    targets: Literal["numbers", "counts", "two classes", "classes"]
    largest_curvature: float  # in the score; that of the Poisson loss is in units of the count
    has_kinks: bool = False

    @property
    def is_regression(self) -> bool:
        return self.targets in ("numbers", "counts")


LOSSES = {
    "square": Loss(linear.SQUARE, "numbers", 1.0),
    "huber": Loss(linear.HUBER, "numbers", 1.0),
    "poisson": Loss(linear.POISSON, "counts", 2.0),
    "hinge": Loss(linear.HINGE, "two classes", 1.0, has_kinks=True),
    "squared_hinge": Loss(linear.SQUARED_HINGE, "two classes", 2.0),
    "logistic": Loss(linear.LOGISTIC, "two classes", 0.25),
    "multinomial": Loss(linear.MULTINOMIAL, "classes", 0.5),
}


def loss_named(name: str) -> Loss:
    if name not in LOSSES:
        raise InputError(f"loss must be one of {', '.join(LOSSES)}, not {name!r}")
    return LOSSES[name]
