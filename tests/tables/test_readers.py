import bz2
import csv
import gzip
import io
import lzma
import zipfile
from datetime import date

import numpy as np
import polars as pl
import pytest
import xlsxwriter
from helpers import cells, saved, survey
from scipy import sparse

import thalweg as tw
from thalweg.schema.encoding import encode
from thalweg.schema.inference import infer_schema
from thalweg.tables import streams
from thalweg.tables.opening import as_table

ROWS, NAMES = [[0, 1, 1], [1, 0, 0], [1, 1, 0]], ("a", "b", "c")


def levels(table, schema=None):
    schema = schema or infer_schema(table)
    return schema.variables.levels(encode(schema, table).rows).tolist()


@pytest.mark.parametrize(
    ("text", "names"),
    [
        ("0,1,1\n1,0,0\n1,1,0", None),
        ("0 1 1\n1  0 0 \n 1 1 0\n", None),
        ("011\n100\n110\n", None),
        ("0.0000000e+00 1.0000000e+00 1.0\n1. 0 -0\n1 1 0\n", None),
        ("Table 1\n\n0 1 1\n1 0 0\n1 1 0\n", None),
        ("My survey,,\n0,1,1\n1,0,0\n1,1,0\n", None),
        ("\ufeffa,b,c\r\n0,1,1\r\n1,0,0\r\n1,1,0\r\n", NAMES),
        ("a\tb\tc\r0\t1\t1\r1\t0\t0\r1\t1\t0\r", NAMES),
        ("sep=;\na;b;c\n0,0;1,0;1,0\n1;0;0\n;;\n\n1;1;0\n;;\n", NAMES),
        ('Survey, wave 2\nExported today\n\n"a","b","c"\n"0","1","1"\n1, 0, 0\n1,1,0\n', NAMES),
        ("a|b|c\nno|YES|Yes\nTRUE|false|False\n1|1|0\n", NAMES),
        (",a,b,c,\n,0,1,1,\n,1,0,0,\n,1,1,0,\n", NAMES),
        ("# a b c\n0 1 1\n1 0 0\n1 1 0\n", NAMES),
        ('"x, y",\'=b,2020\n0,1,1\n1,0,0\n1,1,0\n', ("x, y", "=b", "2020")),
        (
            "% note\n@RELATION r\n@attribute a {0,1}\n"
            "@attribute 'b' {0,1}\n@attribute c real\n@data\n0,'1',1\n{0 1}\n1, 1, 0",
            NAMES,
        ),
    ],
)
def test_the_forms_that_people_save(read, text, names):
    assert (levels(table := read(text)), table.names) == (ROWS, names)


@pytest.mark.parametrize(
    "text",
    [
        saved(survey(), ";", "\r\n", cell=lambda cell: cell.replace(".", ",")),
        saved(survey(), "\t", above="Trial results\t\t\t\n\t\t\t\n"),
        saved(survey(), " , ", "\n\n", cell=str.upper),
        saved(survey(), ", ", cell=lambda cell: f'"{cell}"'),
        saved(survey(), "|", "|\n", above="Exported on,1 May\n", cell=lambda cell: cell or "N/A"),
        saved(survey()).replace("dark green", "Dark green.", 1).replace("red", "\uff52ed", 1)
        + "Total,,,301.5\n\nSource: the clinic's files\n",
        saved([*survey()[:30], [""] * 4, *survey()[30:]]) + "\x1a",
    ],
)
def test_an_untidy_table_is_the_tidy_one(read, text):
    tidy = read(saved(survey()), "tidy.csv")
    schema = infer_schema(tidy)
    assert [column.kind for column in schema.columns] == ["id", "binary", "categorical", "numeric"]
    assert levels(read(text)) == levels(read(text), schema) == levels(tidy)


