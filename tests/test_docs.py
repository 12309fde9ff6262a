"""The manual's code and the examples run, and say what the manual says."""

import os
import re
import runpy
import shlex
import shutil
import sys
from pathlib import Path

import numpy as np
import pytest

import thalweg as tw
from thalweg.methods import CATALOGUE

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").rglob("*.md"))]


def blocks_of(page):
    return re.findall(r"^```(python|sh)\n(.*?)^```", page.read_text(), re.DOTALL | re.MULTILINE)


def name_of(page):
    return str(page.relative_to(ROOT))


@pytest.mark.parametrize("page", list(filter(blocks_of, PAGES)), ids=name_of)
def test_a_pages_code_runs(page, command):
    names = {"__name__": "__main__"}
    if "penguins.csv" in page.read_text():
        penguins = Path(os.environ.get("THALWEG_DATA", "unset")) / "mixed" / "penguins.csv"
        if not penguins.exists():
            pytest.skip("needs the public data sets in THALWEG_DATA")
        shutil.copy(penguins, ".")
    for language, code in blocks_of(page):
        if language == "python":
            for module in re.findall(r"^import (torch|jax|dask)", code, re.MULTILINE):
                pytest.importorskip(module)
            exec(code, names)
        else:
            for line in re.findall(r"^thalweg (.*)", code, re.MULTILINE):
                assert command(*shlex.split(line, comments=True))[0] == 0, line


@pytest.mark.parametrize("page", PAGES, ids=name_of)
def test_a_pages_links_lead_somewhere(page):
    links = re.findall(r"\]\((?!http)([^)#]+)", page.read_text())
    assert [link for link in links if not (page.parent / link).exists()] == []


def test_the_api_reference_has_every_public_name():
    text = "".join(page.read_text() for page in PAGES if page.parent.name == "api")
    listed = {path.rpartition(".")[2] for path in re.findall(r"^::: (\S+)", text, re.MULTILINE)}
    assert set(tw.__all__) <= listed


def test_the_readme_counts_the_methods():
    assert f"{len(CATALOGUE)} methods" in (ROOT / "README.md").read_text()


def test_the_table_of_methods_is_the_catalogue():
    rows = re.findall(
        r"^\| `([a-z-]+)` \| `(\w+)` \| (.*) \|$", (ROOT / "docs" / "methods.md").read_text(), re.MULTILINE
    )
    assert rows == [(name, type(entry.method).__name__, entry.summary) for name, entry in CATALOGUE.items()]


@pytest.fixture
def example(tmp_path, monkeypatch, capsys):
    def run(name, *arguments):
        monkeypatch.chdir(tmp_path)
        monkeypatch.setattr(sys, "argv", [name, *arguments])
        runpy.run_path(str(ROOT / "examples" / name))
        return capsys.readouterr().out

    return run


def test_the_demo(example):
    coin, independent, nade = map(float, re.findall(r"-\d+\.\d+", example("demo.py")))
    assert coin < independent < nade - 8
    assert Path("demo.png").stat().st_size > 10_000


def test_the_toy_problem_ranks_the_methods_as_the_thesis_did(example):
    losses = {
        name: float(loss) for name, loss in re.findall(r"^([a-z, -]+?) +(\d\.\d+)", example("toy.py"), re.MULTILINE)
    }
    assert (
        losses["cd-newton"] < losses["minibatch"] < losses["gd-heavyball"] < losses["gd"] < losses["newton, one step"]
    )
    assert [losses["cd"], losses["gd"]] == pytest.approx([0.076, 0.076], abs=0.015)


def test_the_speech_example_on_made_up_letters(example, tmp_path):
    rng = np.random.default_rng(0)
    y = rng.integers(3, size=600)
    X = rng.normal(size=(600, 3)) + 6 * np.eye(3)[y]
    np.savez(tmp_path / "letters.npz", X_train=X[:400], y_train=y[:400], X_test=X[400:], y_test=y[400:])
    errors = re.findall(r"([\d.]+)%", example("speech.py", "letters.npz", "--width", "32", "--seconds", "1"))
    assert [float(error) < 10 for error in errors] == [True] * 4
