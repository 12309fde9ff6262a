"""The check of synthetic rows passes real ones, and fails each sort of bad ones for its own reason."""

import numpy as np
import pandas as pd
import pytest
from helpers import clustered_bits

import thalweg as tw


def cars(rows, seed):
    rng = np.random.default_rng(seed)
    weight = rng.normal(1400, 250, rows).round()
    columns = {"weight": weight, "fuel": (weight / 200 + rng.normal(0, 0.3, rows)).round(2)}
    columns |= {f"extra {n}": rng.normal(size=rows).round(2) for n in range(3)}
    return pd.DataFrame(
        columns | {"<b>owner</b>": np.where(rng.random(rows) < 0.3, None, rng.choice(list("abc"), rows))}
    )


TRAIN, HELD_OUT, FRESH = (cars(600, seed) for seed in range(3))


def checked(rows):
    return tw.check_synthetic(rows, TRAIN, HELD_OUT)


def test_real_rows_pass():
    check = checked(FRESH)
    assert (check.passed, check.verdict[:7], check.detection_auc) == (True, "Passed.", pytest.approx(0.5, abs=0.05))
    blanks = check.columns["<b>owner</b>"].blanks["held-out"]
    assert blanks == HELD_OUT["<b>owner</b>"].isna().mean()
    assert check.columns["<b>owner</b>"].shares["held-out"].sum() == pytest.approx(1 - blanks)


def test_a_lost_relation_fails_and_its_columns_are_named():
    check = checked(FRESH.assign(fuel=FRESH["fuel"].to_numpy()[::-1]))
    assert (check.passed, set(list(check.give_aways)[:2])) == (False, {"weight", "fuel"})
    assert "fuel" in check.verdict


@pytest.mark.parametrize(
    ("rows", "reason"),
    [
        (pd.concat([TRAIN[:60], FRESH[60:]]), "10.0% of them equal a training row"),
        (TRAIN.assign(fuel=TRAIN["fuel"] + 0.01), "near copies"),
        (FRESH.fillna("a"), "blank more or less often"),
    ],
    ids=["copies", "near copies", "no blanks"],
)
def test_other_faults_are_named(rows, reason):
    check = checked(rows)
    assert (check.passed, reason in check.verdict) == (False, True)


def test_a_handful_of_rows_decides_nothing():
    assert checked(FRESH[:5]).verdict.startswith("Undecided")


def test_a_notebook_shows_names_as_text():
    for shown in (checked(FRESH.fillna("a")), tw.IndependentBernoulli().fit(TRAIN).schema_):
        assert ("&lt;b&gt;owner" in shown._repr_html_(), "<b>" in shown._repr_html_()) == (True, False)


def test_the_check_of_synthetic_rows_sees_copying_and_lost_correlation():
    train, held_out, fresh = (clustered_bits(500, 40, seed) for seed in range(3))
    shuffled = np.random.default_rng(0).permuted(train, axis=0)
    good, copied, loose = (tw.check_synthetic(rows, train, held_out) for rows in (fresh, train[:200], shuffled))
    assert copied.summary()["share_of_copies"][0] == 1 > 20 * good.summary()["share_of_copies"][0]
    assert loose.summary()["correlation_error"][0] > 3 * good.summary()["correlation_error"][0]


def test_its_correlations_and_distances_are_numpys():
    train, held_out, fresh = (clustered_bits(500, 40, seed) for seed in range(3))
    good = tw.check_synthetic(fresh, train, held_out)
    np.testing.assert_allclose(good.correlations["synthetic"], np.corrcoef(fresh.T)[np.triu_indices(40, 1)], atol=1e-4)
    np.testing.assert_allclose(good.distances["held-out"], (held_out[:, None] != train).sum(axis=2).min(axis=1))
