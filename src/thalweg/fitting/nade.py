"""Fitting NADE to packed rows, from the training and validation rows alone.

The search trains pilots and full networks. The model is the mixture of them all that suits the validation rows best,
trained a little more on those rows too.
"""

from dataclasses import replace
from itertools import islice
from typing import Any, NamedTuple

import numpy as np

from thalweg.densities.autoregressive import Autoregressive, Network
from thalweg.fitting.efforts import FixedSettings
from thalweg.fitting.folds import train_fold_networks
from thalweg.fitting.nade_search import Search
from thalweg.fitting.networks import Trained, Trainer
from thalweg.fitting.shares import mixed, pruned, shares_of


class Fitted(NamedTuple):
    density: Autoregressive
    before_refit: Autoregressive
    best: Trained  # the network with the largest share
    chosen: dict[str, Any]


def fit_nade(trainer: Trainer, fixed: FixedSettings, hashes: np.ndarray) -> Fitted:
    """`hashes` are of the training and then the validation rows, as they came."""
    search = Search(trainer, fixed)
    halt = trainer.session.halt
    members = search.train_full_networks()
    is_make_up_open = not fixed.networks and fixed.effort != "quick"
    if is_make_up_open or not members:
        members = search.candidates()
    if not fixed.networks:
        members = pruned(members, search.effort.networks)
    best = members[int(shares_of(members).argmax())]
    if search.effort.memorises and is_make_up_open and fixed.l1 is None and trainer.method is None:
        members += search.memoriser(members, hashes)
    shares = shares_of(members)
    before_refit = Autoregressive(tuple(trained.network for trained in members), shares, trainer.train.linked)
    refits = fixed.refit and not halt.is_set()
    density = replace(before_refit, networks=_refitted(trainer, members)) if refits else before_refit
    if search.effort.rounds and not halt.is_set():
        with trainer.session.hearing_ctrl_c():
            fold_networks = train_fold_networks(trainer, search.best_pilot(), before_refit, hashes)
            density = replace(density, fold_networks=fold_networks)
    chosen = {
        "networks": [_describe(t, share, len(trainer.train)) for t, share in zip(members, shares, strict=True)],
        "runs": len(search.done),
        "validation_log_prob": float(mixed([trained.log_probs for trained in members]).mean()),
        "trained_on_validation_rows": refits,
    }
    return Fitted(density, before_refit, best, chosen)


def _refitted(trainer: Trainer, members: list[Trained]) -> tuple[Network, ...]:
    """Replicas are trained one by one, and averaged again. After a halt, the rest stay as they were."""
    groups = [trained.replicas or (trained,) for trained in members]
    singles = [trained for group in groups for trained in group]
    finished = trainer.session.each("Adding the validation rows", singles, trainer.refit)
    networks = iter(finished + [trained.network for trained in singles[len(finished) :]])
    return tuple(Network.averaging(list(islice(networks, len(group)))) for group in groups)


def _describe(trained: Trained, share: float, n_rows: int) -> dict[str, Any]:
    settings = trained.settings
    return {
        "share": float(share),
        "hidden": settings.hidden,
        "direct": trained.network.shape.direct,
        "order": settings.order if isinstance(settings.order, str) else "given",
        "l1": settings.l1 / n_rows,
        "direct_l1": settings.direct_l1 / n_rows,
        "step": settings.step,
        "passes": trained.passes,
        "memorises": settings.memorises,
        "validation_log_prob": -trained.loss,
    }
