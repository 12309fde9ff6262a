"""Columns that were worked out from others: products, parts of dates, and bands."""

import numpy as np
import pandas as pd
import pytest

import thalweg as tw


def orders(rows, seed=0):
    rng = np.random.default_rng(seed)
    table = pd.DataFrame(
        {
            "placed": pd.Timestamp("1960-01-01") + pd.to_timedelta(rng.integers(22_000, size=rows), "D"),
            "price": rng.lognormal(3, 0.7, rows).round(2),
            "quantity": rng.integers(1, 6, rows),
            "kilos": rng.normal(75, 12, rows).round(1),
            "metres": rng.normal(1.7, 0.1, rows).round(2),
            "age": rng.integers(10, 90, rows),
            "rain": (rng.exponential(4, rows) * (rng.random(rows) < 0.5)).round(1),
        }
    )
    return with_derived_columns(table)


def with_derived_columns(table):
    return table.assign(
        total=(table["price"] * table["quantity"]).round(2),
        bmi=(table["kilos"] / table["metres"] ** 2).round(1),
        year=table["placed"].dt.year,
        month=table["placed"].dt.month_name(),
        day=table["placed"].dt.day,
        weekend=np.where(table["placed"].dt.day_of_week >= 5, "yes", "no"),
        stage=np.array(["child", "adult", "senior"])[np.searchsorted([17.5, 64.5], table["age"])],
        wet=np.where(table["rain"] > 0, "yes", "no"),
    )


DERIVED = ["total", "bmi", "year", "month", "day", "weekend", "stage", "wet"]


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    """Fitted to a table with a mistake in each derived column, and then saved."""
    table = orders(1200)
    for row, column in enumerate(DERIVED):
        table.loc[row, column] = table.loc[table[column] != table.loc[row, column], column].iloc[-1]
    path = tmp_path_factory.mktemp("orders") / "model"
    tw.NADE(effort="quick", random_state=0).fit(table).save(path)
    return tw.load(path)


def assert_equal(found, truth):
    if truth.dtype.kind == "f":
        np.testing.assert_allclose(found, truth, atol=1e-9)
    else:
        assert found.tolist() == truth.tolist()


@pytest.mark.parametrize(
    "rule",
    [
        "total = price x quantity",
        "bmi = kilos / metres squared",
        "month is fixed by the month of placed",
        "stage is fixed by the band in which age lies",
    ],
)
def test_the_rule_is_listed(model, rule):
    assert f"{rule}, except in 1 row" in model.report_["rules"]


@pytest.mark.parametrize("column", DERIVED)
def test_samples_have_what_pandas_works_out(model, column):
    rows = model.sample(500, random_state=0)
    assert_equal(rows[column], with_derived_columns(rows)[column])


@pytest.mark.parametrize("column", [*DERIVED, "price", "quantity", "placed"])
def test_a_missing_cell_is_filled_exactly(model, column):
    truth = orders(200, seed=1)
    assert_equal(model.impute(truth.assign(**{column: truth[column].where(truth.index < 0)}))[column], truth[column])


def test_a_band_limits_its_number(model):
    assert model.sample(200, given={"stage": "child"}, random_state=0)["age"].max() <= 17


def test_sound_new_rows_break_no_rule(model):
    assert model.anomalies(orders(500, seed=2))["broken_rule"].isna().all()


def test_a_cell_that_obeys_its_rule_is_not_expected_to_be_itself(model):
    new = orders(50, seed=3)
    new.loc[0, "metres"] = 3.1
    oddest = model.anomalies(with_derived_columns(new), top=1).iloc[0]
    assert (oddest["row"], oddest["expected_1"] != oddest["value_1"]) == (0, True)


def test_classes_that_overlap_a_little_are_no_bands():
    rng = np.random.default_rng(0)
    is_large = rng.random(3000) < 0.5
    table = pd.DataFrame({"kind": np.where(is_large, "large", "small"), "size": rng.normal(5.2 * is_large).round(2)})
    assert tw.NADE(max_passes=1).fit(table).report_["rules"] == []


@pytest.mark.parametrize("given", [{"weekend": "yes"}, {"month": "May", "day": 31}])
def test_a_sampled_date_has_the_parts_that_are_given(model, given):
    rows = with_derived_columns(model.sample(300, given=given, random_state=0))
    assert rows[list(given)].drop_duplicates().to_dict("records") == [given]


def test_a_filled_date_has_the_parts_that_are_known(model):
    truth = orders(200, seed=1)
    filled = with_derived_columns(
        model.impute(truth.assign(placed=None, year=None, day=None)).astype({"placed": "M8[s]"})
    )
    pd.testing.assert_frame_equal(filled[["month", "weekend"]], truth[["month", "weekend"]])


def test_a_quantity_of_zero_does_not_turn_the_product_round():
    table = orders(1200)[["price", "quantity"]]
    table["quantity"] -= 1
    table["total"] = (table["price"] * table["quantity"]).round(2)
    assert tw.NADE(max_passes=1).fit(table).report_["rules"][0].startswith("total = ")


def test_a_local_month_is_not_held_against_the_month_in_utc():
    minutes = pd.to_timedelta(np.random.default_rng(0).integers(525_000, size=3000), "min")
    times = pd.Series(pd.Timestamp("2023-01-01", tz="America/New_York") + minutes)
    table = pd.DataFrame({"time": times, "month": times.dt.month})
    assert "broken_rule" not in tw.NADE(max_passes=1).fit(table).anomalies(table).dropna(axis=1, how="all")


def test_samples_keep_a_chain_of_rules_among_a_few_prices():
    rng = np.random.default_rng(0)
    table = pd.DataFrame({"price": rng.choice([1.69, 1.86, 1.99], 900), "cut": rng.choice([0, 0, 0, 0.1, 0.37], 900)})
    table["paid"] = (table["price"] - table["cut"]).round(2)
    table["rival"] = rng.normal(2, 0.2, 900).round(2)
    table["gap"] = (table["rival"] - table["paid"]).round(2)
    rows = tw.NADE(effort="quick", random_state=0).fit(table.iloc[:, ::-1]).sample(500, random_state=0)
    np.testing.assert_allclose(rows["paid"], rows["price"] - rows["cut"], atol=1e-9)
    np.testing.assert_allclose(rows["gap"], rows["rival"] - rows["paid"], atol=1e-9)
