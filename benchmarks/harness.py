"""What a study adds to its runs, and what a second worker gains."""

import tempfile

from common import header, row, timed

import thalweg as tw
from thalweg.study.plan import plan
from thalweg.study.settings import Part

SETTINGS = {"methods": ["gd", "adam"], "hidden": 50, "search": None, "max_passes": 250, "patience": 250}


def study(seeds, n_jobs):
    with tempfile.TemporaryDirectory() as folder:
        return timed(lambda: tw.compare("adult", folder=folder, seeds=seeds, n_jobs=n_jobs, **SETTINGS))[0]


def bare(seeds):
    """The same runs by `minimize` alone, with their validation."""
    source, seconds = plan([Part.of(SETTINGS | {"data": "adult"})])[0].source, 0.0
    for seed in range(seeds):
        objective, validation, _ = source.task(seed, 1)
        for method in SETTINGS["methods"]:
            options = {"validation": validation, "max_passes": 250, "patience": 250, "seed": seed}
            seconds += timed(lambda: tw.minimize(objective, method, **options))[0]
    return seconds


def run():
    study(1, 1)
    alone, one, two = bare(12), study(12, 1), study(12, 2)
    header("Runs", "Seconds, bare", "One worker", "Added", "Two workers", "Gain")
    row(24, alone, one, f"{one / alone - 1:.1%}", two, one / two)
