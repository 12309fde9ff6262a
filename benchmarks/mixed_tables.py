"""The real tables of numbers, categories and dates, and how answers on them are measured."""

import os
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.model_selection import StratifiedKFold, cross_val_score
from sklearn.neighbors import NearestNeighbors

NINE = ("penguins", "titanic", "wage", "credit", "diamonds", "nhefs", "bfi", "flights", "hotel")
_KEYS_AND_TEXT = ["Name", "Comments", "Individual ID", "tailnum", "seqn", "id", "emp_title"]
_DATES = ("Date Egg", "date", "arrival_date", "departure_date")


def load(name):
    """Without ids, free text and constants, which no tool models."""
    frame = pd.read_csv(Path(os.environ["THALWEG_DATA"]) / "mixed" / f"{name}.csv")
    frame = frame.drop(columns=_KEYS_AND_TEXT, errors="ignore")
    frame = frame.assign(**{column: pd.to_datetime(frame[column]) for column in _DATES if column in frame})
    return frame.loc[:, frame.nunique() > 1]


class Codes:
    """A frame as the peers take it: dates as days, and categories as codes. A column of two values is a category."""

    def __init__(self, frame):
        self.names = list(frame)
        self.is_number = np.array([frame[n].dtype.kind in "ifM" and frame[n].nunique() > 2 for n in frame])
        self.levels = {n: frame[n].value_counts().index for n in np.array(self.names)[~self.is_number]}

    def of(self, frame):
        def column(name):
            if name in self.levels:
                codes = self.levels[name].get_indexer(frame[name])
                return np.where(codes < 0, np.nan, codes)
            if frame[name].dtype.kind == "M":
                return (frame[name] - pd.Timestamp(0)) / pd.Timedelta(1, "D")
            return frame[name].astype(float)

        return np.column_stack([column(name) for name in self.names])

    def one_hot(self, X):
        """And each column's stretch of the result."""
        parts = [
            np.where(np.isnan(x), np.nan, x == np.arange(len(self.levels[name]))) if name in self.levels else x
            for name, x in zip(self.names, X.T[:, :, None], strict=True)
        ]
        return np.hstack(parts), np.cumsum([part.shape[1] for part in parts])[:-1]

    def points(self, X, like):
        """For distances: numbers in standard deviations, and a differing category at a distance of one."""
        scaled = np.where(self.is_number, (X - np.nanmean(like, 0)) / np.nanstd(like, 0), X)
        points, cuts = self.one_hot(scaled)
        is_number = np.repeat(self.is_number, np.diff([0, *cuts, points.shape[1]]))
        return np.nan_to_num(points) * np.where(is_number, 1, 0.5**0.5)


def detection_auc(synthetic, real):
    X, y = np.vstack([synthetic, real]), np.repeat([1, 0], [len(synthetic), len(real)])
    return cross_val_score(
        HistGradientBoostingClassifier(random_state=0),
        X,
        y,
        cv=StratifiedKFold(4, shuffle=True, random_state=0),
        scoring="roc_auc",
    ).mean()


def distance_ratio(synthetic, held_out, train, codes):
    """How far synthetic rows lie from the training rows, over how far held-out rows do."""
    nearest = NearestNeighbors(n_neighbors=1).fit(codes.points(train, train))
    ours, real = (nearest.kneighbors(codes.points(rows, train))[0].mean() for rows in (synthetic, held_out))
    return ours / real


def with_holes(frame, seed):
    return frame.mask(np.random.default_rng(seed).random(frame.shape) < 0.2)


def errors(filled, truth, holed, codes):
    """Means over columns: the RMSE in standard deviations, and the accuracy. A number left blank gets the mean."""
    filled = np.where(np.isnan(filled) & codes.is_number, np.nanmean(holed, 0), filled)
    scores = []
    for column, rows in enumerate((np.isnan(holed) & ~np.isnan(truth)).T):
        gaps = filled[rows, column] - truth[rows, column]
        is_number = codes.is_number[column]
        scores.append(np.sqrt(np.mean(gaps**2)) / np.nanstd(truth[:, column]) if is_number else np.mean(gaps == 0))
    return np.array(scores)[codes.is_number].mean(), np.array(scores)[~codes.is_number].mean()


def split(frame, seed):
    is_held_out = np.random.default_rng(seed).random(len(frame)) < 0.3
    return frame[~is_held_out], frame[is_held_out]
