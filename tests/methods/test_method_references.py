"""Each update rule against PyTorch, SciPy, scikit-learn or a slow loop written from the paper's formula."""

import itertools

import numpy as np
import pytest
from helpers import as_function, clustered_bits, labelled, logistic
from scipy import sparse, stats
from sklearn.linear_model import LogisticRegression

import thalweg as tw
from thalweg import methods
from thalweg.core.problem import Meter, Problem
from thalweg.methods import schedules


def iterates(objective, method, count, x0=None):
    seen = []
    tw.minimize(objective, method, x0, max_iterations=count, tol=0, callback=lambda at: seen.append(at.x))
    return np.array(seen)


def gradient_of(objective):
    return lambda w, rows=None: objective.value_and_grad(w, rows)[1]


def batches(size, epochs, n=300):
    return [np.arange(start, min(n, start + size)) for _ in range(epochs) for start in range(0, n, size)]


@pytest.mark.parametrize(
    ("method", "size", "name", "options"),
    [
        (methods.SGD(step=0.05, order="given"), 1, "SGD", {"lr": 0.05}),
        (methods.SGD(step=0.01, momentum=0.9, order="given"), 1, "SGD", {"lr": 0.01, "momentum": 0.9}),
        (methods.SGD(step=0.1, momentum=0.5, batch_size=32, order="given"), 32, "SGD", {"lr": 0.1, "momentum": 0.5}),
        (methods.Adam(step=0.01, batch_size=32, order="given"), 32, "Adam", {"lr": 0.01}),
        (
            methods.Adam(step=0.01, weight_decay=0.1, batch_size=32, order="given"),
            32,
            "AdamW",
            {"lr": 0.01, "weight_decay": 0.1},
        ),
        (methods.GradientDescent(step=0.3), 300, "SGD", {"lr": 0.3}),
        (methods.GradientDescent(step=0.3, momentum=0.8), 300, "SGD", {"lr": 0.3, "momentum": 0.8}),
        (methods.Rprop(step=0.2, smallest=1e-6), 300, "Rprop", {"lr": 0.2}),
    ],
)
@pytest.mark.parametrize("make", [logistic, lambda: tw.objectives.NADE(clustered_bits(300, 8), 40, "float64")])
def test_rules_match_pytorch(method, size, name, options, make):
    torch = pytest.importorskip("torch")
    objective, epochs = make(), 8 if size == 300 else 2
    w = torch.tensor(objective.initial_point(0) + 0.01)
    found, optimiser = (iterates(objective, method, epochs, w.numpy())[-1], getattr(torch.optim, name)([w], **options))
    for rows in batches(size, epochs):
        w.grad = torch.tensor(gradient_of(objective)(w.numpy(), rows))
        optimiser.step()
    np.testing.assert_allclose(found, w.numpy(), atol=1e-7)


@pytest.mark.parametrize("kind", [methods.MeanGradientSGD, methods.MeanUpdateSGD])
def test_the_thesis_means(kind):
    objective, w, history = logistic(), np.zeros(6), []
    for t, rows in enumerate(batches(1, 2)):
        step = 0.05 * 150 / max(150, t)
        history.append(gradient_of(objective)(w, rows) * (step if kind is methods.MeanUpdateSGD else 1))
        w = w - np.mean(history, axis=0) * (1 if kind is methods.MeanUpdateSGD else step)
    method = kind(step=0.05, schedule=schedules.HoldThenDecay(0.5), order="given")
    np.testing.assert_allclose(iterates(objective, method, 2)[-1], w, atol=1e-10)


def sparse_problem(loss):
    X, y = labelled()
    y = y + (X[:, 0] > 1) * (loss == "multinomial")
    return tw.objectives.Linear(sparse.csr_array(X * (X > 0)), y, loss, l2=0.2, intercept=True, n_jobs=1)


@pytest.mark.parametrize("loss", ["logistic", "multinomial"])
@pytest.mark.parametrize("wrap", [lambda objective: objective, as_function])
def test_asgd_is_the_mean_of_the_iterates_after_the_burn_in(loss, wrap):
    objective = sparse_problem(loss)
    path = [objective.initial_point()]
    for rows in batches(1, 3):
        path.append(path[-1] - 0.1 * gradient_of(objective)(path[-1], rows))
    method = methods.AveragedSGD(step=0.1, order="given", burn_in=0.5, forgetting=0)
    np.testing.assert_allclose(iterates(wrap(objective), method, 3)[-1], np.mean(path[151:], axis=0), atol=1e-10)


