import threading

import numpy as np
import pytest
from helpers import as_function, clustered_bits, labelled, logistic
from scipy.optimize import rosen, rosen_der

import thalweg as tw
from thalweg import methods, stopping

SEARCHERS = ["gd", "gd-bolddriver", "cg", "barzilai-borwein", "lbfgs", "newton", "newton-cg", "cd", "cd-newton"]


def rosenbrock(w):
    return rosen(w), rosen_der(w)


@pytest.mark.parametrize("name", SEARCHERS)
def test_backs_out_of_where_the_function_is_infinite(name):
    result = tw.minimize(lambda x: (10 * x[0] - np.log(x[0]) if x[0] > 0 else np.inf, 10 - 1 / x), name, [0.5])
    assert result.success
    assert result.x == pytest.approx([0.1], abs=1e-6)


@pytest.mark.parametrize(("scale", "offset"), [(1, 0), (1, 1e10), (1e-10, 0), (1e10, 0)])
def test_rosenbrock_whatever_its_scale_and_offset(scale, offset):
    result = tw.minimize(lambda w: (scale * rosen(w) + offset, scale * rosen_der(w)), x0=[-1.2, 1])
    assert result.success
    assert result.x == pytest.approx([1, 1], abs=1e-4)


def test_a_wrong_gradient_is_not_a_success():
    result = tw.minimize(lambda w: (rosen(w), -rosen_der(w)), x0=[-1.2, 1])
    assert (result.status, result.success) == ("stalled", False)
    assert "check_gradient" in result.message


def test_lbfgs_crosses_the_opening_plateau_where_a_relative_stop_does_not():
    X = clustered_bits(500, 30)
    objective, independent = tw.objectives.NADE(X, 20), -tw.IndependentBernoulli().fit(X).score(X)
    start = np.random.default_rng(0).uniform(-1, 1, objective.n_parameters) / 3000
    assert tw.minimize(objective, "lbfgs", start, validation=clustered_bits(200, 30, 1)).fun < independent - 3
    early = tw.minimize(objective, "lbfgs", start, stop=[stopping.ValueChange(1e-3)])
    assert (early.status, early.success) == ("stopped", False)


@pytest.mark.parametrize("name", ["auto", "lbfgs", "gd", "svrg"])
def test_float32_stays_float32_and_converges(name):
    result = tw.minimize(logistic(dtype="float32"), name)
    assert (result.x.dtype, result.status) == (np.float32, "converged")


@pytest.mark.parametrize("budget", range(12))
def test_a_budget_that_ends_inside_a_line_search(budget):
    result = tw.minimize(rosenbrock, "lbfgs", [-1.2, 1], max_passes=budget)
    assert (result.status, result.fun, result.n_evaluations) == ("max_passes", rosen(result.x), budget)


def test_a_noisy_loss_keeps_a_good_finite_point():
    rng, seen = np.random.default_rng(0), []
    noisy = lambda w: (w @ w + rng.normal(0, 1e-3), 2 * w + rng.normal(0, 1e-2, 10))  # noqa: E731
    result = tw.minimize(noisy, "lbfgs", np.ones(10), max_passes=5000, callback=lambda at: seen.append(at.record.value))
    assert not result.success
    assert result.fun == min(seen)
    assert result.x @ result.x < 0.02


@pytest.mark.parametrize(
    "method", [methods.GradientDescent(step=50.0), methods.SGD(step=50.0), methods.SGD(step=50.0, batch_size=8)]
)
@pytest.mark.parametrize("loss", ["square", "logistic"])
def test_a_step_that_diverges(method, loss):
    X, y = labelled()
    objective = tw.objectives.Linear(10 * X, y, loss)
    result = tw.minimize(objective, method, max_passes=400)
    assert result.status == "diverged"
    assert result.fun == pytest.approx(objective.value(result.x))
    assert np.isfinite(result.fun)


def test_newton_cg_says_when_it_used_differences():
    assert "differences" in tw.minimize(rosenbrock, "newton-cg", [-1.2, 1]).message
    assert "differences" not in tw.minimize(logistic(), "newton-cg").message


@pytest.mark.parametrize("name", ["gd", "adam"])
def test_early_stopping_returns_the_best_weights_and_counts_misses_in_a_row(name):
    curve, seen = iter([5, 4, 6, 6, 3, 7, 3.5, 8, 0]), []
    result = tw.minimize(
        logistic(), name, validation=lambda w: next(curve), patience=3, callback=lambda at: seen.append(at.x)
    )
    assert (result.status, result.success, result.n_iterations, result.validation) == ("early_stopped", True, 7, 3)
    np.testing.assert_array_equal(result.x, seen[4])
    assert result.fun == pytest.approx(logistic().value(seen[4]))


