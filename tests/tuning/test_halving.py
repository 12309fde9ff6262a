import itertools

import numpy as np
import pytest
from helpers import clustered_bits, logistic
from scipy.optimize import rosen, rosen_der

import thalweg as tw
from thalweg.methods import SGD
from thalweg.methods.schedules import Constant, HoldThenDecay
from thalweg.tuning.halving import Rung, Standing, race


def bowl(curvature):
    return tw.objectives.from_function(lambda w: (curvature * (0.01 + w @ w / 2), curvature * w), np.ones(2))


def rungs_reached(curves, survivors):
    """A curve gives the loss at each rung, and its run is over at its end."""
    seen = []

    def evaluate(names, budget):
        seen.append("".join(names))
        return [Standing(curves[name][budget], budget + 1 == len(curves[name])) for name in names]

    race(list(curves), evaluate, [Rung(budget, survivors) for budget in range(4)])
    return seen


def test_a_run_that_is_over_leaves_its_place_to_a_slower_one():
    assert rungs_reached({"a": [5], "b": [9, 7, 5, 3], "c": [10, 9, 8, 7]}, 1) == ["abc", "b", "b", "b"]


def test_runs_that_do_not_differ_yet_share_a_place():
    assert rungs_reached({"a": [5, 4, 3, 2], "b": [5, 4, 4, 4], "c": [6, 5, 4, 3]}, 1) == ["abc", "ab", "ab", "a"]


def test_a_hopeless_run_is_dropped_though_there_is_room():
    assert rungs_reached({"a": [5], "b": [20, 19.9, 19.8, 19.7]}, 2) == ["ab", "b", "", ""]


@pytest.mark.parametrize("method", ["sgd", "minibatch", "gd-heavyball"])
def test_the_winners_loss_is_that_of_an_unbroken_run(method):
    tuned = tw.tune(logistic(), method, max_passes=60, baseline=False)
    assert tuned.loss == pytest.approx(tw.minimize(logistic(), tuned, max_passes=60).fun, rel=1e-12)


def test_a_run_that_branches_off_at_its_hold_is_the_one_run_from_the_start():
    method = SGD(step=0.001)
    tuned = tw.tune(logistic(), method, space={"hold": [0.0, 0.3, 0.8]}, max_passes=40, baseline=False)
    assert tuned.loss == pytest.approx(
        tw.minimize(logistic(), method.with_settings({"hold": 0.8}, 40), max_passes=40).fun, rel=1e-12
    )
    assert tuned.trials[2].passes == 30  # the first ten were shared


def test_it_finds_the_grids_best_for_a_fraction_of_its_cost():
    objective, valid = tw.objectives.NADE(clustered_bits(300, 12), 6, n_jobs=1), clustered_bits(200, 12, 1)
    method, limits = SGD(batch_size=None), {"validation": valid, "max_passes": 50, "patience": 5}
    space = method.space()
    grid = [dict(zip(space, values, strict=True)) for values in itertools.product(*space.values())]
    runs = [tw.minimize(objective, method.with_settings(settings, 50), **limits) for settings in grid]
    tuned = tw.tune(objective, "minibatch", baseline=False, **limits)
    assert tuned.loss < 1.01 * min(run.validation for run in runs)
    assert tuned.passes < sum(run.passes for run in runs) / 3


@pytest.mark.parametrize(("curvature", "step"), [(2e-3, 500.0), (2e5, 5e-6)])
def test_the_grid_grows_past_the_edge_on_which_the_winner_lies(curvature, step):
    assert tw.tune(bowl(curvature), "gd", baseline=False, max_passes=10).settings == {"step": step}


def test_the_threads_do_not_change_the_outcome():
    def trials(threads):
        objective = tw.objectives.NADE(clustered_bits(200, 12), 6, n_jobs=threads)
        return tw.tune(objective, "sgd", validation=clustered_bits(99, 12, 1), max_passes=30).trials

    assert [trial[:3] for trial in trials(1)] == [trial[:3] for trial in trials(2)]


@pytest.mark.parametrize(
    ("schedule", "waits"), [(HoldThenDecay(12), True), (Constant(), False), (HoldThenDecay(1e4), False)]
)
def test_early_stopping_waits_for_a_decay_that_is_near(schedule, waits):
    objective = logistic()
    result = tw.minimize(objective, SGD(step=1.0, schedule=schedule), validation=objective.value, patience=3)
    assert (result.passes > 24) == waits


def test_tuning_never_ends_worse_than_the_method_as_it_was():
    valley = tw.objectives.from_function(lambda w: (rosen(w), rosen_der(w)), np.array([-1.2, 1.0]))
    tuned, plain = (tw.minimize(valley, own, max_passes=400).fun for own in (tw.tune(valley, "gd"), "gd"))
    assert tuned <= plain
