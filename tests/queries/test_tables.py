"""Real tables through the estimators and the commands."""

import csv
import io
import itertools
from datetime import date
from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl
import pytest
from helpers import clustered_bits, patients

import thalweg as tw
from thalweg.tables import streams


@pytest.fixture(scope="module")
def model():
    return tw.NADE(random_state=0).fit(patients())


def table(text):
    return list(csv.DictReader(io.StringIO(text)))


def test_each_column_gets_its_kind(model):
    kinds = ["id", "categorical", "binary", "categorical", "numeric", "binary", "categorical", "ignored"]
    assert [column.kind for column in model.schema_.columns] == kinds
    assert "ignored      free text" in str(model.schema_)


def test_kinds_and_marks_can_be_overridden():
    other = tw.IndependentBernoulli(columns={"AGE": "categorical", 1: "ignore"}, missing=["west"]).fit(patients())
    assert [(c.kind, c.missing > 0) for c in other.schema_.columns[1:5:]][::2] == [("ignored", False), ("binary", True)]
    assert other.schema_.columns[4].kind == "categorical"


def test_a_misspelt_column_gets_a_suggestion():
    with pytest.raises(tw.InputError, match="Did you mean 'town'"):
        tw.NADE(columns={"twon": "id"}).fit(patients())


@pytest.mark.parametrize("kind", [tw.NADE, tw.FVSBN, tw.BernoulliMixture, tw.IndependentBernoulli])
def test_probabilities_sum_to_one_over_valid_rows_even_with_holes_in_training(kind, tmp_path):
    data = patients(300)[["town", "smokes", "ward"]]
    kind().fit(data.mask(np.random.default_rng(0).random(data.shape) < 0.2)).save(tmp_path / "m")
    every = pd.DataFrame(itertools.product(*(data[name].unique() for name in data)), columns=data.columns)
    assert np.exp(tw.load(tmp_path / "m").score_samples(every)).sum() == pytest.approx(1, abs=1e-5)


def test_columns_are_matched_by_name_in_any_library(model, tmp_path):
    new = patients(50, seed=1)
    expected = model.score_samples(new)
    new.iloc[:, ::-1].rename(columns=str.upper).assign(extra=1).to_csv(tmp_path / "new.csv", index=False, sep=";")
    for other in (
        new.drop(columns=["patient_id", "notes"]),
        pl.DataFrame(new.to_dict("list")),
        new.to_numpy(),
        tmp_path / "new.csv",
    ):
        np.testing.assert_array_equal(model.score_samples(other), expected)
    with pytest.raises(tw.InputError, match="lacks the model's column 'ward'"):
        model.score(new.drop(columns="ward"))


def test_an_unseen_value_is_flagged_named_and_left_alone(model, caplog):
    new = patients(20, seed=1).reset_index(drop=True)
    new.loc[3, "town"], new.loc[5, "age"] = "Hull", 900
    scores = model.score_table(new)
    assert (np.flatnonzero(scores["unseen"]).tolist(), np.isfinite(scores["log_prob"]).all()) == ([3], True)
    assert scores["log_prob"].idxmin() == 5
    assert "column 'town': 'Hull'" in caplog.text
    pd.testing.assert_frame_equal(model.impute(new), new)
    top = model.anomalies(new, top=2).sort_values("row")
    assert top[["row", "column_1", "value_1"]].to_numpy().tolist() == [[3, "town", "Hull"], [5, "age", "900"]]


NEW = patients(200, seed=1).astype({"age": "Int64", "ward": "category"})
HOLED = NEW.copy()
HOLED.iloc[:100, [1, 3, 6]] = None
HOLED.iloc[100:, [1, 4]] = None


def test_holes_are_filled_and_the_rest_is_untouched(model):
    filled = model.impute(HOLED)
    pd.testing.assert_frame_equal(filled.mask(HOLED.isna()), HOLED)
    assert filled.notna().all(axis=None)


def test_a_cell_is_filled_by_what_the_others_tell(model):
    filled = model.impute(HOLED)
    assert filled["town"].tolist() == ["Ayr"] * 100 + NEW["town"].tolist()[100:]
    assert (filled["age"] - NEW["age"])[100:].abs().mean() < 9


def test_a_filled_cell_is_listed_with_its_probability(model):
    cells = model.impute(HOLED, return_probabilities=True)[1]
    assert cells.iloc[0, :5].tolist() == [0, "P00000", "town", "Ayr", pytest.approx(0.5, abs=0.1)]


