"""From what a user lists as data to sources of tasks."""

import logging
import os
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import numpy as np

from thalweg import datasets
from thalweg.core.errors import InputError, check_count
from thalweg.core.protocols import Objective
from thalweg.fitting.missing import filled_independently
from thalweg.objectives.losses import loss_named
from thalweg.schema.design import Design, is_amount, marked_examples
from thalweg.schema.encoding import encode
from thalweg.schema.inference import infer_schema
from thalweg.study.settings import Part
from thalweg.study.tasks import DensitySource, OwnSource, Source, SupervisedSource, Task
from thalweg.tables.opening import as_table

log = logging.getLogger("thalweg")

_USUAL_HIDDEN = 50  # the thesis's middle size
_FEWEST_ROWS = 10  # so that each part has a row


def labelled_data(data: Any) -> dict[str, Any]:
    if isinstance(data, Mapping):
        return {str(label): item for label, item in data.items()}
    items = data if isinstance(data, list) else [data]
    stems = [Path(item).name if _is_name(item) else f"data {number}" for number, item in enumerate(items, 1)]
    return {stem if stems.count(stem) == 1 else str(item): item for stem, item in zip(stems, items, strict=True)}


def _is_name(item: Any) -> bool:
    return isinstance(item, str | os.PathLike)


def sources(item: Any, part: Part) -> Iterator[tuple[str, Source]]:
    """A source for each model size, with the model's name."""
    if isinstance(item, Objective | Task) or callable(item):
        yield "", OwnSource(item)
    elif part.model in ("linear", "mlp") or (part.model is None and (part.target or _is_pair(item))):
        yield from _supervised(item, part)
    else:
        yield from _density(item, part)


def _is_pair(item: Any) -> bool:
    return isinstance(item, tuple) and (isinstance(item[0], tuple) or (len(item) == 2 and np.ndim(item[1]) == 1))


def _sizes(part: Part) -> list[Any]:
    if isinstance(part.hidden, list | tuple):
        return list(part.hidden)
    return [_USUAL_HIDDEN if part.hidden is None else part.hidden]


def split_rows(n_rows: int) -> list[np.ndarray]:
    """70% to train on, 15% to validate and 15% to test; the same for every seed."""
    if n_rows < _FEWEST_ROWS:
        raise InputError(f"a study needs at least {_FEWEST_ROWS} rows to split, and this has {n_rows}")
    shuffled = np.random.default_rng(0).permutation(n_rows)
    return [np.sort(rows) for rows in np.split(shuffled, [round(0.7 * n_rows), round(0.85 * n_rows)])]


def _density(item: Any, part: Part) -> Iterator[tuple[str, Source]]:
    if _is_name(item):
        item = tuple(datasets.find(item, split) for split in datasets.SPLITS) if datasets.is_named(item) else item
    if isinstance(item, tuple) and len(item) != 3:
        raise InputError("give a data set whole, or as (train, validation, test)")
    tables = [as_table(part) for part in (item if isinstance(item, tuple) else [item])]
    schema = infer_schema(tables[0], part.columns, part.missing)
    rng = np.random.default_rng(0)
    splits = tuple(encode(schema, table).rows for table in tables)
    if any(rows.missing is not None for rows in splits):
        log.info("%s: missing cells are drawn once from their columns' frequencies.", tables[0].source)
        splits = tuple(filled_independently(rows, rng) for rows in splits)
    if len(splits) == 1:
        splits = tuple(splits[0][rows] for rows in split_rows(len(splits[0])))
    options = {"l1": float(part.l1), "l2": float(part.l2 or 0)}
    if part.model == "fvsbn":
        yield "FVSBN", DensitySource(splits, options | {"hidden": 0, "direct": splits[0].n_bits}, part.shuffle_columns)
        return
    for hidden in _sizes(part):
        check_count("hidden", hidden)
        yield f"NADE {hidden}", DensitySource(splits, options | {"hidden": int(hidden)}, part.shuffle_columns)


def _supervised(item: Any, part: Part) -> Iterator[tuple[str, Source]]:
    is_number = None
    if not _is_pair(item):
        table = datasets.find(item) if _is_name(item) else as_table(item)
        if part.target is None:
            item = marked_examples(table)
        else:
            is_amount_asked = None if part.loss is None else loss_named(part.loss).is_regression
            design = Design.of(table, part.target, part.columns, part.missing, is_amount_asked)
            item = design.features(table), design.targets(table)
            is_number = design.has_amounts_as_targets
    if not isinstance(item[0], tuple):
        X = item[0].tocsr() if hasattr(item[0], "tocsr") else np.asarray(item[0])
        y = np.asarray(item[1])
        if X.shape[0] != len(y):
            raise InputError(f"X has {X.shape[0]} rows, and y has {len(y)}")
        item = tuple((X[rows], y[rows]) for rows in split_rows(len(y)))
    labels = np.unique(np.concatenate([np.ravel(y) for _, y in item]))
    is_number = is_amount(labels) if is_number is None else is_number
    for_classes = "logistic" if len(labels) <= 2 else "multinomial"
    loss = part.loss or ("square" if is_number else for_classes)
    l2 = 1 / len(item[0][1]) if part.l2 is None else float(part.l2)
    options = {
        "loss": loss,
        "l1": float(part.l1),
        "l2": l2,
        "classes": None if loss_named(loss).is_regression else labels,
    }
    if part.model == "mlp" or (part.model is None and part.hidden is not None):
        for hidden in _sizes(part):
            widths = np.ravel(hidden).tolist()
            yield f"MLP {'x'.join(map(str, widths))}", SupervisedSource(item, options | {"hidden": widths})
    else:
        yield loss.replace("_", " "), SupervisedSource(item, options | {"intercept": True})
