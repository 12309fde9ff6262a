"""Tables that are not held in memory, and a real Dask cluster."""

import os
import pickle
import signal
import tracemalloc
from dataclasses import replace

import numpy as np
import polars as pl
import pytest
from helpers import clustered_bits, labelled, relative_error
from scipy import sparse
from sklearn.base import clone
from sklearn.datasets import dump_svmlight_file

import thalweg as tw
from thalweg.fitting import remote, session
from thalweg.methods import sweep
from thalweg.objectives import MLP, NADE, Linear, on_cluster
from thalweg.rows import spill
from thalweg.rows.packed import as_bit_rows
from thalweg.schema.design import Design
from thalweg.schema.inference import infer_schema
from thalweg.tables import streams
from thalweg.tables.opening import as_table

X = clustered_bits(3000, 30)


def test_spilled_and_streamed_rows_give_the_same_model(tmp_path, monkeypatch):
    holed = np.where(np.random.default_rng(0).random(X.shape) < 0.001, "", X.astype(str))
    np.savetxt(tmp_path / "data.csv", holed, "%s", ",")

    def scores(**limits):
        rows = replace(tw.read_table(tmp_path / "data.csv"), **limits)
        return tw.NADE(effort="quick", max_passes=2, random_state=0).fit(rows).score_samples(rows)

    in_memory = scores()
    monkeypatch.setattr(spill, "LARGEST_IN_MEMORY", 2000)
    monkeypatch.setattr(streams, "PIECE", 2000)
    assert not as_bit_rows(X).bits.flags.owndata
    np.testing.assert_array_equal(scores(bytes_to_keep=2000), in_memory)


def test_a_sparse_matrix_is_packed_without_being_made_dense():
    matrix = sparse.random_array(
        (2000, 100_000), density=1e-4, random_state=0, data_sampler=lambda size: np.ones(size)
    ).tocsr()
    tracemalloc.start()
    rows, peak = as_bit_rows(matrix), tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 1.1 * rows.bits.nbytes
    np.testing.assert_array_equal(rows[:50].dense(), matrix[:50].toarray())


def test_a_long_tables_epoch_visits_every_row_once_from_all_over():
    order = sweep.shuffled(2_200_003, np.random.default_rng(0))
    np.testing.assert_array_equal(np.sort(order), np.arange(2_200_003))
    assert np.ptp(order[:64]) > 1_650_000


def moved_bytes(cluster):
    logs = cluster.run(lambda dask_worker: [entry["total"] for entry in dask_worker.transfer_incoming_log])
    return sum(map(sum, logs.values()))


def test_an_objective_on_a_cluster_is_the_local_one(cluster, tmp_path):
    import dask.array as da

    features, y = labelled(500)
    y[-1] = 2  # a class that only one shard has
    files = [tmp_path / f"{part}.txt" for part in "abc"]
    for path, rows in zip(files, np.split(X, [500, 1200]), strict=True):
        np.savetxt(path, rows, "%d")
    for part, rows in enumerate(np.split(np.arange(500), [100])):
        dump_svmlight_file(features[rows], y[rows], str(tmp_path / f"{part}.svm"))
    nade, linear = {"hidden": 7, "dtype": "float64", "l2": 0.01}, {"loss": "multinomial", "l2": 0.01, "intercept": True}
    pairs = [
        (on_cluster(NADE, da.from_array(X, (700, 11)), scheduler=cluster, **nade), NADE(X, **nade)),
        (on_cluster(NADE, files, scheduler=cluster.scheduler.address, **nade), NADE(X, **nade)),
        (on_cluster(Linear, da.from_array(features), y, scheduler=cluster, **linear), Linear(features, y, **linear)),
        (
            on_cluster(Linear, sorted(tmp_path.glob("*.svm")), scheduler=cluster, **linear),
            Linear(features, y, **linear),
        ),
        (
            on_cluster(MLP, da.from_array(features), y, scheduler=cluster, hidden=4, dtype="float64"),
            MLP(features, y, 4, dtype="float64"),
        ),
    ]
    before = moved_bytes(cluster)
    for there, here in pairs:
        w, v = np.random.default_rng(0).normal(0, 0.3, (2, here.n_parameters))
        for rows in (None, np.array([499, 3, 3, 260])):
            assert there.value(w, rows) == pytest.approx(here.value(w, rows), rel=1e-12)
            assert relative_error(there.value_and_grad(w, rows)[1], here.value_and_grad(w, rows)[1]) < 1e-12
            assert relative_error(*(o.curvature(w, rows, "gauss-newton")(v) for o in (there, here))) < 1e-12
    for method in ("lbfgs", "newton-cg", "dynamic-sampling", "newton"):
        start = pairs[2][1].initial_point()
        there, here = (tw.minimize(objective, method, start, max_iterations=3).fun for objective in pairs[2])
        assert there == pytest.approx(here, rel=1e-8)
    assert moved_bytes(cluster) == before  # no shard went from one worker to another
    with pytest.raises(tw.InputError, match="not 0 or 1"):
        on_cluster(NADE, da.from_array(X * 2), scheduler=cluster)


