"""NADE's gradient in microseconds per row, and JAX's time over ours for each job."""

from concurrent.futures import ThreadPoolExecutor

import jax
import numpy as np
import peers
import torch
from common import REAL_SETS, best_time, geometric_mean, header, row
from passes import seconds_per_pass

import thalweg as tw
from thalweg.densities.autoregressive import Autoregressive, Network

_CELLS = 2e7  # per timing of a peer: rows x columns x hidden, in batches, so its rate is that of a whole pass


def sgemm_rate():
    matrix = np.ones((2000, 2000), np.float32)
    return 2 * 2000**3 / best_time(lambda: matrix @ matrix)


def jax_rates(function, inputs_for, sizes, cells_per_row, threads):
    """Seconds per row at the best batch size: called in turn, and from a thread per core (XLA uses only one)."""
    alone, together = [], []
    with ThreadPoolExecutor(threads) as pool:
        for size in sizes:
            inputs = [inputs_for(size)] * threads * max(1, int(_CELLS / cells_per_row / size))

            def call(x):
                return jax.block_until_ready(function(x))

            alone.append(best_time(lambda inputs=inputs: list(map(call, inputs)), 0, 2, 0) / (size * len(inputs)))
            together.append(
                best_time(lambda inputs=inputs: list(pool.map(call, inputs)), 0.1, 3, 0) / (size * len(inputs))
            )
    return min(alone + together)


def measure(X, hidden):
    objective = tw.objectives.NADE(X, hidden)
    w = tw.minimize(
        objective, "adam", max_passes=min(5, 5000 / len(X))
    ).x  # trained a little, so that samples look real
    (n, D), threads, parts = X.shape, objective.threads, [objective.split(w)[name] for name in "WVbc"]
    network, columns = Network(objective.shape, w, np.arange(D), np.zeros(D, bool)), X.T.astype(np.float32)
    parameters, tensors = jax.device_put(tuple(parts)), [torch.tensor(part) for part in parts]

    loss, gradients = peers.jax_loss_and_grad(parameters, columns[:, :64])
    value, gradient = objective.value_and_grad(w, range(64))
    assert abs(loss / 64 / value - 1) < 1e-4
    assert np.linalg.norm(np.concatenate([g.ravel() for g in gradients]) / 64 - gradient) < 1e-3 * np.linalg.norm(
        gradient
    )

    def batch(size):
        return jax.device_put(np.resize(columns.T, (size, D)).T if size > n else columns[:, :size])

    sizes = (32, 64, 400) if hidden > 100 else (100, 200, 400)
    some = np.arange(min(n, 5000))
    ours = {
        "gradient": best_time(lambda: objective.value_and_grad(w)) / n,
        "adam": seconds_per_pass(objective.subset(some), tw.methods.Adam(batch_size=128), 3) / len(some),
        "sgd": seconds_per_pass(objective.subset(some), tw.methods.SGD(step=0.001), 2) / len(some),
        "score": best_time(lambda: network.log_prob(objective.data, threads), 0.2) / n,
        "sample": best_time(
            lambda: Autoregressive((network,), np.ones(1)).sample(2000, np.random.default_rng(0), threads).dense(), 0.2
        )
        / 2000,
    }
    theirs = {
        "gradient": jax_rates(lambda x: peers.jax_loss_and_grad(parameters, x), batch, sizes, D * hidden, threads),
        "score": jax_rates(lambda x: peers.jax_log_prob(parameters, x), batch, sizes[1:], D * hidden, threads),
        "sample": jax_rates(
            lambda size: peers.jax_sample(parameters, jax.random.key(0), size), int, sizes[1:], D * hidden, threads
        ),
    }
    size = min(n, 400 if hidden > 100 else 2000)
    x = torch.tensor(columns[:, :size].copy())
    return ours, theirs, best_time(lambda: peers.torch_loss_and_grad(tensors, x), 0, 2) / size


def run(sets=REAL_SETS):
    peak, ratios = sgemm_rate(), []
    print(f"\nsgemm: {peak / 1e9:.0f} GFLOP/s")
    jobs = ["Ratio", "To PyTorch", "% of sgemm", "Adam", "SGD", "Score", "Sample"]
    header("Data", "H", "Gradient", "JAX", *jobs)
    for name in sets:
        X = tw.datasets.load(name)[0]
        for hidden in (50, 500):
            ours, theirs, by_torch = measure(X, hidden)
            mine, best = ours["gradient"], theirs["gradient"]
            share_of_peak = 600 * X.shape[1] * hidden / mine / peak
            passes = [best / ours[method] for method in ("adam", "sgd")]
            queries = [theirs[job] / ours[job] for job in ("score", "sample")]
            ratios.append([best / mine, by_torch / mine, share_of_peak, *passes, *queries])
            row(name, hidden, mine * 1e6, best * 1e6, *ratios[-1])
    row("geometric mean", "", "", "", *map(geometric_mean, zip(*ratios, strict=True)))
