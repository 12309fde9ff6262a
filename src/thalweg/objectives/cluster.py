"""Any built-in objective, over shards that stay on the workers of a Dask cluster."""

import os
import warnings
import weakref
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from typing import Any

import numpy as np

from thalweg.core.errors import InputError
from thalweg.core.protocols import CurvatureKind, HasHessian, Objective, Product, Rows
from thalweg.core.workers import client_for
from thalweg.objectives.losses import loss_named
from thalweg.objectives.supervised import Supervised
from thalweg.rows.packed import BitRows, as_bit_rows
from thalweg.schema.design import marked_examples
from thalweg.schema.encoding import encode
from thalweg.schema.inference import infer_schema
from thalweg.schema.schema import Schema
from thalweg.tables.files import read_table
from thalweg.tables.sparse import with_width

_TRAITS = ("n_parameters", "dtype", "penalty", "is_network", "has_kinks", "weight_scale")


def on_cluster(
    model: Callable[..., Objective], X: Any, y: Any = None, *, scheduler: Any = None, **settings: Any
) -> Objective:
    """Make an objective whose rows stay on a Dask cluster. Each evaluation sends out w, and sums what comes back.

    Parameters
    ----------
    model : class
        `NADE`, `FVSBN`, `Linear` or `MLP` of `thalweg.objectives`; `settings` are passed to it.
    X, y
        Dask arrays; or X is a list of files, which the workers read. For a supervised model those are LIBSVM or .npz.
    scheduler : optional
        An address or a client; by default the current client.
    """
    if "sample_weight" in settings:
        raise InputError("an objective on a cluster takes no sample_weight")
    client = client_for(scheduler)
    labelled = isinstance(model, type) and issubclass(model, Supervised)
    if scheduler is not None and client is not scheduler:
        with ExitStack() as on_error:
            on_error.callback(client.close)
            objective = on_cluster(model, X, y, scheduler=client, **settings)
            weakref.finalize(objective, on_error.pop_all().close)
            return objective
    homes = [address for address, threads in sorted(client.nthreads().items()) for _ in range(threads)]
    if not homes:
        raise InputError("the cluster has no workers")
    if isinstance(X, list | tuple) and X and all(isinstance(path, str | os.PathLike) for path in X):
        schema = None if labelled else client.submit(_schema_of, X[0], pure=False)
        pieces: list[tuple[Any, ...]] = [(_read, path, schema) for path in X]
    elif hasattr(X, "to_delayed") and labelled == (y is not None):
        pieces = [(_packed, *blocks) for blocks in _blocks(client, X, y, len(homes))]
    else:
        raise InputError("give a list of files or a Dask array, with y if and only if the model is supervised")
    homes, groups = homes[: len(pieces)], np.array_split(np.arange(len(pieces)), min(len(homes), len(pieces)))
    parts = [[_submit(client, home, *pieces[i]) for i in group] for home, group in zip(homes, groups, strict=True)]
    width = None
    if labelled:
        surveys = [_submit(client, home, _survey, part) for home, own in zip(homes, parts, strict=True) for part in own]
        widths, labels = zip(*client.gather(surveys), strict=True)
        width = max(widths)
        is_number = loss_named(settings.get("loss", "logistic")).is_regression
        settings = settings if is_number else {"classes": np.unique(np.concatenate(labels))} | settings
    shards = [
        _submit(client, home, _build, model, own, width, settings) for home, own in zip(homes, parts, strict=True)
    ]
    sizes, examples = zip(
        *client.gather([client.submit(_describe, shard, pure=False) for shard in shards]), strict=True
    )
    return (_ShardedLinear if isinstance(examples[0], HasHessian) else Sharded)(
        client, homes, shards, sizes, examples[0]
    )


def _submit(client: Any, home: str, *call: Any) -> Any:
    """At home if that worker lives. If not, Dask makes the shard again elsewhere from the same recipe."""
    with warnings.catch_warnings(action="ignore", category=UserWarning):  # that w makes the task large
        return client.submit(*call, workers=[home], allow_other_workers=True, pure=False)


