import functools
import hashlib
import http.server
import threading

import numpy as np
import pytest

import thalweg as tw
from thalweg.datasets.sources import SOURCES

# Nikolaou (2012), Table 5.2: D ln 2, independent bits, and the percentage of ones, on the test rows.
TABLE_5_2 = {
    "adult": (84.5640, 25.7602, 11.37),
    "binarized_mnist": (542.7342, 205.6319, 13.27),
    "connect4": (87.3365, 35.3312, 33.33),
    "dna": (124.7665, 100.2841, 25.14),
    "mushrooms": (77.6325, 34.2084, 18.75),
    "nips": (346.5736, 293.9804, 36.65),
    "ocr_letters": (88.7228, 63.7293, 21.87),
    "web": (207.9442, 39.7515, 3.88),
}


@pytest.mark.parametrize("name", TABLE_5_2)
def test_table_5_2_with_its_two_slips(data_folder, name):
    test = tw.datasets.load(name)[2]
    test = test[:, :-1] if name in ("adult", "binarized_mnist") else test  # the thesis lost their last columns
    independent = -tw.IndependentBernoulli().fit(test).score(test)  # and counted on the test rows
    assert (test.shape[1] * np.log(2), independent) == pytest.approx(TABLE_5_2[name][:2], abs=1e-4)
    assert 100 * test.mean() == pytest.approx(TABLE_5_2[name][2], abs=0.011)


@pytest.mark.parametrize("name", [name for name in SOURCES if name != "rcv1"])
def test_shapes(data_folder, name):
    assert [(s.shape, s.dtype) for s in tw.datasets.load(name)] == [
        ((n, SOURCES[name].columns), np.uint8) for n in SOURCES[name].rows
    ]


@pytest.mark.parametrize("name", ["nltcs", "mushrooms"])
def test_the_recorded_hashes_are_those_of_the_rows(data_folder, name):
    texts = ["".join(",".join(map(str, row)) + "\n" for row in split) for split in tw.datasets.load(name)]
    assert [hashlib.sha256(text.encode()).hexdigest() for text in texts] == [
        sha256 for _, sha256 in SOURCES[name].files
    ]


@pytest.fixture
def served(tmp_path, monkeypatch):
    """Publish files on loopback as the data set "tiny", whose splits are 2 x 2."""
    handler = functools.partial(http.server.SimpleHTTPRequestHandler, directory=tmp_path)
    server = http.server.ThreadingHTTPServer(("127.0.0.1", 0), handler)
    threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
    monkeypatch.setattr(tw.datasets, "cache_directory", lambda: tmp_path / "cache")
    monkeypatch.setenv("no_proxy", "127.0.0.1")

    def publish(hashes):
        files = tuple((f"http://127.0.0.1:{server.server_port}/{name}", sha256) for name, sha256 in hashes.items())
        monkeypatch.setitem(SOURCES, "tiny", SOURCES["nltcs"]._replace(columns=2, rows=(2, 2, 2), files=files))

    yield publish
    server.shutdown()
    server.server_close()


def test_text_files_are_downloaded_once(served, tmp_path):
    for name in "abc":
        (tmp_path / name).write_text("1,0\n0,1\n")
    served(dict.fromkeys("abc", hashlib.sha256(b"1,0\n0,1\n").hexdigest()))
    for name in "ab":
        np.testing.assert_array_equal(tw.datasets.load("tiny"), [np.eye(2)] * 3)
        (tmp_path / name).unlink()


def test_a_wrong_download_is_refused_and_fetched_again(served, tmp_path):
    def publish(size):
        np.savez(
            tmp_path / "all.npz", **{f"{split}_data": np.eye(size, dtype="f") for split in ("train", "valid", "test")}
        )

    publish(3)
    for sha256, message in [("0" * 64, "SHA256"), (None, "shapes")]:
        served({"all.npz": sha256})
        with pytest.raises(OSError, match=message):
            tw.datasets.load("tiny")
    publish(2)
    np.testing.assert_array_equal(tw.datasets.load("tiny"), [np.eye(2)] * 3)