def test_linked_cells_are_drawn_together(model):
    draws = pd.concat(model.impute(HOLED[:100], draws=5, random_state=0))
    assert draws.value_counts(["town", "ward"]).nlargest(3).sum() >= 490
    assert draws["town"].nunique() == 3


def test_a_polars_frame_is_filled_as_a_pandas_one(model):
    cells = {name: [None if pd.isna(cell) else cell for cell in HOLED[name].tolist()] for name in HOLED}
    filled = model.impute(pl.DataFrame(cells))
    assert (filled["town"].to_list(), filled["age"].dtype) == (model.impute(HOLED)["town"].tolist(), pl.Int64)


def test_arrays_with_holes_come_back_as_arrays():
    X = clustered_bits(600, 20).astype(float)
    holed = np.where(np.random.default_rng(0).random(X.shape) < 0.2, np.nan, X)
    model = tw.NADE(effort="quick", random_state=0).fit(holed)
    filled = model.impute(holed)
    assert (filled == X)[~np.isnan(holed)].all()
    assert (filled == X)[np.isnan(holed)].mean() > 0.86
    assert model.sample(5, given={19: 1, "x0": 0})[:, [0, 19]].tolist() == [[0, 1]] * 5


def test_samples_have_every_column_with_made_up_ids(model):
    rows = model.sample(500, given={"ward": "West", "age": 70}, random_state=0)
    assert list(rows) == list(patients())
    assert (rows["patient_id"].is_unique, rows["notes"].isna().all()) == (True, True)
    assert not set(rows["patient_id"]) & set(patients()["patient_id"])


def test_samples_obey_what_is_given(model):
    rows = model.sample(500, given={"ward": "West", "age": 70}, random_state=0)
    assert (set(rows["ward"]), set(rows["age"])) == ({"west"}, {70})
    assert (rows["town"] == "=Cork").mean() > 0.9 < (rows["smokes"] == "Yes").mean()


def test_samples_have_only_known_values(model):
    assert not model.score_table(model.sample(500))["unseen"].any()


def test_an_unknown_given_value_is_refused(model):
    with pytest.raises(tw.InputError, match="no value 'east'; it has north, south, west"):
        model.sample(given={"ward": "east"})


def test_an_anomaly_is_explained_by_all_the_other_cells(model):
    new = patients(300, seed=1).reset_index(drop=True).astype({"age": float})
    row = new.index[(new["smokes"] == "Yes") & (new["age"] > 65)][0]
    new.loc[row, "smokes"] = "No"  # `copy` comes later in the table, and is right
    new.loc[299, ["town", "smokes", "ward", "age", "copy"]] = None
    ranked = model.anomalies(new)
    assert ranked.loc[0, ["row", "patient_id", "column_1", "value_1", "expected_1"]].tolist() == [
        row,
        f"P{row:05}",
        "smokes",
        "No",
        "Yes",
    ]
    pd.testing.assert_frame_equal(model.anomalies(new, top=280), ranked[:280])
    assert 30 < ranked.index[ranked["row"] == 299][0] < 270


def test_holes_do_not_change_a_rows_rank(model):
    new = patients(300, seed=1).reset_index(drop=True).astype({"age": float})
    new[:150] = new[:150].mask(np.random.default_rng(0).random((150, 8)) < 0.3)
    assert 110 < np.flatnonzero(model.anomalies(new)["row"] < 150).mean() < 190


def test_rows_that_were_trained_on_have_no_head_start():
    train, new = (clustered_bits(300, 150, seed) for seed in (0, 1))
    model = tw.NADE(random_state=0, l1=0).fit(train)
    assert model.score(train) - model.score(new) > 3
    assert abs(model.anomalies(train, top=300)["surprise"].mean() - model.anomalies(new)["surprise"].mean()) < 1.5


@pytest.mark.parametrize("kind", [tw.NADE, tw.FVSBN])
def test_a_long_tables_least_surprising_rows_follow_unexamined(kind):
    ranked = kind(effort="quick").fit(patients(300)).anomalies(patients(50_040, seed=1))
    assert sorted(ranked["row"]) == list(range(50_040))
    assert ranked["score"].notna().tolist() == [True] * 50_000 + [False] * 40
    assert ranked["surprise"][:50_000].min() >= ranked["surprise"][50_000:].max()


def test_a_very_common_row_is_not_an_anomaly():
    X = np.vstack([np.tile(np.arange(30) % 2, (300, 1)), clustered_bits(300, 30)])
    assert tw.NADE(random_state=0).fit(X).anomalies(X)["row"][:250].min() >= 300


