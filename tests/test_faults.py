"""Damaged files, killed writes, full disks and inputs past the limits. THALWEG_FUZZ sets how long the fuzzing is."""

import copy
import gzip
import io
import json
import os
import shutil
import subprocess
import sys
from contextlib import suppress
from pathlib import Path

import numpy as np
import polars as pl
import pytest
import xlsxwriter
from scipy import sparse

import thalweg as tw
from thalweg.core import storage
from thalweg.schema.encoding import encode
from thalweg.schema.inference import infer_schema

TRIALS = int(os.environ.get("THALWEG_FUZZ", 60))
FIXTURES = Path(__file__).parent / "fixtures"
FRAME = pl.DataFrame(
    {"id": range(40), "a": ["x", "y, z", None, "w"] * 10, "b": np.linspace(0, 9, 40).round(2), "c": [0, 1] * 20}
)
SPLINTERS = [
    b"",
    b",",
    b";",
    b"\n",
    b"\r",
    b'"',
    b" ",
    b"\t",
    b"'",
    b"{",
    b"#",
    b":",
    b"9" * 30,
    b"e999",
    b"-",
    b"\xff",
    b"\0",
    b"nan",
]


def written(write):
    write(file := io.BytesIO())
    return file.getvalue()


def samples():
    return {
        "table.csv": FRAME.write_csv().encode(),
        "tiny.csv": b"a;b\n1;x\n0;y\n",
        "bits.txt": b"0 1 1\n1 0 0\n" * 6,
        "baskets.txt": b"a,b\nb\nb,c,a\nc,a\n" * 3,
        "rows.svm": b"1 1:1 3:0.5\n-1 2:1 # c\n" * 4,
        "rows.arff": b"@relation r\n@attribute 'a b' {x,y}\n@attribute c real\n@data\n'x',1\n{1 2}\ny,?\n",
        "table.csv.gz": gzip.compress(FRAME.write_csv().encode(), mtime=0),
        "table.jsonl": FRAME.write_ndjson().encode(),
        "table.parquet": written(FRAME.write_parquet),
        "table.xlsx": written(FRAME.write_excel),
        "rows.npy": written(lambda file: np.save(file, np.eye(4, dtype="i1"))),
        "rows.npz": written(lambda file: sparse.save_npz(file, sparse.csc_array(np.eye(4)), compressed=False)),
    }


@pytest.mark.parametrize("name", samples())
def test_a_mangled_file_is_read_or_refused(tmp_path, name):
    rng, original = np.random.default_rng(0), samples()[name]
    (tmp_path / name).write_bytes(original)
    assert len(tw.read_table(tmp_path / name).to_polars()) >= 2
    accepted = 0
    for _ in range(TRIALS):
        content = original
        for place in rng.integers(len(original), size=rng.integers(1, 4)):
            content = (
                content[:place]
                + SPLINTERS[rng.integers(len(SPLINTERS))]
                + content[place + rng.choice([0, 1, 1, 5, 999]) :]
            )
        (tmp_path / name).write_bytes(content)
        with suppress(tw.InputError):
            schema = infer_schema(table := tw.read_table(tmp_path / name))
            assert len(encode(schema, table).rows) == schema.rows == len(table.to_polars()), content
            accepted += 1
    has_checksums = name.endswith((".gz", ".xlsx", ".npz", ".parquet", ".npy"))  # or lengths, which any cut breaks
    assert has_checksums or accepted > TRIALS / 20


def mangled(content, rng):
    """A copy of some JSON with one value replaced or taken out."""
    content = holder = copy.deepcopy(content)
    while True:
        key = list(holder)[rng.integers(len(holder))] if isinstance(holder, dict) else int(rng.integers(len(holder)))
        if not (isinstance(holder[key], dict | list) and holder[key] and rng.random() < 0.85):
            break
        holder = holder[key]
    holder[key] = [None, -1, 0, 10**12, 1e308, "x", "../x", [], [[]], {}, True, "gone"][rng.integers(12)]
    if holder[key] == "gone":
        del holder[key]
    return content


@pytest.mark.parametrize("name", [path.stem for path in sorted(FIXTURES.glob("*.safetensors"))])
def test_a_mangled_model_with_a_good_checksum_works_or_is_refused(tmp_path, name):
    rng, stored = np.random.default_rng(0), storage.read(FIXTURES / f"{name}.safetensors")
    accepted = 0
    for _ in range(TRIALS):
        storage.write(tmp_path / "m", stored._replace(description=mangled(stored.description, rng)))
        with suppress(tw.InputError):
            model = tw.load(tmp_path / "m")
            outputs = getattr(model, "score_samples", getattr(model, "predict", None))(FIXTURES / "table.csv")
            assert len(outputs) == 6
            if hasattr(model, "sample"):
                assert len(model.sample(2)) == 2
            accepted += 1
    assert TRIALS / 10 < accepted < TRIALS