def _blocks(client: Any, X: Any, y: Any, shards: int) -> list[tuple[Any, ...]]:
    import dask.array as da

    if X.ndim != 2 or np.isnan(X.shape).any() or (y is not None and len(y) != len(X)):
        raise InputError("X must be a table of known size (see compute_chunk_sizes), and y as long as it")
    count = min(len(X), shards * -(-X.numblocks[0] // shards))
    sizes = tuple(np.diff(np.arange(count + 1) * len(X) // count).tolist())
    arrays = [X.rechunk((sizes, -1)), *([] if y is None else [da.asarray(y).rechunk((sizes,))])]
    return list(zip(*(client.compute(list(array.to_delayed().ravel())) for array in arrays), strict=True))


def _packed(X: Any, y: Any = None) -> Any:
    return as_bit_rows(X) if y is None else (X, y)


def _schema_of(path: Any) -> Schema:
    return infer_schema(read_table(path))


def _read(path: Any, schema: Schema | None) -> Any:
    if schema is None:
        return marked_examples(read_table(path))
    rows = encode(schema, read_table(path, expected=schema.names)).rows
    if rows.missing is not None:
        raise InputError(
            f"{path}, row {rows.incomplete()[0] + 1}: a cell is empty, or has a value that the first file lacks"
        )
    return rows


def _survey(examples: tuple[Any, np.ndarray]) -> tuple[int, np.ndarray]:
    return examples[0].shape[1], np.unique(examples[1])


def _build(model: Callable[..., Objective], parts: list[Any], width: int | None, settings: dict[str, Any]) -> Objective:
    if width is None:
        return model(BitRows.joined(parts), **{"n_jobs": 1} | settings)
    from scipy import sparse

    Xs, ys = zip(*parts, strict=True)
    X = sparse.vstack([with_width(X, width) for X in Xs]) if sparse.issparse(Xs[0]) else np.concatenate(Xs)
    return model(X, np.concatenate(ys), **{"n_jobs": 1} | settings)


def _describe(shard: Objective) -> tuple[int | None, Objective]:
    example = shard.subset(np.zeros(1, np.int64))
    example.weight_scale = shard.weight_scale
    return shard.n_rows, example


def _ask(shard: Any, name: str, *arguments: Any) -> Any:
    return getattr(shard, name)(*arguments)


def _product(shard: Any, _: str, w: np.ndarray, v: np.ndarray, kind: CurvatureKind, rows: Rows) -> np.ndarray:
    return shard.curvature(w, rows, kind)(v)


class Sharded(Objective):
    """See `on_cluster`."""

    def __init__(
        self, client: Any, homes: list[str], shards: list[Any], sizes: Sequence[int], example: Objective
    ) -> None:
        self._client = client
        self._homes = homes
        self._shards = shards
        self._example = example
        self._starts = np.cumsum([0, *sizes])
        self.n_rows = sum(sizes)
        vars(self).update({name: getattr(example, name) for name in _TRAITS})

    def _each(self, name: str, *arguments: Any) -> list[Any]:
        pairs = zip(self._homes, self._shards, strict=True)
        return self._client.gather(
            [_submit(self._client, home, _ask, shard, name, *arguments) for home, shard in pairs]
        )

    def _mean(self, name: str, rows: Rows, *arguments: Any, ask: Any = _ask) -> Any:
        """Of `shard.name(*arguments, its rows)` over the shards, each weighed by its number of rows."""
        futures, counts = [], []
        for home, shard, start, stop in zip(self._homes, self._shards, self._starts, self._starts[1:], strict=False):
            own = None if rows is None else rows[(rows >= start) & (rows < stop)] - start
            if own is None or len(own):
                futures.append(_submit(self._client, home, ask, shard, name, *arguments, own))
                counts.append(int(stop - start) if own is None else len(own))
        answers = self._client.gather(futures)
        if isinstance(answers[0], tuple):
            return tuple(_weighted(parts, counts) for parts in zip(*answers, strict=True))
        return _weighted(answers, counts)

    def initial_point(self, seed: int | None = 0) -> np.ndarray:
        seed = int(np.random.default_rng().integers(2**62)) if seed is None else seed
        return _weighted(self._each("initial_point", seed), np.diff(self._starts).tolist())

    def loss_and_grad(self, w: np.ndarray, rows: Rows) -> tuple[float, np.ndarray]:
        return self._mean("loss_and_grad", rows, w)

    def loss(self, w: np.ndarray, rows: Rows) -> float:
        return self._mean("loss", rows, w)

    def moments(self, w: np.ndarray, rows: Rows) -> tuple[float, np.ndarray, np.ndarray]:
        return self._mean("moments", rows, w)

    def curvature(self, w: np.ndarray, rows: Rows, kind: CurvatureKind) -> Product:
        return lambda v: self._mean("", rows, w, v, kind, ask=_product)

    def smoothness(self, batch_size: int) -> float | None:
        found = self._each("smoothness", batch_size)
        return None if None in found else max(found)

    def metric(self) -> np.ndarray | None:
        found = [metric for metric in self._each("metric") if metric is not None]
        return np.min(found, axis=0) if found else None

    def on(self, *data: Any) -> Objective:
        """Held-out rows stay here. To spread them too, make them an objective of their own."""
        return self._example.on(*data)


class _ShardedLinear(Sharded):
    @property
    def hessian_cost(self) -> float:
        return self._example.hessian_cost  # type: ignore[attr-defined]

    def hessian(self, w: np.ndarray, rows: Rows) -> np.ndarray:
        return self._mean("hessian", rows, w)

    def diagonal(self, w: np.ndarray, rows: Rows) -> np.ndarray:
        return self._mean("diagonal", rows, w)


def _weighted(parts: Sequence[Any], counts: list[int]) -> Any:
    return sum(part * (count / sum(counts)) for part, count in zip(parts, counts, strict=True))