def test_chunks_do_not_show(read, monkeypatch):
    rows = [[*row[:2], '"two\nlines"' if n % 7 == 0 else row[2], row[3]] for n, row in enumerate(survey(1500))]
    rows[1450][2] = "late"
    whole = levels(read(saved(rows)))
    monkeypatch.setattr(streams, "PIECE", 100)
    assert levels(read(saved(rows))) == whole
    assert len(list(read(saved(rows)).blocks())) > 5
    mixed = "a,b\n" + "0,1\n1,0\n" * 200 + "1,\n7,1\n"
    assert [column.levels for column in infer_schema(read(mixed)).columns] == [(0, 1, 7), (0, 1)]


def test_the_parser_agrees_with_the_csv_module(read):
    rng = np.random.default_rng(0)
    words = ["", "a", "Yes", "seven77", "eight888", "sixteen_sixteen_", "sixteen_sixteen_x", "é", "x y"]
    for trial in range(40):
        rows = [
            [
                f"r{n}",
                *rng.choice(words + ["a,b", 'say "x"', "two\r\nlines", '"'][: trial % 5], 5).tolist(),
                f"{rng.random():.3f}",
            ]
            for n in range(60)
        ]
        csv.writer(text := io.StringIO(), quoting=csv.QUOTE_ALL if trial % 2 else csv.QUOTE_MINIMAL).writerows(rows)
        table, frame = read(text.getvalue(), header=False), pl.DataFrame(rows, orient="row")
        assert table.to_polars().fill_null("").rows() == frame.rows()
        assert levels(table) == levels(as_table(frame))


def test_containers(read, tmp_path):
    text = b"0,1,1\n1,0,0\n1,1,0"
    with zipfile.ZipFile(archive := io.BytesIO(), "w") as file:
        file.writestr("inside.txt", text)
    packed = {
        "GZ": gzip.compress(text),
        "bz2": bz2.compress(text),
        "xz": lzma.compress(text),
        "zip": archive.getvalue(),
    }
    assert all(levels(read(content, f"data.{ending}")) == ROWS for ending, content in packed.items())
    np.save(tmp_path / "a.npy", np.array(ROWS, ">f4").T.copy().T)
    np.savez(tmp_path / "b.npz", test=np.zeros((1, 3)), train=ROWS)
    sparse.save_npz(tmp_path / "c.npz", sparse.csc_array(ROWS))
    pl.DataFrame(ROWS, NAMES, orient="row").cast({"a": pl.Boolean}).write_parquet(tmp_path / "d.parquet")
    with xlsxwriter.Workbook(tmp_path / "e.xlsx") as book:
        sheet = book.add_worksheet()
        for number, row in enumerate([["A title"], [], NAMES, *ROWS]):
            sheet.write_row(number, 1, row)
    for name in ("a.npy", "b.npz", "c.npz", "d.parquet", "e.xlsx"):
        assert levels(tw.read_table(tmp_path / name)) == ROWS, name


@pytest.mark.parametrize(("separator", "padding"), [(",", False), (",", True), (";", False), ("\t", False)])
def test_baskets(read, separator, padding):
    lists = [["whole milk", "tea"], ["Tea"], ["jam", "whole milk", "tea"], ["tea", "jam"], ["jam"]]
    table = read("".join(separator.join(items + [""] * (3 - len(items)) * padding) + "\n" for items in lists))
    assert (table.form, table.names) == ("baskets", ("jam", "tea", "whole milk"))
    assert levels(table) == [[0, 1, 1], [0, 1, 0], [1, 1, 1], [1, 1, 0], [1, 0, 0]]


def test_baskets_of_numbers_and_of_one_size(read):
    assert read("10 2 \n2\n2 3 10\n3 10\n3\n").names == ("2", "3", "10")
    assert read("Sales in May\n\n" + "a,b\nb\nb,c,a\n" * 5).names == ("a", "b", "c")
    assert levels(read("a,b\nb,c\n", format="baskets")) == [[1, 1, 0], [0, 1, 1]]


def test_libsvm_files_agree_on_their_columns(read):
    train = read("# made by hand\n1 qid:3 0:1 2:1 # first\n-1\n1 qid:3 1:1 3:1\n-1 2:1\n", "train")
    test = read("1 1:1 2:1\n", "test")
    assert levels(test, infer_schema(train)) == [[0, 1, 1, 0]]
    model = tw.LinearClassifier().fit(train, None)
    np.testing.assert_allclose(model.decision_function(test), model.decision_function(np.array([[0, 1.0, 1, 0]])))