@pytest.mark.parametrize("loss", ["logistic", "multinomial"])
@pytest.mark.parametrize("wrap", [lambda objective: objective, as_function])
def test_svrg(loss, wrap):
    objective = sparse_problem(loss)
    gradient, w = gradient_of(objective), objective.initial_point()
    for _ in range(2):
        anchor, full = w, gradient(w)
        for rows in batches(1, 1):
            w = w - 0.1 * (gradient(w, rows) - gradient(anchor, rows) + full)
    np.testing.assert_allclose(
        iterates(wrap(objective), methods.SVRG(step=0.1, batch_size=1, order="given"), 2)[-1], w, atol=1e-10
    )


@pytest.mark.parametrize("kind", [methods.SAG, methods.SAGA])
@pytest.mark.parametrize("compact", [True, False])
def test_sag_and_saga(kind, compact):
    objective, method = sparse_problem("multinomial"), kind(step=0.05, batch_size=1)
    problem = Problem(objective, Meter(), seed=0)
    w, table = objective.initial_point(), np.zeros((300, objective.n_parameters))
    for t, row in enumerate(method.row_order(problem, method.start(problem, w.copy())), 1):
        l2 = objective.penalty.add_l2(w, np.zeros_like(w))  # a linear model keeps it out of the table
        new, exact = gradient_of(objective)(w, [row]) - l2 * compact, l2 * compact
        corrected, table[row] = new - table[row] + table.mean(axis=0), new
        w = w - 0.05 * (exact + (corrected if kind is methods.SAGA else table.mean(axis=0) / (1 - (299 / 300) ** t)))
    np.testing.assert_allclose(iterates(objective if compact else as_function(objective), method, 1)[-1], w, atol=1e-10)


def test_bold_driver_undoes_a_rise():
    objective, w, step, path = logistic(), np.zeros(6), 20.0, []
    while len(path) < 10:
        trial = w - step * gradient_of(objective)(w)
        if objective.value(trial) < objective.value(w):
            w, step = trial, step * 1.3
            path.append(w)
        else:
            step /= 2
    np.testing.assert_allclose(iterates(objective, methods.BoldDriver(step=20.0, grow=1.3), 10)[1:], path, atol=1e-12)


def test_minibatch_bold_driver_adapts_once_an_epoch():
    objective, w, step, last = logistic(l2=0.0), np.zeros(6), 4.0, None
    for _ in range(8):
        losses = []
        for rows in batches(30, 1):
            value, gradient = objective.value_and_grad(w, rows)
            w, losses = w - step * gradient, [*losses, value]
        step, last = step * (1 if last is None else 1.5 if np.mean(losses) < last else 0.6), np.mean(losses)
    method = methods.MinibatchBoldDriver(step=4.0, grow=1.5, batch_size=30, order="given")
    np.testing.assert_allclose(iterates(objective, method, 8)[-1], w, atol=1e-9)


def test_barzilai_borwein_steps_by_the_secant():
    objective = logistic()
    path = iterates(objective, "barzilai-borwein", 4)
    gradients = np.array([gradient_of(objective)(w) for w in path])
    for k in (1, 2, 3):
        s, y = path[k] - path[k - 1], gradients[k] - gradients[k - 1]
        np.testing.assert_allclose(path[k + 1], path[k] - s @ s / (s @ y) * gradients[k], atol=1e-12)


def cosine(a, b):
    return a @ b / np.linalg.norm(a) / np.linalg.norm(b)


def test_conjugate_gradient_directions_are_polak_and_ribiere():
    objective = logistic()
    path, direction, old = iterates(objective, "cg", 5), 0, None
    for w, after in itertools.pairwise(path):
        g = gradient_of(objective)(w)
        direction = -g + (0 if old is None else max(0, g @ (g - old) / (old @ old))) * direction
        direction, old = direction if direction @ g < 0 else -g, g
        assert cosine(after - w, direction) == pytest.approx(1, abs=1e-10)


