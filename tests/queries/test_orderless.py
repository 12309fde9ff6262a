"""The network for mixed tables, against finite differences, enumeration and distributions that are known."""

import gc
import itertools
import pickle

import numpy as np
import pandas as pd
import polars as pl
import pytest
from helpers import central_differences, relative_error
from scipy import stats

import thalweg as tw


def people(rows, seed=0):
    """Weight is normal given sex and height, with a deviation of 6."""
    rng = np.random.default_rng(seed)
    is_male = rng.random(rows) < 0.5
    height = rng.normal(165 + 13 * is_male, 7).round()
    weight = rng.normal(0.8 * height - 68 + 5 * is_male, 6).round(1)
    mood = np.clip(rng.normal(3 + (weight - 70) / 20, 0.8).round(), 1, 5).astype(int)
    return pd.DataFrame({"sex": np.where(is_male, "m", "f"), "height": height, "weight": weight, "mood": mood})


def expected_weights(frame):
    return 0.8 * frame["height"] - 68 + 5 * (frame["sex"] == "m")


@pytest.fixture(scope="module")
def model():
    return tw.NADE(random_state=0).fit(people(3000))


def quick(frame, **settings):
    return tw.NADE(**{"effort": "quick", "random_state": 0, **settings}).fit(frame)


def test_the_gradient_matches_differences():
    frame = people(40).assign(level=lambda own: np.where(own.height < 165, "<165", own.height))
    frame = frame.mask(np.random.default_rng(0).random(frame.shape) < 0.15)
    weights = np.linspace(0.5, 2, 40)
    objective = tw.objectives.OrderlessNADE(frame, 3, 2, masks=2, dropout=0.2, sample_weight=weights, dtype="float64")
    w = objective.initial_point(0) + 0.1 * np.random.default_rng(1).normal(size=objective.n_parameters)
    assert relative_error(objective.value_and_grad(w)[1], central_differences(objective.value, w)) < 1e-6


@pytest.mark.parametrize("method", ["lbfgs", "adam", "sgd", "newton-cg"])
def test_any_method_trains_the_objective(method):
    objective = tw.objectives.OrderlessNADE(people(200), 8, 1, masks=2)
    assert tw.minimize(objective, method, max_passes=40).fun < objective.value(objective.initial_point(0)) - 0.1


def test_probabilities_sum_to_one_and_samples_follow_them():
    rng = np.random.default_rng(0)
    count = 5 * rng.poisson(3, 600) + rng.integers(5, size=600) * (rng.random(600) < 0.3)  # heaped at fives
    frame = pd.DataFrame({"count": count, "size": np.digitize(count, [8, 20]) + (rng.random(600) < 0.2)})
    frame["tag"] = np.where(rng.random(600) < count / 40, "a", "b")
    fitted = tw.NADE(random_state=0, max_passes=60).fit(frame)
    every = pd.DataFrame(itertools.product(range(-3000, 3000), range(4), "ab"), columns=frame.columns)
    chances = np.exp(fitted.score_samples(every))
    assert (fitted.report_["family"], chances.sum()) == ("orderless", pytest.approx(1, abs=2e-3))
    counts = fitted.sample(20_000, random_state=0).value_counts()
    seen = counts.reindex(pd.MultiIndex.from_frame(every), fill_value=0).to_numpy()
    is_common = (chances > 1e-3) & (every["count"] > 0)  # draws stop at 0, which so takes the chance of less
    expected = chances[is_common] / chances[is_common].sum() * seen[is_common].sum()
    assert stats.chisquare(seen[is_common], expected).pvalue > 1e-4


def test_scores_come_near_the_true_distribution(model):
    new = people(2000, seed=1)
    heights = stats.norm.logpdf(new["height"], 165 + 13 * (new["sex"] == "m"), 7)
    weights = stats.norm.logpdf(new["weight"], expected_weights(new), 6) + np.log(0.1)
    truth = np.mean(np.log(0.5) + heights + weights)
    assert model.score(new.assign(mood=np.nan)) == pytest.approx(truth, abs=0.3)


