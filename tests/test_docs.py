"""The manual's code and the examples run, and say what the manual says."""

import re
import runpy
import shlex
import sys
from importlib.util import find_spec
from pathlib import Path

import numpy as np
import pytest

from thalweg.methods import CATALOGUE

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_a_pages_code_runs_and_its_links_lead_somewhere(page, command):
    text, names = page.read_text(), {"__name__": "__main__"}
    for language, code in re.findall(r"^```(python|sh)\n(.*?)^```", text, re.DOTALL | re.MULTILINE):
        if language == "python" and all(
            find_spec(name) for name in re.findall(r"^import (torch|jax|dask)", code, re.MULTILINE)
        ):
            exec(code, names)
        for line in re.findall(r"^thalweg (.*)", code, re.MULTILINE) if language == "sh" else []:
            assert command(*shlex.split(line, comments=True))[0] == 0, line
    for link in re.findall(r"\]\((?!http)([^)#]+)", text):
        assert (page.parent / link).exists(), link


def test_the_api_reference_is_that_of_the_docstrings(capsys):
    pytest.importorskip("torch")
    runpy.run_path(str(ROOT / "docs" / "api.py"), run_name="__main__")
    assert capsys.readouterr().out == (ROOT / "docs" / "api.md").read_text(), "run `make api`"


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
