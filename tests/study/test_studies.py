import json
import os
import re
import shutil
import signal
import subprocess
import sys
import time
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import polars as pl
import pytest
from helpers import clustered_bits, labelled, logistic
from scipy import stats

import thalweg as tw
from thalweg.methods import LBFGS, SGD
from thalweg.study import jobs
from thalweg.study.plan import plan
from thalweg.study.settings import read_study_file

X = clustered_bits(300, 8)
FEW = {"seeds": 3, "search": None, "max_passes": 20, "n_jobs": 1}
SMALL = {"hidden": 4, "seeds": 2, "max_passes": 8, "trials": 3, "n_jobs": 1}


def untimed(study):
    return study.runs().select(pl.exclude("^seconds.*$")).sort("data", "model", "method", "seed").to_dicts()


@pytest.fixture
def done(monkeypatch):
    """The jobs that were run in this process."""
    calls, run = [], jobs.Job.__call__
    monkeypatch.setattr(jobs.Job, "__call__", lambda job, source: calls.append(job) or run(job, source))
    return calls


def test_a_run_is_what_minimize_gives_and_the_interval_is_students():
    train, valid, test = (
        clustered_bits(100, 6, seed) * np.uint8(np.random.default_rng(seed).random((100, 6)) < 0.4) for seed in range(3)
    )
    study = tw.compare((train, valid, test), ["adam"], **SMALL | {"seeds": 4, "search": None, "shuffle_columns": False})
    objective = tw.objectives.NADE(train, 4)
    runs = [tw.minimize(objective, "adam", max_passes=8, validation=valid, seed=seed) for seed in range(4)]
    losses = [objective.on(test).value(run.x) for run in runs]
    np.testing.assert_allclose(study.runs()["test"], losses, rtol=1e-5)
    low, high = stats.t.interval(0.95, 3, np.mean(losses), stats.sem(losses))
    assert study.table()["interval"][0] == pytest.approx((high - low) / 2, rel=1e-3)


def test_methods_share_a_seeds_start(tmp_path):
    tw.compare((X[:200], X[200:], X[:30]), "lbfgs,sgd,gd", folder=tmp_path, **SMALL)
    cells = json.loads((tmp_path / "study.json").read_text())["cells"]
    starts = np.array(
        [
            [json.loads((tmp_path / "jobs" / f"{key}.json").read_text())["curve"]["loss"][0] for key in c["runs"]]
            for c in cells
        ]
    )
    assert (starts == starts[0]).all()
    assert starts[0, 0] != starts[0, 1]


def test_methods_never_see_the_test_rows():
    one, other = (tw.compare((X[:200], X[200:], test), "sgd", **SMALL).runs() for test in (X[:30], 1 - X[:30]))
    assert one["settings", "train", "validation"].equals(other["settings", "train", "validation"])
    assert (one["test"] != other["test"]).all()


def test_finished_runs_are_reused_and_changed_ones_are_not(tmp_path, done, monkeypatch):
    def count(methods, **changes):
        done.clear()
        tw.compare(tmp_path / "data.npy", methods, folder=tmp_path / "study", **SMALL | changes)
        return len(done)

    np.save(tmp_path / "data.npy", X)
    assert [count("lbfgs,sgd"), count("sgd,lbfgs"), count("sgd,lbfgs", seeds=3)] == [5, 0, 2]
    assert [count("lbfgs", patience=3), count("lbfgs", hidden=5), count([LBFGS(memory=3)])] == [2, 2, 2]
    falling = [SGD(step=0.1, schedule=lambda t, c=c: c / (1 + t)) for c in (1, 1, 2)]
    assert [count({"falling": method}) for method in falling] == [2, 0, 2]
    np.save(tmp_path / "data.npy", X[::-1])
    assert count("lbfgs") == 2
    monkeypatch.setattr("thalweg.study.plan.VERSION", "99")
    assert count("lbfgs") == 2


