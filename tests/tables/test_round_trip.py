"""Through every pair of formats, `impute` gives each row back in order, with its known cells as they were.

Files are written and read back by other libraries than the ones that thalweg uses.
"""

import csv
import json
import zipfile
from datetime import UTC, date, datetime, time, timedelta
from decimal import Decimal
from pathlib import Path
from zoneinfo import ZoneInfo

import numpy as np
import openpyxl
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import thalweg as tw

ROWS = 60
AWKWARD = ["=1+1", "+44 20 7946", "@home", "-ve", "'=quoted", " padded ", 'say "x"', "a,b;c", "two\nlines", "Zürich"]
JSON_TYPES = (bool, int, float, str)


def generated(seed):
    """Columns of Python's values with holes. The ids have none, so no row is empty."""
    rng = np.random.default_rng(seed)

    def some(values):
        return [values[n] for n in rng.integers(len(values), size=ROWS)]

    start = datetime(2021, 3, 1)
    minutes = rng.integers(1, 900_000, ROWS).tolist()
    columns = {
        "flag": some([True, False]),
        "rating": some([1, 2, 3, 4, 5]),
        "count": rng.integers(-500, 5000, ROWS).tolist(),
        "long": rng.integers(16 * 10**17, 17 * 10**17, ROWS).tolist(),
        "ratio": (rng.integers(1, 99, ROWS) / 7 + 0.03125).tolist(),
        "tiny": (rng.integers(1, 999, ROWS) * 1e-13).tolist(),
        "price": [Decimal(n) / 100 for n in rng.integers(1, 40_000, ROWS).tolist()],
        "region": some(["NA", "EU", "SA"]),
        "ion": some(["Na", "K", "Cl"]),
        "version": some(["3.1", "3.10", "3.9"]),
        "code": some(["007", "042", "100"]),
        "awkward": some(AWKWARD),
        "notes": [f"what row {n} had to say" for n in range(ROWS)],
        "day": [(start + timedelta(minutes=n)).date() for n in minutes],
        "quarter": some([date(2020, 1, 1), date(2020, 4, 1)]),
        "moment": [start + timedelta(minutes=n, seconds=7) for n in minutes],
        "zoned": [
            (start.replace(tzinfo=UTC) + timedelta(minutes=n)).astimezone(ZoneInfo("Europe/Oslo")) for n in minutes
        ],
        "clock": [time(n // 60 % 24, n % 60, 30) for n in minutes],
        "wait": [timedelta(minutes=n % 5000 + 1500) for n in minutes],
    }
    holed = {name: [None if rng.random() < 0.15 else cell for cell in column] for name, column in columns.items()}
    return {"id": [f"R{n}" for n in range(ROWS)], **holed}


def is_held_by(form, cell):
    """Whether the format has a type for the cell."""
    if form == "xlsx":
        return (
            not isinstance(cell, Decimal)
            and not getattr(cell, "tzinfo", None)
            and not (type(cell) is int and cell > 1e15)
        )
    return {"csv": isinstance(cell, str), "jsonl": isinstance(cell, JSON_TYPES)}.get(form, True)


def as_written(form, cell):
    if form == "xlsx" and isinstance(cell, float):
        return float(f"{cell:.16g}")  # openpyxl keeps no more
    return cell if cell is None or is_held_by(form, cell) else str(cell)


def write(columns, path):
    rows = list(zip(*columns.values(), strict=True))
    if path.suffix == ".parquet":
        pq.write_table(pa.table(columns), path)
    elif path.suffix == ".jsonl":
        path.write_text("".join(json.dumps(dict(zip(columns, row, strict=True))) + "\n" for row in rows))
    elif path.suffix == ".csv":
        with path.open("w", newline="", encoding="utf-8") as file:
            marked = [["'" + cell if cell and cell.startswith("'=") else cell for cell in row] for row in rows]
            csv.writer(file).writerows([columns, *marked])
    else:
        book = openpyxl.Workbook()
        for row in [list(columns), *rows]:
            book.active.append(row)
        for cell in (cell for row in book.active for cell in row if cell.data_type == "f"):
            cell.data_type = "s"
        book.save(path)


def read(path):
    if path.suffix == ".parquet":
        return pq.read_table(path).to_pydict()
    if path.suffix == ".jsonl":
        records = [json.loads(line) for line in path.read_text("utf-8").splitlines()]
        return {name: [record[name] for record in records] for name in records[0]}
    if path.suffix == ".xlsx":
        assert b"<f>" not in zipfile.ZipFile(path).read("xl/worksheets/sheet1.xml")
        names, *rows = openpyxl.load_workbook(path).active.values
    else:
        names, *rows = csv.reader(path.open(newline="", encoding="utf-8"))
        assert not any(cell.startswith(("=", "@", "+4", "-v")) for row in rows for cell in row)
        rows = [[cell.removeprefix("'") or None for cell in row] for row in rows]
    return dict(zip(names, map(list, zip(*rows, strict=True)), strict=True))


def like(cell, original):
    """A cell as a value of the original's type."""
    if isinstance(original, str) or type(cell) is type(original):
        return cell
    if isinstance(cell, datetime) and type(original) is date:  # openpyxl reads every date so
        return cell.date()
    if isinstance(original, timedelta):
        return pd.Timedelta(cell.replace(",", "")).to_pytimedelta()
    if isinstance(original, date | time):
        return type(original).fromisoformat(cell) if isinstance(cell, str) else cell
    return str(cell).lower() == "true" if isinstance(original, bool) else type(original)(str(cell))


def assert_unharmed(result, originals, given, keeps_type):
    assert list(result) == list(originals)
    for name, column in result.items():
        for cell, original, written in zip(column, originals[name], given[name], strict=True):
            if original is None:
                assert (cell is None) == (name == "notes"), name
                continue
            expected = written if isinstance(written, float) else original
            assert like(cell, original) == expected, name
            if keeps_type(written):
                assert isinstance(cell, type(written)), name


@pytest.mark.parametrize("target", ["csv", "jsonl", "xlsx", "parquet", "frame"])
@pytest.mark.parametrize("source", ["csv", "jsonl", "xlsx", "parquet"])
@pytest.mark.parametrize("seed", range(2))
def test_files(command, source, target, seed):
    originals = generated(seed)
    given = {name: [as_written(source, cell) for cell in column] for name, column in originals.items()}
    write(given, path := Path(f"in.{source}"))
    assert command("fit", path, "-o", "m", "--effort", "quick", "--max-passes", 1)[0] == 0
    if target == "frame":
        result = tw.load("m").impute(path).to_dict(as_series=False)
    else:
        assert command("impute", "m", path, "-o", f"out.{target}")[0] == 0
        result = read(Path(f"out.{target}"))
    assert_unharmed(result, originals, given, lambda cell: source != "csv" and is_held_by(target, cell))


FRAMES = {
    "polars": pl.DataFrame,
    "arrow": pa.table,
    "pandas": pd.DataFrame,
    "pandas, nullable": lambda columns: pd.DataFrame({name: pd.array(column) for name, column in columns.items()}),
    "pandas, on arrow": lambda columns: pa.table(columns).to_pandas(types_mapper=pd.ArrowDtype),
}


@pytest.mark.parametrize("asked", FRAMES)
@pytest.mark.parametrize("fitted", ["csv", *FRAMES])
def test_frames(fitted, asked, tmp_path):
    columns = generated(2)
    write({name: [as_written("csv", cell) for cell in column] for name, column in columns.items()}, tmp_path / "t.csv")
    model = tw.IndependentBernoulli().fit(tmp_path / "t.csv" if fitted == "csv" else FRAMES[fitted](columns))
    frame = FRAMES[asked](columns)
    filled = model.impute(frame)
    assert type(filled) is type(frame)
    if asked.startswith("pandas"):
        assert filled.dtypes.to_dict() == frame.dtypes.to_dict()
        for name in frame:
            assert filled[name][frame[name].notna()].tolist() == frame[name].dropna().tolist(), name
        assert filled.drop(columns="notes").notna().all(axis=None)
    else:
        assert filled.schema == frame.schema
        assert_unharmed(pl.DataFrame(filled).to_dict(as_series=False), columns, columns, lambda cell: True)


@pytest.mark.parametrize("library", [name for name in FRAMES if name != "arrow"])
def test_a_saved_models_samples_have_the_frames_types(library, tmp_path):
    frame = FRAMES[library](generated(3))
    tw.IndependentBernoulli().fit(frame).save(tmp_path / "m")
    rows = tw.load(tmp_path / "m").sample(50, random_state=0)
    for found, wanted in zip(rows.dtypes, frame.dtypes, strict=True):
        is_zoned = getattr(wanted, "tz", None) is not None  # before 3.0, pandas has two sorts of zone
        assert str(found) == str(wanted) if is_zoned else found == wanted
    assert not tw.load(tmp_path / "m").score_table(rows)["unseen"].sum()


def test_categories_of_intervals_and_of_numbers_stay_categories():
    rng = np.random.default_rng(0)
    frame = pd.DataFrame(
        {"band": pd.cut(rng.random(300), [0, 0.25, 0.5, 1]), "shop": pd.Categorical(rng.integers(40, size=300) * 10)}
    )
    holed = frame.mask(rng.random(frame.shape) < 0.1)
    model = tw.IndependentBernoulli().fit(holed)
    for rows in model.impute(holed), model.sample(300, random_state=0).dropna():
        assert (rows.dtypes.to_dict(), rows.notna().all(axis=None)) == (frame.dtypes.to_dict(), True)


def test_a_sheets_column_of_numbers_and_marks_keeps_each_cells_type(command):
    column = [n + 0.5 if n % 9 else "NA" if n % 2 else "<5" for n in range(ROWS)]
    write({"dose": column, "kind": ["a", "b"] * (ROWS // 2)}, Path("in.xlsx"))
    command("fit", "in.xlsx", "-o", "m", "--model", "independent")
    assert command("impute", "m", "in.xlsx", "-o", "out.xlsx")[0] == 0
    for cell, original in zip(read(Path("out.xlsx"))["dose"], column, strict=True):
        assert cell != "NA" if original == "NA" else cell == original