def test_headers_are_told_from_rows(read):
    rows = "".join(f"{'abc'[n % 3]},{'xy'[n % 2]},{'uvw'[n % 3]}\n" for n in range(30))
    assert (read(rows).names, read("p,q,r\n" + rows).names, read("a,?,odd\n" + rows).names) == (
        None,
        ("p", "q", "r"),
        None,
    )
    assert read("0,1,2,3\n1,0,0,1\n").names is None
    assert levels(read("0,1,2,3\n1,0,0,1\n")) == [[1, 0, 0, 1]]
    assert read("flag\n1\n0\n").names == ("flag",)
    assert read(rows, header=True).names == ("a", "x", "u")


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "is empty"),
        ("\n,,\n", "is empty"),
        ("a,b\n", "no rows"),
        ("0,1,1\n0,1\n1,1,1\n", "line 2: 2 cell.*other rows have 3"),
        ("0,1\n0,1,1\n1,1,1\n", "line 1: 2 cell"),
        ("a,b,c\n" + "x,y,z\nu,v,w\n" * 200 + "x,y\n", "line 402: 2 cell"),
        ("0,1,1\n" * 999 + "0,1,1,0\n", "line 1000: 4 cell"),
        ("a,b\n0,1,1\n1,1,0\n", "header has 2 names"),
        ("x,b\n" + "x,y\nu,v\n" * 9, "line 1 may be a header or a row"),
        (
            "a;b\n"
            + "".join(f"{n},{n}00;{n % 2}\n" for n in range(1, 10))
            + "".join(f"{n}7;0\n" for n in range(1, 21)),
            "thousands or decimals",
        ),
        (
            "a,b\n" + "".join(f"{n}.5,1\n" for n in range(30)) + "12 kg,0\n",
            "'a', holds numbers, but line 32 has '12 kg'",
        ),
        ("a;b\n" + "".join(f"{n}.500;1\n9{n}0;0\n" for n in range(1, 10)) + "12.000;0", "thousands or decimals"),
        ("a,b\n" + "x,y\nu,v\n" * 9 + 'x,"y\nu,v\n', "line 20: a quote mark is opened"),
        ("a,b\n0,1\n".encode("utf-16-le"), "give its --encoding"),
        ("a,b\n" + "".join(f"{n}.{n}7,1\n" for n in range(11, 50)), "thousands or decimals"),
        ("a,b\n" + "".join(f"0{n % 7 + 1}/0{n % 9 + 1}/2020,1\n" for n in range(50)), "--date-order"),
        ('{"a": 1}\n\n{"a": 2,}\n', "line 3 is not JSON"),
        ("1 1:2 3:1\n0 2:1\n" * 20 + "1 2:oops\n", "line 41 is not in LIBSVM format"),
        ("1 1:1\n0 2:1\n1 x:y\n", "line 3 is not in LIBSVM format"),
        ("@relation r\n@attribute a real\n@data\n1\n1,2\n", "line 5"),
    ],
)
def test_faults_are_located(read, content, message):
    with pytest.raises(tw.InputError, match=f"data.csv.*{message}"):
        levels(read(content))


def test_a_row_is_never_silently_lost(read):
    rng, text = np.random.default_rng(0), "0,1,1,0\n1,0,0,1\n1,1,0,0\n0,0,1,1\n" * 3
    for _ in range(300):
        position, stray = rng.integers(len(text)), rng.choice(list('27x?;" -'))
        try:
            table = read(changed := text[:position] + stray + text[position + rng.integers(2) :])
            assert len(levels(table)) == 12, changed
        except tw.InputError:
            continue


def test_an_npy_file_of_objects_is_not_unpickled(tmp_path):
    np.save(tmp_path / "objects.npy", np.array([[{}]], object))
    with pytest.raises(tw.InputError, match=r"objects\.npy"):
        tw.read_table(tmp_path / "objects.npy")


