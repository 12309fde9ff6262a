"""Training with missing cells, by Monte Carlo EM: draw them from a model, fit a better one, and draw again."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from thalweg.densities.autoregressive import Autoregressive
from thalweg.fitting.efforts import default_direct
from thalweg.fitting.mixture import independent_columns
from thalweg.fitting.nade_search import FIRST_GUESS, PILOT_HIDDEN
from thalweg.fitting.networks import Hyperparameters, Trainer
from thalweg.fitting.session import Session
from thalweg.queries.completions import posterior_draws
from thalweg.rows import spill
from thalweg.rows.packed import BitRows

_MOST_DRAWS = (2, 4, 8)  # from each model in turn
_SHARES_FOR_ANOTHER_ROUND = (0.02, 0.1)  # of any one column
_CYCLES_FOR_DRAWS = 2e10  # a few seconds in each round
_ROWS_VISITED = 400_000  # by each model; it need only be rough
_MOST_PASSES = 300  # a tiny table has stopped early by then
_MOST_ROWS_KEPT = 400_000  # in all draws; a long table has enough noise to average out in one
_ROWS_TO_COUNT_HOLES = 5000  # gives each column's share to within 1%
_FIRST_NUMBER = 2000  # keeps these networks' seeds apart from the search's


class Splits(NamedTuple):
    """Complete rows. `redraws` and `hashes` cover the training rows and then the validation rows."""

    train: BitRows
    valid: BitRows
    redraws: tuple[BitRows, ...]
    hashes: np.ndarray


def filled_independently(rows: BitRows, rng: np.random.Generator) -> BitRows:
    if rows.missing is None:
        return rows
    return rows.with_bits(independent_columns(rows, 1.0).sample(len(rows), rng, 1).bits & rows.missing | rows.bits)


def completed(train: BitRows, valid: BitRows, session: Session, seed: int, max_passes: float | None) -> Splits:
    hashes = spill.stacked([train.hashes(), valid.hashes()])
    if train.missing is None and valid.missing is None:
        return Splits(train, valid, (), hashes)
    rows = BitRows.joined([train, valid])
    n = len(train)
    rng = np.random.default_rng([seed, 5])
    most = max(1, _MOST_ROWS_KEPT // len(rows))
    shares = rows.variables().absent(rows[:: 1 + len(rows) // _ROWS_TO_COUNT_HOLES]).mean(axis=0)
    # Each round shrinks the error by about the share that is missing.
    rounds = 1 + np.searchsorted(_SHARES_FOR_ANOTHER_ROUND, shares.max())
    cells = shares.sum() * len(rows)
    draws = [filled_independently(rows, rng) for _ in range(min(most, _MOST_DRAWS[-1]))]
    passes = float(min(_ROWS_VISITED / n, max_passes or _MOST_PASSES))
    settings = Hyperparameters(
        PILOT_HIDDEN, default_direct(rows.n_bits), l2=0.0, order="file", passes=passes, **FIRST_GUESS
    )
    for number, wanted in enumerate(_MOST_DRAWS[:rounds]):
        trainer = Trainer(draws[0][:n], draws[0][n:], session, seed, "float32", None, None, tuple(draws))
        trained = session.each("Filling missing cells", [replace(settings, number=_FIRST_NUMBER + number)], trainer.fit)
        if session.halt.is_set():
            break
        model = Autoregressive((trained[0].network,), np.ones(1), rows.linked)
        affordable = _CYCLES_FOR_DRAWS // (1 + model.cost * cells)
        count = int(min(most, wanted, max(wanted // 2, affordable)))
        with session.hearing_ctrl_c():
            drawn = posterior_draws(model, rows, count, rng, session.threads, filters=2)
            draws = [drawn[copy::count] for copy in range(count)]
    return Splits(draws[0][:n], draws[0][n:], tuple(draws), hashes)
