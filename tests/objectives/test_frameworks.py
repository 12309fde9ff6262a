import copy

import numpy as np
import pytest
from helpers import labelled, logistic, relative_error

import thalweg as tw
from thalweg.methods import CATALOGUE


@pytest.fixture
def torch():
    module = pytest.importorskip("torch")
    module.manual_seed(0)
    return module


def torch_logistic(torch):
    (X, y), module = labelled(), torch.nn.Linear(5, 1).double()
    return module, tw.objectives.from_torch(module, torch.nn.BCEWithLogitsLoss(), X, y[:, None].astype(float))


@pytest.fixture
def jax_logistic():
    """New for each test: how it cuts a batch, and so its rounding, depends on the sizes that it has met."""
    jax = pytest.importorskip("jax")

    def loss(parameters, X, y):
        logits = X @ parameters["weights"] + parameters["bias"]
        return jax.nn.softplus(logits) - y * logits

    return tw.objectives.from_jax(loss, {"weights": np.zeros(5, "f"), "bias": np.float32(0)}, *labelled())


def budget(name):
    return {
        "max_passes": 8
        if CATALOGUE[name].family == "stochastic"
        else 30
        if CATALOGUE[name].family == "minibatch"
        else 150
    }


@pytest.mark.parametrize("name", CATALOGUE)
def test_every_method_trains_a_torch_module_and_writes_the_result_back(torch, name):
    module, objective = torch_logistic(torch)
    result = tw.minimize(objective, name, **budget(name))
    assert result.fun < tw.minimize(logistic(l2=0.0)).fun + 0.08
    np.testing.assert_array_equal(module.weight.detach().numpy()[0], result.x[:5])


@pytest.mark.parametrize("name", CATALOGUE)
def test_every_method_trains_a_jax_pytree(jax_logistic, name):
    result = tw.minimize(jax_logistic, name, **budget(name))
    parameters = jax_logistic.unflatten(result.x)
    assert logistic(l2=0.0).value(np.append(parameters["weights"], parameters["bias"])) == pytest.approx(
        result.fun, rel=1e-5
    )
    assert result.fun < tw.minimize(logistic(l2=0.0)).fun + 0.08


def test_jax_curvature(jax_logistic):
    assert tw.check_gradient(jax_logistic).curvature_error < 1e-3


@pytest.mark.parametrize("kind", ["hessian", "gauss-newton"])
def test_torch_and_the_built_in_mlp_agree(torch, kind):
    X, y = labelled()
    ours = tw.objectives.MLP(X, y, 4, activation="tanh", dtype="float64")
    module = torch.nn.Sequential(torch.nn.Linear(5, 4), torch.nn.Tanh(), torch.nn.Linear(4, 2)).double()
    theirs = tw.objectives.from_torch(module, torch.nn.CrossEntropyLoss(), X, y)
    w, v = np.random.default_rng(0).normal(size=(2, ours.n_parameters))

    def for_torch(flat):
        return np.concatenate([part.T.ravel() for layer in ours.split(flat) for part in layer])

    assert relative_error(theirs.value_and_grad(for_torch(w))[1], for_torch(ours.value_and_grad(w)[1])) < 1e-12
    assert (
        relative_error(
            theirs.curvature(for_torch(w), None, kind)(for_torch(v)), for_torch(ours.curvature(w, None, kind)(v))
        )
        < 1e-12
    )


def test_dropout_and_batch_norm_are_frozen_and_the_module_is_left_as_found(torch):
    layers = [torch.nn.Linear(5, 8), torch.nn.BatchNorm1d(8), torch.nn.Dropout(0.5), torch.nn.Linear(8, 2)]
    module = torch.nn.Sequential(*layers)
    objective = tw.objectives.from_torch(module, torch.nn.CrossEntropyLoss(), *labelled())
    start = objective.initial_point()
    assert objective.value(start + 1) == objective.value(start + 1)
    np.testing.assert_array_equal(objective.initial_point(), start)
    assert module.training
    assert tw.minimize(objective, "lbfgs", max_passes=50).fun < 0.5


def test_a_module_without_second_derivatives_gets_differences(torch):
    class OnceOnly(torch.autograd.Function):
        forward = staticmethod(lambda context, x: x.clone())
        backward = staticmethod(torch.autograd.function.once_differentiable(lambda context, gradient: gradient))

    module = torch.nn.Linear(5, 2).double()
    objective = tw.objectives.from_torch(
        module, lambda z, y: torch.nn.functional.cross_entropy(OnceOnly.apply(z), y), *labelled()
    )
    result = tw.minimize(objective, "newton-cg")
    assert result.success
    assert "differences" in result.message


