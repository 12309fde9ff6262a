"""What each column is taken to be, and what stays out of a model."""

import json
import re
from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl
import pytest

import thalweg as tw
from thalweg.core import storage
from thalweg.schema.inference import infer_schema

ROWS = 240


def repeated(values):
    return [values[n % len(values)] for n in range(ROWS)]


@pytest.fixture
def fitted(tmp_path):
    """A model of a file that has this column beside a plain one; the file; and the column in the schema."""

    def fit(cells, name="x", separator=",", **options):
        frame = pl.DataFrame({"a": repeated("pq"), "b": repeated("uvw"), "c": repeated("pqqp"), name: cells})
        frame.write_csv(tmp_path / "t.csv", separator=separator)
        table = tw.read_table(tmp_path / "t.csv", **options)
        model = tw.IndependentBernoulli().fit(table)
        return model, table, model.schema_.columns[3]

    return fit


@pytest.mark.parametrize(
    "values",
    [
        ["NA", "EU", "SA"],
        ["Na", "K", "Cl"],
        ["AaBb", "AABB", "aabb"],
        ["AABB", "aabb"],
        ["3.1", "3.10", "3.9"],
        ["1E1", "1A1", "10"],
        ["mPa", "MPa"],
        ["F"],
        ["5'11", "6'0", "5'1"],
    ],
)
def test_different_values_stay_apart(fitted, values):
    model, table, column = fitted(repeated(values))
    assert (sorted(map(str, column.levels)), column.missing) == (sorted(values), 0)
    assert model.impute(table)["x"].to_list() == repeated(values)


@pytest.mark.parametrize("spellings", [["Red", "RED", " red "], ["1", "1.0", "1.00"], ["é", "e\u0301"]])
def test_evident_respellings_merge(fitted, spellings):
    assert fitted(repeated([*spellings, "other", "another"]))[2].size == 3


@pytest.mark.parametrize("mark", ["NA", "na", ".", "#DIV/0!"])
@pytest.mark.parametrize("distinct", [5, 50])
def test_marks_among_numbers_are_missing(fitted, mark, distinct):
    assert fitted([mark if n % 8 == 7 else str(n % distinct) for n in range(ROWS)])[2].missing == ROWS // 8


def test_a_declared_category_is_a_value_whatever_it_is_called():
    frame = pd.DataFrame({"x": pd.Categorical(repeated(["NA", "?", "null", "rich", None])), "y": repeated("ab")})
    filled = tw.IndependentBernoulli().fit(frame).impute(frame)
    assert filled["x"][frame["x"].notna()].tolist() == frame["x"].dropna().tolist()


def test_a_tick_box_keeps_its_blanks(fitted):
    model, table, column = fitted(repeated(["Peas", None, None, None]))
    assert column.kind == "binary"
    assert model.impute(table)["x"].null_count() == 180
    assert model.sample(2000, random_state=0)["x"].null_count() == pytest.approx(1500, abs=80)


@pytest.mark.parametrize(
    ("written", "separator"),
    [
        (lambda n: f"{n * 1000:,}", ","),
        (lambda n: f"${n * 1000:,}.00", ","),
        (lambda n: f"{n * 1000:,}.00 €".translate(str.maketrans(",.", ".,")), ";"),
        (lambda n: f"{n * 1000:,}".replace(",", "'"), ";"),
        (lambda n: f"{n * 1000:06}" if n == 21 else str(n * 1000), ","),
    ],
)
def test_numbers_are_read_and_filled_as_they_are_written(fitted, written, separator):
    model, table, _ = fitted([*(written(n) for n in range(21, 20 + ROWS)), None], separator=separator)
    assert model.sample(999, random_state=0)["x"].median() == pytest.approx(140_000, rel=0.1)
    assert model.impute(table).cast(pl.String)["x"][-1] in {written(n) for n in range(22, 300)}


def test_a_bound_among_numbers_is_a_value_of_its_own(fitted):
    cells = ["<5" if n % 3 == 0 else f"{5 + n / 10:.1f}" for n in range(ROWS)]
    model, table, column = fitted(cells)
    assert (column.kind, model.impute(table)["x"].to_list()) == ("numeric", cells)
    assert (model.sample(999, random_state=0)["x"] == "<5").mean() == pytest.approx(1 / 3, abs=0.06)


@pytest.mark.parametrize(
    "pattern",
    ["%Y-%m-%d", "%d/%m/%Y", "%m/%d/%Y", "%d.%m.%Y", "%d %b %Y", "%Y%m%d", "%Y-%m-%dT%H:%M:%S", "%m/%d/%y %I:%M %p"],
)
def test_dates_are_known_and_come_back_in_their_pattern(fitted, pattern):
    times = pd.Timestamp("2020-01-01 10:30") + pd.to_timedelta(np.arange(ROWS) * 50, "h")
    model, _, column = fitted(list(times.strftime(pattern)))
    drawn = pd.to_datetime(model.sample(300, random_state=0)["x"].cast(pl.String).to_list(), format=pattern)
    assert column.kind == "date"
    assert abs(drawn.mean() - times.mean()) < pd.Timedelta(30, "D")


