"""The Triton kernels against the CPU's. `test_gpu.py` runs this under the interpreter; on a GPU, run it as it is."""

import itertools
from collections import Counter

import numpy as np
import pytest
from helpers import clustered_bits, relative_error
from scipy.stats import chisquare

import thalweg as tw
from thalweg.core.problem import Meter, Problem
from thalweg.densities.autoregressive import Autoregressive, Network
from thalweg.kernels.nade.layout import Shape
from thalweg.rows.packed import Variables


@pytest.mark.parametrize(
    ("rows", "widths", "hidden", "direct"),
    [(35, [1] * 9, 70, 0), (5, [1, 3, 2] * 12, 3, 40), (70, [1] * 35, 0, 34), (1, [1], 1, 0)],
)
def test_losses_and_gradients(rows, widths, hidden, direct):
    rng = np.random.default_rng(0)
    data = Variables(np.array(widths)).rows(rng.integers(np.array(widths) + 1, size=(rows, len(widths))))
    gpu, cpu = (tw.objectives.NADE(data, hidden, direct=direct, device=device) for device in ("cuda", "cpu"))
    w, chosen = rng.normal(0, 0.5, cpu.n_parameters), None if hidden else [3, 69, 3]
    (value, gradient), expected = gpu.value_and_grad(w, chosen), cpu.value_and_grad(w, chosen)
    assert [value, gpu.value(w, chosen)] == pytest.approx([expected[0]] * 2, rel=1e-5)
    assert relative_error(gradient, expected[1]) < 1e-5


def test_huge_logits_stay_finite():
    gpu, cpu = (tw.objectives.NADE(np.eye(3), 2, device=device) for device in ("cuda", "cpu"))
    w = 100.0 * np.sign(np.random.default_rng(0).normal(size=cpu.n_parameters))
    with np.errstate(over="ignore"):
        np.testing.assert_allclose(
            np.hstack(gpu.value_and_grad(w)), np.hstack(cpu.value_and_grad(w)), rtol=1e-5, atol=1e-5
        )


def test_samples_follow_the_scores():
    layout, rng, shape = Variables(np.array([1, 2, 1, 2])), np.random.default_rng(0), Shape(6, 3, 3)
    order = layout.bit_order(np.array([3, 0, 1, 2]))
    density = Autoregressive(
        (Network(shape, rng.normal(0, 0.6, shape.size).astype("f"), order, order == 0),), np.ones(1), layout.linked
    )
    every = layout.rows(np.array(list(itertools.product(*map(range, layout.widths + 1)))))
    np.testing.assert_allclose(density.to_device("cuda").log_prob(every, 1), density.log_prob(every, 1), atol=1e-5)
    drawn = layout.levels(density.to_device("cuda").sample(5000, rng, 1))
    counts, chances = (
        np.bincount(np.ravel_multi_index(drawn.T, layout.widths + 1), minlength=36),
        np.exp(density.log_prob(every, 1)),
    )
    assert chisquare(counts, 5000 * chances / chances.sum()).pvalue > 1e-4


@pytest.mark.parametrize(
    "method",
    [
        tw.methods.Adam(batch_size=16, average=1.0),
        tw.methods.SGD(batch_size=16, momentum=0.9),
        tw.methods.SVRG(batch_size=16),
        tw.methods.SAGA(batch_size=16),
        "lbfgs",
    ],
)
def test_the_same_methods_take_the_same_steps(method):
    gpu, cpu = (
        tw.minimize(
            tw.objectives.NADE(clustered_bits(32, 4), 3, direct=2, l1=0.01, l2=0.01, device=device),
            method,
            max_iterations=2,
        )
        for device in ("cuda", "cpu")
    )
    np.testing.assert_allclose(gpu.x, cpu.x, atol=2e-5)


def test_a_model_from_the_gpu_opens_anywhere(command):
    np.save("data.npy", clustered_bits(40, 4))
    options = ["--effort", "quick", "--hidden", 3, "--max-passes", 2, "-j", 1]
    assert command("fit", "data.npy", "-o", "m", "--device", "cuda", *options)[0] == 0
    scores = np.array(command("score", "m", "data.npy", "--device", "cuda")[1].split()[1:], float)
    assert tw.load("m").device == "cpu"
    np.testing.assert_allclose(scores, tw.load("m").score_samples("data.npy"), atol=1e-5)
    assert len(command("sample", "m", "--device", "cuda")[1].split()) == 11


def traffic(method, monkeypatch):
    """An epoch's launches and operations of PyTorch's own; and the largest copy, in vectors of weights."""
    import torch
    from torch.utils._python_dispatch import TorchDispatchMode

    from thalweg.gpu import kernels, updates

    counts, copied = Counter(), []

    class Counted:
        def __getitem__(self, grid):
            return lambda *arguments, **options: counts.update(["launches"])

    class Operations(TorchDispatchMode):
        def __torch_dispatch__(self, operation, types, arguments=(), options=None):
            counts.update([] if operation.is_view else ["operations"])
            return operation(*arguments, **(options or {}))

    def noting(copy):
        return lambda array, **options: copied.append(np.prod(array.shape)) or copy(array, **options)

    for name in ("forward", "outputs", "backward", "direct_backward"):
        monkeypatch.setattr(kernels, name, Counted())
    monkeypatch.setattr(updates, "update", Counted())
    monkeypatch.setattr(torch, "tensor", noting(torch.tensor))
    monkeypatch.setattr(torch.Tensor, "numpy", noting(torch.Tensor.numpy))
    objective = tw.objectives.NADE(clustered_bits(32, 9), 20, direct=2, l1=0.01, device="cuda")
    problem = Problem(objective, Meter(), 0)
    state = method.start(problem, objective.initial_point())
    method.advance(problem, state)
    counts.clear()
    with Operations():
        method.advance(problem, state)
    return counts, max(copied) / objective.n_parameters


def test_an_update_is_five_launches_and_none_of_pytorchs_operations(monkeypatch):
    few, many = (traffic(tw.methods.Adam(step=0.1, batch_size=size, average=1.0), monkeypatch)[0] for size in (16, 2))
    assert (few["launches"], many["launches"]) == (2 * 5, 16 * 5)
    assert many["operations"] == few["operations"]


def test_the_table_of_saga_stays_on_the_device(monkeypatch):
    assert traffic(tw.methods.SAGA(step=0.1, batch_size=2), monkeypatch)[1] == 1
