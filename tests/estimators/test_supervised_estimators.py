import numpy as np
import pytest
from helpers import labelled
from scipy import sparse
from sklearn.base import clone
from sklearn.datasets import load_breast_cancer, load_diabetes, load_wine
from sklearn.linear_model import Lasso, LogisticRegression, Ridge
from sklearn.svm import LinearSVC
from sklearn.utils.estimator_checks import parametrize_with_checks

import thalweg as tw

ESTIMATORS = [tw.LinearClassifier(), tw.LinearRegressor(), tw.MLPClassifier(hidden=8), tw.MLPRegressor(hidden=8)]


@parametrize_with_checks(ESTIMATORS)
def test_scikit_learns_checks(estimator, check):
    check(estimator)


@pytest.mark.parametrize("load", [load_breast_cancer, load_wine])
def test_logistic_regression_on_raw_units_equals_scikit_learns(load):
    X, y = load(return_X_y=True)
    ours, theirs = (
        tw.LinearClassifier(l2=1 / len(y)).fit(X, y),
        LogisticRegression(solver="newton-cholesky", tol=1e-12).fit(X, y),
    )
    assert ours.report_["status"] == "converged"
    np.testing.assert_allclose(ours.predict_proba(X), theirs.predict_proba(X), atol=1e-4)
    np.testing.assert_allclose(ours.coef_, theirs.coef_, atol=1e-3)


@pytest.mark.parametrize(
    ("ours", "theirs"), [(tw.LinearRegressor(l2=1 / 442), Ridge()), (tw.LinearRegressor(l1=0.3), Lasso(0.3, tol=1e-12))]
)
def test_regression_equals_scikit_learns(ours, theirs):
    X, y = load_diabetes(return_X_y=True)
    np.testing.assert_allclose(ours.fit(X, y).coef_, theirs.fit(X, y).coef_, atol=1e-3)
    assert ours.intercept_ == pytest.approx(theirs.intercept_)


@pytest.mark.parametrize(("loss", "tolerance"), [("squared_hinge", 1e-5), ("hinge", 2e-2)])
def test_support_vector_machines_equal_liblinears(loss, tolerance):
    X, y = labelled()
    y = y + (X[:, 0] > 1) * 2
    theirs = LinearSVC(loss=loss, fit_intercept=False, tol=1e-9, max_iter=10**6, dual=True).fit(X, y)
    np.testing.assert_allclose(
        tw.LinearClassifier(loss=loss, l2=1 / len(y), intercept=False).fit(X, y).coef_, theirs.coef_, atol=tolerance
    )


def test_the_perceptrons_learn_what_a_line_cannot_in_any_units():
    X = np.random.default_rng(0).normal(size=(1500, 2))
    raw, product = X * [1000, 0.01] + [5000, 0], X[:, 0] * X[:, 1]
    for estimator, y in [(tw.MLPClassifier(), product > 0), (tw.MLPRegressor(), 1e4 * product)]:
        assert estimator.set_params(random_state=0).fit(raw[:1200], y[:1200]).score(raw[1200:], y[1200:]) > 0.95


@pytest.mark.parametrize("estimator", ESTIMATORS)
def test_saving_and_loading(estimator, tmp_path):
    X, y = labelled()
    y = np.array(["no", "yes", "maybe"])[y + (X[:, 0] > 1)] if hasattr(estimator, "decision_function") else X[:, 0] + y
    model = clone(estimator).fit(X, y)
    model.save(tmp_path / "m")
    loaded = tw.load(tmp_path / "m")
    assert loaded.get_params() == model.get_params()
    np.testing.assert_array_equal(loaded.predict(X), model.predict(X))
    assert loaded.partial_fit(X, y).score(X, y) > 0.6


@pytest.mark.parametrize("estimator", ESTIMATORS)
@pytest.mark.parametrize("method", [tw.methods.SGD(step=0.02), "adam"])
@pytest.mark.parametrize("storage", [np.asarray, sparse.csr_array])
def test_ten_partial_fits_equal_one_run_of_ten(estimator, method, storage):
    (X, y), online = labelled(), clone(estimator).set_params(method=method, random_state=0)
    whole = clone(online).set_params(max_passes=10).fit(storage(X), y)
    for _ in range(10):
        online.partial_fit(storage(X), y, **({"classes": [0, 1]} if hasattr(estimator, "decision_function") else {}))
    np.testing.assert_array_equal(online.weights_, whole.weights_)


def test_validation_rows_stop_the_fit():
    X, y = labelled(seed=1)
    assert tw.MLPClassifier(random_state=0).fit(*labelled(), X_val=X, y_val=y).report_["status"] == "early_stopped"


@pytest.mark.parametrize(("dtype", "spread", "offset"), [("float64", 1e6, 1.7e9), ("float32", 300, 20240000)])
def test_a_feature_such_as_a_date(dtype, spread, offset):
    X, _ = labelled()
    raw, y = (X * [spread, 1, 1, 1, 1] + [offset, 0, 0, 0, 0]).astype(dtype), X[:, 0] + X[:, 1] / 10
    model = tw.LinearRegressor().fit(raw, y)
    assert model.score(raw, y) > 0.999
    np.testing.assert_allclose(raw @ model.coef_ + model.intercept_, model.predict(raw), atol=1e-6)
    assert tw.LinearClassifier().fit(raw, y > 0).score(raw, y > 0) > 0.97
    result = tw.minimize(tw.objectives.Linear(raw, y, "square", intercept=True))
    assert result.fun < 1e-4 or (dtype == "float32" and not result.success)


@pytest.mark.parametrize("method", ["sgd", "asgd"])
def test_a_stream_of_single_rows_that_starts_with_the_smallest(method):
    X, _ = labelled()
    X, model = X[np.argsort(np.abs(X).sum(axis=1))], tw.LinearRegressor(method=method, random_state=0)
    for row in [*X, *X[::-1]]:
        model.partial_fit([row], [row @ np.arange(5)])
    assert model.score(X, X @ np.arange(5)) > 0.99


def test_a_perceptron_scales_sparse_features_too():
    X, _ = labelled()
    raw = sparse.csr_array(1000 * X)
    assert tw.MLPRegressor(random_state=0).fit(raw, X[:, 0]).score(raw, X[:, 0]) > 0.95


def test_ctrl_c_stops_all_of_a_classifiers_problems(monkeypatch):
    rng, calls = np.random.default_rng(0), []
    X, evaluate = rng.normal(size=(90, 4)), tw.objectives.Linear.loss_and_grad

    def interrupted_once(*arguments):
        calls.append(1)
        if len(calls) == 4:
            raise KeyboardInterrupt
        return evaluate(*arguments)

    monkeypatch.setattr(tw.objectives.Linear, "loss_and_grad", interrupted_once)
    model = tw.LinearClassifier(loss="squared_hinge", method="lbfgs").fit(X, X[:, :3].argmax(axis=1))
    assert model.report_["status"] == "interrupted"
    assert model.coef_.any(axis=1).tolist() == [True, False, False]


@pytest.mark.parametrize("noise", [0.02, 2.0])
def test_a_default_perceptron_nears_the_true_function_whatever_the_noise(noise):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(2400, 8))
    truth = X[:, 0] + np.abs(X[:, 1])
    y = truth + rng.normal(0, noise, 2400)
    predicted = tw.MLPRegressor(random_state=0).fit(X[:400], y[:400]).predict(X[400:])
    assert np.std(predicted - truth[400:]) < 0.03 + 0.4 * noise
