"""The toy problem of Nikolaou (2012), section 5.2: its Table 5.1, the decision boundaries, and each method's path."""

from itertools import zip_longest

import numpy as np
from matplotlib.figure import Figure

import thalweg as tw
from thalweg import methods

# Each method with the thesis's settings, its iterations, and the training and test loss printed there.
RUNS = {
    "gd": (methods.GradientDescent(step=0.1), 300, 0.0781, 0.0668),
    "gd-heavyball": (methods.GradientDescent(step=0.1, momentum=0.05), 300, 0.0768, 0.0657),
    "sgd": (methods.SGD(step=0.1, order="shuffle-once"), 300, 0.0472, 0.0343),
    "cd": (methods.CoordinateDescent(step=0.1), 300, 0.0783, 0.0670),
    "cd-newton": (methods.CoordinateNewton(), 300, 0.0474, 0.0362),
    "minibatch": (methods.SGD(step=0.1, batch_size=100), 300, 0.0464, 0.0374),
    "newton, one step": (methods.Newton(step=1.0), 1, 0.2699, 0.2662),
}

rng = np.random.default_rng(0)
y = rng.permutation(np.repeat([0, 1], 1000))
X = rng.normal(size=(2000, 2)) + np.where(y[:, None], [-1, 0], [3, -2])
train = tw.objectives.Linear(X[:1500], y[:1500], intercept=True)
test = train.on(X[1500:], y[1500:])

# The thesis gives neither its sample nor its start, so its figures can match only roughly.
points = {"before": rng.uniform(-1, 1, 3)}
print(f"{'method':18}{'train':>8}{'test':>8}    thesis")
print(f"{'before':18}{train.value(points['before']):8.4f}{test.value(points['before']):8.4f}    2.0068  2.0271")
for name, (method, iterations, *printed) in RUNS.items():
    result = tw.minimize(train, method, points["before"], max_iterations=iterations)
    points[name] = result.x
    print(f"{name:18}{result.fun:8.4f}{test.value(result.x):8.4f}    {printed[0]:.4f}  {printed[1]:.4f}")

figure, across = Figure(figsize=(13, 6), layout="constrained"), np.array([-5, 7])
for axes, (name, w) in zip(figure.subplots(2, 4, sharex=True, sharey=True).flat, points.items(), strict=True):
    axes.scatter(*X[1500:].T, c=y[1500:], cmap="coolwarm", s=6)
    axes.plot(across, -(w[0] * across + w[2]) / w[1], "k")
    axes.set(title=name, xlim=across, ylim=(-6, 4))
figure.savefig("toy-boundaries.png")

plane = tw.objectives.Linear(X[:1500], y[:1500], l2=0.01)  # no intercept, so two parameters
first, second = np.linspace(-3.5, 2, 50), np.linspace(-2.5, 3, 50)
heights = np.log([[plane.value([a, b]) for a in first] for b in second])
figure = Figure(figsize=(15, 13), layout="constrained")
for axes, name in zip_longest(figure.subplots(6, 6).flat, methods.CATALOGUE):
    axes.set_axis_off()
    if name:
        path = []
        tw.minimize(plane, name, [1.5, -2], max_iterations=30, callback=lambda at, path=path: path.append(at.x))
        axes.contour(first, second, heights, 12, colors="lightgray", linewidths=0.8)
        axes.plot(*np.transpose(path), ".-")
        axes.set(title=name, xlim=first[[0, -1]], ylim=second[[0, -1]])
figure.savefig("toy-paths.png")
print("Wrote toy-boundaries.png and toy-paths.png")