def test_validation_as_data_or_as_an_objective_has_no_penalty():
    held_out = labelled(seed=1)
    for validation in (held_out, tw.objectives.Linear(*held_out, intercept=True, l2=5.0)):
        result = tw.minimize(logistic(), validation=validation)
        assert result.validation == pytest.approx(tw.objectives.Linear(*held_out, intercept=True).value(result.x))


@pytest.mark.parametrize(
    "rule", [stopping.ValueChange(), stopping.ValidationChange(), stopping.ParameterChange(1e-2), stopping.Target(0.5)]
)
def test_stopping_rules_end_a_run_early(rule):
    free, ruled = (tw.minimize(logistic(), "gd", validation=logistic(), stop=rules) for rules in ([], [rule]))
    assert ruled.status == "stopped"
    assert 0 < ruled.n_iterations < free.n_iterations


def test_max_seconds_stops_a_run():
    assert tw.minimize(logistic(), "sgd", max_seconds=0).status == "max_seconds"


def test_max_passes_stops_within_an_epoch():
    assert tw.minimize(logistic(), "sgd", max_passes=2.5).passes == 2.5


def test_a_callback_may_stop_with_numpys_true():
    assert tw.minimize(logistic(), "sgd", callback=lambda at: np.int64(at.record.iteration) == 3).n_iterations == 3


def test_a_stochastic_method_is_tested_against_a_given_tolerance():
    assert tw.minimize(logistic(), "sgd", tol=0.05).status == "converged"


def test_an_event_interrupts_a_run():
    halt = threading.Event()
    assert tw.minimize(logistic(), "sgd", interrupt=halt, callback=lambda _: halt.set()).status == "interrupted"


@pytest.mark.parametrize("name", ["lbfgs", "minibatch"])
def test_ctrl_c_keeps_the_best_point(name):
    calls, objective = [], logistic()

    def fun(w, rows):
        calls.append(rows)
        if len(calls) == (5 if name == "lbfgs" else 60):
            raise KeyboardInterrupt
        return objective.value_and_grad(w, rows)

    result = tw.minimize(tw.objectives.from_function(fun, np.zeros(6), 300), name)
    assert (result.status, result.success) == ("interrupted", False)
    assert result.fun == pytest.approx(objective.value(result.x))
    assert result.fun < 0.9 * np.log(2)


def test_a_seed_decides_the_run_on_any_number_of_threads():
    objective = tw.objectives.NADE(clustered_bits(2000, 60), 100, n_jobs=3)
    first, again, other = (tw.minimize(objective, "adam", max_passes=2, seed=seed).x for seed in (1, 1, 2))
    np.testing.assert_array_equal(first, again)
    assert not np.array_equal(first, other)
    alone = tw.minimize(tw.objectives.NADE(clustered_bits(2000, 60), 100, n_jobs=1), "adam", max_passes=2, seed=1)
    assert alone.fun == pytest.approx(objective.value(first), rel=1e-3)


def test_a_chain_starts_stochastic_and_finishes_batch():
    chained = tw.minimize(logistic(), methods.Chain("adam", "lbfgs", passes=3))
    by_hand = tw.minimize(logistic(), "lbfgs", tw.minimize(logistic(), "adam", max_passes=3).x)
    assert chained.success
    assert chained.trace[5].value == by_hand.trace[2].value


def test_multistart_chooses_on_validation():
    two_wells = tw.objectives.from_function(
        lambda w: ((w[0] ** 2 - 1) ** 2 + w[0] / 10, 4 * w * (w**2 - 1) + 0.1), [0.5]
    )
    assert tw.multistart(two_wells, starts=8).x[0] < 0
    assert tw.multistart(two_wells, starts=[[-0.9], [0.5]], validation=lambda w: (w[0] - 1) ** 2).x[0] > 0.9


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: tw.minimize(logistic(), "lbgfs"), "Did you mean 'lbfgs'"),
        (lambda: tw.minimize(rosenbrock), "starting point"),
        (lambda: tw.minimize(rosen, x0=[1.0, 2.0]), r"\(value, gradient\)"),
        (lambda: tw.minimize(logistic(), x0=[np.nan] * 6), "finite"),
        (lambda: tw.minimize(logistic(), max_passes=-1), "max_passes"),
        (lambda: tw.minimize(as_function(logistic()), validation=np.eye(3)), "cannot take other data"),
        (lambda: methods.SGD(momentum=1.0), "momentum"),
        (lambda: methods.SGD(batch_size=0), "batch_size"),
        (lambda: tw.minimize(tw.objectives.NADE(np.eye(123), 500), "newton"), r"123,623 parameters.* GB.*newton-cg"),
        (
            lambda: tw.minimize(tw.objectives.NADE(np.zeros((50_000, 784), bool), 500), "sag"),
            r"1,563 gradients.*4\.91 GB",
        ),
    ],
)
def test_refusals_name_the_cause(call, message):
    with pytest.raises(tw.InputError, match=message):
        call()