def test_a_worker_killed_in_mid_fit_costs_no_result(cluster):
    import dask.array as da

    def kill(iterate):
        if iterate.record.iteration == 3:
            os.kill(max(cluster.run(os.getpid).values()), signal.SIGKILL)

    objective = on_cluster(NADE, da.from_array(X, (500, -1)), scheduler=cluster, hidden=5)
    calm = tw.minimize(objective, "lbfgs", max_iterations=8)
    np.testing.assert_array_equal(tw.minimize(objective, "lbfgs", max_iterations=8, callback=kill).x, calm.x)


def test_fit_and_score_with_a_scheduler(cluster, command):
    np.save("data.npy", X[:400])
    there = ["--scheduler", cluster.scheduler.address]
    assert command("fit", "data.npy", "-o", "there", "--max-passes", 3, *there)[0] == 0
    counts = cluster.run(lambda dask_worker: dask_worker.state.executed_count)
    assert min(counts.values()) > 3
    assert command("fit", "data.npy", "-o", "here", "--max-passes", 3, "-j", 1)[0] == 0
    assert command("score", "there", "data.npy", *there)[1] == command("score", "here", "data.npy")[1]
    assert sum(cluster.run(lambda dask_worker: dask_worker.state.executed_count).values()) > sum(counts.values())


def test_a_clone_shares_the_scheduler_and_keeps_to_its_time(cluster):
    limited = tw.NADE(effort="quick", patience=10**6, method="sgd", max_passes=1e9, max_seconds=0.5, scheduler=cluster)
    assert clone(limited).fit(X).report_["status"] == "max_seconds"


def test_a_pickle_holds_only_the_schedulers_address(cluster):
    limited = tw.NADE(scheduler=cluster)
    assert pickle.loads(pickle.dumps(limited)).scheduler == cluster.scheduler.address


def test_a_file_too_long_to_keep_is_read_a_few_times_whatever_its_width(tmp_path, monkeypatch):
    rng = np.random.default_rng(0)
    frame = pl.DataFrame(rng.normal(size=(400, 12)).round(3) + rng.normal(size=(400, 1)).round(3)).with_row_index("id")
    frame = frame.with_columns(
        pl.when(pl.col("id") % 37 != n).then(pl.col(f"column_{n}").round(3)) for n in range(12)
    ).with_columns(whole=pl.col("id") % 20)
    frame.write_csv(tmp_path / "data.csv")

    def answers(**options):
        source, reads = replace(tw.read_table(tmp_path / "data.csv"), **options), []
        read, source.read = source.read, lambda verbatim: reads.append(1) or read(verbatim)
        model = tw.NADE(effort="quick", hidden=4, max_passes=1, random_state=0).fit(source)
        spreads = list(Design.of(source, "whole").spreads.values())
        return model.schema_, model.impute(source), model.anomalies(source, top=50), spreads, len(reads)

    schema, filled, ranked, spreads, reads = answers()
    assert reads <= 5  # again only for the text of some numbers
    np.testing.assert_allclose(spreads, [(frame[n].mean(), frame[n].std(ddof=0)) for n in frame.columns[1:-1]])
    monkeypatch.setattr(streams, "PIECE", 9000)
    in_parts = answers(bytes_to_keep=1)
    assert in_parts[0] == schema
    assert in_parts[1].equals(filled)
    assert in_parts[2].equals(ranked)
    np.testing.assert_allclose(in_parts[3], spreads)
    assert 1 < in_parts[4] <= 13


def test_a_long_column_is_binned_by_an_even_sample():
    numbers = np.sort(np.random.default_rng(0).normal(size=250_000))[:, None]
    column = infer_schema(as_table(numbers)).columns[0]
    bins = np.searchsorted(column.edges, numbers[:, 0])
    np.testing.assert_allclose(np.bincount(bins)[1:17] / len(numbers), 1 / 16, rtol=0.1)


def test_a_halted_run_that_no_worker_has_taken_up_is_withdrawn():
    distributed = pytest.importorskip("distributed")
    with distributed.Client(n_workers=0, processes=False, dashboard_address=None) as client:
        halted = session.Session(1)
        halted.client = client
        halted.halt.set()
        assert remote.remotely(lambda own: own.client is not None, halted, 0.1)  # a worker's session has none
