"""Networks by which a row can be judged as if it were new, whether or not it was trained on."""

import numpy as np

from thalweg.densities.autoregressive import Network
from thalweg.densities.base import Density
from thalweg.fitting.networks import Trained, Trainer

_FOLDS = 4  # each network then sees three quarters of the rows
_FIRST_NUMBER = 1000  # keeps these networks' seeds apart from the search's
_FEWEST_ROWS = 20  # with fewer, a fold may be empty
_ROWS_TO_MEASURE_BY = 2000  # the mean's error is then under half of the harmless head start
_HARMLESS_HEAD_START = 0.05  # of a training row, in standard deviations of the rows' scores


def train_fold_networks(trainer: Trainer, like: Trained, model: Density, hashes: np.ndarray) -> tuple[Network, ...]:
    """Each leaves out the rows whose hash picks it. Only one copy goes, or a common row would seem a rare one."""
    if len(hashes) < _FEWEST_ROWS or _is_impartial(trainer, model):
        return ()
    is_first = np.zeros(len(hashes), bool)
    is_first[np.unique(hashes, return_index=True)[1]] = True

    def train(fold: int, threads: int) -> Network:
        kept = np.flatnonzero(~is_first | (hashes % _FOLDS != fold))
        return trainer.fit_without(like, _FIRST_NUMBER + fold, kept, threads)

    fold_networks = trainer.session.each("Training the networks that judge anomalies", range(_FOLDS), train)
    return () if trainer.session.halt.is_set() else tuple(fold_networks)


def _is_impartial(trainer: Trainer, model: Density) -> bool:
    if len(trainer.valid) < _ROWS_TO_MEASURE_BY:
        return False
    samples = (rows[:: len(rows) // _ROWS_TO_MEASURE_BY or 1] for rows in (trainer.train, trainer.valid))
    seen, new = (model.log_prob(rows, trainer.session.threads) for rows in samples)
    return bool(seen.mean() - new.mean() < _HARMLESS_HEAD_START * new.std())
