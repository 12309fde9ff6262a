"""A study's answer in words: which method is best, which is fastest, and which differences are within noise."""

import math
from collections import Counter, defaultdict
from dataclasses import dataclass
from typing import Any

import numpy as np

from thalweg.report.tables import Cell, Table, figure
from thalweg.study.results import UNFINISHED, Results, half_width

BySeed = dict[int, float]

_SAME_LOSS = 1e-4  # relative; methods that converge differ by less, and always in the same direction
_SAME_TIME = 0.1  # relative; repeated timings differ by as much
_MOST_PROBLEMS_IN_WORDS = 3  # more are easier to read in a table


@dataclass(frozen=True)
class Verdict:
    """For one problem."""

    problem: str
    measure: str  # the loss by which it is judged
    losses: dict[str, float]  # by method, from the best down
    as_good: list[str]  # within noise of the best
    unproven: list[str]  # behind it in every run, but by gaps too uneven for the test
    seconds: dict[str, float]  # to the target, from the fastest down, for methods that always got there
    as_fast: list[str]
    fastest_with_search: str | None
    unfinished: list[str]  # methods with a run that diverged, failed or has not been made
    has_headway: bool  # whether any run got anywhere
    has_seeds: bool  # whether there are enough to measure the noise

    @property
    def best(self) -> str | None:
        return next(iter(self.losses), None)

    @property
    def fastest(self) -> str | None:
        return next(iter(self.seconds), None)

    def _with_losses(self, methods: list[str]) -> str:
        return _listed([f"{method} ({figure(self.losses[method], 4)})" for method in methods])

    def _about_the_others(self) -> list[str]:
        worse = [method for method in list(self.losses)[1:] if method not in self.as_good + self.unproven]
        groups = {
            "Within noise of it": self.as_good,
            "Worse in every run, though more seeds are needed to be sure": self.unproven,
            "Worse beyond noise" if self.has_seeds else "With one seed it may be luck that these are worse": worse,
        }
        return [f"{words}: {self._with_losses(methods)}." for words, methods in groups.items() if methods]

    def sentences(self) -> str:
        if self.best is None:
            return f"On {self.problem}, no method has finished all its runs."
        if not self.has_headway:
            return f"On {self.problem}, no method improved on the start."
        alone = "is the only method that finished" if self.unfinished else "is the only method"
        standing = "is best" if len(self.losses) > 1 else alone
        parts = [
            f"On {self.problem}, {self.best} {standing}, with {self.measure} of {figure(self.losses[self.best], 4)}."
        ]
        parts += self._about_the_others()
        if self.fastest is not None and len(self.losses) > 1:
            seconds = figure(self.seconds[self.fastest], 2)
            parts.append(f"Fastest to come near the best loss is {self.fastest}, in {seconds} s.")
        if self.as_fast:
            parts.append(f"About as fast: {_listed(self.as_fast)}.")
        if self.fastest_with_search != self.fastest:
            parts.append(f"Counting the search for settings, {self.fastest_with_search} is fastest.")
        if self.unfinished:
            parts.append(f"Left out, for runs that did not finish: {_listed(self.unfinished)}.")
        return " ".join(parts)


def _listed(names: list[str]) -> str:
    return ", ".join(names)


def _by_mean(figures: dict[str, BySeed]) -> dict[str, float]:
    means = {method: float(np.mean(list(own.values()))) for method, own in figures.items()}
    return dict(sorted(means.items(), key=lambda item: item[1]))


def _within_noise(figures: dict[str, BySeed], negligible: float) -> list[str]:
    """Of the lowest mean, by a paired t-test: within a seed, all methods have the same start."""
    order = list(_by_mean(figures))
    close = []
    for method in order[1:]:
        best = figures[order[0]]
        own = figures[method]
        gaps = [own[seed] - best[seed] for seed in own.keys() & best.keys()]
        noise = half_width(float(np.std(gaps, ddof=1)), len(gaps)) if len(gaps) > 1 else 0.0
        if np.mean(gaps) <= max(noise or 0.0, negligible * abs(np.mean(list(best.values())))):
            close.append(method)
    return close


def _always_behind(figures: dict[str, BySeed], methods: list[str]) -> list[str]:
    """Those of these methods whose every run is clearly worse than every run of the best."""
    if not methods:
        return []
    best = figures[next(iter(_by_mean(figures)))].values()
    bar = max(best) + _SAME_LOSS * abs(max(best))
    return [method for method in methods if min(figures[method].values()) > bar]


