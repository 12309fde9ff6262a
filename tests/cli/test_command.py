import csv
import io
import os
import signal
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import pytest
from helpers import clustered_bits

import thalweg as tw
from thalweg.core import storage
from thalweg.fitting.session import Session
from thalweg.methods import CATALOGUE

X = clustered_bits(300, 4)


def table(text):
    return list(csv.DictReader(io.StringIO(text)))


def write(name, rows, header="a,b,=c,d"):
    np.savetxt(name, rows, "%d", ",", header=header, comments="")


@pytest.fixture
def fitted(command):
    write("data.csv", X)
    assert command("fit", "data.csv", "-o", "m", "--effort", "quick")[0] == 0
    return command


@pytest.mark.parametrize("model", ["nade", "fvsbn", "mixture", "independent", "rbm", "rbm-multinomial", "rbforest"])
def test_fit_score_and_sample_agree_with_python(command, model):
    write("data.csv", X)
    np.save("test.npy", X[:50])
    limit = [] if model == "independent" else ["--max-passes", 3]
    status, out, _ = command("fit", "data.csv", "-o", "m", "--test", "test.npy", "--model", model, *limit)
    expected = tw.load("m").score_samples(X[:50])
    assert (status, table(out)[-1]) == (0, {"split": "test", "rows": "50", "log_prob": f"{expected.mean():.4f}"})
    np.testing.assert_allclose(
        [float(row["log_prob"]) for row in table(command("score", "m", "test.npy")[1])], expected, atol=1e-6
    )
    samples = [list(map(int, row.values())) for row in table(command("sample", "m", "-n", 20, "--seed", 1)[1])]
    np.testing.assert_array_equal(samples, tw.load("m").sample(20, random_state=1))
    assert sorted(path.name for path in Path().iterdir()) == ["data.csv", "m", "test.npy"]


def test_a_named_set_and_the_plain_model(command):
    status, out, err = command("fit", "digits", "--plain", "--hidden", 20, "--method", "lbfgs")
    assert (status, [row["split"] for row in table(out)]) == (0, ["train", "valid", "test"])
    assert "20 units" in err
    assert tw.load("digits.safetensors").density_.networks[0].shape == (64, 20, 0)
    assert len(table(command("score", "digits.safetensors", "digits", "--split", "train")[1])) == 1197
    assert command("fit", "digits")[0] == 2  # a file that was not named is not replaced


def test_samples_keep_names_as_text_and_score_again(fitted):
    fitted("sample", "m", "-n", 30, "-o", "samples.csv")
    assert Path("samples.csv").read_text().startswith("a,b,'=c,d\n")
    assert len(table(fitted("score", "m", "samples.csv")[1])) == 30
    assert fitted("sample", "m", "-n", 30)[1] != fitted("sample", "m", "-n", 30)[1]
    write("reordered.csv", X[:, ::-1], "d,=c,b,a")
    assert fitted("score", "m", "reordered.csv")[1] == fitted("score", "m", "data.csv")[1]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("fit bad.csv -o m", "bad.csv, line 2: 3 cell"),
        ("fit nothing -o m", "neither a file nor"),
        ("fit data.csv -o m --valid narrow.csv", "narrow.csv has 2 columns"),
        ("fit data.csv -o m --method lbgfs", "Did you mean"),
        ("fit data.csv -o m --hidden 0", "hidden"),
        ("fit data.csv -o m --model mixture --hidden 3", "--hidden does not apply"),
        ("fit data.csv -o m --model rbm --hidden 200000", "100,000"),
        ("fit data.csv -o data.csv", "also an input"),
        ("fit data.csv -o nowhere/m", "does not exist"),
        ("score m narrow.csv -o bad.csv", "narrow.csv has 2 columns, but the model has 4"),
        ("score data.csv m", "not a model file"),
        ("score missing data.csv", "missing: No such file"),
        ("sample m -o m", "also an input"),
        ("fit data.csv -o bad.csv", "not a model file"),
        ("check data.csv -o bad.csv", "cannot write a page"),
        ("score m data.csv --encoding klingon", "no text encoding"),
        ("sample m -n -1", "--count"),
    ],
)
def test_bad_input_exits_2_with_the_cause_and_changes_nothing(fitted, arguments, message):
    Path("bad.csv").write_text("0,1\n0,1,1\n1,0\n")
    Path("narrow.csv").write_text("0,1\n")
    before = {path: path.read_bytes() for path in Path().iterdir()}
    status, out, err = fitted(*arguments.split())
    assert (status, out) == (2, "")
    assert message in err
    assert {path: path.read_bytes() for path in Path().iterdir()} == before