@pytest.mark.parametrize("threads", [1, 3])
def test_lbfgs_directions_are_those_of_scipys_inverse_hessian_and_steps_meet_wolfe(threads):
    from scipy.optimize import LbfgsInvHessProduct

    scales = np.geomspace(1, 100, 200_000)
    objective = tw.objectives.from_function(lambda w: (scales @ np.cosh(w), scales * np.sinh(w)), np.ones(200_000))
    objective.threads = threads
    path = iterates(objective, methods.LBFGS(memory=4), 8)
    gradients = np.array([gradient_of(objective)(w) for w in path])
    for k in range(1, 8):
        s = np.diff(path[: k + 1], axis=0)[-4:]
        y = np.diff(gradients[: k + 1], axis=0)[-4:]
        step = path[k + 1] - path[k]
        inverse = LbfgsInvHessProduct(s, y * (s[-1] @ y[-1]) / (y[-1] @ y[-1]))
        assert cosine(step, -inverse.matvec(gradients[k])) == pytest.approx(1, abs=1e-9)
        assert abs(gradients[k + 1] @ step) <= 0.9 * abs(gradients[k] @ step)


def test_newton_solves_with_the_hessian_and_newton_cg_approaches_it():
    (X, y), objective = labelled(), logistic(intercept=False)
    step = np.linalg.solve(X.T @ X / 4 / 300 + 0.02 * np.eye(5), X.T @ (y - 0.5) / 300)
    np.testing.assert_allclose(iterates(objective, methods.Newton(step=1.0), 1)[-1], step, atol=1e-10)
    damped = np.linalg.solve(X.T @ X / 4 / 300 + 0.52 * np.eye(5), X.T @ (y - 0.5) / 300)
    np.testing.assert_allclose(iterates(objective, methods.HessianFree(damping=0.5), 1)[-1], damped, atol=1e-3)
    g = X.T @ (0.5 - y) / 300  # a single step of conjugate gradients goes to the minimum along the scaled gradient
    hessian = X.T @ X / 4 / 300 + 0.02 * np.eye(5)
    scaled = g / np.diag(hessian)
    cauchy = -scaled * (g @ scaled) / (scaled @ hessian @ scaled)
    np.testing.assert_allclose(iterates(objective, methods.NewtonCG(sample=1.0, cg_steps=1), 1)[-1], cauchy, atol=1e-12)


@pytest.mark.parametrize("make", [logistic, lambda: tw.objectives.NADE(clustered_bits(50, 4), 2, "float64", direct=2)])
def test_cached_coordinate_descent_equals_a_full_gradient_per_coordinate(make):
    objective = make()
    w = objective.initial_point(0) + 0.3
    found = iterates(objective, methods.CoordinateDescent(step=0.5), 1, w)[-1]
    runs = [cached.groups for cached in objective.coordinate_groups(w, np.arange)]
    order = [
        start + stride * i for run in runs for _, start, size, stride, _ in zip(*run, strict=True) for i in range(size)
    ]
    assert sorted(order) == list(range(len(w)))
    for i in order:
        w[i] -= 0.5 * gradient_of(objective)(w)[i]
    np.testing.assert_allclose(found, w, atol=1e-12)


def test_coordinate_newton():
    objective, w = logistic(), np.zeros(6)
    for i in range(6):
        curvature = objective.hessian(w, None)[i, i] + 0.02 * (i < 5)
        w[i] -= gradient_of(objective)(w)[i] / (curvature + 1e-4)
    np.testing.assert_allclose(iterates(objective, "cd-newton", 1)[-1], w, atol=1e-12)


def test_a_coordinate_sweep_of_nade_costs_a_few_passes():
    objective = tw.objectives.NADE(clustered_bits(100, 20), 10)
    assert tw.minimize(objective, "cd-newton", max_iterations=1).passes < objective.n_parameters / 20


def test_block_cd_moves_a_block_along_its_gradient():
    objective = tw.objectives.from_function(lambda w: (w**2 @ [1, 2, 3, 4], 2 * w * [1, 2, 3, 4]), np.ones(4))
    # Halving from 1, these are the first steps that bring a quarter of the fall that the slope promises.
    expected = 1 - np.array([2 / 4, 4 / 4, 6 / 8, 8 / 8])
    np.testing.assert_allclose(iterates(objective, methods.BlockCoordinateDescent(blocks=2), 1)[-1], expected)


