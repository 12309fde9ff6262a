import itertools
import pickle
import threading
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from helpers import all_rows, assert_frequencies_match, clustered_bits
from scipy import sparse
from scipy.special import logsumexp
from sklearn.base import clone
from sklearn.exceptions import NotFittedError
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import Binarizer

import thalweg as tw
from thalweg.densities import Mixture
from thalweg.densities.autoregressive import Network
from thalweg.fitting import checkpoints, missing, nade, networks
from thalweg.fitting.efforts import EFFORTS
from thalweg.fitting.mixture import MixtureLikelihood
from thalweg.fitting.session import Session
from thalweg.kernels.nade.layout import Shape
from thalweg.rows.packed import as_bit_rows

NAMES = [f"item {i}" for i in range(10)]
TRAIN, TEST = pd.DataFrame(clustered_bits(600, 10), columns=NAMES), clustered_bits(2000, 10, seed=1)
MODELS = {
    "nade": tw.NADE(random_state=0),
    "fvsbn": tw.FVSBN(random_state=0),
    "mixture": tw.BernoulliMixture(random_state=0),
    "rbm": tw.RBM(hidden=6, max_passes=40, random_state=0),
    "multinomial rbm": tw.RBM(hidden=2, groups="multinomial", states=5, max_passes=40, random_state=0),
    "rbforest": tw.RBM(groups="tree", max_passes=40, random_state=0),
    "independent": tw.IndependentBernoulli(),
}


def quick(**settings):
    return tw.NADE(**{"effort": "quick", "hidden": 8, "random_state": 0, **settings})


@pytest.fixture(scope="module", params=MODELS)
def model(request):
    return clone(MODELS[request.param]).fit(TRAIN)


def test_probabilities_sum_to_one_and_samples_follow_them(model):
    probabilities = np.exp(model.score_samples(all_rows(10)))
    assert probabilities.sum() == pytest.approx(1, abs=1e-5)
    assert_frequencies_match(model.sample(100_000, random_state=0), probabilities)


def test_models_learn_the_clusters(model):
    independent = tw.IndependentBernoulli().fit(TRAIN).score(TEST)
    assert model.score(TEST) > independent + 0.8 or isinstance(model, tw.IndependentBernoulli)


def test_saved_and_pickled_models_are_the_same(model, tmp_path):
    model.save(tmp_path / "m")
    for other in (tw.load(tmp_path / "m"), pickle.loads(pickle.dumps(model))):
        assert (type(other), other.get_params(), other.report_) == (type(model), model.get_params(), model.report_)
        np.testing.assert_array_equal(other.score_samples(TEST), model.score_samples(TEST))
        np.testing.assert_array_equal(other.sample(50, random_state=1), model.sample(50, random_state=1))
        assert not np.array_equal(other.sample(50), other.sample(50))
        assert list(other.feature_names_in_) == NAMES


def test_a_seed_gives_the_same_model(model):
    np.testing.assert_array_equal(clone(model).fit(TRAIN).score_samples(TEST), model.score_samples(TEST))


def test_every_container_scores_alike_and_frames_match_by_name(model):
    expected = model.score_samples(TEST)
    reordered = pd.DataFrame(TEST, columns=NAMES)[NAMES[::-1]]
    for X in (
        reordered,
        reordered.astype({NAMES[0]: bool}),
        reordered.rename(columns=str.upper),
        sparse.coo_array(TEST),
        TEST.astype(bool),
        np.asfortranarray(TEST, float),
        TEST.tolist(),
    ):
        np.testing.assert_array_equal(model.score_samples(X), expected)
    with pytest.raises(tw.InputError, match="lacks the model's column 'item 3'"):
        model.score(reordered.drop(columns="item 3"))
    with pytest.raises(tw.InputError, match="is expecting 10 features"):
        model.score(TEST[:, 1:])


@pytest.mark.parametrize("name", MODELS)
def test_a_one_in_a_column_that_had_none_scores_finitely(name):
    X = np.c_[clustered_bits(100, 3), np.zeros(100)]
    assert -40 < clone(MODELS[name]).fit(X).score([[0, 0, 0, 1]]) < -3