def test_a_conditional_has_the_true_mean_and_honest_quantiles(model):
    new = people(2000, seed=1)
    found = model.conditional(new.drop(columns="weight").assign(mood=np.nan), "weight")
    assert np.sqrt(np.mean((found["mean"] - expected_weights(new)) ** 2)) < 0.9
    assert new["weight"].between(found["5%"], found["95%"]).mean() == pytest.approx(0.9, abs=0.03)
    chances = model.conditional(new, "sex")
    np.testing.assert_allclose(chances.sum(axis=1), 1)
    assert (new["sex"] == "m")[chances["m"].between(0.6, 0.8)].mean() == pytest.approx(0.7, abs=0.09)


def test_numbers_are_filled_with_expected_values_at_their_precision(model):
    holed = people(500, seed=1).assign(weight=np.nan, mood=np.nan)
    filled, cells = model.impute(holed, return_probabilities=True)
    assert np.abs(filled["weight"] - expected_weights(holed)).mean() < 0.8
    assert (filled["weight"] == filled["weight"].round(1)).all()
    weights = cells[cells["column"] == "weight"].astype({"low": float, "high": float})
    assert (weights["high"] - weights["low"]).mean() == pytest.approx(2 * 1.645 * 6, rel=0.12)
    draws = pd.concat(model.impute(holed, draws=4, random_state=0))
    assert np.std(draws["weight"] - expected_weights(draws)) == pytest.approx(6, rel=0.12)


@pytest.mark.parametrize("kind", [tw.NADE, tw.FVSBN, tw.BernoulliMixture])
def test_given_takes_ranges_and_sets(kind, model):
    fitted = model if kind is tw.NADE else kind(random_state=0).fit(people(3000))
    rows = fitted.sample(2000, given={"height": (176, 190), "mood": [2, 4]}, random_state=0)
    real = people(100_000, seed=1).query("176 <= height <= 190 and mood in (2, 4)")
    assert (rows["height"].between(176, 190).all(), set(rows["mood"])) == (True, {2, 4})
    assert rows["weight"].mean() == pytest.approx(real["weight"].mean(), abs=1.5)
    assert (rows["mood"] == 4).mean() == pytest.approx((real["mood"] == 4).mean(), abs=0.08)
    with pytest.raises(tw.InputError, match="no value"):
        fitted.sample(given={"height": (900, 1000)})


@pytest.mark.parametrize("kind", [lambda: tw.NADE(random_state=0), tw.IndependentBernoulli], ids=["NADE", "bins"])
def test_samples_have_real_tails_and_spikes(kind):
    rng = np.random.default_rng(0)
    age = np.where(rng.random(4000) < 0.1, -999, rng.integers(18, 90, 4000))
    frame = pd.DataFrame({"age": age, "cost": rng.lognormal(3, 1, 4000).round(2)})
    rows = kind().fit(frame).sample(20_000, random_state=0)
    assert (rows["age"] == -999).mean() == pytest.approx(0.1, abs=0.025)
    assert rows["age"].between(-998, 0).mean() < 0.002
    assert rows["cost"].mean() == pytest.approx(frame["cost"].mean(), rel=0.1)
    assert rows["cost"].min() >= 0


def test_a_common_number_comes_back_with_all_its_digits():
    pounds = np.random.default_rng(0).choice([150, 160, 170], 600) + np.arange(600) % 40 * (np.arange(600) < 100)
    frame = pd.DataFrame({"kilograms": pounds / 2.2046226218, "side": np.arange(600) % 2})
    assert quick(frame).sample(500, random_state=0)["kilograms"].isin(frame["kilograms"]).mean() > 0.7


def test_mistakes_rank_first_even_among_the_training_rows():
    frame = people(1500)
    frame.loc[:9, "height"] *= 10
    frame.loc[10:19, "weight"] *= -1
    frame.loc[20, ["height", "weight"]] = 150, 100  # each is usual alone
    ranked = tw.NADE(random_state=0).fit(frame).anomalies(frame, top=21).sort_values("row")
    assert ranked["row"].tolist() == list(range(21))
    assert ranked["column_1"].tolist()[:20] == ["height"] * 10 + ["weight"] * 10