def first_steps(objective, method, count):
    problem = Problem(objective, Meter(), seed=0)
    state = method.start(problem, objective.initial_point(0))
    for _ in range(count):
        method.take_step(problem, state)
        state.steps += 1
    return problem, state


def row_gradients(objective, w, rows):
    return np.array([gradient_of(objective)(w, [row]) for row in rows])


def test_dibgd_moves_only_coordinates_that_pass_the_sign_test():
    objective = logistic()
    _, state = first_steps(objective, methods.DIBGD(step=0.5, epsilon=0.05, first_batch=60), 1)
    gradients = row_gradients(objective, np.zeros(6), state.memory.order[:60])
    passing = stats.norm.cdf(-np.abs(gradients.mean(axis=0)) / stats.sem(gradients)) < 0.05
    assert 0 < passing.sum() < 6
    np.testing.assert_allclose(state.x, -0.5 * gradients.mean(axis=0) * passing, atol=1e-12)


def test_dibgd_grows_its_batch_on_nade_and_can_stop_by_its_test():
    objective = tw.objectives.NADE(clustered_bits(1000, 16), 8)
    result = tw.minimize(objective, methods.DIBGD(statistical_stop=True), max_passes=3000)
    assert (result.state.state.memory.size, result.status) == (1000, "stopped")


def test_dynamic_sampling_sizes_its_sample_by_the_norm_test():
    objective = logistic()
    problem, state = first_steps(objective, methods.DynamicSampling(theta=0.3), 1)
    gradients = row_gradients(objective, np.zeros(6), problem.sample(32, problem.rng(0)).rows)
    wanted = gradients.var(axis=0, ddof=1).sum() / (0.09 * np.sum(gradients.mean(axis=0) ** 2))
    assert 32 < state.memory.size == pytest.approx(wanted)


@pytest.mark.parametrize("direction", [methods.GradientDescent(), methods.Rprop(), methods.LBFGS(), methods.NewtonCG()])
@pytest.mark.parametrize("test", ["norm", "geometric"])
def test_dynamic_sampling_takes_any_direction(direction, test):
    result = tw.minimize(logistic(), methods.DynamicSampling(direction=direction, test=test))
    assert result.success
    assert result.fun == pytest.approx(tw.minimize(logistic()).fun, abs=1e-10)


def bfgs_inverse(pairs):
    inverse = np.eye(6) * (pairs[-1][0] @ pairs[-1][1]) / (pairs[-1][1] @ pairs[-1][1])
    for s, y in pairs:
        left = np.eye(6) - np.outer(s, y) / (s @ y)
        inverse = left @ inverse @ left.T + np.outer(s, s) / (s @ y)
    return inverse


def test_sqn():
    objective, w, path, means, pairs = logistic(), np.zeros(6), [], [], []
    problem, state = first_steps(objective, methods.SQN(batch_size=20, interval=3, hold=8), 14)
    for k in range(1, 15):
        g = gradient_of(objective)(w, problem.stream(20 * (k - 1), 20))
        w = w - (0.1 * min(1, 8 / k) * bfgs_inverse(pairs) @ g if pairs else g / objective.smoothness(20))
        path.append(w)
        if k % 3 == 0:
            means.append(np.mean(path[-3:], axis=0))
            hessian = (
                objective.hessian(means[-1], None)
                + np.diag([0.02] * 5 + [0])
                + 1e-4 * objective.smoothness(20) * np.eye(6)
            )
            pairs += [(s, hessian @ s) for s in np.diff(means[-2:], axis=0)]
    np.testing.assert_allclose(state.x, w, atol=1e-10)


def test_multibatch_lbfgs_takes_its_pairs_on_the_overlap():
    objective, method = logistic(), methods.MultiBatchLBFGS(batch_size=120, step=0.3)
    (problem, first), (_, second) = first_steps(objective, method, 1), first_steps(objective, method, 2)
    gradient, overlap = gradient_of(objective), problem.stream(90, 30)
    damping = 1e-4 * objective.smoothness(120) * first.x
    inverse = bfgs_inverse([(first.x, gradient(first.x, overlap) - gradient(np.zeros(6), overlap) + damping)])
    np.testing.assert_allclose(
        second.x, first.x - 0.3 * inverse @ gradient(first.x, problem.stream(90, 120)), atol=1e-12
    )


