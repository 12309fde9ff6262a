import gzip
import json
import os
from pathlib import Path

import numpy as np
import pytest
import safetensors.numpy
from helpers import clustered_bits

import thalweg as tw
from thalweg import storage
from thalweg.atomic import atomic_writer
from thalweg.data.files import read_rows

ROWS, NAMES = [[0, 1, 1], [1, 0, 0], [1, 1, 0]], ("a", "b", "c")


def read(tmp_path, content, name="data.csv"):
    (tmp_path / name).write_bytes(content if isinstance(content, bytes) else content.encode())
    return read_rows(tmp_path / name)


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
    ],
)
def test_the_forms_that_people_save(tmp_path, text, names):
    rows = read(tmp_path, text)
    assert (rows.dense().tolist(), rows.names) == (ROWS, names)


def test_other_shapes_and_containers(tmp_path):
    assert read(tmp_path, "flag\n1\n0\n").dense().tolist() == [[1], [0]]
    assert read(tmp_path, "0,1,2,3\n1,0,0,1\n").dense().tolist() == [[1, 0, 0, 1]]  # as pandas numbers columns
    assert read(tmp_path, gzip.compress(b"0,1,1\n1,0,0\n1,1,0"), "data.GZ").dense().tolist() == ROWS
    np.save(tmp_path / "data.npy", np.array(ROWS, ">f4").T.copy().T)
    assert read_rows(tmp_path / "data.npy").dense().tolist() == ROWS


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "is empty"),
        ("\n,,\n", "is empty"),
        ("a,b\n", "no rows"),
        ("0,1,2\n0,1,1\n", "line 1, column 3: '2' is not 0 or 1"),
        ("0,x,1\n0,1,1\n", "line 1, column 2: 'x'"),
        ("?,?,1\n0,1,1\n", "line 1, column 1: '\\?'"),
        ("a,b\n\n0,1\n1,0.5\n", "line 4, column 2: '0.5'"),
        ("0,1,1\n0,,1\n", "line 2, column 2: an empty cell"),
        ("0,1,\n0,1,1\n0,1,1\n", "line 1, column 3: an empty cell"),
        (",1,1\n0,1,1\n0,1,1\n", "line 1, column 1: an empty cell"),
        ("0,1,1\n0,1\n1,1,1\n", "line 2: 2 cell.*other rows have 3"),
        ("0,1,1\n1,1,1\n0,1\n", "line 3: 2 cell"),
        ("0,1,1\n" * 99 + "0,1,1,0\n", "line 100: 4 cell"),
        ("a,b\n0,1,1\n", "header has 2 names"),
        ("a,b,c\nNA,?,x\n1,0,1\n", "line 2, column 1: 'NA'"),
        ("a\nNA\n1\n", "line 2, column 1: 'NA'"),
        ("a,a\n0,1\n", "column 2: the header repeats the name 'a'"),
        ("a,b\nx,y\nx,y\n", "line 2, column 1: 'x'"),
        ("1,000;0\n0;1\n", "'1,000'"),
        ("a,b\n0,1\n".encode("utf-16"), "not UTF-8"),
    ],
)
def test_faults_are_located(tmp_path, content, message):
    with pytest.raises(tw.InputError, match=f"data.csv.*{message}"):
        read(tmp_path, content)


def test_a_row_is_never_silently_lost_or_changed(tmp_path):
    rng, text = np.random.default_rng(0), "0,1,1,0\n1,0,0,1\n1,1,0,0\n0,0,1,1\n"
    for _ in range(400):
        position, stray = rng.integers(len(text)), rng.choice(list('27x?;" -'))
        try:
            rows = read(tmp_path, text[:position] + stray + text[position + rng.integers(2) :])
        except tw.InputError:
            continue
        assert rows.dense().tolist() == [[0, 1, 1, 0], [1, 0, 0, 1], [1, 1, 0, 0], [0, 0, 1, 1]]