def test_row_weights_count():
    frame = people(1000)
    fitted = tw.NADE(random_state=0).fit(frame, sample_weight=np.where(frame["sex"] == "m", 4.0, 1.0))
    assert (fitted.sample(4000, random_state=0)["sex"] == "m").mean() == pytest.approx(0.8, abs=0.04)


def test_a_category_may_have_thousands_of_values():
    code = np.random.default_rng(0).integers(1100, size=12_000)
    frame = pl.DataFrame({"product": [f"p{number}" for number in code], "price": 10.0 + code % 50})
    fitted = quick(frame, max_passes=2, hidden=16)
    assert fitted.schema_.columns[0].size == len(set(code))
    assert fitted.sample(100)["product"].is_in(frame["product"].implode()).all()


def test_a_saved_model_answers_alike_on_any_number_of_threads(model, tmp_path):
    holed = people(1500, seed=1).mask(np.random.default_rng(0).random((1500, 4)) < 0.2)
    model.save(tmp_path / "m")
    for other in (tw.load(tmp_path / "m").set_params(n_jobs=1), pickle.loads(pickle.dumps(model))):
        np.testing.assert_array_equal(other.score_samples(holed), model.score_samples(holed))
        pd.testing.assert_frame_equal(other.impute(holed), model.impute(holed))
        pd.testing.assert_frame_equal(other.sample(1500, random_state=0), model.sample(1500, random_state=0))


@pytest.mark.parametrize("columns", [["sex", "mood"], ["sex", "height", "weight"]], ids=["bits", "numbers"])
def test_the_validation_score_is_the_score_of_rows_with_holes(columns):
    frame = people(700)[columns].astype({columns[1]: "category"} if len(columns) == 2 else {})
    frame = frame.mask(np.random.default_rng(0).random(frame.shape) < 0.3)
    fitted = tw.NADE(effort="quick", refit=False, random_state=0).fit(frame[:500], X_val=frame[500:])
    assert fitted.report_["validation_log_prob"] == pytest.approx(fitted.score(frame[500:]), abs=1e-4)


def test_settings_are_kept_and_more_rows_can_be_learned():
    fitted = tw.NADE(hidden=12, networks=2, max_passes=1, method="sgd", order="reversed", random_state=0)
    report = fitted.fit(people(500)).report_
    assert (report["method"], [own["hidden"] for own in report["networks"]]) == ("sgd", [12, 12])
    assert fitted.density_.order.tolist() == [3, 2, 1, 0]
    before = fitted.set_params(method="auto").score(people(500, seed=1))
    assert fitted.partial_fit(people(20_000, seed=2)).score(people(500, seed=1)) > before


def test_finished_networks_are_taken_from_the_checkpoint(tmp_path, monkeypatch):
    settings = {"networks": 2, "n_jobs": 1, "max_passes": 30, "checkpoint": tmp_path / "kept"}
    with monkeypatch.context() as patch:
        patch.setattr("thalweg.fitting.checkpoints.Checkpoints.discard", lambda self: self.flush())
        first = tw.NADE(**settings).fit(people(300))
    monkeypatch.setattr("thalweg.fitting.session.minimize", None)  # nothing is left to train
    assert tw.NADE(**settings).fit(people(300)).score(people(50)) == first.score(people(50))


def test_a_cluster_trains_the_same_model(cluster):
    here, there = (quick(people(300), max_passes=20, n_jobs=1, scheduler=own) for own in (None, cluster))
    assert there.score(people(50)) == pytest.approx(here.score(people(50)), abs=1e-4)


def test_a_fit_leaves_no_arrays_for_the_garbage_collector():
    quick(people(100), max_passes=1)
    gc.collect()
    gc.set_debug(gc.DEBUG_SAVEALL)
    try:
        tw.NADE(max_passes=1).fit(people(100))
        tw.NADE(max_passes=1).fit(people(100)[["sex"]].assign(tall=np.arange(100) % 2))
        gc.collect()
        assert not [type(own) for own in gc.garbage if isinstance(own, tw.Objective | tw.Result)]
    finally:
        gc.set_debug(0)
        gc.garbage.clear()


