"""Synthetic rows beside 30% of a mixed table that was held out, and beside the rows that they were made from."""

import logging

import numpy as np
from common import header, row
from mixed_peers import sequential_trees
from mixed_tables import NINE, Codes, detection_auc, distance_ratio, load, split

import thalweg as tw

SEEDS = range(1, 6)  # one split of a small table gives an AUC only to within 0.04


def dates_add_up(rows, train):
    nights = rows.stays_in_weekend_nights + rows.stays_in_week_nights
    return (rows.departure_date - rows.arrival_date).dt.days == nights


def routes_have_their_distance(rows, train):
    columns = ["origin", "dest", "distance"]
    return rows.merge(train[columns].drop_duplicates(), on=columns, how="left", indicator=True)["_merge"] == "both"


RULES = {
    "hotel": dates_add_up,
    "credit": lambda rows, train: rows.Amount <= rows.Price,
    "flights": routes_have_their_distance,
}


def measure(name, seed):
    frame = load(name)
    (train, held_out), codes = split(frame, seed), Codes(frame)
    ours = tw.NADE(random_state=seed).fit(train).sample(len(held_out), random_state=seed)
    made = [codes.of(ours), sequential_trees(codes.of(train), codes, len(held_out), np.random.default_rng(seed))]
    aucs = [detection_auc(rows, codes.of(held_out)) for rows in made]
    distances = [distance_ratio(rows, codes.of(held_out), codes.of(train), codes) for rows in made]
    return [*aucs, *distances, RULES[name](ours, train).mean() if name in RULES else np.nan]


def run(sets=NINE):
    logging.getLogger("thalweg").setLevel(logging.ERROR)
    header("Table", "Detection AUC, thalweg", "trees", "Distance, thalweg", "trees", "Rows that obey the table's rule")
    figures = []
    for name in sets:
        *own, obeying = np.mean([measure(name, seed) for seed in SEEDS], axis=0)
        row(name, *(f"{figure:.3f}" for figure in own), f"{obeying:.1%}" if name in RULES else "")
        figures.append(own)
    row("mean", *(f"{figure:.3f}" for figure in np.mean(figures, axis=0)), "")