@pytest.mark.parametrize(
    ("X", "message"),
    [
        ([[0, 1], [1, 2]], "2 at row 1, column 1"),
        ([[0, 1], [np.nan, 1]], "nan at row 1, column 0"),
        ([[0, 1], [0.5, 1]], "0.5 at row 1"),
        (np.array([[0, 256]]), "256 at row 0"),
        (pd.DataFrame({"a": [0, 1], "b": [1, "yes"]}), "'yes' at row 1, column 'b'"),
        (pd.DataFrame({"a": pd.array([0, None], "Int8"), "b": [True, False]}), "row 1, column 'a'"),
        ([[0, 1], [1]], "different lengths"),
        (np.empty((0, 3)), "at least one row"),
        ([0, 1], "table"),
    ],
)
def test_an_objective_locates_cells_that_are_not_bits(X, message):
    with pytest.raises(tw.InputError, match=message):
        tw.objectives.NADE(X, 2)


@pytest.mark.parametrize(
    ("X", "message"),
    [
        ([[0, 1, 1], [1, 2, 0]], "row 2, column 'x1': 2 is not 0 or 1"),
        ([[0, 1, 1], [1]], "different lengths"),
        ([0, 1, 1], "table"),
    ],
)
def test_a_model_of_bits_refuses_other_arrays(X, message):
    with pytest.raises(tw.InputError, match=message):
        tw.IndependentBernoulli().fit(np.eye(3)).score(X)


@pytest.mark.parametrize(
    "settings",
    [
        {"hidden": 0},
        {"hidden": 10**9},
        {"effort": "max"},
        {"order": [0, 0]},
        {"order": "best"},
        {"l1": -1},
        {"device": "tpu"},
        {"n_jobs": 0},
        {"dtype": "int8"},
        {"method": "x"},
    ],
)
def test_bad_settings_are_refused(settings):
    with pytest.raises(tw.InputError):
        quick(**settings).fit(TRAIN)


def test_pipelines_and_grid_search():
    with pytest.raises(NotFittedError):
        quick().score(TEST)
    search = GridSearchCV(
        make_pipeline(Binarizer(threshold=2), quick(direct=False)), {"nade__max_passes": [1, 60]}, cv=2
    )
    assert search.fit(TRAIN * 5).best_params_ == {"nade__max_passes": 60}


def test_settings_that_the_user_gives_are_kept_and_the_rest_reported():
    model = tw.NADE(hidden=70, l1=1e-3, order=[2, 0, 1], networks=2, direct=False, refit=False, random_state=0).fit(
        TEST[:300, :3]
    )
    assert [(n["hidden"], n["direct"], n["order"]) for n in model.report_["networks"]] == [(70, 0, "given")] * 2
    assert model.report_["networks"][0]["l1"] == pytest.approx(1e-3)
    assert not model.report_["trained_on_validation_rows"]
    assert_frequencies_match(model.sample(50_000, random_state=0), np.exp(model.score_samples(all_rows(3))))


def test_the_reported_validation_score_is_that_of_the_model_before_its_refit():
    assert quick().fit(TRAIN, X_val=TEST).report_["validation_log_prob"] == pytest.approx(
        quick(refit=False).fit(TRAIN, X_val=TEST).score(TEST)
    )


@pytest.mark.parametrize(
    "method",
    ["lbfgs", "sgd", "cd-newton", tw.methods.SGD(step=0.3, batch_size=16, schedule=tw.methods.schedules.Cosine(90))],
)
def test_any_method_and_its_settings_survive_saving(method, tmp_path):
    model = quick(method=method).fit(TRAIN)
    model.save(tmp_path / "m")
    assert tw.load(tmp_path / "m").method == method
    assert model.score(TEST) > tw.IndependentBernoulli().fit(TRAIN).score(TEST) + 0.8


def test_ten_partial_fits_equal_one_run_of_ten():
    method, model = tw.methods.Adam(step=0.01), quick(method=tw.methods.Adam(step=0.01), direct=False)
    for _ in range(10):
        model.partial_fit(TRAIN)
    np.testing.assert_array_equal(
        model.density_.networks[0].w, tw.minimize(tw.objectives.NADE(TRAIN, 8), method, max_passes=10).x
    )


def test_partial_fit_learns_from_a_stream_and_carries_on_from_a_fit():
    streamed, fitted = quick(), quick(max_passes=1, refit=False).fit(TRAIN)
    before = fitted.score(TEST)
    for seed in range(2, 40):
        for model in (streamed, fitted):
            model.partial_fit(clustered_bits(100 + seed, 10, seed))
    assert min(streamed.score(TEST), fitted.score(TEST)) > before + 0.5