def test_a_mangled_study_is_reported_on_or_refused(tmp_path):
    rng, paths = np.random.default_rng(0), sorted(shutil.copytree(FIXTURES / "study1", tmp_path / "s").rglob("*.json"))
    accepted = 0
    for trial in range(TRIALS):
        original = (path := paths[trial % len(paths)]).read_text()
        path.write_text(json.dumps(mangled(json.loads(original), rng)))
        with suppress(tw.InputError):
            tw.Study(tmp_path / "s").report(tmp_path / ("r.md" if trial % 2 else "r.html"))
            assert tw.Study(tmp_path / "s").table().height <= 2
            accepted += 1
        path.write_text(original)
    assert TRIALS / 10 < accepted < TRIALS


WRITES = {
    "model": "fit data.csv -o old --model independent",
    "table": "impute model data.csv -o old.xlsx",
    "study": "compare digits -o study --methods gd --seeds 1 --hidden 2 --max-passes 2 --search none -j 1",
    "report": "report study",
}
FAULTS = {
    "killed": "import os; os.fsync = lambda _: os.kill(os.getpid(), 9)",
    "full": "import resource; resource.setrlimit(resource.RLIMIT_FSIZE, (100, 100))",
}


@pytest.mark.skipif(os.name != "posix", reason="uses signals and resource limits")
@pytest.mark.parametrize("fault", FAULTS)
@pytest.mark.parametrize("kind", WRITES)
def test_a_write_that_is_cut_short_loses_nothing(command, kind, fault):
    FRAME.write_csv("data.csv")
    shutil.copytree(FIXTURES / "study1", "study")
    assert command("fit", "data.csv", "-o", "model", "--model", "independent")[0] == 0
    shutil.copy("model", "old")
    for name in ("old.xlsx", "study/report.html"):
        Path(name).write_text("precious")
    before = {path: path.read_bytes() for path in Path().rglob("*") if path.is_file()}
    script = "import thalweg.cli as c, thalweg.kernels.runtime.jit as j; j._DiskCache.save_overload = print; "
    script += FAULTS[fault]
    done = subprocess.run(
        [sys.executable, "-c", f"{script}; c.main()", *WRITES[kind].split()], capture_output=True, text=True
    )
    assert (done.returncode, "Traceback" in done.stderr) == ({"killed": -9, "full": 1}[fault], False), done.stderr
    assert {path: path.read_bytes() for path in before} == before
    assert fault == "killed" or ("File too large" in done.stderr and not list(Path().rglob("*.tmp")))


@pytest.mark.skipif(sys.platform != "linux", reason="caps the memory")
def test_input_past_a_limit_is_refused_under_a_memory_cap(python, tmp_path):
    sparse.save_npz(tmp_path / "long.npz", sparse.coo_array(([1], ([0], [0])), shape=(10**10, 5)))
    (tmp_path / "wide.svm").write_text("1 2000000000:1\n")
    (tmp_path / "wide.csv").write_text(("0," * 1_000_000 + "1\n") * 2)
    (tmp_path / "line.gz").write_bytes(gzip.compress(b"1" * 10**7) * 300)
    (tmp_path / "many.csv").write_text("a,b\n" + "".join(f"w{n},{n % 2}\n" for n in range(6000)))
    with xlsxwriter.Workbook(tmp_path / "far.xlsx") as book:
        sheet = book.add_worksheet()
        sheet.write(0, 0, 1), sheet.write(1_000_000, 16_000, 1)
    script = f"""
import os, resource, numpy, thalweg as tw
resource.setrlimit(resource.RLIMIT_DATA, (2 << 30, 2 << 30))
os.chdir({str(tmp_path)!r})
cases = [(name, {{}}) for name in ("long.npz", "wide.svm", "wide.csv", "line.gz", "far.xlsx")]
for X, settings in [*cases, ("many.csv", {{"columns": {{"a": "categorical"}}}}), (numpy.eye(2), {{"hidden": 10**8}})]:
    try:
        tw.NADE(**settings).fit(X)
    except tw.InputError as error:
        print(error)
"""
    assert ["limit" in line for line in python(script).splitlines()] == [True] * 7
