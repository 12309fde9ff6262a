"""Other hidden layers for NADE, tried in PyTorch: the best validation loss of one network with direct weights."""

import numpy as np
import torch
from common import header, row
from torch.nn.functional import binary_cross_entropy_with_logits
from torch.optim.swa_utils import AveragedModel, get_ema_multi_avg_fn

import thalweg as tw

HIDDEN, UPDATES, BATCH = 64, 1200, 64
KINDS = {
    "sigmoid": (torch.sigmoid, 1),
    "ReLU": (torch.relu, 1),
    "tanh": (torch.tanh, 1),
    "two layers, ReLU": (torch.relu, 2),
}


class Network(torch.nn.Module):
    def __init__(self, means, activation, layers):
        super().__init__()
        self.W, self.V = (torch.nn.Parameter(scale * torch.randn(len(means), HIDDEN)) for scale in (0.1, 0.01))
        self.U, self.c = (
            torch.nn.Parameter(torch.zeros(len(means), len(means))),
            torch.nn.Parameter(torch.zeros(HIDDEN)),
        )
        self.b, self.activation = torch.nn.Parameter(torch.logit(means, 1e-3)), activation
        self.second = torch.nn.Linear(HIDDEN, HIDDEN) if layers > 1 else None

    def forward(self, x):
        steps = x[:, :, None] * self.W
        h = self.activation(self.c + steps.cumsum(1) - steps)
        h = h + self.activation(self.second(h)) if self.second else h
        logits = self.b + (h * self.V).sum(2) + x @ self.U.triu(1)
        return binary_cross_entropy_with_logits(logits, x, reduction="sum") / len(x)


def best_loss(train, valid, kind, step):
    torch.manual_seed(0)
    network = Network(train.mean(0), *kind)
    average = AveragedModel(network, multi_avg_fn=get_ema_multi_avg_fn(0.99))
    optimiser, losses = torch.optim.AdamW(network.parameters(), step, (0.9, 0.99)), []
    for update in range(1, UPDATES + 1):
        optimiser.zero_grad()
        penalty = 0.2 * (network.W.abs().sum() + network.V.abs().sum()) + 4 * network.U.abs().sum()
        (network(train[torch.randint(len(train), (BATCH,))]) + penalty / len(train)).backward()
        optimiser.step()
        average.update_parameters(network)
        if update % 200 == 0:
            with torch.no_grad():
                losses.append(float(average(valid)))
    return min(losses)


def run(sets=("plants", "mushrooms", "jester")):
    header("Data", *KINDS)
    for name in sets:
        train, valid, _ = (torch.tensor(rows, dtype=torch.float32) for rows in tw.datasets.load(name))
        row(
            name,
            *(
                f"{np.min([best_loss(train, valid, kind, step) for step in (0.005, 0.02)]):.2f}"
                for kind in KINDS.values()
            ),
        )
