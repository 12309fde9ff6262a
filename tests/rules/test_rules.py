"""Rules that every row obeys, and cells that are blank by design."""

import numpy as np
import pandas as pd
import pytest

import thalweg as tw


def bookings(rows, seed=0):
    rng = np.random.default_rng(seed)
    start, end = rng.integers(4, size=(2, rows))
    arrival = pd.Timestamp("2024-01-01") + pd.to_timedelta(rng.integers(400, size=rows), "D")
    nights, price, has_car = 1 + rng.poisson(3, rows), rng.lognormal(5, 0.5, rows).round(), rng.random(rows) < 0.3
    columns = {
        "from": np.array(list("ABCD"))[start],
        "to": np.array(list("WXYZ"))[end],
        "miles": 100 + 37 * start + 151 * end + 11 * start * end + 1000 * (start == end),
        "arrival": arrival,
        "departure": arrival + pd.to_timedelta(nights, "D"),
        "nights": nights,
        "price": price,
        "deposit": np.minimum(price, (price * rng.uniform(0.3, 1.2, rows)).round()),
        "car": np.where(has_car, "yes", "no"),
        "parking": np.where(has_car, rng.normal(20, 3, rows).round(1), np.nan),
        "age": np.where(rng.random(rows) < 0.25, np.nan, rng.integers(18, 80, rows)),
    }
    return pd.DataFrame(columns)


def assert_obeys(rows):
    assert ((rows["departure"] - rows["arrival"]).dt.days == rows["nights"]).all()
    assert (rows["deposit"] <= rows["price"]).all()
    assert (
        rows.set_index(["from", "to", "miles"]).index.isin(bookings(500).set_index(["from", "to", "miles"]).index).all()
    )
    assert (rows["parking"].isna() == (rows["car"] == "no")).all()


@pytest.fixture(scope="module")
def model():
    return tw.NADE(effort="quick", random_state=0).fit(bookings(1500))


def test_the_rules_are_listed(model):
    rules = model.report_["rules"]
    assert {"deposit is at most price", "parking is blank when car is no"} <= set(rules)
    assert any(rule in rules for rule in ("departure = arrival + nights", "arrival = departure - nights"))


@pytest.mark.parametrize("seed", range(3))
def test_unrelated_columns_have_no_rules(seed):
    rng = np.random.default_rng(seed)
    frame = pd.DataFrame(rng.normal(size=(120, 8)).round(1) * [1, 1, 5, 5, 20, 20, 1, 1] + [0, 1, 30, 0, 0, 99, 0, 0])
    frame = frame.assign(**{f"c{n}": rng.choice(list("abc"), 120) for n in range(6)}).rename(columns=str)
    assert tw.NADE(max_passes=1).fit(frame.mask(rng.random(frame.shape) < 0.1)).report_["rules"] == []


def test_samples_obey_them_even_after_saving(model, tmp_path):
    model.save(tmp_path / "m")
    assert_obeys(tw.load(tmp_path / "m").sample(2000, random_state=0))
    assert_obeys(model.sample(300, given={"departure": "2024-06-01", "deposit": (150, 200)}, random_state=0))


def test_samples_are_blank_where_real_rows_are_unless_asked_to_be_complete(model):
    assert model.sample(4000, random_state=0)["age"].isna().mean() == pytest.approx(0.25, abs=0.04)
    assert model.sample(200, complete=True).notna().all(axis=None)


@pytest.mark.parametrize("column", ["miles", "arrival", "departure", "nights", "car"])
def test_a_cell_that_a_rule_fixes_is_filled_exactly(model, column):
    truth = bookings(200, seed=1).dropna(subset="parking" if column == "car" else column)
    filled = model.impute(truth.assign(**{column: truth[column].where(truth.index < 0)}))
    assert (filled[column] == truth[column]).all()


def test_imputations_obey_them_and_report_what_stays_blank(model, caplog):
    holed = bookings(400, seed=1)
    holed.loc[:199, ["departure", "nights", "deposit"]], holed.loc[200:, ["price", "to"]] = None, None
    for filled in (model.impute(holed), *model.impute(holed, draws=2, random_state=0)):
        assert_obeys(filled)
        assert filled["age"].notna().all()
    assert "stay blank" in caplog.text


