import os
import subprocess
import sys
from pathlib import Path

import pytest

import thalweg as tw


@pytest.fixture(scope="session")
def data_folder():
    folder = Path(os.environ.get("THALWEG_DATA", "unset")).resolve()
    if not (folder / "density").is_dir():
        pytest.skip("needs the public data sets in THALWEG_DATA")
    return folder


@pytest.fixture
def command(monkeypatch, capfd, tmp_path):
    """Run `thalweg` in this process, in an empty folder: (exit status, standard output, standard error)."""
    from thalweg.cli import main

    monkeypatch.chdir(tmp_path)
    monkeypatch.delenv("THALWEG_DEBUG", raising=False)

    def run(*arguments):
        monkeypatch.setattr(sys, "argv", ["thalweg", *map(str, arguments)])
        with pytest.raises(SystemExit) as stopped:
            main()
        return (stopped.value.code or 0, *capfd.readouterr())

    return run


@pytest.fixture
def python():
    """Run a script in a new interpreter, and return what it printed."""

    def run(script, **environment):
        done = subprocess.run(
            [sys.executable, "-c", script], env=os.environ | environment, capture_output=True, text=True, timeout=300
        )
        assert done.returncode == 0, done.stderr
        return done.stdout

    return run


@pytest.fixture
def cluster():
    """A client of two real worker processes on loopback. A worker that dies is started again."""
    distributed = pytest.importorskip("distributed")
    options = {"n_workers": 2, "threads_per_worker": 1, "host": "127.0.0.1", "dashboard_address": None}
    with distributed.LocalCluster(**options) as local, distributed.Client(local, set_as_default=False) as client:
        yield client


@pytest.fixture
def read(tmp_path):
    def read(content, name="data.csv", **options):
        (tmp_path / name).write_bytes(content if isinstance(content, bytes) else content.encode())
        return tw.read_table(tmp_path / name, **options)

    return read
