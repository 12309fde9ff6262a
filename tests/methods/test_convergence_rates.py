import numpy as np
import pytest
from helpers import labelled

import thalweg as tw
from thalweg.methods import SGD, schedules


def gaps(objective, method, iterations, seed=0):
    values = []
    tw.minimize(
        objective,
        method,
        max_iterations=iterations,
        seed=seed,
        callback=lambda at: values.append(objective.value(at.x)),
    )
    return np.array(values) - tw.minimize(objective, "newton", tol=1e-12).fun


@pytest.mark.parametrize("name", ["svrg", "saga", "dynamic-sampling"])
def test_linear_convergence(name):
    gap = gaps(tw.objectives.Linear(*labelled(2000, 20), l2=0.01), name, 60)
    epochs = [np.argmax(gap < level) for level in (1e-3, 1e-7, 1e-11)]
    assert 0 < epochs[0] < epochs[1] < epochs[2]
    assert epochs[2] - epochs[1] <= 2 * (epochs[1] - epochs[0])  # at 1 / k it would be 10,000 times


def test_sgd_with_a_one_over_k_step_converges_as_one_over_k():
    objective = tw.objectives.Linear(*labelled(200, 10), l2=0.1)
    method = SGD(step=0.2, schedule=schedules.InverseTime(0.5), order="replacement")
    gap, epochs = (np.mean([gaps(objective, method, 128, seed) for seed in range(12)], axis=0), np.arange(8, 129))
    assert np.polyfit(np.log(epochs), np.log(gap[epochs]), 1)[0] == pytest.approx(-1, abs=0.15)


def test_sqn_beats_sgd_at_a_condition_number_of_ten_thousand():
    rng = np.random.default_rng(0)
    rotation = np.linalg.qr(rng.normal(size=(10, 10)))[0]  # so that rescaling the features does not cure it
    hidden = rng.normal(size=(4000, 10))
    X = hidden * np.geomspace(1, 0.01, 10) @ rotation
    objective = tw.objectives.Linear(X, hidden.sum(axis=1) + 0.1 * rng.normal(size=4000), "square")
    best = tw.minimize(objective, "newton").fun
    rivals = ["sgd", "minibatch", *(SGD(step=step) for step in (0.3, 0.1, 0.03))]
    best_sgd = min(tw.minimize(objective, method, max_passes=50).fun for method in rivals)
    assert np.linalg.cond(X.T @ X) == pytest.approx(1e4, rel=0.2)
    assert tw.minimize(objective, "sqn", max_passes=50).fun - best < (best_sgd - best) / 3


@pytest.mark.parametrize("name", ["svrg", "sag", "saga"])
@pytest.mark.parametrize("loss", ["logistic", "multinomial"])
def test_a_few_long_rows_do_not_set_the_pace(name, loss):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(3000, 10)) * np.exp(rng.normal(size=(3000, 1)))
    y = X @ rng.normal(size=10) / 3 + rng.logistic(size=3000) > 0
    objective = tw.objectives.Linear(X, y, loss, l2=1e-3, intercept=True, sample_weight=rng.random(3000))
    best, result = tw.minimize(objective, "newton", tol=1e-10).fun, tw.minimize(objective, name, max_passes=90)
    assert result.fun - best < 1e-6
    assert result.trace[-2].value == pytest.approx(best, rel=0.1)
