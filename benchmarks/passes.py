"""The cost of a pass of each method on NADE with 500 units, and of the mixture's EM step."""

import time
import warnings

import numpy as np
from common import best_time, header, row

import thalweg as tw
from thalweg import methods
from thalweg.fitting.mixture import MixtureLikelihood
from thalweg.rows.packed import as_bit_rows

BATCH = {name: name for name in ("gd", "gd-heavyball", "gd-bolddriver", "rprop", "dibgd")} | {
    "minibatch": methods.SGD(batch_size=128),
    "minibatch-heavyball": methods.SGD(batch_size=128, momentum=0.9),
    "minibatch-bolddriver": methods.MinibatchBoldDriver(batch_size=128),
    "adam": methods.Adam(batch_size=128),
}
ONE_ROW = ("sgd-heavyball", "sgd-mean-gradient", "sgd-mean-update", "asgd", "hogwild")


def seconds_per_pass(objective, method, passes):
    """By the wall clock between callbacks, so the driver's own work counts too."""
    tw.minimize(objective, method, max_passes=min(passes, 2) if passes > 1 else 0.01)
    marks = []
    tw.minimize(
        objective, method, max_passes=passes, callback=lambda at: marks.append((at.record.passes, time.perf_counter()))
    )
    return (marks[-1][1] - marks[0][1]) / (marks[-1][0] - marks[0][0])


def nade(sets):
    rows = {name: tw.datasets.load(name)[0][:5000] for name in sets}
    header("A pass, over a full gradient", *sets)
    objectives = [tw.objectives.NADE(X, 500) for X in rows.values()]
    gradients = [best_time(lambda o=o, w=o.initial_point(): o.value_and_grad(w)) for o in objectives]  # noqa: B008
    for name, method in BATCH.items():
        row(
            name,
            *(
                seconds_per_pass(o, method, max(5, int(0.4 / g))) / g
                for o, g in zip(objectives, gradients, strict=True)
            ),
        )
    header("A pass, over plain `sgd`", *sets)
    objectives = [tw.objectives.NADE(X[:400], 500) for X in rows.values()]
    plain = [seconds_per_pass(objective, "sgd", 3) for objective in objectives]
    row("sgd, microseconds per row", *(1e6 * seconds / 400 for seconds in plain))
    for name in ONE_ROW:
        row(name, *(seconds_per_pass(o, name, 3) / base for o, base in zip(objectives, plain, strict=True)))


def em(sets):
    import torch
    from pomegranate.distributions import Bernoulli
    from pomegranate.gmm import GeneralMixtureModel
    from stepmix import StepMix

    header("EM step, ms", "Components", "thalweg", "StepMix", "pomegranate", "Ratio")
    for name in sets:
        X = tw.datasets.load(name)[0][:5000]
        floats, tensor = X.astype(float), torch.tensor(X, dtype=torch.float32)
        for components in (8, 64):
            objective = MixtureLikelihood(as_bit_rows(X), components, 1.0, torch.get_num_threads())
            w = objective.initial_point(0)
            means = objective.density(w).means.T.astype(np.float32)
            rival = GeneralMixtureModel([Bernoulli(m.copy(), check_data=False) for m in means], check_data=False)
            mix = StepMix(
                components, measurement="binary", max_iter=1, n_init=1, verbose=0, progress_bar=0, random_state=0
            )
            with warnings.catch_warnings(action="ignore"):
                mix.fit(floats)
            steps = [
                lambda: objective.em_step(w),
                lambda: mix._m_step(floats, np.exp(mix._e_step(floats)[1]), None, sample_weight=np.ones(len(floats))),
                lambda: (rival.summarize(tensor), rival.from_summaries()),
            ]
            ours, *theirs = (1e3 * best_time(step, 0.2) for step in steps)
            row(name, components, ours, *theirs, min(theirs) / ours)


def run(sets=("adult", "nips", "web", "binarized_mnist")):
    nade(sets)
    em(sets)
