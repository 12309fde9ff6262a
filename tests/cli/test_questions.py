"""The commands that ask a model about a table."""

import csv
import io
import zipfile
from pathlib import Path

import pytest
from helpers import patients

ROWS = 400


def table(text):
    return list(csv.DictReader(io.StringIO(text)))


@pytest.fixture
def fit_said(command):
    """Writes data.csv and its model m."""
    data = patients(ROWS)
    data.iloc[::9, 3] = "?"
    data.iloc[2, 7] = "=HYPERLINK(1)"
    data.to_csv("data.csv", index=False, sep=";")
    status, _, err = command("fit", "data.csv", "-o", "m", "--effort", "quick", "--column", "age=ignored")
    assert status == 0
    return err


pytestmark = pytest.mark.usefixtures("fit_said")


def test_fit_shows_the_schema(fit_said):
    assert ("patient_id  id" in fit_said, "45 missing" in fit_said) == (True, True)


def test_scores_come_with_their_ids(command):
    scores = table(command("score", "m", "data.csv")[1])
    assert [row["patient_id"] for row in scores] == patients(ROWS)["patient_id"].tolist()


def test_impute_fills_the_cells_and_lists_them_by_rows_from_one(command):
    command("impute", "m", "data.csv", "-o", "filled.csv", "--probabilities", "cells.csv")
    assert [row["ward"] for row in table(Path("filled.csv").read_text())] == patients(ROWS)["ward"].tolist()
    assert table(Path("cells.csv").read_text())[1]["row"] == "10"


def test_formulas_stay_text_in_a_csv_file(command):
    command("impute", "m", "data.csv", "-o", "filled.csv")
    filled = table(Path("filled.csv").read_text())
    assert (filled[2]["notes"], {row["town"] for row in filled}) == ("'=HYPERLINK(1)", {"Ayr", "Bath", "'=Cork"})


def test_formulas_stay_text_in_a_workbook(command):
    command("impute", "m", "data.csv", "-o", "filled.xlsx")
    assert b"<f>" not in zipfile.ZipFile("filled.xlsx").read("xl/worksheets/sheet1.xml")


def test_filled_files_are_read_back_alike(command):
    for name in ("filled.csv", "filled.xlsx"):
        command("impute", "m", "data.csv", "-o", name)
    scores = command("score", "m", "filled.csv")[1]
    assert (len(table(scores)), "unseen" in scores) == (ROWS, False)
    assert command("score", "m", "filled.xlsx")[1] == scores


def test_each_draw_is_a_whole_table(command):
    assert len(table(command("impute", "m", "data.csv", "--draws", 3)[1])) == 3 * ROWS


def test_samples_obey_what_is_given(command):
    assert {row["town"] for row in table(command("sample", "m", "--given", "town=Bath")[1])} == {"Bath"}


def test_the_top_anomalies_come_in_order(command):
    scores = [float(row["score"]) for row in table(command("anomalies", "m", "data.csv", "--top", 30)[1])]
    assert (len(scores), scores) == (30, sorted(scores, reverse=True))