def test_the_order_of_day_and_month_can_be_stated(fitted):
    cells = [f"{n % 7 + 1:02}/{n % 12 + 1:02}/2020" for n in range(ROWS)]
    assert [fitted(cells, date_order=order)[2].pattern for order in ("dmy", "mdy")] == ["%d/%m/%Y", "%m/%d/%Y"]


def test_an_ordinal_follows_its_declared_order():
    sizes = pd.Categorical(repeated(["L", "S", "M", "L"]), ["S", "M", "L"], ordered=True)
    frame = pd.DataFrame({"size": sizes, "stars": repeated([10, 2, 3])})
    columns = tw.IndependentBernoulli().fit(frame).schema_.columns
    assert [(column.kind, column.levels) for column in columns] == [("ordinal", tuple("SML")), ("ordinal", (2, 3, 10))]


FIRST, LAST = ["Maria", "John", "Wei", "Olga", "Kwame", "Ines"], ["Okafor", "Lund", "Diaz", "Ito", "Novak"]


@pytest.mark.parametrize(
    ("name", "cell"),
    [
        ("x", lambda n: f"{FIRST[n % 6]} {LAST[n % 5]}"),
        ("x", lambda n: f"{LAST[n % 5]}, {FIRST[n % 6]}".upper()),
        ("name", lambda n: f"Person{n} Surname{n}"),
        ("name", lambda n: f"{['Zed', 'Kip', 'Oona'][n % 3]} Okafor"),
        ("Surname", lambda n: LAST[n % 5]),
        ("customer", lambda n: f"Zed{'abcdefghijklmnopqrstuvwxyzABCD'[n]}"),
        ("x", lambda n: f"p{n}@example.org"),
        ("x", lambda n: f"+44 20 7946 {n:04}"),
        ("x", lambda n: f"{n + 1} Mill Road"),
        ("x", lambda n: f"192.168.{100 + n}.{200 - n}"),
        ("x", lambda n: str(4539578763621486 + n * 7919)),
        ("phone", lambda n: str(5550101 + n * 37)),
        ("Comments", lambda n: ["Late again.", "Asked for her own room.", None, None, None][n % 5]),
    ],
)
def test_peoples_details_are_not_stored_sampled_filled_or_shown(fitted, tmp_path, name, cell):
    cells = [None if n % 11 == 10 else cell(n % 30) for n in range(ROWS)]
    model, table, column = fitted(cells, name)
    model.save(tmp_path / "m")
    tw.check_model(table, tw.IndependentBernoulli()).report(tmp_path / "page.html")
    shown = json.dumps(storage.read(tmp_path / "m").description) + model.anomalies(table).write_csv()
    shown += str(model.schema_) + (tmp_path / "page.html").read_text("utf-8").rpartition("<body")[2][-30_000:]
    assert column.kind == "ignored"
    assert not [own for own in set(cells) - {None} if own in shown]
    assert model.sample(20)[name].null_count() == 20
    assert model.impute(table)[name].null_count() == cells.count(None)
    assert infer_schema(table, {name: "categorical"}).columns[3].size == len(set(cells) - {None})


@pytest.mark.parametrize(
    ("name", "values"),
    [
        ("Country Name", ["France", "United States", "Peru", "South Africa"]),
        ("phone", ["yes", "no", "unknown"]),
        ("Name", ["setosa", "virginica"]),
        ("x", ["I agree with it on the whole", "I do not agree with it at all"]),
    ],
)
def test_ordinary_answers_are_not_taken_for_details(fitted, name, values):
    assert fitted(repeated(values), name)[2].size == len(values)


def test_a_write_in_among_fixed_choices_is_not_stored(fitted):
    cells = [*repeated(["Bus", "Car", "Bike"])[1:], "My neighbour Ann drives me"]
    model, table, column = fitted(cells)
    assert (sorted(column.levels), model.impute(table)["x"].to_list()) == (["Bike", "Bus", "Car"], cells)


def test_no_ones_own_number_or_unused_category_is_stored(tmp_path):
    rng = np.random.default_rng(0)
    salaries = np.append(rng.integers(20_001, 90_000, 59), 1_234_567)
    people = np.concatenate([np.arange(60), rng.integers(60, size=200), [7] * 25, [59] * 4])
    team = pd.Categorical(rng.choice(["a", "b"], len(people)), ["a", "b", "Ann Novak"])
    frame = pd.DataFrame(
        {"person_id": people + 500, "salary": salaries[people], "team": team, "alias": [f"z{p}" for p in people]}
    )
    model = tw.IndependentBernoulli().fit(frame)
    model.save(tmp_path / "m")
    stored = json.dumps(storage.read(tmp_path / "m").description)
    assert not set(re.findall(r"\d+", stored)) & set(map(str, salaries))
    assert "Novak" not in stored
    rows = model.sample(3000, random_state=0)
    assert (1_234_567 in rows["salary"].to_numpy(), rows["alias"].notna().any()) == (False, False)
    assert not set(rows["person_id"]) & set(frame["person_id"])