def normalised_network(torch):
    layers = [torch.nn.Linear(5, 16), torch.nn.BatchNorm1d(16), torch.nn.ReLU(), torch.nn.Dropout(0.2)]
    return torch.nn.Sequential(*layers, torch.nn.Linear(16, 2))


def test_adam_takes_the_steps_of_pytorchs_own_with_dropout_and_batch_norm(torch):
    (X, y), ours = map(torch.as_tensor, labelled(128)), normalised_network(torch).double()
    theirs, loss = copy.deepcopy(ours), torch.nn.CrossEntropyLoss()
    objective = tw.objectives.from_torch(ours, loss, X, y)
    torch.manual_seed(1)
    tw.minimize(objective, tw.methods.Adam(step=0.01, batch_size=32, order="given"), max_iterations=1)
    torch.manual_seed(1)
    optimizer = torch.optim.Adam(theirs.parameters(), 0.01)
    for rows in torch.arange(128).split(32):
        optimizer.zero_grad()
        loss(theirs(X[rows]), y[rows]).backward()
        optimizer.step()
    torch.testing.assert_close(ours.state_dict(), theirs.state_dict(), atol=1e-6, rtol=0)


def test_the_best_weights_come_back_with_their_batch_statistics(torch):
    module, loss, (X, y) = normalised_network(torch), torch.nn.CrossEntropyLoss(), labelled(1200)
    result = tw.minimize(tw.objectives.from_torch(module, loss, X[:1000], y[:1000]), validation=(X[1000:], y[1000:]))
    assert (result.method, result.status) == ("adam", "early_stopped")
    own = loss(module.eval()(torch.as_tensor(X[1000:]).float()), torch.as_tensor(y[1000:])).item()
    assert own == pytest.approx(result.validation, rel=1e-6)


def test_pilots_leave_the_module_alone_and_keep_its_curvature(torch):
    module = normalised_network(torch)
    before, objective = (
        copy.deepcopy(module.state_dict()),
        tw.objectives.from_torch(module, torch.nn.CrossEntropyLoss(), *labelled()),
    )
    tw.minimize(objective.detached(1).subset(np.arange(100)), "adam", max_passes=2)
    torch.testing.assert_close(module.state_dict(), before, atol=0, rtol=0)
    plain = torch_logistic(torch)[1].subset(np.arange(100))
    assert "differences" not in tw.minimize(plain, "newton-cg").message


def test_every_way_of_giving_data_is_the_same_objective(torch):
    (X, y), data, F = map(torch.as_tensor, labelled(60)), torch.utils.data, torch.nn.functional
    module = torch.nn.Linear(5, 2).double()
    expected = F.cross_entropy(module(X), y).item()

    class Halves(torch.nn.Module):
        def __init__(self):
            super().__init__()
            self.inner = module

        def forward(self, left, right):
            return self.inner(torch.cat([left, right], 1)), left

    longer = data.TensorDataset(torch.cat([X, X + 1]), torch.cat([y, y]))
    ways = [
        (module, F.cross_entropy, data.DataLoader(data.TensorDataset(X, y), 16, shuffle=True)),
        (module, F.cross_entropy, data.DataLoader(list(zip(X, y, strict=True)), 16)),
        (module, F.cross_entropy, data.DataLoader(longer, 16, sampler=data.SubsetRandomSampler(range(60)))),
        (module, torch.nn.CrossEntropyLoss(reduction="sum"), X, y),
        (module, lambda z, y: F.cross_entropy(z, y, reduction="sum"), X, y),
        (Halves(), lambda z, y: F.cross_entropy(z[0], y), (X[:, :2], X[:, 2:]), y),
        (Halves(), lambda z, y: F.cross_entropy(z[0], y), {"right": X[:, 2:], "left": X[:, :2]}, y),
        (module, lambda own: F.cross_entropy(own(X), y)),
    ]
    start = tw.objectives.from_torch(*ways[0]).initial_point()
    for way in ways:
        objective = tw.objectives.from_torch(*way)
        assert objective.value(start) == pytest.approx(expected)
        assert tw.check_gradient(objective)


def test_a_sparse_embedding_trains_without_targets(torch):
    module = torch.nn.Embedding(10, 3, sparse=True)
    assert tw.minimize(tw.objectives.from_torch(module, lambda z: (z - 1) ** 2, np.arange(10))).fun < 1e-8