AWKWARD = {
    "30 rows": lambda rng, n: clustered_bits(min(n, 30) if n < 1000 else n, 20, rng.integers(99)),
    "one column": lambda rng, n: rng.random((n, 1)) < 0.3,
    "constant and duplicate columns": lambda rng, n: np.c_[
        np.zeros(n), np.ones(n), np.repeat(rng.random((n, 2)) < 0.5, 3, axis=1)
    ],
    "noise": lambda rng, n: rng.random((n, 40)) < 0.5,
    "rare ones": lambda rng, n: rng.random((n, 100)) < 0.001,
}


@pytest.mark.parametrize("kind", AWKWARD)
def test_the_default_is_not_worse_than_the_baselines_on_awkward_tables(kind):
    rng = np.random.default_rng(0)
    train, test = AWKWARD[kind](rng, 500), AWKWARD[kind](rng, 5000)
    ours, *baselines = (clone(MODELS[name]).fit(train).score(test) for name in ("nade", "fvsbn", "independent"))
    assert ours > max(baselines) - max(0.02, 0.01 * abs(max(baselines)))


def test_a_wide_table_has_few_direct_weights_and_does_not_overfit():
    rng = np.random.default_rng(0)
    train, test = np.split(rng.random((500, 5000)) < rng.random(5000) / 4, [200])
    model = tw.NADE(effort="quick", random_state=0).fit(train)
    assert model.density_.networks[0].shape.direct * 5000 <= 2_000_000
    assert model.score(test) > 1.002 * tw.IndependentBernoulli().fit(train).score(test)


def test_a_single_row_fits():
    assert tw.NADE(random_state=0).fit([[0, 1, 1]]).score([[0, 1, 1]]) > np.log(1 / 8)


def test_a_fit_that_died_resumes_from_its_checkpoints(tmp_path, monkeypatch):
    monkeypatch.setattr(checkpoints, "SECONDS_BETWEEN_SAVES", 0)
    model, runs, real = (tw.NADE(checkpoint=tmp_path / "kept", n_jobs=1, random_state=0), [], networks.Session.minimize)

    def counted(*arguments, **options):
        runs.append(arguments)
        if len(runs) == fatal:
            raise SystemError
        return real(*arguments, **options)

    monkeypatch.setattr(networks.Session, "minimize", counted)
    fatal = 0
    expected, total = clone(model).fit(TRAIN).score_samples(TEST), len(runs)
    assert not (tmp_path / "kept").exists()
    fatal = total + 12
    with pytest.raises(SystemError):
        clone(model).fit(TRAIN)
    runs.clear()
    fatal = 0
    np.testing.assert_array_equal(clone(model).fit(TRAIN).score_samples(TEST), expected)
    assert len(runs) <= total - 11


def test_a_time_limit_ends_the_search_with_a_working_model():
    model = tw.NADE(effort="thorough", hidden=90, patience=np.int64(3), max_seconds=1e-3).fit(TRAIN)
    assert model.report_["networks"][0]["hidden"] == 90
    assert model.report_["status"] == "max_seconds"
    assert np.exp(model.score_samples(all_rows(10))).sum() == pytest.approx(1, abs=1e-5)


def test_two_threads_fit_at_once():
    X, scores = clustered_bits(2000, 60), []
    fit = lambda: scores.append(quick(hidden=64, max_passes=5, n_jobs=3).fit(X).score(X))  # noqa: E731
    threads = [threading.Thread(target=fit) for _ in range(2)]
    for action in (threading.Thread.start, threading.Thread.join):
        for thread in threads:
            action(thread)
    fit()
    assert scores == [scores[0]] * 3


def test_an_em_step_matches_the_formula():
    X = clustered_bits(300, 70)
    objective = MixtureLikelihood(as_bit_rows(X), 37, prior=0.5, threads=2)
    start = objective.density(objective.initial_point(0))
    joint = X @ np.log(start.means) + (1 - X) @ np.log1p(-start.means) + np.log(start.shares)
    responsibilities = np.exp(joint - logsumexp(joint, axis=1, keepdims=True))
    means = (X.T @ responsibilities + 0.5 * ((X.sum(0) + 1) / 302)[:, None]) / (responsibilities.sum(0) + 0.5)
    loss, w = objective.em_step(objective.initial_point(0))
    assert loss == pytest.approx(-logsumexp(joint, axis=1).mean(), rel=1e-6)
    np.testing.assert_allclose(objective.density(w).means, means, atol=1e-5)
    np.testing.assert_allclose(
        Mixture(start.means, start.shares).log_prob(as_bit_rows(X), 1), logsumexp(joint, axis=1), rtol=1e-12
    )