def test_an_objective_of_ones_own_is_known_by_what_it_computes(tmp_path, done):
    for shift, expected in [(1.0, 1), (1.0, 1), (2.0, 2)]:
        objective = tw.objectives.from_function(lambda w, c=shift: ((w - c) @ (w - c) + c, 2 * (w - c)), np.zeros(3))
        study = tw.compare({"bowl": objective}, "lbfgs", folder=tmp_path, seeds=1, n_jobs=1)
        assert (len(done), study.table()["loss"][0]) == (expected, pytest.approx(shift))


def test_a_pytorch_module_is_left_as_it_was():
    torch = pytest.importorskip("torch")
    module, (features, y) = torch.nn.Linear(5, 2), labelled()
    before = module.weight.detach().clone()
    task = tw.Task(tw.objectives.from_torch(module, torch.nn.functional.cross_entropy, features, y))
    assert tw.compare(task, "lbfgs,adam", **SMALL).table()["loss"].max() < 0.6
    assert module.weight.equal(before)


@dataclass(frozen=True, kw_only=True)
class Faulty(LBFGS):
    fatal: bool = False

    def advance(self, problem, state):
        if self.fatal:
            os._exit(1)
        raise RuntimeError("<b>broken</b>")


def test_failures_and_a_dead_worker_do_not_stop_the_rest_or_change_its_results():
    methods = {"raises": Faulty(), "dies": Faulty(fatal=True), "wild": SGD(step=1e30), "lbfgs": "lbfgs", "sgd": "sgd"}
    data = {"bits": X, "labelled": labelled()}
    two = tw.compare(data, methods, **SMALL | {"n_jobs": 2, "seeds": 1})
    assert (
        two.table()["failed", "diverged", "seeds"].rows() == [(1, 0, 0), (1, 0, 0), (0, 1, 0), (0, 0, 1), (0, 0, 1)] * 2
    )
    del methods["dies"]
    assert [run for run in untimed(two) if run["method"] != "dies"] == untimed(
        tw.compare(data, methods, **SMALL | {"seeds": 1})
    )


def test_compiling_is_off_the_clock():
    """With a clock that ticks only when a kernel is compiled."""
    import numba

    from thalweg.kernels.runtime.jit import without_compiling

    now = [0.0]

    @numba.extending.overload(slow := lambda x: x)
    def _(x):
        now[0] += 100
        return lambda x: x

    with without_compiling(lambda: now[0]) as clock:
        numba.njit(lambda x: slow(x))(1)
        now[0] += 1
        assert (clock(), now[0] > 100) == (1, True)


def test_on_dask_with_a_worker_killed_midway(cluster, tmp_path, monkeypatch):
    from thalweg.study.store import Store

    write, written = Store.write, []

    def write_then_kill(store, name, content):
        write(store, name, content)
        written.append(name)
        if len(written) == 4:
            os.kill(max(cluster.run(os.getpid).values()), signal.SIGKILL)

    monkeypatch.setattr(Store, "write", write_then_kill)
    options = SMALL | {"seeds": 6}
    there = tw.compare(X, "sgd,lbfgs,adam", scheduler=cluster.scheduler.address, **options)
    assert len(written) == 21
    monkeypatch.undo()
    assert untimed(there) == untimed(tw.compare(X, "sgd,lbfgs,adam", **options))


@pytest.mark.skipif(os.name != "posix", reason="sends signals")
def test_a_killed_study_resumes(command, done):
    np.save("data.npy", X)
    arguments = [
        "compare",
        "data.npy",
        "-o",
        "out",
        "--methods",
        "sgd,gd",
        "--seeds",
        "60",
        "--hidden",
        "4",
        "--search",
        "none",
        "-q",
    ]
    process = subprocess.Popen([sys.executable, "-m", "thalweg", *arguments])
    while len(list(Path("out/jobs").glob("[!.]*.json"))) < 5 and process.poll() is None:
        time.sleep(0.01)
    process.kill()
    process.wait()
    kept = len(list(Path("out/jobs").glob("[!.]*.json")))
    assert "not run" in command("report", "out")[1] + Path("out/report.md").read_text()
    assert command(*arguments, "-j", 1)[0] == 0
    assert len(done) == 120 - kept > 0