def _made_headway(record: dict[str, Any]) -> bool:
    if "curve" not in record:
        return True
    losses = record["curve"]["loss"]
    return bool(losses[0] - np.fmin.reduce(losses) > _SAME_LOSS * abs(losses[0]))


def _verdict(problem: str, records: list[dict[str, Any]], search_seconds: dict[str, float]) -> Verdict:
    unfinished = list(dict.fromkeys(record["method"] for record in records if record["status"] in UNFINISHED))
    finished = [record for record in records if record["method"] not in unfinished]
    losses, seconds = defaultdict[str, BySeed](dict), defaultdict[str, BySeed](dict)
    for record in finished:
        loss = record["loss"]
        losses[record["method"]][record["seed"]] = math.inf if loss is None else loss
        seconds[record["method"]][record["seed"]] = record.get("seconds_to_target", math.inf)
    finite = {method: own for method, own in losses.items() if math.isfinite(sum(own.values()))}
    arrived = {method: own for method, own in seconds.items() if math.isfinite(sum(own.values()))}
    times = _by_mean(arrived)
    not_proven_worse = _within_noise(finite, _SAME_LOSS)
    unproven = _always_behind(finite, not_proven_worse)
    return Verdict(
        problem=problem,
        measure={"objective": "an objective", "test": "a test loss", "validation": "a validation loss"}[
            records[0]["measure"]
        ],
        losses=_by_mean(finite),
        as_good=[method for method in not_proven_worse if method not in unproven],
        unproven=unproven,
        seconds=times,
        as_fast=_within_noise(arrived, _SAME_TIME),
        fastest_with_search=min(times, key=lambda method: times[method] + search_seconds[method], default=None),
        unfinished=unfinished,
        has_headway=any(_made_headway(record) for record in finished),
        has_seeds=any(len(own) > 1 for own in finite.values()),
    )


def verdicts(results: Results) -> list[Verdict]:
    searches = defaultdict[tuple[str, str], dict[str, float]](dict)
    for data, model, method, seconds in results.summary["data", "model", "method", "search_seconds"].iter_rows():
        searches[data, model][method] = seconds
    return [_verdict(problem_name(*problem), records, searches[problem]) for problem, records in results.problems()]


def problem_name(data: str, model: str) -> str:
    return f"{data}, {model}" if model else data


def _overall(each: list[Verdict]) -> str:
    """Methods are ranked by the share of their rivals that they beat, since not all may have run on every problem."""
    shares = defaultdict(list)
    tops = Counter[str]()
    for verdict in each:
        if len(verdict.losses) < 2 or not verdict.has_headway:
            continue
        for place, method in enumerate(verdict.losses):
            is_top = place == 0 or method in verdict.as_good
            shares[method].append(1.0 if is_top else 1 - place / (len(verdict.losses) - 1))
            tops[method] += is_top
    if not shares:
        return "No problem has two methods to compare."
    means = {method: float(np.mean(own)) for method, own in shares.items()}
    best, *level = [method for method, mean in means.items() if mean == max(means.values())]
    if level:
        words = f"Over {len(each)} problems, these rank highest and cannot be told apart: {_listed([best, *level])}."
    else:
        words = f"Over {len(each)} problems, {best} ranks highest; it is best or within noise of it on {tops[best]}."
    fastest = Counter(verdict.fastest for verdict in each if verdict.fastest).most_common(1)
    if fastest:
        words += f" Most often fastest is {fastest[0][0]}, on {fastest[0][1]}."
    return words


def answer(results: Results) -> str:
    each = verdicts(results)
    lines = [_overall(each)] if len(each) > 1 else []
    if len(each) <= _MOST_PROBLEMS_IN_WORDS:
        lines += [verdict.sentences() for verdict in each]
    return "\n".join(lines)


def verdict_tables(results: Results) -> list[Table]:
    each = verdicts(results)
    if len(each) <= _MOST_PROBLEMS_IN_WORDS:
        return []
    rows = []
    for verdict in each:
        as_good = _listed(verdict.as_good) if verdict.has_seeds else "unknown: one seed"
        texts = [verdict.problem, verdict.best, as_good, verdict.fastest, verdict.fastest_with_search]
        rows.append([Cell(text or "-") for text in texts])
    header = ["Problem", "Best", "Within noise of it", "Fastest to the target", "Counting the search"]
    return [Table("By problem", "Noise is judged by a paired t-test over the seeds, at 95%.", header, rows)]
