"""What a check of synthetic rows found, and its verdict."""

import math
import os
from dataclasses import dataclass, field

import numpy as np

from thalweg.disk.atomic import atomic_writer
from thalweg.synthetic.columns import Distribution
from thalweg.tables.notebooks import html_table

_MOST_AUC = 0.7  # the best tools reach 0.55 to 0.65 on real tables, and copulas 0.8 or more
_CLEAR = 3.0  # standard errors
# Beside the held-out rows.
_MOST_EXTRA_COPIES = 0.01
_LEAST_DISTANCE_RATIO = 0.9
_MOST_BLANK_GAP = 0.05


@dataclass(frozen=True)
class SyntheticCheck:
    """The outcome of `check_synthetic`. Dicts of rows have the keys "synthetic", "held-out" and perhaps "training".

    Attributes
    ----------
    detection_auc, detection_error : float
        How well boosted trees tell synthetic rows from held-out ones, from 0.5 to 1; and its standard error.
    give_aways : dict
        The columns that the trees rely on most, each with the AUC that they lose without it.
    columns : dict
        Each column's `values`, their `shares`, its `blanks`, and the `difference` between the two distributions.
    copies : dict of float
        The share of the rows that equal a training row.
    values : list of str
        The values whose frequencies and correlations are compared; at most the 1,000 most even.
    frequencies, correlations : dict of ndarray
        Of each value, and of each pair of values from different columns.
    distances : dict of ndarray
        In cells, from each of up to 2,000 synthetic and held-out rows to its nearest training row.
    """

    values: list[str] = field(repr=False)
    frequencies: dict[str, np.ndarray] = field(repr=False)
    correlations: dict[str, np.ndarray] = field(repr=False)
    distances: dict[str, np.ndarray] = field(repr=False)
    rows: dict[str, int]
    detection_auc: float
    detection_error: float = field(repr=False)
    give_aways: dict[str, float]
    columns: dict[str, Distribution] = field(repr=False)
    copies: dict[str, float]

    def summary(self) -> dict[str, tuple[float, float]]:
        """Each measure for the synthetic rows, and what real rows achieve."""

        def error(figures: dict[str, np.ndarray], kind: str) -> float:
            return float(np.sqrt(np.mean((figures[kind] - figures["held-out"]) ** 2))) if len(figures[kind]) else 0.0

        def blanks(kind: str) -> float:
            return float(np.mean([column.blanks[kind] for column in self.columns.values()]))

        near = self.distances["synthetic"]
        real = self.distances["held-out"]
        return {
            "frequency_error": (error(self.frequencies, "synthetic"), error(self.frequencies, "training")),
            "correlation_error": (error(self.correlations, "synthetic"), error(self.correlations, "training")),
            "mean_distance": (float(near.mean()), float(real.mean())),
            "lowest_5%_distance": (float(np.quantile(near, 0.05)), float(np.quantile(real, 0.05))),
            "share_of_copies": (self.copies["synthetic"], self.copies["held-out"]),
            "share_of_blanks": (blanks("synthetic"), blanks("held-out")),
            "detection_auc": (self.detection_auc, 0.5),
        }

    def _clearly_exceeds(self, share: float, other: float, margin: float) -> bool:
        mean = (share + other) / 2
        sizes = [len(own) for own in self.distances.values()]
        return share - other > max(margin, _CLEAR * math.sqrt(mean * (1 - mean) * (1 / sizes[0] + 1 / sizes[1])))

    def _faults(self) -> list[str]:
        faults = []
        if self.detection_auc > max(_MOST_AUC, 0.5 + _CLEAR * self.detection_error):
            faults.append(f"Boosted trees tell the synthetic rows from real ones {self._how()}.")
        near = self.distances["synthetic"]
        real = self.distances["held-out"]
        error = math.sqrt(near.var() / len(near) + real.var() / len(real))
        if self._clearly_exceeds(self.copies["synthetic"], self.copies["held-out"], _MOST_EXTRA_COPIES):
            shares = f"{self.copies['synthetic']:.1%} of them equal a training row, and {self.copies['held-out']:.1%}"
            faults.append(f"The synthetic rows copy: {shares} of real ones do.")
        elif near.mean() < min(_LEAST_DISTANCE_RATIO * real.mean(), real.mean() - _CLEAR * error):
            ratio = near.mean() / real.mean()
            faults.append(f"The synthetic rows are near copies: {ratio:.0%} as far from training rows as real ones.")
        unlike = [
            f"{name} ({column.blanks['synthetic']:.0%} against {column.blanks['held-out']:.0%})"
            for name, column in self.columns.items()
            if self._clearly_exceeds(max(column.blanks.values()), min(column.blanks.values()), _MOST_BLANK_GAP)
        ]
        if unlike:
            faults.append(f"They are blank more or less often than real rows in {', '.join(unlike[:5])}.")
        return faults

    def _how(self) -> str:
        by = f", most of all by {', '.join(self.give_aways)}" if self.give_aways else ""
        return f"(AUC {self.detection_auc:.2f}, where 0.5 is chance){by}"

    @property
    def passed(self) -> bool:
        """Whether the rows are hard to tell from real ones, have their blanks, and show no sign of copying."""
        return not self._faults() and not math.isnan(self.detection_auc)

    @property
    def verdict(self) -> str:
        """In a sentence or three."""
        if math.isnan(self.detection_auc):
            return "Undecided. There are too few rows to compare."
        if faults := self._faults():
            return " ".join(["Failed.", *faults])
        ability = "can only partly" if self.detection_auc > 0.5 + 2 * self.detection_error else "cannot"
        trees = f"Boosted trees {ability} tell the synthetic rows from real ones {self._how()}."
        return f"Passed. {trees} There is no sign of copying, which does not prove privacy."

    def report(self, path: str | os.PathLike[str]) -> None:
        """Write one self-contained HTML page."""
        from thalweg.synthetic.page import synthetic_page

        page = synthetic_page(self).encode()
        with atomic_writer(path) as file:
            file.write(page)

    def _repr_html_(self) -> str:
        rows = [(name.replace("_", " "), *(f"{v:.3g}" for v in pair)) for name, pair in self.summary().items()]
        return html_table(self.verdict, ["measure", "synthetic", "real"], rows)