def test_files_that_unpack_past_the_limit_are_refused(read, monkeypatch):
    with pytest.raises(tw.InputError, match="line longer than the limit"):
        read(gzip.compress(b"1" * 40_000_000, 1), "long.gz")
    monkeypatch.setattr(streams, "MOST_UNPACKED_BYTES", 100_000)
    with pytest.raises(tw.InputError, match="unpacks to more than"):
        levels(read(gzip.compress(b"0,1\n" * 100_000), "big.gz"))


@pytest.mark.parametrize(
    ("name", "rows", "kinds"),
    [
        ("rectangles_train.amat.xz", 1200, {"binary": 785}),
        ("805_SNP_1000G_real.hapt.zip", 5008, {"categorical": 1, "id": 1, "binary": 805}),
        ("groceries.csv", 9835, {"binary": 169}),
        ("house-votes-84.data", 435, {"binary": 17}),
        ("vote.arff", 435, {"binary": 17}),
        ("mushrooms.csv", 8124, {"binary": 6, "categorical": 17}),
    ],
)
def test_published_files(data_folder, name, rows, kinds):
    schema = infer_schema(tw.read_table(data_folder / "tables" / name))
    found = [column.kind for column in schema.columns]
    assert (schema.rows, {kind: found.count(kind) for kind in found}) == (rows, kinds)


@pytest.mark.parametrize("encoding", ["cp1252", "utf-16", "utf-8-sig"])
def test_excels_own_encodings(read, encoding):
    text = saved(survey()).replace("red", "São Tomé £").replace("blue", "Zürich")
    assert cells(read(text.encode(encoding))) == cells(read(text, "utf8.csv"))


def test_a_late_accent_and_a_stated_encoding(read, monkeypatch):
    monkeypatch.setattr(streams, "PIECE", 400)
    assert cells(read((saved(survey()) + "P999,No,café,1.5\n").encode("cp1252")))[-1][2] == "café"
    assert cells(read("town,n\nЯлп,1\n".encode("cp1251"), encoding="cp1251")) == [("Ялп", "1")]


@pytest.mark.parametrize(
    "further",
    [
        ["Response ID,Do you smoke?,Which colour?,How much?", '"{""id"":1}","{""id"":2}","{""id"":3}","{""id"":4}"'],
        [",Response,Response,Open-Ended Response"],
        [",,,mg"],
    ],
)
def test_further_header_rows_are_not_answers(read, further):
    tidy = saved(survey())
    text = tidy.replace("\n", "\n" + "\n".join(further) + "\n", 1)
    assert cells(read(text)) == cells(read(text, header=1 + len(further))) == cells(read(tidy, "tidy.csv"))
    assert len(cells(read(text, header=True))) == 60 + len(further)


def test_headers_of_years_of_numbered_names_and_of_repeated_names(read):
    rng = np.random.default_rng(0)
    body = "".join(
        f"{'abcdefghijklmnopqrstuvwxyz'[n]}land,{rng.integers(10**5)},{rng.integers(10**5)}\n" for n in range(26)
    )
    assert read("Country,2001,2002\n" + body).names == ("Country", "2001", "2002")
    assert read("a,b,a\n" + body).names == ("a", "b", "a.1")
    assert read("c0,c1\n" + "".join(f"v{n},v{n * 7}\n" for n in range(99))).names == ("c0", "c1")
    assert read("x,y\n" + body).names == ("x0", "x", "y")  # as R writes the names of rows


def test_an_instruments_block_of_settings_is_passed_over(read):
    settings = "".join(
        f"{key},{value}\n" for key, value in zip("abcdef", ["ok", "on", "low", "air", "wide", "fast"], strict=True)
    )
    text = settings + "nm,absorbance\n" + "".join(f"{400 + n},0.{n}5\n" for n in range(40))
    for table in read(text), read(text, skip=6):
        assert (table.names, len(cells(table))) == (("nm", "absorbance"), 40)