def test_an_npy_file_of_objects_is_not_unpickled(tmp_path):
    np.save(tmp_path / "objects.npy", np.array([[{}]], object))
    with pytest.raises(tw.InputError, match=r"objects\.npy"):
        read_rows(tmp_path / "objects.npy")


def test_a_published_file_of_floats(data_folder):
    assert read_rows(data_folder / "tables" / "rectangles_train.amat.xz").dense().shape == (1200, 785)


@pytest.fixture
def saved(tmp_path):
    tw.NADE(hidden=3, effort="quick", max_passes=2, random_state=0).fit(clustered_bits(50, 4)).save(tmp_path / "m")
    return tmp_path / "m"


def test_a_cut_or_altered_model_is_refused_or_is_the_same_model(saved):
    original, rng = saved.read_bytes(), np.random.default_rng(0)
    expected, refused = tw.load(saved).score(np.eye(4)), 0
    for trial in range(300):
        position = rng.integers(len(original))
        saved.write_bytes(
            original[:position] + (bytes([original[position] ^ 1]) + original[position + 1 :]) * (trial % 4 > 0)
        )
        try:
            assert tw.load(saved).score(np.eye(4)) == expected
        except tw.InputError:
            refused += 1
    assert refused > 290


@pytest.mark.parametrize(
    ("name", "tensor"),
    [
        ("0.shape", np.array([4, 9, 3])),
        ("0.order", np.array([0, 1, 2, 99])),
        ("0.b", np.full(4, np.nan, "f")),
        ("shares", np.array([0.5])),
    ],
)
def test_tensors_that_do_not_fit_are_refused_even_with_a_good_checksum(saved, name, tensor):
    stored = storage.read(saved)
    storage.write(saved, storage.Stored(stored.description, stored.tensors | {name: tensor}))
    with pytest.raises(tw.InputError, match="damaged"):
        tw.load(saved)


def test_foreign_and_future_files_are_named_as_such(tmp_path):
    for metadata, message in [
        (None, "not a thalweg model"),
        ({"thalweg": json.dumps({"format": 2})}, "format version 2"),
    ]:
        safetensors.numpy.save_file({"w": np.zeros(1)}, tmp_path / "m", metadata)
        with pytest.raises(tw.InputError, match=message):
            tw.load(tmp_path / "m")


def test_a_transposed_array_is_stored_as_it_reads(tmp_path):
    array = np.arange(24.0).reshape(4, 6).T[::2]
    storage.write(tmp_path / "m", storage.Stored({}, {"a": array}))
    np.testing.assert_array_equal(storage.read(tmp_path / "m").tensors["a"], array)


def test_a_failed_write_leaves_the_old_file_and_no_litter(tmp_path, monkeypatch):
    def disk_full(_):
        raise OSError(28, "No space left on device")

    (tmp_path / "old").write_text("precious")
    monkeypatch.setattr(os, "fsync", disk_full)
    with pytest.raises(OSError, match=r"No space.*old"), atomic_writer(tmp_path / "old") as file:
        file.write(b"new")
    assert [(path.name, path.read_text()) for path in tmp_path.iterdir()] == [("old", "precious")]


def test_a_write_keeps_links_and_permissions(tmp_path):
    (tmp_path / "real").touch(0o600)
    (tmp_path / "link").symlink_to(tmp_path / "real")
    with atomic_writer(tmp_path / "link") as file:
        file.write(b"new")
    assert ((tmp_path / "real").read_text(), (tmp_path / "real").stat().st_mode & 0o777) == ("new", 0o600)


@pytest.mark.parametrize(
    "path", sorted((Path(__file__).parent / "fixtures").glob("*.safetensors")), ids=lambda path: path.stem
)
def test_models_of_every_format_version_still_open(path):
    model, expected = tw.load(path), json.loads((path.parent / "expected.json").read_text())[path.stem]
    outputs = next(
        getattr(model, name) for name in ("score_samples", "decision_function", "predict") if hasattr(model, name)
    )
    np.testing.assert_allclose(outputs(np.eye(4)), expected, atol=1e-5)
