"""Time thalweg beside its peers, and print the tables of docs/benchmarks.md and docs/likelihoods.md.

python benchmarks/run.py                  the quick ones
python benchmarks/run.py kernel linear    some of them
python benchmarks/run.py paper:dna,nips   one, on some data sets
"""

import importlib
import os
import sys

QUICK = ("kernel", "overheads", "passes", "linear", "networks")
SLOW = (
    "paper",
    "likelihoods",
    "baselines",
    "boltzmann",
    "race",
    "choosing",
    "defaults",
    "first_run",
    "cutest",
    "solvers",
    "pytorch",
    "mixed_imputation",
    "mixed_synthesis",
    "mixed_anomalies",
    "mixed_intervals",
    "mixed_sizes",
    "imputation",
    "anomalies",
    "synthetic",
    "reading",
    "tuning",
    "harness",
    "scaling",
    "wide",
    "gpu",
    "architectures",
)

if __name__ == "__main__":
    for variable in ("OPENBLAS_CORETYPE", "OPENBLAS_L2_SIZE"):  # they would slow the peers
        os.environ.pop(variable, None)
    requests = [request.partition(":") for request in sys.argv[1:] or QUICK]
    if any(name not in QUICK + SLOW for name, _, _ in requests):
        sys.exit(f"{__doc__}\nChoose from: {', '.join(QUICK + SLOW)}")
    print(importlib.import_module("common").machine())
    for name, _, sets in requests:
        module = importlib.import_module(name)
        print(f"\n## {module.__doc__.splitlines()[0]}")
        module.run(*[sets.split(",")] * bool(sets))