def test_the_listings(command):
    assert [row["name"] for row in table(command("methods")[1])] == list(CATALOGUE)
    assert [row["name"] for row in table(command("datasets")[1])] == tw.datasets.names()


def test_help_imports_nothing_heavy_and_score_needs_no_scikit_learn(fitted, python):
    script = (
        "import sys, thalweg.cli as c; c.app({}, standalone_mode=False); print([m for m in {} if m in sys.modules])"
    )
    assert python(script.format(["--help"], ["numpy", "numba", "sklearn"])).endswith("[]\n")
    assert python(script.format(["score", "m", "data.csv"], ["sklearn"])).endswith("[]\n")


def test_it_runs_with_nowhere_to_cache_and_says_that_it_compiles(fitted):
    environment = os.environ | {"THALWEG_CACHE": "data.csv/not-a-folder"}
    done = subprocess.run(
        [sys.executable, "-m", "thalweg", "sample", "m"], env=environment, capture_output=True, text=True
    )
    assert (done.returncode, len(table(done.stdout))) == (0, 10)
    assert "Compiling" in done.stderr


@pytest.mark.skipif(os.name != "posix", reason="sends signals")
@pytest.mark.parametrize("how", [signal.SIGINT, getattr(signal, "SIGKILL", None)])
def test_ctrl_c_saves_the_best_model_and_a_killed_fit_resumes(command, how):
    rows = clustered_bits(6000, 300)
    np.save("big.npy", rows)
    arguments = ["fit", "big.npy", "-o", "m", "--effort", "quick", "--method", "sgd", "--no-refit", "--max-passes", "3"]
    script = """
import signal, thalweg.cli, thalweg.fitting.checkpoints
signal.signal(signal.SIGINT, signal.default_int_handler)
thalweg.fitting.checkpoints.SECONDS_BETWEEN_SAVES = 0
thalweg.cli.main()
"""
    process = subprocess.Popen([sys.executable, "-c", script, *arguments], stderr=subprocess.PIPE, text=True)

    def passes_kept():
        return max(
            (
                storage.read(path).description["passes"]
                for path in Path("m.checkpoint").glob("*.safetensors")
                if path.name[0] != "."
            ),
            default=0,
        )

    while passes_kept() < 1 and process.poll() is None:
        time.sleep(0.02)
    process.send_signal(how)
    assert "Traceback" not in process.communicate(timeout=120)[1]
    if how == signal.SIGINT:
        assert (process.returncode, tw.load("m").report_["status"]) == (1, "interrupted")
    else:
        resumed = tw.NADE(
            effort="quick", method="sgd", refit=False, max_passes=3, random_state=0, checkpoint="m.checkpoint"
        ).fit(rows)
        assert resumed.trace_[-1].passes <= 2  # one pass was kept
        resumed.save("m")
    assert tw.load("m").score(rows) > tw.IndependentBernoulli().fit(rows).score(rows) + 30


@pytest.mark.skipif(not hasattr(os, "fork"), reason="forks")
def test_fit_then_fork_and_fit(python):
    script = """
import os, numpy as np, thalweg as tw
objective = tw.objectives.NADE(np.random.default_rng(0).random((2000, 60)) < 0.3, 64, n_jobs=2)
first = tw.minimize(objective, "adam", max_passes=2).fun
if os.fork() == 0:
    os._exit(int(tw.minimize(objective, "adam", max_passes=2).fun != first))
print(os.wait()[1])
"""
    assert python(script).strip() == "0"