@pytest.mark.parametrize(("classes", "task"), [(20, "accuracy"), (40, "r2")])
def test_one_rule_says_whether_labels_are_classes(command, classes, task):
    Path("t.csv").write_text("y,x\n" + "".join(f"{n % classes},{n % 7}\n" for n in range(ROWS)))
    Path("t.svm").write_text("".join(f"{n % classes} 1:{n % 7}\n" for n in range(ROWS)))
    nominal = ",".join(map(str, range(classes)))
    head = f"@relation r\n@attribute y {{{nominal}}}\n@attribute x real\n@data\n"
    Path("t.arff").write_text(head + Path("t.csv").read_text().removeprefix("y,x\n"))
    assert task in command("fit", "t.csv", "--target", "y", "-o", "m")[1]
    assert task in command("fit", "t.svm", "--model", "linear", "-o", "m")[1]
    assert "accuracy" in command("fit", "t.arff", "--target", "y", "-o", "m")[1]


def test_supervised_models_take_column_kinds():
    frame = pd.DataFrame({"shop": np.arange(ROWS) % 20, "y": np.arange(ROWS) % 20 % 3 * 1.5})
    assert tw.LinearRegressor().fit(frame, "y").score(frame) < 0.1
    assert (
        tw.LinearRegressor(columns={"shop": "categorical"}).fit(frame[["shop"]], frame["y"]).score(frame, frame["y"])
        > 0.95
    )


def test_versions_are_not_amounts(fitted):
    assert fitted(repeated([f"3.{n}" for n in range(1, 31)]))[2].size == 30
    assert fitted([*(f"{3 + n / 100:.2f}" for n in range(ROWS - 2)), "3.1", "3.9"])[2].kind == "numeric"


def test_a_lone_dash_and_wide_digits_among_numbers(fitted):
    column = fitted(["-", "\uff11\uff0e\uff15", *(f"{n}.5" for n in range(2, ROWS))])[2]
    assert (column.kind, column.words) == ("numeric", ("-",))


@pytest.mark.parametrize(
    "pattern", ["%Y/%m/%d %I:%M:%S %p GMT+1", "%Y-%m-%d %H:%M:%S EST", "%a %b %d %H:%M:%S %Y", "%A, %B %d, %Y", "%Y %b"]
)
def test_dates_with_words_in_them(fitted, pattern):
    times = pd.Timestamp("2020-01-01 10:30") + pd.to_timedelta(np.arange(ROWS) * 250, "h")
    column = fitted(list(times.strftime(pattern)))[2]
    assert (column.kind, column.pattern) == ("date", pattern)


@pytest.mark.parametrize("name", ["name_last", "Name of your manager", "Name of household head", "姓名"])
def test_more_ways_to_call_a_column_of_names(fitted, name):
    assert fitted(repeated(LAST), name)[2].summary() == "names of people"


def test_short_answers_in_the_box_beside_other_are_free_text(fitted):
    cells = [None if n % 10 else "by bus" if n % 20 else f"on {'abcdefghijkl'[n // 20]}foot" for n in range(ROWS)]
    assert fitted(cells)[2].summary() == "free text"


@pytest.mark.parametrize(
    ("name", "values"),
    [
        ("owner", ["First Owner", "Second Owner", "Third Owner"]),
        ("Affected by", ["Heavy rain", "Strong wind"]),
        ("name", ["GAPDH", "ACTB", "TP53", "MYC", "EGFR", "KRAS", "BRCA1", "IL6", "TNF", "CD4"]),
        ("town", ["San Jose", "Santa Maria", "San Antonio"]),
        ("x", ["2 Wheel Drive", "4 Wheel Drive", "2 Way Radio"]),
    ],
)
def test_labels_that_resemble_details(fitted, name, values):
    assert fitted(repeated(values), name)[2].size == len(values)


def test_large_amounts_of_one_length_are_not_personal_numbers(fitted):
    assert fitted([200_000_001 + 456_789 * n for n in range(ROWS)], "Population")[2].kind == "numeric"


HEIGHTS = [str(150 + n % 40) for n in range(400)] + [f"{feet} ft {inches}" for feet in (5, 6) for inches in range(12)]


def test_numbers_among_many_other_spellings_are_pointed_out(read, caplog):
    infer_schema(read("height\n" + "\n".join(HEIGHTS), separator=","))
    assert "--column NAME=numeric" in caplog.text


def test_a_column_that_is_asked_to_be_numeric_passes_over_what_is_not(read):
    table = read("height\n" + "\n".join(HEIGHTS), separator=",")
    model = tw.NADE(max_passes=1, columns={"height": "numeric"}).fit(table)
    assert model.score_table(table)["unseen"].to_list() == [0] * 400 + [1] * 24
