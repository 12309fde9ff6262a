"""Which networks belong in a mixture, and with what shares, going by the validation rows."""

import numpy as np

from thalweg.fitting.networks import Trained

_EM_STEPS = 100  # the shares have settled by then
_LEAST_SHARE = 0.15  # of an even one
_PILOTS_KEPT = 2  # beyond the full networks; they cost little
_LEAST_GAIN = 3e-3  # relative; less is not worth a network that copies rows
_STANDARD_ERRORS = 4  # many, since the gain comes from a few rows


def _shares(log_probs: list[np.ndarray]) -> np.ndarray:
    """By EM, with a prior towards equal shares, so that few validation rows cannot rule a network out."""
    likelihoods = np.exp(np.array(log_probs) - np.max(log_probs, axis=0))
    shares = np.full(len(likelihoods), 1 / len(likelihoods))
    for _ in range(_EM_STEPS):
        counts = shares * np.einsum("kn,n->k", likelihoods, 1 / np.einsum("k,kn->n", shares, likelihoods)) + 1
        shares = counts / counts.sum()
    return shares


def shares_of(networks: list[Trained]) -> np.ndarray:
    return _shares([trained.log_probs for trained in networks])


def mixed(log_probs: list[np.ndarray]) -> np.ndarray:
    """Each row's log-probability under the best mixture."""
    return np.logaddexp.reduce(np.array(log_probs) + np.log(_shares(log_probs))[:, None])


def pruned(networks: list[Trained], most: int) -> list[Trained]:
    """Without those that would cost time in every later call and add next to nothing."""
    kept = list(networks)
    while (shares := shares_of(kept)).min() < _LEAST_SHARE / len(kept) or len(kept) > most + _PILOTS_KEPT:
        del kept[int(shares.argmin())]
    return kept


def clearly_helps(newcomer: np.ndarray, present: np.ndarray) -> bool:
    gains = mixed([newcomer, present]) - present
    noise = _STANDARD_ERRORS * gains.std() / np.sqrt(len(gains))
    return bool(gains.mean() > max(noise, _LEAST_GAIN * abs(present.mean())))


def by_heart(training_hashes: np.ndarray, hashes: np.ndarray) -> np.ndarray:
    """The log of the share of the training rows that equal each row."""
    known = np.sort(training_hashes)
    copies = np.searchsorted(known, hashes, "right") - np.searchsorted(known, hashes, "left")
    return np.log(copies / len(known), out=np.full(len(hashes), -np.inf), where=copies > 0)