@pytest.mark.parametrize(("name", "rows", "flip"), [("saga", 50, False), ("lbfgs", 300, True)])
def test_resuming_on_another_objective_is_refused(name, rows, flip):
    (X, y), first = labelled(), tw.minimize(logistic(), name, max_iterations=2)
    with pytest.raises(tw.InputError, match="resume needs"):
        tw.minimize(tw.objectives.Linear(X[:rows], y[:rows] ^ flip, l2=0.02, intercept=True), resume=first)


def test_a_damaged_kernel_in_the_cache_is_compiled_again(python, tmp_path):
    script = "import numpy as np; from thalweg.kernels.algebra import dot; print(dot(np.ones(3), np.ones(3)))"
    python(script, THALWEG_CACHE=str(tmp_path))
    (path,) = (own for own in tmp_path.rglob("*") if own.is_file())
    sound = path.read_bytes()
    path.write_bytes(sound[:500] + bytes(1000) + sound[1500:])
    assert python(script, THALWEG_CACHE=str(tmp_path)) == "3.0\n"
    assert bytes(1000) != path.read_bytes()[500:1500]


def test_a_great_fall_of_the_gradient_is_no_proof_of_a_minimum():
    def wall_and_slope(w):  # the second gradient has the wrong sign, so the run stalls far from any minimum
        return 1e20 * w[0] ** 2 + 4e3 * w[1], np.array([2e20 * w[0], -4e3])

    assert tw.minimize(wall_and_slope, "lbfgs", [1.0, 1.0]).status == "stalled"


def test_a_method_of_ones_own_is_refused_bounds_unless_it_declares_them():
    class Own(tw.methods.GradientDescent):
        pass

    with pytest.raises(tw.InputError, match="Own cannot keep to bounds"):
        tw.minimize(lambda w: (w @ w, 2 * w), Own(), [1.0], bounds=(0.5, 2))


def bowl(w):
    return np.sum((w - 5) ** 2), 2 * (w - 5)


@pytest.mark.parametrize("bounds", [[(0, 1), (2, 10)], ((0, 1), (2, 10)), [[0, 1], [2, 10]], [(0, None), (2, 10)]])
def test_two_bounds_that_may_be_scipys_pairs_are_refused(bounds):
    with pytest.raises(tw.InputError, match="a pair for each parameter"):
        tw.minimize(bowl, x0=[0.5, 3], bounds=bounds)


@pytest.mark.parametrize("bounds", [([0, 1], [2, 10]), np.array([[0, 1], [2, 10]]), ((0, 0), (2, 10))])
def test_two_bounds_that_are_plainly_lower_and_upper_are_taken(bounds):
    np.testing.assert_allclose(tw.minimize(bowl, x0=[0.5, 3], bounds=bounds).x, [2, 5])


@pytest.mark.parametrize("unit", [1, 1e-6, 1e-9])
def test_a_curve_is_fitted_whatever_the_unit_of_its_values(unit):
    times = np.linspace(0, 8, 30)

    def squares(w):
        decay = np.exp(-w[1] * times)
        errors = w[0] * decay - 3 * unit * np.exp(-0.4 * times)
        return errors @ errors, 2 * np.array([errors @ decay, -w[0] * errors @ (times * decay)])

    np.testing.assert_allclose(tw.minimize(squares, x0=[unit, 1]).x, [3 * unit, 0.4], rtol=1e-3)


def test_a_method_without_a_line_search_ends_when_rounding_is_all_that_is_left():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(300, 3)) * [1, 100, 1e4]
    objective = tw.objectives.Linear(X, 1e7 * rng.normal(size=300) + X.sum(axis=1), "square", intercept=True)
    assert tw.minimize(objective, "svrg", max_passes=1000).success


@pytest.mark.parametrize("name", ["lbfgs", "saga"])
def test_a_run_from_an_exact_fit_converges(name):
    X = np.random.default_rng(0).normal(size=(300, 3))
    objective = tw.objectives.Linear(X, X @ [1.0, 2.0, 3.0], "square")
    assert tw.minimize(objective, name, tw.minimize(objective, name).x).success
