"""From a study's parts to the jobs that it needs, each named by a digest of all that decides its outcome."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from typing import Any

from thalweg.core import storage
from thalweg.core.errors import InputError
from thalweg.core.version import VERSION
from thalweg.methods.base import Method
from thalweg.methods.catalogue import name_of, resolve
from thalweg.study.fingerprints import described
from thalweg.study.inputs import labelled_data, sources
from thalweg.study.jobs import Job
from thalweg.study.settings import Part
from thalweg.study.tasks import Source
from thalweg.tuning.tune import open_space


@dataclass(frozen=True)
class Cell:
    """One method on one problem: at most one search, whose settings every seed then uses."""

    data: str
    model: str
    method: str
    source: Source
    job: Job
    seeds: tuple[str, ...]  # what sets each seed's task apart, beyond the number
    identity: str

    def search_key(self) -> str | None:
        rules = self.job.rules
        if rules.search in (None, "none") or not self.job.space:
            return None
        return _key(self.identity, repr(self.job.space), repr(rules))

    def run_key(self, seed: int) -> str:
        rules = replace(self.job.rules, search=None, trials=None, baseline=True)  # they act through the search
        return _key(self.identity, self.search_key(), repr(rules), seed, self.seeds[seed])

    def entry(self) -> dict[str, Any]:
        names = {"data": self.data, "model": self.model, "method": self.method}
        return names | {"search": self.search_key(), "runs": [self.run_key(seed) for seed in range(len(self.seeds))]}


def _key(*facts: Any) -> str:
    return storage.digest(facts, {})[:24]


def plan(parts: list[Part]) -> list[Cell]:
    cells: dict[tuple[str, str, str], Cell] = {}
    problems: dict[tuple[str, str], str] = {}
    for number, part in enumerate(parts, 1):
        methods = list(_methods(part.methods, part.rules.max_passes))
        for label, item in labelled_data(part.data).items():
            for model, source in sources(item, part):
                objective = source.build(0).objective
                fingerprint = source.fingerprint()
                seeds = tuple(map(source.variation, range(part.seeds)))
                model = _distinct_name(problems, label, model, fingerprint, number)
                for name, method, fixed in methods:
                    chosen = resolve(method).for_objective(objective)
                    space = {axis: values for axis, values in open_space(method, chosen).items() if axis not in fixed}
                    chosen = chosen.with_settings(fixed, part.rules.max_passes)
                    identity = _key(VERSION, fingerprint, described(chosen))
                    cell = Cell(label, model, name, source, Job(chosen, space, part.rules), seeds, identity)
                    if cells.setdefault((label, model, name), cell).entry() != cell.entry():
                        raise InputError(f"{name!r} is on {label} twice with other settings; give one of them a label")
    if not cells:
        raise InputError("a study needs at least one data set and one method")
    return list(cells.values())


def _distinct_name(problems: dict[tuple[str, str], str], data: str, model: str, fingerprint: str, part: int) -> str:
    """Two parts may give one model other penalties, say. `problems` has the fingerprint of each name so far."""
    if problems.setdefault((data, model), fingerprint) == fingerprint:
        return model
    known = [name for (label, name), other in problems.items() if (label, other) == (data, fingerprint)]
    name = known[0] if known else f"{model} (part {part})".strip()
    problems[data, name] = fingerprint
    return name


def _methods(methods: Any, budget: float) -> Iterator[tuple[str, str | Method, dict[str, Any]]]:
    """Each label, method, and the settings that a table such as {name = "sgd", step = 0.1} fixes."""
    if isinstance(methods, str):
        methods = [name.strip() for name in methods.split(",")]
    if not isinstance(methods, Mapping | list | tuple):
        methods = [methods]
    labelled = methods.items() if isinstance(methods, Mapping) else [(None, method) for method in methods]
    for label, method in labelled:
        fixed = dict(method) if isinstance(method, Mapping) else {}
        if isinstance(method, Mapping):
            label = fixed.pop("label", label)
            method = fixed.pop("name", None)
        resolve(method).with_settings(fixed, budget)
        name = name_of(resolve(method))
        yield str(label or " ".join([name, *(f"{key}={value}" for key, value in fixed.items())])), method, fixed
