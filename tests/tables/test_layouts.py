"""Headers, notes and second tables are told from rows."""

import numpy as np
import pytest
import xlsxwriter
from helpers import cells, saved, survey

import thalweg as tw
from thalweg.tables import streams


def named_rows(cell, rows=40):
    """With a column of words that tells nothing about a header."""
    rng = np.random.default_rng(0)
    return "".join(f"{''.join(rng.choice(list('abcdefgh'), 6))},{cell(rng)}\n" for _ in range(rows))


@pytest.mark.parametrize("labels", ["400,410,420,430", "0,5,15,60", "2019,2020,2021,2022"])
def test_a_header_of_wavelengths_doses_or_years(read, labels):
    body = named_rows(lambda rng: ",".join(f"{number:.2f}" for number in rng.random(4)))
    assert read(f"sample,{labels}\n{body}").names == ("sample", *labels.split(","))


def test_rising_numbers_like_those_below_are_a_row(read):
    assert len(cells(read("bob,1,2,3\n" + named_rows(lambda rng: ",".join(map(str, rng.integers(1, 6, 3))))))) == 41


@pytest.mark.parametrize("rows", [1, 3, 6])
def test_three_header_rows_above_few_answers(read, rows):
    header = "when,took,Q1\nStart,Seconds taken,How often?\n{start},{took},{answer}\n"
    table = read(header + "".join(f"2020-01-0{n + 1},{30 + n},{n % 3}\n" for n in range(rows)))
    assert (table.names, len(cells(table))) == (("when", "took", "Q1"), rows)


def test_a_second_header_row_that_holds_the_labels_of_tick_boxes(read):
    body = "".join(f"{n},{'Bus' * (n % 2)},{'Car' * (n % 3 == 0)},{'ab'[n % 2]},{'xyz'[n % 3]}\n" for n in range(40))
    table = read("id,Travel,,Mood,Size\n,Bus,Car,Response,Response\n" + body)
    assert (table.names[1:3], len(cells(table))) == (("Travel - Bus", "Travel - Car"), 40)


def test_a_first_reading_out_of_range_is_a_row(read):
    body = "".join(f"{300 + n}{f',0.{n}5' * 6}\n" for n in range(30))
    assert len(cells(read("nm,a,b,c,d,e,f\n299" + ",OVER" * 6 + "\n" + body))) == 31


def written_sheet(path, text):
    with xlsxwriter.Workbook(path) as book:
        sheet = book.add_worksheet()
        for number, line in enumerate(text.splitlines()):
            sheet.write_row(number, 0, line.split(","))
    return tw.read_table(path)


def test_files_joined_end_to_end(read, tmp_path, monkeypatch):
    tidy = read(saved(survey() * 3), "tidy.csv")
    assert cells(written_sheet(tmp_path / "t.xlsx", saved(survey()) * 3)) == cells(tidy)
    monkeypatch.setattr(streams, "PIECE", 256)
    joined = read(saved(survey()) * 9)
    assert (joined.names, cells(joined)) == (tidy.names, cells(tidy) * 3)


def test_those_who_tick_every_box_or_none_are_rows(read, tmp_path):
    text = "Bus,Car\n" + "Bus,\n,\nBus,Car\n,Car\n" * 10
    assert len(cells(read(text))) == len(cells(read(text.partition("\n")[2]))) == 40
    assert len(cells(written_sheet(tmp_path / "t.xlsx", text.replace("Bus,Car", "a,b", 1)))) == 40


def test_a_second_table_is_not_more_rows(read):
    text = "a,b\n" + "x,red\ny,blue\n" * 20 + "\ncode,meaning\nx,left\ny,right\n"
    with pytest.raises(tw.InputError, match="line 43 looks like the header of a second table"):
        cells(read(text))
    assert (len(cells(read(text, footer=3))), len(cells(read(text, footer=0)))) == (40, 43)
    assert len(cells(read("a,b\n" + "x,red\n" * 20 + "\n" + "y,blue\n" * 20, header=True))) == 40


def test_a_header_is_known_though_later_tables_have_its_names(read):
    text = "\n".join(f"time,{name},A1,A2\n" + "1,30.5,0.5,0.25\n2,30.1,0.7,0.75\n" for name in ("od", "gfp", "rfp"))
    assert read(text, footer=6).names == ("time", "od", "A1", "A2")


@pytest.mark.parametrize(
    "notes",
    [
        "\nAnalysis,Singleplex\nConfidence,95.0\n",
        "__________\nSource: the office\n",
        "```\n",
        "Note that some are counted in more than one place.,,\n",
    ],
)
def test_notes_below_a_table(read, notes):
    assert len(cells(read("place,a,b\n" + named_rows(lambda rng: f"{rng.integers(99)},1") + notes))) == 40


@pytest.mark.parametrize("form", [" a | b\n---+---\n{}", "| a | b |\n|---|--:|\n{}"])
def test_a_rule_under_the_header(read, form):
    edge = "|" * form.startswith("|")
    table = read(form.format("".join(f"{edge} {'xy'[n % 2]} | {n} {edge}\n" for n in range(20))))
    assert (table.names, len(cells(table))) == (("a", "b"), 20)


def test_json_lines_under_a_comment_or_a_title(read):
    records = '{"a": 1, "b": "x"}\n' * 5
    assert cells(read("# an export\n" + records)) == cells(read("An export\n" + records, skip=1)) == [(1, "x")] * 5
    with pytest.raises(tw.InputError, match="line 1 is not JSON"):
        read("An export\n" + records)
