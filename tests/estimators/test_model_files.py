import json
import os
from pathlib import Path

import numpy as np
import pytest
import safetensors.numpy
from helpers import clustered_bits

import thalweg as tw
from thalweg.core import storage
from thalweg.disk.atomic import atomic_writer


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
        ({"thalweg": json.dumps({"format": 99})}, "format version 99"),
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
    "path", sorted((Path(__file__).parents[1] / "fixtures").glob("*.safetensors")), ids=lambda path: path.stem
)
def test_models_of_every_format_version_still_open(path):
    model, expected = tw.load(path), json.loads((path.parent / "expected.json").read_text())[path.stem]
    outputs = next(
        getattr(model, name) for name in ("score_samples", "decision_function", "predict") if hasattr(model, name)
    )
    np.testing.assert_allclose(outputs(path.parent / "table.csv"), expected, atol=1e-5)


@pytest.mark.parametrize("version", ["format2", "format3"])
def test_a_stored_model_still_gives_each_row_the_same_fold_network(version):
    folder = Path(__file__).parents[1] / "fixtures"
    ranked = tw.load(folder / f"{version}-NADE.safetensors").anomalies(folder / "table.csv").sort("row")
    expected = json.loads((folder / "expected.json").read_text())[f"{version}-surprises"]
    np.testing.assert_allclose(ranked["surprise"], expected, atol=1e-4)