@pytest.fixture
def fitted(command):
    """The command, in a folder with people.csv and its model m."""
    people(600).to_csv("people.csv", index=False)
    assert command("fit", "people.csv", "--effort", "quick", "-o", "m")[0] == 0
    return command


def test_the_command_predicts_a_number(fitted):
    fitted("predict", "m", "people.csv", "--target", "weight", "-o", "weights.csv")
    assert np.corrcoef(pd.read_csv("weights.csv")["prediction"], people(600)["weight"])[0, 1] > 0.8


def test_the_command_predicts_a_category_with_its_probability(fitted):
    assert fitted("predict", "m", "people.csv", "--target", "sex")[1].startswith("prediction,probability\n")


def test_the_command_takes_ranges_and_sets(fitted):
    fitted("sample", "m", "-n", 200, "--given", "height=150..160", "--given", "mood=1,2", "-o", "rows.csv")
    assert len(pd.read_csv("rows.csv").query("150 <= height <= 160 and mood <= 2")) == 200


def test_a_density_needs_a_target_to_predict(fitted):
    status, _, err = fitted("predict", "m", "people.csv")
    assert (status, "--target" in err) == (2, True)


def test_a_terminal_gets_a_table_and_a_pipe_gets_csv(command, monkeypatch):
    people(100).replace("f", "f\x1b[2J").to_csv("people.csv", index=False)
    command("fit", "people.csv", "--max-passes", 1, "-o", "m")
    assert command("sample", "m")[1].startswith("sex,height")
    monkeypatch.setattr("sys.stdout.isatty", lambda: True)
    shown = command("sample", "m", "-n", 300)[1]
    assert ("sex,height" in shown, "\x1b[2J" in shown, "100 more rows" in shown) == (False, False, True)


@pytest.mark.parametrize("size", [1e-12, 1e9, 1e16, 1e25])
def test_unrounded_numbers_of_any_size(size):
    frame = pd.DataFrame({"x": (x := np.random.default_rng(0).normal(size=600)).round(2), "amount": np.exp(x) * size})
    rows = quick(frame.mask(np.eye(600, 2, dtype=bool))).sample(3000, random_state=0)
    np.testing.assert_allclose(
        rows["amount"].quantile([0.1, 0.5, 0.9]), frame["amount"].quantile([0.1, 0.5, 0.9]), 0.25
    )


def test_shares_stay_below_one_and_tiny_numbers_above_zero():
    rng = np.random.default_rng(0)
    rows = quick(pd.DataFrame({"share": rng.random(300), "p": 10 ** -rng.uniform(0, 10, 300)})).sample(
        3000, random_state=0
    )
    assert (rows["share"].max() <= 1, (rows["p"] == 0).mean() < 0.02) == (True, True)


def test_a_code_for_no_answer_stays_out_of_expected_values():
    frame = people(600).assign(height=lambda own: own["height"].where(own.index % 7 > 0, -999))
    assert quick(frame).impute(frame.assign(height=np.nan))["height"].between(140, 205).all()


def test_the_regression_is_the_normal_distributions_and_helps_where_rows_are_few():
    from thalweg.densities.gaussian import Gaussian

    rng = np.random.default_rng(0)
    X = rng.normal(size=(300, 8)) @ rng.normal(size=(8, 24)) + 0.1 * rng.normal(size=(300, 24))
    design = np.column_stack([X[:, 1:], np.ones(300)])
    asked = np.column_stack([np.full(300, np.nan), X[:, 1:]])
    exact = design @ np.linalg.lstsq(design, X[:, 0])[0]
    np.testing.assert_allclose(Gaussian.standard(24).improved(X, 1).filled(asked)[:, 0], exact, atol=0.02)
    holed = np.where(rng.random(X.shape) < 0.15, np.nan, X)
    assert np.std((quick(holed).impute(holed) - X)[np.isnan(holed)]) < 0.25