def test_a_refit_that_does_harm_is_undone():
    rows = as_bit_rows(TRAIN)
    trainer = networks.Trainer(rows[:500], rows[500:], Session(1), 0, "float32", None, None)
    trained = trainer.fit(networks.Hyperparameters(8, 0, 0.0, 0.0, 0.0, 0.02, "file", 20.0), 1)
    reckless = replace(trained, settings=replace(trained.settings, step=200.0))
    assert trainer.refit(reckless, 1) is trained.network
    assert trainer.refit(trained, 1) is not trained.network


def test_partial_fit_with_another_method_goes_on_from_the_weights():
    model = quick(direct=False).partial_fit(TRAIN)
    start = model.density_.networks[0].w.copy()
    expected = tw.minimize(tw.objectives.NADE(TRAIN, 8), "sgd", start, max_iterations=1).x
    np.testing.assert_array_equal(model.set_params(method="sgd").partial_fit(TRAIN).density_.networks[0].w, expected)


def test_only_a_thorough_fit_learns_rows_by_heart_and_only_if_new_rows_repeat_them(monkeypatch):
    monkeypatch.setitem(EFFORTS, "thorough", EFFORTS["thorough"]._replace(networks=4, rounds=1, most_hidden=128))
    rng = np.random.default_rng(0)
    fresh, stock = rng.random((2, 1600, 24)) < 0.5
    repeating = np.where(rng.random((1600, 1)) < 0.3, stock[rng.integers(150, size=1600)], fresh)

    def fit(X, effort):
        model = tw.NADE(effort=effort, random_state=0).fit(X[:1000], X_val=X[1000:1300])
        return any(network["memorises"] for network in model.report_["networks"]), model.score(X[1300:])

    thorough, default = fit(repeating, "thorough"), fit(repeating, "default")
    assert (thorough[0], default[0], fit(fresh, "thorough")[0]) == (True, False, False)
    assert thorough[1] > default[1] + 0.2


def test_ctrl_c_while_missing_cells_are_drawn_still_gives_a_model(monkeypatch):
    def interrupted(*arguments, **options):
        raise KeyboardInterrupt

    monkeypatch.setattr(missing, "posterior_draws", interrupted)
    holed = np.where(np.random.default_rng(0).random(TRAIN.shape) < 0.1, np.nan, TRAIN)
    model = tw.NADE(random_state=0).fit(holed)
    assert model.report_["status"] == "interrupted"
    assert model.score(TEST) > tw.IndependentBernoulli().fit(TRAIN).score(TEST) - 0.5


def test_averaged_replicas_are_one_network_with_the_mean_of_their_logits():
    rng, shape = np.random.default_rng(0), Shape(6, 3, 2)
    replicas = [Network(shape, rng.normal(size=shape.size), np.arange(6), np.zeros(6, bool)) for _ in range(3)]
    every = as_bit_rows(np.array(list(itertools.product([0, 1], repeat=6))))

    def last_logits(network):
        return np.diff(network.log_prob(every, 1).reshape(-1, 2))

    np.testing.assert_allclose(
        last_logits(Network.averaging(replicas)), np.mean([*map(last_logits, replicas)], 0), atol=1e-9
    )


def test_a_thorough_fit_averages_replicas_unless_the_size_is_given(monkeypatch):
    monkeypatch.setitem(EFFORTS, "thorough", EFFORTS["thorough"]._replace(networks=6, rounds=1, most_hidden=64))
    monkeypatch.setattr(nade, "pruned", lambda networks, most: networks)
    for hidden, sizes in [(None, {0, 64, 128}), (64, {64})]:
        model = tw.NADE(effort="thorough", hidden=hidden, max_passes=5, random_state=0).fit(TRAIN)
        assert {network.shape.hidden for network in model.density_.networks} == sizes
        assert model.score(TEST) > tw.IndependentBernoulli().fit(TRAIN).score(TEST) + 1
