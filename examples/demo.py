"""Fit NADE to small handwritten digits, compare it with two baselines, and draw samples and the learning curve."""

import logging

import numpy as np
from matplotlib.figure import Figure

import thalweg as tw

logging.basicConfig(format="%(message)s")
logging.getLogger("thalweg").setLevel(logging.INFO)

train, valid, test = tw.datasets.load("digits")
model = tw.NADE(random_state=0, verbose=True).fit(train, X_val=valid)

print("Test log-likelihood, nats per image (higher is better)")
print(f"  coin flips          {-test.shape[1] * np.log(2):7.2f}")
print(f"  independent pixels  {tw.IndependentBernoulli().fit(train).score(test):7.2f}")
print(f"  NADE                {model.score(test):7.2f}")

figure = Figure(figsize=(11, 3.8), layout="constrained")
*pictures, curve = figure.subplots(1, 3)
for axes, title, rows in zip(
    pictures, ["Test images", "Samples"], [test[:36], model.sample(36, random_state=0)], strict=True
):
    framed = np.pad(rows.reshape(6, 6, 8, 8), [(0, 0), (0, 0), (1, 1), (1, 1)])
    axes.imshow(framed.transpose(0, 2, 1, 3).reshape(60, 60), cmap="gray_r")
    axes.set(title=title, xticks=[], yticks=[])
passes = [record.passes for record in model.trace_]
curve.plot(passes, [record.value for record in model.trace_], label="training, with penalty")
curve.plot(passes, [record.validation for record in model.trace_], label="validation")
curve.set(title="Learning curve of the main network", xlabel="passes", ylabel="nats per image")
curve.legend()
figure.savefig("demo.png")
print("Wrote demo.png")
