"""Tables with several rows for each person."""

import numpy as np
import pandas as pd
import pytest

import thalweg as tw
from thalweg.schema.inference import infer_schema
from thalweg.tables.opening import as_table

PEOPLE = 120


@pytest.fixture
def orders():
    rng = np.random.default_rng(0)
    letters = np.array(list("ABDEFGHJLNPQRSTUWXYZ"))
    customers = pd.DataFrame(
        {
            "email": [f"c{n}@example.com" for n in range(PEOPLE)],
            "area": [f"ZZ{n % 9 + 1} {n % 10}{''.join(rng.choice(letters, 2))}" for n in range(PEOPLE)],
            "reference": [f"QQ{number}C" for number in rng.integers(100_000, 999_999, PEOPLE)],
            "locker": [f"L-{n:03}" for n in range(PEOPLE)],
            "DOB": pd.Timestamp("1950-01-01") + pd.to_timedelta(rng.integers(18_000, size=PEOPLE), "D"),
            "latitude": rng.normal(53.8, 0.05, PEOPLE).round(6),
        }
    )
    rows = customers.iloc[rng.integers(PEOPLE, size=1000)].reset_index(drop=True)
    return rows.assign(
        product=[f"P-{n:03}" for n in rng.integers(PEOPLE, size=1000)], quantity=rng.integers(5, size=1000)
    )


def kind_of(table, name):
    return infer_schema(as_table(table)).columns[list(table).index(name)].kind


@pytest.mark.parametrize("name", ["area", "reference"])
def test_full_postcodes_and_insurance_numbers_are_known_by_their_look(orders, name):
    assert kind_of(orders[[name, "quantity"]], name) == "ignored"


@pytest.mark.parametrize("key", ["email", "DOB"])
def test_a_column_that_stands_for_a_person_is_left_out_despite_slips(orders, key):
    orders.loc[3, "email"] = "slip@example.com"
    orders.loc[[5, 6], "locker"] = "L-999"
    orders.loc[::7, "locker"] = None
    assert kind_of(orders[[key, "locker", "quantity"]], "locker") == "ignored"


def test_an_unrelated_column_with_as_many_values_stays(orders):
    assert kind_of(orders[["email", "product"]], "product") == "categorical"


@pytest.mark.parametrize("key", ["area", "locker"])
def test_samples_repeat_no_ones_numbers(orders, key):
    own = ["DOB", "latitude"]
    rows = tw.NADE(effort="quick", random_state=0).fit(orders[[key, *own, "quantity"]]).sample(1000, random_state=0)
    assert rows[own].merge(orders[own]).empty


@pytest.mark.parametrize(
    ("name", "values"),
    [
        ("engine", [f"{1000 + 100 * n} CC" for n in range(12)]),
        ("drug", [f"00093-{n:04}" for n in range(12)]),
        ("last_login", [f"2024-03-{n:02}" for n in range(1, 29)]),
    ],
)
def test_what_only_resembles_a_postcode_or_a_login_stays(name, values):
    assert kind_of(pd.DataFrame({name: values * 10, "paid": [0, 1] * 5 * len(values)}), name) != "ignored"