def test_a_study_file_with_parts_and_a_target(command):
    Path("work").mkdir()
    features, y = labelled()
    pl.DataFrame(features).with_columns(kind=np.array(["cat", "dog"])[y]).write_csv("work/pets.csv")
    Path("work/study.toml").write_text(
        'data = ["pets.csv"]\ntarget = "kind"\nseeds = 2\nmax_passes = 30\n[[part]]\nmethods = ["lbfgs", "saga"]\n'
        '[[part]]\nmodel = "mlp"\nhidden = [4]\nmethods = [{ name = "adam", step = 0.01 }]\n'
    )
    status, out, _ = command("compare", "work/study.toml", "-o", "out", "-j", 1)
    assert (status, [line.split(",")[1:3] for line in out.splitlines()[1:]]) == (
        0,
        [["logistic", "lbfgs"], ["logistic", "saga"], ["MLP 4", "adam step=0.01"]],
    )
    table = tw.Study("out").table()
    assert table["objective"][0] == pytest.approx(table["objective"][1], abs=1e-4)
    assert [count >= 6 for count in table["search_trials"]] == [False, True, True]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("data = [", "bad.toml: Invalid"),
        ('data = "digits"\nmethods = ["sgd"]\nsedes = 3', "Did you mean 'seeds'"),
        ('data = "digits"\nmethods = ["sdg"]', "no method 'sdg'"),
        ('data = "digits"\nmethods = [{ name = "sgd", step = -1 }]', "step must be"),
        ('data = "nothing"\nmethods = ["sgd"]', "neither a file"),
        ('data = "digits"', "needs methods"),
        ('data = "digits"\nmethods = ["gd"]\n[[part]]\n[[part]]\npatience = 2', "twice with other settings"),
    ],
)
def test_a_bad_study_is_refused_before_any_work(command, text, message):
    Path("bad.toml").write_text(text)
    status, _, err = command("compare", "bad.toml", "-o", "out")
    assert (status, message in err, Path("out").exists()) == (2, True, False), err


@pytest.mark.parametrize(
    "path", sorted((Path(__file__).parents[2] / "studies").glob("*.toml")), ids=lambda path: path.stem
)
def test_the_projects_study_files_are_sound(path):
    parts = read_study_file(path, {"data": "digits", "seeds": 1})[1]
    assert sum(len(plan([part])) for part in parts) > 15


def test_studies_of_every_format_version_still_open(tmp_path):
    for folder in (Path(__file__).parents[1] / "fixtures").glob("study*"):
        study, expected = tw.Study(folder), json.loads((folder.parent / "expected.json").read_text())[folder.name]
        assert study.table()["loss"].to_list() == pytest.approx(expected)
        study.report(tmp_path / "report.html")
    assert (tmp_path / "report.html").exists()


HOSTILE = '=1+<img src=x onerror="window.hit=1"></script><a href="//x">_%|'


@pytest.fixture(scope="module")
def hostile():
    return tw.compare(
        {HOSTILE: X, "own": logistic()}, {HOSTILE: "sgd", "wild": SGD(step=1e30), "raises": Faulty()}, **SMALL
    )


def test_names_stay_text_in_the_tables(hostile, tmp_path):
    for ending, start in {"csv": "\"'=1+<img", "md": r"=1+\<img", "tex": r"=1+\textless{}img"}.items():
        hostile.report(tmp_path / f"report.{ending}")
        assert start in (tmp_path / f"report.{ending}").read_text()
    assert r"\_\%\textbar{}" in (tmp_path / "report.tex").read_text()