def test_the_default_model_file_is_replaced_only_by_the_fit_that_it_came_from(command):
    np.save("rows.npy", clustered_bits(100, 8))
    arguments = "fit", "rows.npy", "--effort", "quick", "--max-passes", "1"
    assert [command(*arguments)[0] for _ in range(2)] == [0, 2]
    Path("rows.safetensors.checkpoint").mkdir()
    assert command(*arguments)[0] == 2  # a stale folder does not make a finished model unfinished
    stored = storage.read("rows.safetensors")
    stored.description["report"]["status"] = "interrupted"
    storage.write("rows.safetensors", stored)
    assert command(*arguments)[0] == 0


@pytest.mark.skipif(os.name != "posix", reason="uses pipes")
@pytest.mark.parametrize("source", ["-", "/dev/stdin", "pipe"])
def test_every_row_comes_through_a_pipe(fitted, source):
    write("long.csv", np.tile(X, (40, 1)))
    os.mkfifo("pipe")
    feed = "cat long.csv > pipe &" if source == "pipe" else "cat long.csv |"
    done = subprocess.run(f"{feed} {sys.executable} -m thalweg impute m {source}", shell=True, capture_output=True)
    assert done.stdout.splitlines()[1:] == Path("long.csv").read_bytes().splitlines()[1:]


def test_results_give_the_line_where_rows_do_not_simply_follow(fitted):
    Path("gaps.csv").write_text("A title\n\na,b,=c,d\n0,0,0,0\n\n1,0,1,0\n1,1,1,1\n")
    assert [row["line"] for row in table(fitted("score", "m", "gaps.csv")[1])] == ["4", "6", "7"]
    ranked = table(fitted("anomalies", "m", "gaps.csv")[1])
    assert sorted((row["row"], row["line"]) for row in ranked) == [("1", "4"), ("2", "6"), ("3", "7")]


def test_every_command_takes_the_reading_options(command):
    for name in ("fit", "schema", "check", "score", "impute", "anomalies", "predict", "compare"):
        assert all(option in command(name, "--help")[1] for option in ("--header-rows", "--encoding", "--missing"))


def test_ctrl_c_in_a_check_is_no_success(fitted, monkeypatch):
    monkeypatch.setattr(
        Session, "each", lambda self, *rest, each=Session.each: self.stop("interrupted") or each(self, *rest)
    )
    assert (fitted("check", "data.csv", "-o", "page.html", "--effort", "quick")[0], Path("page.html").exists()) == (
        1,
        False,
    )


@pytest.mark.skipif(os.name != "posix", reason="sends signals")
def test_being_terminated_while_writing_leaves_no_draft(fitted):
    script = "import os, thalweg.cli as c; os.fsync = lambda _: os.kill(os.getpid(), 15); c.main()"
    assert fitted("sample", "m")[0] == 0
    assert subprocess.run([sys.executable, "-c", script, "sample", "m", "-o", "out.csv"]).returncode == 1
    assert sorted(path.name for path in Path().iterdir()) == ["data.csv", "m"]


@pytest.mark.skipif(not hasattr(os, "fork"), reason="forks")
def test_a_forked_worker_scores_a_file_after_its_parent_has(python, tmp_path):
    days = np.datetime64("2020-01-01") + np.arange(99)
    (tmp_path / "t.csv").write_text(
        "day,cost,kind\n" + "".join(f"{day},${n}.5,{'ab'[n % 2]}\n" for n, day in enumerate(days))
    )
    script = f"""
import multiprocessing, thalweg as tw
path = {str(tmp_path / "t.csv")!r}
model = tw.IndependentBernoulli().fit(path)
model.anomalies(path)
with multiprocessing.get_context("fork").Pool(1) as pool:
    print(pool.apply_async(model.score, [path]).get(60) == model.score(path))
"""
    assert python(script).strip() == "True"


def test_a_fit_does_not_import_scikit_learn(python, tmp_path):
    (tmp_path / "t.csv").write_text("a,b\n" + "".join(f"{n},{n % 3}\n" for n in range(0, 300, 3)) + "7,1\n")
    script = f"""
import atexit, sys, thalweg.cli
atexit.register(lambda: print("sklearn" in sys.modules))
sys.argv = ["thalweg", "fit", r"{tmp_path / "t.csv"}", "-o", r"{tmp_path / "m"}", "--max-passes", "1"]
thalweg.cli.main()
"""
    assert python(script).endswith("False\n")
