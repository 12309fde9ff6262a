"""Finding planted mistakes in mixed tables, and rare classes. Every model is fitted to the table with its faults."""

import logging
import warnings

import numpy as np
import pandas as pd
from common import header, row
from mixed_peers import outlier_scores
from mixed_tables import NINE, Codes, load
from sklearn.metrics import average_precision_score, roc_auc_score

import thalweg as tw

SEED = 1
RARE = ("rare_breast_w", "rare_hypothyroid", "rare_ionosphere", "rare_page_blocks")


def with_mistakes(frame, rng):
    """In 3% of the rows a number is ten times too large or has its sign flipped, or a cell is another row's."""
    numbers = [name for name in frame if frame[name].dtype.kind in "if" and frame[name].nunique() > 2]
    frame, is_faulty = frame.astype(dict.fromkeys(numbers, float)), np.zeros(len(frame), bool)
    while is_faulty.mean() < 0.03:
        at, sort = rng.integers(len(frame)), is_faulty.sum() % 3
        name = rng.choice(numbers if sort < 2 else list(frame))
        own, other = frame[name].iloc[[at, rng.integers(len(frame))]]
        wrong = own * (10, -1)[sort] if sort < 2 else other
        if is_faulty[at] or pd.isna(own) or pd.isna(wrong):
            continue
        if abs(wrong - own) > frame[name].std() if name in numbers else wrong != own:
            frame.loc[at, name], is_faulty[at] = wrong, True
    return frame, is_faulty


def with_rare_classes(frame, rng):
    is_rare = (frame.iloc[:, -1] != frame.iloc[:, -1].mode()[0]).to_numpy()
    rare = rng.permutation(np.flatnonzero(is_rare))[: round((~is_rare).sum() / 19)]
    kept = np.sort(np.append(rare, np.flatnonzero(~is_rare)))
    frame = frame.iloc[kept, :-1].reset_index(drop=True)
    return frame.loc[:, frame.nunique() > 1], is_rare[kept]


def measure(name, seed=SEED):
    """Ours and then the peers': the average precision or, of a rare class, the AUC."""
    is_rare = name in RARE
    frame, truth = (with_rare_classes if is_rare else with_mistakes)(load(name), np.random.default_rng(seed))
    ranked, codes = tw.NADE(random_state=seed).fit(frame).anomalies(frame).sort_values("row"), Codes(frame)
    scores = [ranked["surprise" if is_rare else "score"], *outlier_scores(codes.of(frame), codes).values()]
    figures = [(roc_auc_score if is_rare else average_precision_score)(truth, own) for own in scores]
    return [*figures, max(figures[1:])]


def run(sets=NINE + RARE):
    warnings.simplefilter("ignore")  # that the tables have repeated rows
    logging.getLogger("thalweg").setLevel(logging.ERROR)
    for title, names in {"Average precision": NINE, "AUC": RARE}.items():
        header(title, "thalweg", "IsolationForest", "Nearest neighbours", "LOF", "The best of those")
        figures = {name: measure(name) for name in sets if (name in RARE) == (names is RARE)}
        for name, own in (figures | {"mean": np.mean(list(figures.values()), axis=0)}).items() if figures else ():
            row(name, *(f"{figure:.3f}" for figure in own))