def test_the_pages_render_offline_in_a_browser(hostile, tmp_path):
    playwright = pytest.importorskip("playwright.sync_api")
    if not (program := shutil.which("chromium") or shutil.which("google-chrome")):
        pytest.skip("needs Chromium")
    hostile.report(tmp_path / "study.html")
    frame = pl.DataFrame(X).rename({"column_0": HOSTILE})
    tw.check_synthetic(frame[:100], frame[100:200], frame[200:]).report(tmp_path / "check.html")
    with playwright.sync_playwright() as driver:
        page, complaints = driver.chromium.launch(executable_path=program).new_page(offline=True), []
        page.on("pageerror", lambda error: complaints.append(error))
        page.on("request", lambda request: request.url.startswith(("file:", "data:")) or complaints.append(request.url))
        for name, least in [("check.html", 5), ("study.html", 8)]:
            page.goto((tmp_path / name).as_uri())
            page.evaluate("dispatchEvent(new Event('beforeprint'))")
            page.wait_for_selector("figure:last-child .main-svg")
            assert page.locator(".js-plotly-plot").count() == page.locator(".chart").count() >= least
            assert page.locator(".scatterlayer path").count() > 10
            assert (complaints, page.evaluate("window.hit"), page.locator("img, .chart a[href='//x']").count()) == (
                [],
                None,
                0,
            )
        assert HOSTILE in page.locator(".legendtext").all_text_contents()
        assert all(text in page.inner_text("body") for text in (HOSTILE, "2 diverged", "<b>broken</b>"))


def test_parts_with_other_penalties_are_other_problems(tmp_path):
    parts = "".join(
        f'[[part]]\nmethods = ["{name}"]\nl2 = {l2}\n' for name, l2 in [("lbfgs", 1), ("cg", 0.1), ("lbfgs", 0.1)]
    )
    (tmp_path / "s.toml").write_text('data = "digits"\nmodel = "fvsbn"\nseeds = 1\nmax_passes = 2\n' + parts)
    assert tw.compare(tmp_path / "s.toml", n_jobs=1).table()["model"].to_list() == ["FVSBN", *["FVSBN (part 2)"] * 2]


def test_the_verdict_tells_clear_differences_from_noise(tmp_path):
    methods = {"one": "lbfgs", "same": tw.methods.LBFGS(memory=11), "crawl": SGD(step=1e-6), "wild": SGD(step=1e30)}
    study = tw.compare(logistic(), methods, seeds=3, search=None, n_jobs=1, max_passes=30)
    best, close, worse = re.search(r"(\w+) is best.*noise of it: (\w+) .*beyond noise: (\w+) ", study.verdict).groups()
    assert ({best, close}, worse) == ({"one", "same"}, "crawl")
    assert "did not finish: wild" in study.verdict
    study.report(tmp_path / "r.html")
    page = (tmp_path / "r.html").read_text()
    assert page.index(study.verdict) < page.index("<table>")


def test_the_verdict_crowns_no_method_that_got_nowhere():
    methods = {"slow": SGD(step=1e-9), "slower": SGD(step=1e-10)}
    study = tw.compare(logistic(), methods, seeds=2, search=None, n_jobs=1, max_passes=3)
    assert "no method improved" in study.verdict


def test_a_method_that_is_always_far_behind_is_not_within_noise():
    def bowl(seed):
        return tw.objectives.from_function(lambda w: (1 + w @ w, 2 * w), np.full(2, 10.0**seed))

    study = tw.compare(bowl, {"exact": "lbfgs", "crawl": tw.methods.Adam(step=1e-6)}, **FEW)
    assert "Worse in every run, though more seeds are needed to be sure: crawl" in study.verdict


@pytest.mark.parametrize("l2", [0, None])
def test_a_linear_models_table_shows_the_objective_as_its_verdict_does(l2):
    table = tw.compare(labelled(), ["lbfgs"], l2=l2, **FEW).table()
    assert (table["measure"][0], table["loss"][0]) == ("objective", table["objective"][0])


def test_a_bare_function_is_refused_with_the_way_to_give_it():
    with pytest.raises(tw.InputError, match="from_function"):
        tw.compare({"bowl": lambda w: (w @ w, 2 * w)}, ["lbfgs"], **FEW)