def test_baskets_through_the_commands(command):
    names = np.array(["jam", "tea", "whole milk", "eggs", "rye"])
    Path("shop.txt").write_text("".join(",".join(names[row > 0]) + "\n" for row in clustered_bits(200, 5)))
    Path("new.txt").write_text("tea,jam\nTEA,caviar\n")
    assert command("fit", "shop.txt", "-o", "m", "--effort", "quick")[0] == 0
    assert [row["unseen"] for row in table(command("score", "m", "new.txt")[1])] == ["0", "1"]
    assert table(command("anomalies", "m", "new.txt")[1])[0]["column_1"] == "caviar"
    lines = command("sample", "m", "--baskets", "--given", "rye=1")[1].splitlines()
    assert [("rye" in line.split(",")) for line in lines] == [True] * 10


@pytest.mark.parametrize(("target", "model", "least"), [("ward", "linear", 0.99), ("age", "mlp", 0.8)])
def test_supervised_models_take_the_same_files(command, target, model, least):
    patients(400).to_csv("data.csv", index=False)
    patients(100, seed=1).to_csv("test.csv", index=False)
    patients(100, seed=1).drop(columns=target).iloc[:, ::-1].to_csv("new.csv", index=False)
    out = command("fit", "data.csv", "-o", "m", "--target", target, "--model", model, "--test", "test.csv")[1]
    assert float(out.split(",")[-1]) > least
    predicted, loaded = table(command("predict", "m", "new.csv")[1]), tw.load("m")
    assert [row["prediction"][:5] for row in predicted] == [
        str(value)[:5] for value in loaded.predict(patients(100, seed=1))
    ]
    assert predicted[1]["patient_id"] == "P00001"


def test_a_classifier_takes_a_frame_with_text():
    train, new = patients(300), patients(100, seed=1)
    by_name = tw.LinearClassifier().fit(train, "smokes").predict(new)
    apart = tw.LinearClassifier().fit(train.drop(columns="smokes"), train["smokes"]).predict(new)
    assert by_name.tolist() == apart.tolist()
    assert (by_name == new["smokes"]).mean() > 0.95
    weighted = tw.LinearClassifier().fit(train, "smokes", sample_weight=np.where(train["smokes"] == "No", 1, 1e-9))
    assert set(weighted.predict(new)) == {"No"}


def test_a_year_is_a_predictor():
    rng, years = np.random.default_rng(0), np.arange(1950, 2020)
    sales = pl.DataFrame({"year": years, "rain": rng.random(70), "sales": 3 * (years - 1950) + rng.normal(size=70)})
    model = tw.LinearRegressor().fit(sales, "sales")
    assert model.score(sales) == model.score(sales, "sales") > 0.99
    assert "sales  target" in str(model.design_)


def test_a_code_is_not_an_amount():
    rng = np.random.default_rng(0)
    codes = pl.DataFrame({"zip": [f"{n % 20 * 700:05}" for n in range(200)], "flag": rng.random(200) < 0.5})
    density = tw.IndependentBernoulli().fit(codes)
    assert density.schema_.columns[0].kind == "categorical"
    assert density.score(codes.cast({"zip": pl.Int64})) == density.score(codes)


def test_filled_cells_keep_their_columns_type_and_format(command):
    kind = np.arange(90) % 3
    days = [None, *(date(2020, 1 + int(k), 1) for k in kind[1:])]
    frame = pl.DataFrame({"kind": kind, "day": days, "share": [None, *(f"{n},5 %" for n in range(89))]})
    frame = frame.with_columns(wait=pl.col("day") - date(2020, 1, 1))
    frame.write_parquet("data.parquet")
    assert command("fit", "data.parquet", "-o", "m", "--effort", "quick")[0] == 0
    for output in ("out.parquet", "out.csv.gz"):
        assert command("impute", "m", "data.parquet", "-o", output)[0] == 0
        assert command("score", "m", output)[1].startswith("log_prob\n")
    filled = pl.read_parquet("out.parquet")
    assert (filled.schema, filled[1:].equals(frame[1:]), filled["day"][0]) == (frame.schema, True, date(2020, 1, 1))
    assert filled["share"][0].endswith(",5 %")
    assert command("impute", "m", "data.parquet", "-o", "out.json")[0] == 2


