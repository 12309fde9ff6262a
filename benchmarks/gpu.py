"""On a GPU: the tests of the kernels, then NADE's gradient beside PyTorch and JAX, in microseconds per row."""

import subprocess
import sys
from pathlib import Path

import jax
import peers
import torch
from common import best_time, header, row

import thalweg as tw
from thalweg.gpu import torch_device, uses_gpu

HIDDEN = 500
_FLOATS_PER_SM_AND_CYCLE = 2 * 128  # of float32, since Ampere's consumer cards and Hopper


def by_cumulative_sums(parameters, x):
    """The form that `torch.compile` can fuse; unrolling the loop over columns would take it far too long."""
    W, V, b, c = parameters
    steps = x[:, :, None] * W[:, None]
    logits = b[:, None] + (torch.sigmoid(c + steps.cumsum(0) - steps) * V[:, None]).sum(2)
    return (torch.nn.functional.softplus(logits) - x * logits).sum()


def run(sets=("binarized_mnist",)):
    uses_gpu("cuda")
    subprocess.run(
        [sys.executable, "-m", "pytest", "-q", Path(__file__).parents[1] / "tests" / "gpu" / "gpu_checks.py"],
        check=True,
    )
    card = torch.cuda.get_device_properties(0)
    peak = card.multi_processor_count * _FLOATS_PER_SM_AND_CYCLE * card.clock_rate * 1e3
    print(f"\n{card.name}; JAX runs on {jax.default_backend()}")
    header("Data", "thalweg", "PyTorch", "torch.compile", "JAX", "Ratio to the best", "% of the float32 peak")
    for name in sets:
        X = tw.datasets.load(name)[0]
        ours, *others = rates(X, torch.compile(by_cumulative_sums))
        row(
            name, *(1e6 * rate for rate in (ours, *others)), min(others) / ours, 600 * X.shape[1] * HIDDEN / ours / peak
        )


def rates(X, compiled):
    """Seconds per row, each peer at its best batch size. Reading a result back waits for the device."""
    objective = tw.objectives.NADE(X, HIDDEN, device="cuda")
    w, columns = objective.initial_point(), X.T.astype("f")
    parts = [objective.split(w)[part] for part in "WVbc"]
    tensors, x = (
        [torch.tensor(part, device=torch_device(), requires_grad=True) for part in parts],
        torch.tensor(columns, device=torch_device()),
    )
    arrays = jax.device_put(tuple(parts))

    def best(gradient, inputs):
        return min(best_time(lambda batch=batch: float(gradient(batch).sum())) / batch.shape[1] for batch in inputs)

    return (
        best_time(lambda: objective.value_and_grad(w)) / len(X),
        best(
            lambda batch: peers.torch_loss_and_grad(tensors, batch)[1][3],
            [x[:, :n].contiguous() for n in (4096, 50_000)],
        ),
        best(
            lambda batch: torch.autograd.grad(compiled(tensors, batch), tensors)[3],
            [x[:, :n].contiguous() for n in (256, 2048)],
        ),
        best(
            lambda batch: peers.jax_loss_and_grad(arrays, batch)[1][3],
            [jax.device_put(columns[:, :n]) for n in (4096, 50_000)],
        ),
    )
