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


@pytest.fixture(scope="module")
def jax_logistic():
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
