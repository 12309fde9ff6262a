"""A CNN with batch normalisation and dropout, under `adam` and in PyTorch's own loop: six epochs of 10,000 digits."""

import numpy as np
import torch
from common import header, row, supervised_file, timed
from torch import nn

import thalweg as tw

EPOCHS, BATCH, STEP, SEEDS = 6, 64, 1e-3, 3


def network(seed):
    torch.manual_seed(seed)
    stages = [(nn.Conv2d(a, b, 3), nn.BatchNorm2d(b), nn.ReLU(), nn.MaxPool2d(2)) for a, b in [(1, 16), (16, 32)]]
    return nn.Sequential(*stages[0], *stages[1], nn.Flatten(), nn.Dropout(0.3), nn.Linear(800, 10))


def native(module, X, y):
    optimizer = torch.optim.Adam(module.parameters(), STEP, fused=True)
    for _ in range(EPOCHS):
        for rows in torch.randperm(len(X)).split(BATCH):
            optimizer.zero_grad()
            nn.functional.cross_entropy(module(X[rows]), y[rows]).backward()
            optimizer.step()


def ours(module, X, y, method=tw.methods.Adam(step=STEP, batch_size=BATCH)):  # noqa: B008
    tw.minimize(tw.objectives.from_torch(module, nn.CrossEntropyLoss(), X, y), method, max_passes=EPOCHS)


def run():
    with np.load(supervised_file("mnist.npz")) as archive:
        X = torch.tensor(archive["X_train"][:15_000].reshape(-1, 1, 28, 28) / 255, dtype=torch.float32)
        y = torch.tensor(archive["y_train"][:15_000], dtype=torch.int64)
    header("Trained by", "Accuracy", "Its deviation over seeds", "Seconds")
    for name, train in {"PyTorch": native, "thalweg": ours, "thalweg, `auto`": lambda *a: ours(*a, "auto")}.items():
        train(network(0), X[:1000], y[:1000])
        accuracies, times = [], []
        for module in map(network, range(SEEDS)):
            times.append(timed(lambda: train(module, X[:10_000], y[:10_000]))[0])
            with torch.no_grad():
                accuracies.append((module.eval()(X[10_000:]).argmax(1) == y[10_000:]).float().mean().item())
        row(name, f"{np.mean(accuracies):.2%}", f"{np.std(accuracies, ddof=1):.2%}", min(times))