def test_a_row_that_breaks_one_is_flagged(model):
    new = bookings(300, seed=1)
    new.loc[7, "deposit"] = new.loc[7, "price"] + 1
    new.loc[9, "nights"] += 1
    ranked = model.anomalies(new)
    assert (sorted(ranked["row"][:2]), ranked["broken_rule"].count()) == ([7, 9], 2)
    assert ranked.set_index("row").loc[7, "broken_rule"] == "deposit is at most price"


def test_no_sampled_basket_is_empty_if_no_real_one_is():
    rng = np.random.default_rng(0)
    baskets = np.eye(40, dtype=int)[rng.integers(40, size=2000)] | (rng.random((2000, 40)) < 0.01)
    model = tw.BernoulliMixture(components=2, random_state=0).fit(baskets)
    assert (model.report_["rules"], model.sample(2000, random_state=0).any(axis=1).all()) == (["no row is empty"], True)


def test_given_cells_that_break_a_rule_are_refused(model):
    with pytest.raises(tw.InputError, match="deposit is at most price"):
        model.sample(given={"deposit": 200, "price": 100})


MISTAKES = {
    "nights": lambda row: row["nights"] + 1,
    "departure": lambda row: row["departure"] + pd.Timedelta(3650, "D"),
    "miles": lambda row: row["miles"] + 1,
    "deposit": lambda row: 2 * row["price"],
    "parking": lambda row: 20.0,
}


@pytest.fixture(scope="module")
def faulty():
    """Bookings, the rows with mistakes, and a model that was fitted to them all."""
    table = bookings(1500)
    rows = table.index[table["car"] == "no"][: 2 * len(MISTAKES)]
    for row, column in zip(rows, 2 * list(MISTAKES), strict=True):
        table.loc[row, column] = MISTAKES[column](table.loc[row])
    return table, rows, tw.NADE(effort="quick", random_state=0).fit(table)


def test_a_few_mistakes_in_the_training_rows_lose_no_rule(faulty):
    assert_obeys(faulty[2].sample(2000, random_state=0))


def test_a_rule_says_how_many_rows_break_it(faulty):
    assert "deposit is at most price, except in 2 rows" in faulty[2].report_["rules"]


def test_training_rows_that_break_a_rule_are_the_oddest(faulty):
    table, rows, model = faulty
    assert set(model.anomalies(table, top=len(rows))["row"]) == set(rows)


def test_given_cells_may_break_a_rule_that_real_rows_break(faulty):
    rows = faulty[2].sample(5, given={"deposit": 200, "price": 100}, random_state=0)
    assert (rows["deposit"] == 200).all()


def test_a_rule_that_many_rows_break_is_none():
    table = bookings(1500)
    table.loc[:44, "nights"] += 7
    assert not any("nights" in rule for rule in tw.NADE(max_passes=1).fit(table).report_["rules"])


@pytest.mark.parametrize("decimals", [0, 2])
def test_a_difference_that_thins_out_across_zero_is_no_limit(decimals):
    rng = np.random.default_rng(0)
    height = rng.normal(170, 10, 3000)
    span = height + rng.normal(5.5, 2, 3000)  # the shorter in three rows of a thousand
    table = pd.DataFrame({"height": height, "span": span}).round(decimals)
    assert tw.NADE(max_passes=1).fit(table).report_["rules"] == []


def test_a_rare_class_is_not_taken_for_mistakes():
    rng = np.random.default_rng(0)
    channel = rng.integers(4, size=3000)
    outcome = np.where(rng.random(3000) < 0.008, "fraud", np.array(["paid", "open"])[channel % 2])
    table = pd.DataFrame({"channel": np.array(list("abcd"))[channel], "outcome": outcome, "sum": rng.random(3000)})
    assert tw.NADE(max_passes=1).fit(table).report_["rules"] == []


@pytest.mark.parametrize(("mistakes", "is_kept"), [(6, True), (60, False)])
def test_further_training_drops_only_a_rule_that_many_new_rows_break(mistakes, is_kept):
    model = tw.NADE(effort="quick", max_passes=1, random_state=0).fit(bookings(1000))
    for seed in range(1, 4):
        batch = bookings(1000, seed)
        batch.loc[: mistakes - 1, "deposit"] = 2 * batch["price"]
        model.partial_fit(batch)
    assert any(rule.startswith("deposit") for rule in model.report_["rules"]) == is_kept
