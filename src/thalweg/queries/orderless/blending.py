"""Expected values as a blend of the networks' and of a linear regression's.

From a few hundred rows a network cannot learn dozens of tight linear relations as well as a regression does. Each
column's share of the regression is what would have predicted held-out cells best.
"""

from typing import NamedTuple

import numpy as np

from thalweg.densities.base import require_floats
from thalweg.densities.gaussian import Gaussian
from thalweg.densities.orderless import Orderless, Walk
from thalweg.schema.coding import Coder
from thalweg.schema.columns import UNSEEN
from thalweg.schema.values import Values

_MOST_NUMBERS = 200  # columns; the cost grows as the cube of a row's missing ones
_EM_STEPS = 12  # a regression that is only blended in need not converge
_EM_STEPS_FOR_A_FOLD = 3  # it starts from the solution for all rows
_SHARE_HIDDEN = 0.15  # of the cells, about as in a real table with holes
_ROWS_TO_JUDGE_BY = 4000  # gives each column some 600 cells
_FURTHEST_SCORE = 50.0  # a slip of units must not drag a whole row's fills with it


class Blend(NamedTuple):
    gaussian: Gaussian
    shares: np.ndarray  # of the regression, for each column on a line; empty if there is none

    @classmethod
    def of(cls, model: Orderless, some: Values) -> "Blend":
        """`some` are training rows."""
        if not 1 < len(model.coder.scales) <= _MOST_NUMBERS:
            return cls(Gaussian.standard(0), np.empty(0))
        scores = _scores(model.coder, some)
        folds = model.fold_networks(some)
        rng = np.random.default_rng(0)
        gaussian = Gaussian.standard(scores.shape[1]).improved(scores, _EM_STEPS)
        errors = []
        for fold in np.unique(folds).tolist():
            is_unseen = (folds == fold) if len(model.networks) > 1 else model.first_fold(some)
            if is_unseen.any() and not is_unseen.all():
                rows = np.resize(np.flatnonzero(is_unseen), _ROWS_TO_JUDGE_BY // len(model.networks))
                own = gaussian.improved(scores[~is_unseen], _EM_STEPS_FOR_A_FOLD)
                errors.append(_errors(model, fold, own, some.taken(rows), rng))
        return cls(gaussian, _best_shares(*np.concatenate(errors, axis=1)) if errors else np.zeros(scores.shape[1]))

    def regressions(self, coder: Coder, values: Values) -> dict[int, tuple[float, np.ndarray]]:
        """For each column that has one: its share, and its prediction for each row, as a count."""
        if not self.shares.any():
            return {}
        columns = zip(coder.scales.items(), self.shares, self.gaussian.filled(_scores(coder, values)).T, strict=True)
        return {column: (share, scale.centre + scale.spread * own) for (column, scale), share, own in columns if share}

    def tensors(self) -> dict[str, np.ndarray]:
        return {
            "linear.mean": self.gaussian.mean,
            "linear.precision": self.gaussian.precision,
            "linear.shares": self.shares,
        }

    @classmethod
    def from_tensors(cls, tensors: dict[str, np.ndarray], coder: Coder) -> "Blend":
        size = len(coder.scales) if tensors["linear.shares"].size else 0
        shapes = {"mean": (size,), "precision": (size, size), "shares": (size,)}
        mean, precision, shares = (
            require_floats(tensors[f"linear.{n}"], own, "the regression") for n, own in shapes.items()
        )
        return cls(Gaussian(mean, precision), shares)


def _scores(coder: Coder, values: Values) -> np.ndarray:
    columns = [
        (scale.ordinary(scale.counts_of(values.numbers[:, column])) - scale.centre) / scale.spread
        for column, scale in coder.scales.items()
    ]
    return np.column_stack(columns).clip(-_FURTHEST_SCORE, _FURTHEST_SCORE)


def _errors(model: Orderless, network: int, gaussian: Gaussian, values: Values, rng: np.random.Generator) -> np.ndarray:
    """Of the network and of the regression, on some cells that are hidden from both; 0 for the other cells."""
    truth = _scores(model.coder, values)
    is_hidden = rng.random(values.states.shape) < _SHARE_HIDDEN
    values.states[is_hidden] = UNSEEN
    values.numbers[is_hidden] = np.nan
    walk = Walk(model, values, [network])
    expected = truth.copy()
    walk.show(model.order)
    walk.settle()
    for slot, (column, scale) in enumerate(model.coder.scales.items()):
        if len(rows := np.flatnonzero(is_hidden[:, column])):
            counts = walk.forecast(column, rows).mean(*np.full((2, len(rows)), [[scale.least], [scale.greatest]]))
            expected[rows, slot] = (counts - scale.centre) / scale.spread
    return np.nan_to_num([expected - truth, gaussian.filled(_scores(model.coder, values)) - truth])


def _best_shares(of_network: np.ndarray, of_regression: np.ndarray) -> np.ndarray:
    """By least squares."""
    gaps = of_network - of_regression
    return ((of_network * gaps).sum(axis=0) / (gaps**2).sum(axis=0).clip(1e-300)).clip(0, 1)
