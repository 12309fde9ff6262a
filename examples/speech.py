"""A speech net of five layers of 1,000 units on the isolet spoken letters, against Gaussian mixtures.

    python examples/speech.py isolet.npz [--width 1000] [--seconds 30]

The file holds X_train, y_train, X_test and y_test (Cole and Fanty, UCI Machine Learning Repository).
"""

import argparse
import time

import numpy as np
from sklearn.mixture import GaussianMixture
from sklearn.preprocessing import StandardScaler

import thalweg as tw
from thalweg import methods

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("data")
parser.add_argument("--width", type=int, default=1000)
parser.add_argument("--seconds", type=float, default=30, help="for each method")
arguments = parser.parse_args()

with np.load(arguments.data) as archive:
    X, y, X_test, y_test = (archive[name] for name in ("X_train", "y_train", "X_test", "y_test"))
scaler = StandardScaler().fit(X)
X, X_test, classes = scaler.transform(X), scaler.transform(X_test), np.unique(y)

print(f"{'model':28}{'test error':>10}{'passes':>8}{'seconds':>9}")
start = time.perf_counter()
mixtures = [
    GaussianMixture(4, covariance_type="diag", reg_covar=0.1, random_state=0).fit(X[y == label]) for label in classes
]
predicted = classes[np.argmax([mixture.score_samples(X_test) for mixture in mixtures], axis=0)]
print(f"{'4 Gaussians per letter':28}{np.mean(predicted != y_test):10.1%}{'':8}{time.perf_counter() - start:9.1f}")

network = tw.objectives.MLP(X, y, [arguments.width] * 5)
for name, method in {
    "SGD with momentum": methods.SGD(step=0.01, momentum=0.9, batch_size=128),
    "Adam": methods.Adam(step=3e-4, batch_size=128, average=2.0),
    "Hessian-free": methods.HessianFree(cg_steps=15),
}.items():
    tw.minimize(tw.objectives.MLP(X[:300], y[:300], 2), method, max_iterations=1)  # compiles
    result = tw.minimize(network, method, max_seconds=arguments.seconds)
    predicted = classes[network.on(X_test, y_test).scores(result.x).argmax(axis=1)]
    print(f"{'net, ' + name:28}{np.mean(predicted != y_test):10.1%}{result.passes:8.0f}{result.seconds:9.1f}")
