import math

import numpy as np
import pytest
from helpers import as_function, clustered_bits, labelled, logistic

import thalweg as tw
from thalweg.methods import CATALOGUE, SGD
from thalweg.methods.schedules import HoldThenDecay


def bowl(w):
    return 2 * w @ w, 4 * w


@pytest.mark.parametrize("name", CATALOGUE)
def test_every_value_of_a_methods_space_is_a_valid_setting(name):
    tuned = tw.tune(logistic(), name, trials=2, max_passes=10)
    method = CATALOGUE[name].method.for_objective(logistic())
    changed = {method.with_settings({axis: value}, 100) for axis, values in method.space().items() for value in values}
    assert len(changed) >= sum(len(values) - 1 for values in method.space().values())
    assert tw.minimize(logistic(), tuned, max_passes=10).fun < math.log(2)


def test_the_grids_are_those_of_the_thesis():
    sizes = {
        "gd": 5,
        "gd-heavyball": 30,
        "gd-bolddriver": 125,
        "rprop": 125,
        "dibgd": 25,
        "sgd": 25,
        "minibatch": 125,
        "lbfgs": 1,
    }
    assert {name: math.prod(map(len, CATALOGUE[name].method.space().values())) for name in sizes} == sizes


def test_a_diverged_trial_is_a_result_and_the_best_matches_a_run_by_hand():
    tuned = tw.tune(bowl, "gd", np.ones(2), search="grid", baseline=False)
    assert [trial.settings["step"] for trial in tuned.trials] == [5, 0.5, 0.05, 0.005, 0.0005]
    assert (tuned.trials[0].status, tuned.trials[0].loss) == ("diverged", math.inf)
    assert (tuned.settings, tuned.loss) == ({"step": 0.05}, pytest.approx(4 * 0.8 ** (2 * 19)))


def test_a_method_is_left_as_it_was_if_every_trial_diverges():
    assert (
        tw.tune(bowl, "gd", np.ones(2), search="grid", baseline=False, space={"step": [50.0, 9.0]}).method
        == CATALOGUE["gd"].method
    )


@pytest.mark.parametrize("search", ["halving", "grid"])
def test_ties_go_to_the_largest_step_and_the_earliest_decay(search):
    tuned = tw.tune(logistic(), "sgd", validation=lambda w: 1.0, search=search, baseline=False, max_passes=200)
    assert (tuned.settings, tuned.method.schedule) == ({"step": 5.0, "hold": 0.0}, HoldThenDecay(1.0))
    assert (
        tw.tune(logistic(), "sgd", space={"hold": [0.25]}, baseline=False, max_passes=200).method.schedule.passes == 50
    )
    settings = tw.tune(
        logistic(), "rprop", validation=lambda w: 1.0, search=search, baseline=False, pilot_passes=2
    ).settings
    assert (settings["grow"], settings["shrink"]) == (1.3, 0.5)


def test_pilots_see_a_tenth_of_the_rows_and_a_given_setting_is_kept():
    seen, whole = set(), tw.objectives.Linear(*labelled(1000))

    def fun(w, rows):
        seen.update(rows.tolist())
        return whole.value_and_grad(w, rows)

    objective = tw.objectives.from_function(fun, np.zeros(5), 1000)
    tuned = tw.tune(objective, SGD(step=0.01, batch_size=20), validation=whole, search="grid", baseline=False)
    assert (len(seen), tuned.method.step, tuned.method.batch_size) == (100, 0.01, 20)
    assert tuned.passes <= 5 * 2


def test_pilots_that_learn_nothing_are_made_again_on_more_rows():
    def faint(seed):
        first = np.random.default_rng(seed).random((400, 30)) < 0.5
        return np.hstack([first, first ^ (np.random.default_rng(seed + 9).random(first.shape) < 0.25)])

    objective = tw.objectives.NADE(faint(0), 40)
    tuned = tw.tune(objective, "sgd", validation=faint(1), search="grid", baseline=False)
    assert [trial.rows for trial in tuned.trials] == [40] * 25 + [400] * 25
    assert tw.minimize(objective, tuned, validation=faint(1)).validation < 60 * math.log(2) - 0.5


def test_the_winner_must_beat_the_defaults_on_all_rows():
    tuned = tw.tune(tw.objectives.Linear(*labelled(3000)), "sgd", search="grid")
    assert [(trial.rows, bool(trial.settings)) for trial in tuned.trials[-3:]] == [
        (300, True),
        (3000, False),
        (3000, True),
    ]
    assert tuned.loss == min(trial.loss for trial in tuned.trials[-2:])


@pytest.mark.parametrize("search", ["random", "genetic", "tpe"])
def test_other_searches_repeat_and_come_near_the_grid(search):
    def run(search, threads, **options):
        objective = tw.objectives.NADE(clustered_bits(600, 12), 6, n_jobs=threads)
        return tw.tune(
            objective, "minibatch", validation=clustered_bits(200, 12, 1), search=search, baseline=False, **options
        )

    one, two, grid = run(search, 1, trials=30), run(search, 2, trials=30), run("grid", 2)
    assert [trial[:2] for trial in one.trials] == [trial[:2] for trial in two.trials]
    assert sum(trial.rows == 60 for trial in one.trials) <= 30
    assert one.loss < np.quantile([trial.loss for trial in grid.trials], 0.25)


@pytest.mark.parametrize("loss", ["logistic", "multinomial", "square"])
def test_a_subset_is_the_objective_over_those_rows(loss):
    X, y = labelled()
    objective, rows = tw.objectives.Linear(X, y + 3, loss, l2=0.1, sample_weight=np.full(300, 2.0)), np.arange(5, 50)
    w = np.linspace(-1, 1, objective.n_parameters)
    for whole in (objective, as_function(objective)):
        assert whole.subset(rows).value(w) == pytest.approx(objective.value(w, rows))


@pytest.mark.parametrize(
    "options",
    [
        {"search": "luck"},
        {"space": {"stpe": [1]}},
        {"space": {"step": 0.1}},
        {"trials": 0},
        {"space": {"hold": [None]}},
    ],
)
def test_bad_settings_are_refused(options):
    with pytest.raises(tw.InputError):
        tw.tune(logistic(), "sgd", **options)


def test_a_method_is_known_by_the_helpers_that_it_calls():
    from thalweg.study.fingerprints import described

    def written_with(helper):
        names = {"__name__": "mine", "tw": tw}
        exec(f"def helper(): return {helper}\nclass Mine(tw.methods.SGD):\n def space(self): return helper()", names)
        return described(names["Mine"]())

    assert written_with("1") == written_with("1") != written_with("2")