def test_complex_parameters_are_refused(torch):
    with pytest.raises(tw.InputError, match="complex"):
        tw.objectives.from_torch(torch.nn.Linear(1, 1, dtype=torch.complex64), abs, torch.ones(2, 1))


def test_a_differential_equation_is_solved_by_adam_and_then_lbfgs(torch):
    module = torch.nn.Sequential(torch.nn.Linear(1, 16), torch.nn.Tanh(), torch.nn.Linear(16, 1)).double()
    points = torch.linspace(0, 2, 64)[:, None].double().requires_grad_()

    def loss(u, x):  # u' = -u, and u(0) = 1
        (slope,) = torch.autograd.grad(u.sum(), x, create_graph=True)
        return ((slope + u) ** 2).mean() + (module(x[:1] * 0) - 1).square().sum()

    objective = tw.objectives.from_torch(module, loss, points)
    tw.minimize(objective, tw.methods.Chain("adam", "lbfgs"), validation=points[::3], max_passes=300)
    torch.testing.assert_close(module(points), torch.exp(-points), atol=2e-3, rtol=0)


@pytest.mark.parametrize("name", ["lbfgs", "barzilai-borwein", "adam"])
def test_the_optimizer_goes_on_from_its_state_dict(torch, name, tmp_path):
    from thalweg.torch import Optimizer

    (X, y), first = map(torch.as_tensor, labelled()), torch.nn.Linear(5, 2).double()

    def steps(module, optimizer, count):
        def closure():
            optimizer.zero_grad()
            (loss := torch.nn.functional.cross_entropy(module(X), y)).backward()
            return loss

        return [optimizer.step(closure).item() for _ in range(count)]

    optimizer = Optimizer(first.parameters(), name, lr=0.1, max_iter=2)
    steps(first, optimizer, 1)
    torch.save(optimizer.state_dict(), tmp_path / "state")
    second = copy.deepcopy(first)
    (other := Optimizer(second.parameters(), name)).load_state_dict(torch.load(tmp_path / "state", weights_only=True))
    losses = steps(first, optimizer, 60)
    assert steps(second, other, 60) == losses
    assert losses[-1] == pytest.approx(tw.minimize(logistic(l2=0.0)).fun, abs=1e-4)


def test_jax_takes_other_leaves_dicts_of_data_and_a_key():
    jax, traces = pytest.importorskip("jax"), []
    x = np.linspace(-1, 1, 500, dtype="f")

    def loss(p, data, key):
        traces.append(data["x"].shape)
        return (p["activation"](p["w"] * data["x"]) + 0.01 * jax.random.normal(key, data["y"].shape) - data["y"]) ** 2

    data, start = {"x": x, "y": np.tanh(2 * x)}, {"w": np.zeros((), "f"), "activation": jax.numpy.tanh, "layers": 3}
    objective = tw.objectives.from_jax(loss, start, data, key=jax.random.key(0))
    w = objective.initial_point()
    assert (objective.n_rows, objective.n_parameters, objective.value(w)) == (500, 1, objective.value(w))
    assert objective.training_loss_and_grad(w, None)[0] != objective.training_loss_and_grad(w, None)[0]
    growing = tw.methods.DynamicSampling(test="geometric", first_batch=4)
    found = objective.unflatten(tw.minimize(objective, growing, validation=(data,), max_passes=60).x)
    assert (found["w"], found["layers"], len(traces) < 20) == (pytest.approx(2, abs=0.05), 3, True)


def test_class_weights_mean_what_they_do_for_the_whole_table(torch):
    X, y = torch.randn(30_000, 2), (torch.arange(30_000) >= 27_000).long()
    module, loss = torch.nn.Linear(2, 2), torch.nn.CrossEntropyLoss(weight=torch.tensor([1.0, 9.0]))
    objective = tw.objectives.from_torch(module, loss, X, y)
    assert objective.value(objective.initial_point()) == pytest.approx(loss(module(X), y).item(), rel=1e-5)


def test_auto_trains_batch_norm_even_on_few_rows(torch):
    objective = tw.objectives.from_torch(normalised_network(torch), torch.nn.CrossEntropyLoss(), *labelled())
    assert tw.minimize(objective, max_passes=1).method == "adam"


def test_a_jax_loss_that_sums_is_taken_as_a_mean():
    pytest.importorskip("jax")
    objective = tw.objectives.from_jax(lambda w, x: ((x - w) ** 2).sum(), np.zeros(1, "f"), np.arange(4.0))
    assert objective.value([0]) == 3.5