def test_sgd_qn():
    objective, w, before, gains = logistic(), np.zeros(6), None, np.full(6, 0.5)
    method = methods.SGDQN(step=0.5, batch_size=10, skip=4, floor=0.002, order="given")
    for k in range(30):
        g = gradient_of(objective)(w, rows := np.arange(10 * k, 10 * k + 10))
        if k % 4 == 3:
            gains = gains / (
                1 + 4 * gains * np.clip((g - gradient_of(objective)(before, rows)) / (w - before), 0.002, 0.2)
            )
        before, w = w, w - gains * g
    for own in (objective, as_function(objective)):
        np.testing.assert_allclose(tw.minimize(own, method, max_iterations=1).x, w, atol=1e-10)


def test_vsgd_on_a_noisy_parabola_of_known_curvature():
    centres, curvature = np.random.default_rng(0).normal(3, 1, (300, 2)), np.array([0.5, 8.0])

    def fun(w, rows):
        return (np.mean((w - centres[rows]) ** 2 @ curvature) / 2, curvature * (w - centres[rows].mean(0)))

    objective, w, mean, square, span = (tw.objectives.from_function(fun, np.zeros(2), 300), np.zeros(2), 0, 0, 1)
    problem, state = first_steps(objective, methods.VSGD(batch_size=5), 40)
    for k in range(40):
        g = fun(w, problem.stream(5 * k, 5))[1]
        mean, square = mean + (g - mean) / span, square + (g**2 - square) / span
        signal = mean**2 / square * (k >= 5)
        w, span = w - signal / curvature * g, np.maximum(2, (1 - signal) * span + 1)
    np.testing.assert_allclose(state.x, w, atol=1e-5)


@pytest.mark.parametrize(
    "make", [lambda: sparse_problem("logistic"), lambda: tw.objectives.NADE(clustered_bits(99, 9), 5, n_jobs=1)]
)
def test_hogwild_on_one_thread_is_sgd(make):
    np.testing.assert_array_equal(iterates(make(), "hogwild", 3), iterates(make(), "sgd", 3))


@pytest.mark.parametrize("l2", [0.0, 0.01])
def test_hogwild_on_threads_gets_as_far_as_sgd(l2):
    for objective in (logistic(l2=l2, n_jobs=3), tw.objectives.NADE(clustered_bits(500, 9), 5, l2=l2, n_jobs=3)):
        racing, serial = (
            tw.minimize(objective, own, max_passes=60).fun for own in (methods.Hogwild(racing=True), "sgd")
        )
        assert racing == pytest.approx(serial, rel=0.02)


@pytest.mark.parametrize(("features", "racers"), [(50, 1), (2_000_000, 2)])
def test_hogwild_races_only_where_rows_seldom_share_features(features, racers):
    rng = np.random.default_rng(0)
    cells = (np.ones(40_000), (np.arange(40_000) // 20, rng.integers(features, size=40_000)))
    objective = tw.objectives.Linear(sparse.csr_array(cells, (2000, features)), np.arange(2000) % 2, n_jobs=2)
    assert methods.Hogwild().racers(objective) == racers


def test_owlqn_has_liblinears_optimum_and_its_zeros():
    X, y = labelled(400, 30)
    peer = LogisticRegression(l1_ratio=1, C=0.08, solver="liblinear", fit_intercept=False, tol=1e-10, max_iter=10_000)
    if "penalty" in peer.get_params() and peer.penalty == "l2":  # how older releases ask for L1
        peer.set_params(penalty="l1", l1_ratio=None)
    expected, found = (peer.fit(X, y).coef_[0], tw.minimize(tw.objectives.Linear(X, y, l1=1 / (0.08 * 400)), "owlqn").x)
    assert 3 < np.sum(expected == 0) < 27
    np.testing.assert_array_equal(found == 0, expected == 0)
    np.testing.assert_allclose(found, expected, atol=1e-5)


def test_schedules():
    passes = np.array([0.0, 2, 4, 8])
    np.testing.assert_allclose(schedules.HoldThenDecay(2)(passes), [1, 1, 1 / 2, 1 / 4])
    np.testing.assert_allclose(schedules.InverseTime(2)(passes), [1, 1 / 2, 1 / 3, 1 / 5])
    np.testing.assert_allclose(schedules.Cosine(4)(passes), [1, 1 / 2, 0, 0], atol=1e-15)