def test_rows_that_look_like_titles_or_totals_are_kept(read):
    rows = "".join(f"P{n},{'ab'[n % 2]},{n % 7},{'xyz'[n % 3]}\n" for n in range(1, 40))
    assert len(cells(read("P0,,,\n" + rows))) == 40
    assert cells(read(rows + "Total,a,3,x\n"))[-1][0] == "Total"
    assert (len(cells(read(rows + "Total,,114,\n"))), len(cells(read(rows + "Total,,114,\n", footer=0)))) == (39, 40)
    assert len(cells(read(rows, footer=2))) == 37


def test_a_blank_line_in_a_table_of_one_column_is_a_row(read):
    assert cells(read("city\n" + "Las Vegas\n\nSan Diego\n" * 9)) == [("Las Vegas",), (None,), ("San Diego",)] * 9


def test_a_single_column_may_have_decimal_commas(read):
    assert cells(read("price\n" + "".join(f"{n},5\n" for n in range(9))))[3] == ("3,5",)


def test_a_very_long_cell(read):
    assert len(cells(read(f'a,b\n1,"{"x" * 200_000}"\n2,y\n'))[0][1]) == 200_000


def test_plain_numbers_are_parsed_as_python_parses_them(read):
    rng = np.random.default_rng(0)
    numbers = rng.normal(size=3000) * 10.0 ** rng.integers(-20, 12, 3000)
    texts = [format(number, form) for number, form in zip(numbers.tolist(), ["", ".3f", ".18e"] * 1000, strict=True)]
    (block,) = read("x\n" + "\n".join(texts)).blocks()
    np.testing.assert_allclose(block.numbers.cells[:, 0], list(map(float, texts)), rtol=1e-15)


def test_baskets_of_goods_called_item(read):
    assert len(levels(read("item1,item2\nitem2\nitem3,item1\n" * 5, format="baskets"))) == 15
    assert len(levels(read("Item 1,Item 2\n" + "tea,jam\njam\n" * 5, format="baskets"))) == 10


def test_arff_as_people_write_it(read):
    head = (
        "@relation r\n@attribute a {1, 2, '?'}\n@attribute b numeric % a note\n@attribute c date 'yyyy-MM-dd'\n@data\n"
    )
    table = read(head + "1 2.5 2020-01-02\n'?',3,?,\n?,?,2021-03-04 % late\n2,1,?,{5}\n")
    assert cells(table) == [
        ("1", 2.5, date(2020, 1, 2)),
        ("?", 3, None),
        (None, None, date(2021, 3, 4)),
        ("2", 1, None),
    ]
    assert table.weights.tolist() == [1, 1, 1, 5]
    assert (infer_schema(table).columns[0].missing, infer_schema(table).columns[0].size) == (1, 3)


def test_json_lines_with_keys_missing_and_in_any_order(read):
    records = '{"a": 1, "b": "x"}\r\n\r\n{"c": true, "a": 2.5}\r\n'
    assert cells(read(records, "data.jsonl")) == [(1, "x", None), (2.5, None, True)]
    assert cells(read('[\n {"a": 1},\n {"a": 2}\n]', "data.json")) == [(1,), (2,)]


def test_a_sheet_by_name_with_a_formatted_blank_far_away(tmp_path):
    with xlsxwriter.Workbook(tmp_path / "book.xlsx") as book:
        book.add_worksheet("Notes").write_column(0, 0, ["about", "x", "y"])
        sheet = book.add_worksheet("Data")
        for number, row in enumerate([NAMES, *ROWS]):
            sheet.write_row(number, 0, row)
        sheet.write_blank(1_000_000, 16_000, None, book.add_format({"bold": True}))
    assert levels(tw.read_table(tmp_path / "book.xlsx")) == ROWS
    assert tw.read_table(tmp_path / "book.xlsx", sheet="notes").names == ("about",)


def test_a_folder_of_parquet_files(tmp_path):
    frame = pl.DataFrame({"n": range(6), "part": ["a"] * 3 + ["b"] * 3})
    frame.write_parquet(tmp_path / "whole", partition_by="part")
    (tmp_path / "whole" / "_SUCCESS").touch()
    assert cells(tw.read_table(tmp_path / "whole")) == frame.rows()
