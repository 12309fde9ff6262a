"""Where a command's data comes from and where its results go."""

import gzip
import os
import sys
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, nullcontext
from pathlib import Path
from typing import TYPE_CHECKING, Any, BinaryIO

from thalweg.cli.terminal import show_frames, show_rows
from thalweg.core.errors import InputError
from thalweg.disk.atomic import atomic_writer

if TYPE_CHECKING:
    import polars as pl

    from thalweg.queries.model import TableModel
    from thalweg.schema.schema import Schema
    from thalweg.tables.table import Table

SPLITS = ("train", "valid", "test")
_WRITTEN = (".csv", ".tsv", ".jsonl", ".ndjson", ".xlsx", ".parquet")
_ONLY_READ = (".json", ".npy", ".npz", ".arff", ".xls", ".xlsm", ".ods", ".zip", ".bz2", ".xz", ".pq")
_MODEL_ENDING = ".safetensors"


def read_data(data: str, split: str, schema: "Schema | None" = None, **reading: Any) -> "Table":
    from thalweg import datasets

    if schema is not None:
        reading |= {
            "expected": schema.names,
            "format": reading.get("format") or {"baskets": "baskets"}.get(schema.form),
        }
    return datasets.find(data, split, **reading)


def read_model(path: Path, device: str | None) -> "TableModel":
    from thalweg.core import storage
    from thalweg.queries.loading import model_from

    stored = storage.read(path)
    with storage.refusing_damage(path):
        model = model_from(stored)
    return model.to_device(device or "cpu")


def open_question(
    model: Path, data: str, output: Path | None, split: str | None, device: str | None = None, **reading: Any
) -> tuple["TableModel", "Table"]:
    from thalweg import datasets

    check_table_output(output, model, data)
    fitted = read_model(model, device)
    if split is not None and (split not in SPLITS or not (datasets.is_named(data) or data.lower().endswith(".npz"))):
        raise InputError(f"--split must be one of {', '.join(SPLITS)}, and applies only to a named data set or .npz")
    return fitted, read_data(data, split or "test", fitted.schema, **reading)


def pairs(option: str, items: list[str] | None) -> dict[str, str] | None:
    for item in items or ():
        if "=" not in item[1:]:
            raise InputError(f"{option} takes NAME=VALUE, not {item!r}")
    return {item[: item.index("=", 1)]: item[item.index("=", 1) + 1 :] for item in items} if items else None


def check_output(output: Path | None, *inputs: str | Path | None) -> None:
    """Refuse before the work, and never write over an input."""
    if output is None:
        return
    if output.is_dir():
        raise InputError(f"{output} is a folder; give a file's name")
    if not output.resolve().parent.is_dir():
        raise InputError(f"cannot write {output}: the folder {output.parent} does not exist")
    if not os.access(output if output.exists() else output.resolve().parent, os.W_OK):
        raise InputError(f"cannot write {output}: permission denied")
    if output.is_file() and any(path and Path(path).exists() and output.samefile(path) for path in inputs):
        raise InputError(f"{output} is also an input; give another name for the output")


def _ending(output: Path | None) -> str:
    return "" if output is None else Path(output.name.lower().removesuffix(".gz")).suffix


def _is_a_model(path: Path) -> bool:
    from thalweg.core.storage import is_safetensors

    return path.is_file() and is_safetensors(path)


def check_table_output(output: Path | None, *inputs: str | Path | None) -> None:
    check_output(output, *inputs)
    if output is not None and (_ending(output) in (*_ONLY_READ, _MODEL_ENDING) or _is_a_model(output)):
        raise InputError(f"cannot write {output}: tables are written as {', '.join(_WRITTEN)}, and never over a model")


def check_page_output(output: Path, *inputs: str | Path | None) -> None:
    check_output(output, *inputs)
    if _ending(output) in (*_WRITTEN, *_ONLY_READ, _MODEL_ENDING) or _is_a_model(output):
        raise InputError(f"cannot write a page to {output}; give a name that ends in .html")


def model_output(output: Path | None, data: str, *other_inputs: str | None) -> Path:
    """Where a fit's model goes. A file that was not named is replaced only by the fit that left it unfinished."""
    from thalweg.core import storage

    path = output or Path(("model" if data == "-" else Path(data).stem) + _MODEL_ENDING)
    check_output(path, data, *other_inputs)
    holds_something_else = path.is_file() and path.stat().st_size > 0 and not _is_a_model(path)
    if holds_something_else or _ending(path) in _WRITTEN + _ONLY_READ:
        raise InputError(f"{path} is not a model file; give the model a name such as {path.stem}{_MODEL_ENDING}")
    if output is None and path.exists():
        is_unfinished = storage.read(path).description.get("report", {}).get("status") == "interrupted"
        if not (is_unfinished and Path(f"{path}.checkpoint").exists()):
            raise InputError(f"{path} exists; to replace it, name it with -o")
    return path


@contextmanager
def results(output: Path | None) -> Iterator[BinaryIO]:
    if output is None:
        yield sys.stdout.buffer
        sys.stdout.buffer.flush()
    else:
        is_packed = output.suffix.lower() == ".gz"
        with atomic_writer(output) as file, gzip.open(file, "wb", 4) if is_packed else nullcontext(file) as stream:
            yield stream  # type: ignore[misc]


def is_csv(output: Path | None) -> bool:
    return not sys.stdout.isatty() if output is None else _ending(output) not in _WRITTEN[1:]


def write(frames: Iterable["pl.DataFrame"], output: Path | None, are_text: bool = False) -> None:
    """`are_text` says that the frames hold cells of delimited text, which a format with types should give some."""
    from thalweg.tables.conversion import with_plain_types
    from thalweg.tables.writing import TYPED_ENDINGS, write_frames

    if are_text and _ending(output) in TYPED_ENDINGS:
        frames = (frame.with_columns(map(with_plain_types, frame.get_columns())) for frame in frames)
    if output is None and sys.stdout.isatty():
        show_frames(frames)
        return
    with results(output) as file:
        write_frames(frames, file, _ending(output))


def print_table(header: Iterable[str], rows: Iterable[Iterable[Any]]) -> None:
    from thalweg.tables.writing import csv_lines

    texts = [list(map(str, row)) for row in [header, *rows]]
    if sys.stdout.isatty():
        show_rows(texts[0], texts[1:])
        return
    with results(None) as file:
        file.write(csv_lines(texts))