def test_a_new_id_is_copied_and_a_model_of_plain_numbers_reads_a_file(command):
    X = pd.DataFrame({"rooms": [1.0, 2, 3, 5], "area": [10.0, 30, 20, 70]})
    tw.LinearRegressor(l2=0).fit(X, X["rooms"] + X["area"]).save("m")
    Path("new.csv").write_text("house_id,area,rooms\nA,50,1\n,,\nB,5,2\n")
    status, out, err = command("predict", "m", "new.csv")
    assert [(row["house_id"], round(float(row["prediction"]))) for row in table(out)] == [("A", 51), ("B", 7)]
    assert (status, "line 3" in err) == (0, True)


@pytest.mark.parametrize("library", ["pandas", "polars"])
def test_samples_have_the_types_of_the_training_frame(library, tmp_path):
    codes = np.random.default_rng(0).integers(3, size=60)
    times = np.array(["2020-01-01T10:30:00.250000007", "2021-05-06", "1999-12-31T23:59:59"], "M8[ns]")[codes]
    frame = pl.DataFrame(
        {
            "size": pl.Series(np.array(["S", "M", "L"])[codes], dtype=pl.Enum(["S", "M", "L", "XL"])),
            "grade": pl.Series(np.array(["1", "2", "3"])[codes], dtype=pl.Categorical),
            "fine": times,
            "rough": times.astype("M8[ms]"),
            "day": times.astype("M8[D]"),
            "word": np.array(["2020-01-01", "b", "c"])[codes],
        }
    )
    if library == "pandas":
        frame = pd.DataFrame({series.name: series.to_numpy() for series in frame})
        frame = frame.astype({"size": pd.CategoricalDtype(["S", "M", "L", "XL"], ordered=True), "grade": "category"})
        frame = frame.assign(bit=pd.Categorical(codes % 2), second=times.astype("M8[s]"))
    tw.IndependentBernoulli().fit(frame).save(tmp_path / "m")
    rows = tw.load(tmp_path / "m").sample(200, random_state=0)
    for name in frame.columns:
        assert rows[name].dtype == frame[name].dtype or name == "size"
        assert set(rows[name]) == set(frame[name])
    sizes = rows["size"].dtype
    assert (list(sizes.categories), getattr(sizes, "ordered", True)) == (["S", "M", "L"], True)  # no row has XL
    assert not tw.load(tmp_path / "m").score_table(rows)["unseen"].sum()


@pytest.mark.parametrize(("labels", "expected"), [([0, 1, 2], [0, 1, 2]), ([1, 2, 3], ["1", "2", "3"])])
def test_samples_keep_a_pandas_frames_numbered_columns(labels, expected):
    frame = pd.DataFrame(np.random.default_rng(0).integers(3, size=(60, 3)), columns=labels)
    assert tw.IndependentBernoulli().fit(frame).sample(5).columns.tolist() == expected


def test_codes_are_known_by_name_or_by_leading_zeros_anywhere(tmp_path, monkeypatch):
    monkeypatch.setattr(streams, "PIECE", 20_000)
    numbers = np.random.default_rng(0).integers(10_000, 10_300, 6000)
    late = [f"{number - 9000:05}" if row > 5900 else str(number) for row, number in enumerate(numbers)]
    pl.DataFrame({"amount": numbers, "place": late, "Zip Code": numbers}).write_csv(tmp_path / "data.csv")
    schema = tw.IndependentBernoulli().fit(tmp_path / "data.csv").schema_
    assert [column.kind for column in schema.columns] == ["numeric", "categorical", "categorical"]


def test_empty_baskets_survive_being_written_and_read(command):
    bits = np.random.default_rng(0).random((300, 4)) < 0.2
    tw.IndependentBernoulli().fit(pl.DataFrame(bits.astype(int), ["ale", "bun", "cod", "dip"])).save("m")
    command("sample", "m", "-n", "200", "--seed", "0", "-o", "bits.csv")
    command("sample", "m", "-n", "200", "--seed", "0", "--baskets", "-o", "baskets.csv")
    expected = pl.read_csv("bits.csv").to_numpy()
    assert not expected.any(axis=1).all()
    np.testing.assert_array_equal(tw.read_table("baskets.csv", format="baskets").bits.dense(), expected)


@pytest.mark.parametrize("kind", [tw.IndependentBernoulli, tw.NADE])
def test_a_sample_of_no_rows_has_the_tables_columns(kind):
    assert kind().fit(patients(60)).sample(0).shape == (0, patients(60).shape[1])
