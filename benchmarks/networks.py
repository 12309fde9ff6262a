"""Perceptrons on isolet: an epoch of Adam at batch 128, and L-BFGS on a PyTorch module."""

import warnings
from itertools import pairwise

import numpy as np
import torch
from common import header, row, supervised_file, timed
from sklearn.neural_network import MLPClassifier

import thalweg as tw


def isolet():
    with np.load(supervised_file("isolet.npz")) as archive:
        X, y, test, labels = (archive[name] for name in ("X_train", "y_train", "X_test", "y_test"))
    centre, scale = X.mean(axis=0), X.std(axis=0)
    return (
        ((X - centre) / scale).astype("f"),
        (y - y.min()).astype(int),
        ((test - centre) / scale).astype("f"),
        labels - y.min(),
    )


def torch_network(hidden):
    torch.manual_seed(0)
    layers = [part for a, b in pairwise([617, *hidden, 26]) for part in (torch.nn.Linear(a, b), torch.nn.ReLU())]
    return torch.nn.Sequential(*layers[:-1])


def by_thalweg(data, hidden, step, epochs):
    X, y, test, _ = data
    objective = tw.objectives.MLP(X, y, hidden)
    method = tw.methods.Adam(step=step, batch_size=128, schedule=tw.methods.schedules.Cosine(epochs))
    tw.minimize(objective, method, max_passes=0.05)
    seconds, result = timed(lambda: tw.minimize(objective, method, max_passes=epochs))
    return seconds, objective.on(test, np.zeros(len(test), int)).scores(result.x).argmax(axis=1)


def by_torch(data, hidden, step, epochs):
    (X, y, test), module = map(torch.tensor, data[:3]), torch_network(hidden)
    optimiser = torch.optim.Adam(module.parameters(), step, fused=True)
    schedule = torch.optim.lr_scheduler.CosineAnnealingLR(optimiser, epochs)

    def train():
        for _ in range(epochs):
            for rows in torch.randperm(len(X)).split(128):
                optimiser.zero_grad()
                torch.nn.functional.cross_entropy(module(X[rows]), y[rows]).backward()
                optimiser.step()
            schedule.step()

    torch.set_flush_denormal(True)
    return timed(train)[0], module(test).argmax(dim=1).numpy()


def by_scikit(data, hidden, step, epochs):
    model = MLPClassifier(hidden, batch_size=128, learning_rate_init=step, max_iter=epochs, random_state=0)
    with warnings.catch_warnings(action="ignore"):
        return timed(lambda: model.fit(*data[:2]))[0], model.predict(data[2])


def epochs_of_adam(data):
    header("Layers", "thalweg, s", "Accuracy", "PyTorch, s", "Accuracy", "scikit-learn, s", "Ratio")
    for hidden, step, epochs in [((128,) * 2, 2e-3, 15), ((1000,) * 5, 3e-4, 6)]:
        (ours, mine), (theirs, others) = (train(data, hidden, step, epochs) for train in (by_thalweg, by_torch))
        scikit = by_scikit(data, hidden, step, epochs // 5)[0] / (epochs // 5)
        accuracies = [f"{np.mean(predicted == data[3]):.1%}" for predicted in (mine, others)]
        row(
            f"{hidden[0]} x {len(hidden)}",
            ours / epochs,
            accuracies[0],
            theirs / epochs,
            accuracies[1],
            scikit,
            min(theirs / epochs, scikit) * epochs / ours,
        )


def lbfgs(data):
    header("L-BFGS on a PyTorch module, to a loss of", "thalweg, s", "torch.optim.LBFGS, s", "Ratio")
    X, y, loss = torch.tensor(data[0]), torch.tensor(data[1]), torch.nn.CrossEntropyLoss()

    def ours(target):
        tw.minimize(
            tw.objectives.from_torch(torch_network((128, 128)), loss, X, y), "lbfgs", stop=[tw.stopping.Target(target)]
        )

    def theirs(target, memory):
        module = torch_network((128, 128))
        optimiser = torch.optim.LBFGS(
            module.parameters(), max_iter=1000, history_size=memory, line_search_fn="strong_wolfe"
        )

        def closure():
            optimiser.zero_grad()
            value = loss(module(X), y)
            value.backward()
            if value <= target:
                raise StopIteration
            return value

        try:
            optimiser.step(closure)
        except StopIteration:
            return
        raise AssertionError("the peer did not reach the target")

    ours(3)
    for target in (0.1, 0.001):
        mine, other = (timed(lambda: ours(target))[0], min(timed(lambda: theirs(target, m))[0] for m in (10, 100)))
        row(target, mine, other, other / mine)


def run():
    data = isolet()
    epochs_of_adam(data)
    lbfgs(data)
