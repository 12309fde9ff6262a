"""The arguments and options that several commands share."""

import functools
import inspect
from collections.abc import Callable
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

Data = Annotated[str, Argument(metavar="DATA", help="A file of rows, - for standard input, or a data set's name.")]
Model = Annotated[Path, Argument(metavar="MODEL", help="A file from `thalweg fit`.")]
Output = Annotated[
    Path | None,
    Option("--output", "-o", help="A .csv, .tsv, .jsonl, .xlsx or .parquet file.  [default: standard output]"),
]
Jobs = Annotated[int | None, Option("--jobs", "-j", help="Cores to use.  [default: all]")]
Quiet = Annotated[bool, Option("--quiet", "-q", help="No progress bars or summary.")]
Seed = Annotated[int | None, Option(min=0, help="[default: different each time]")]
Split = Annotated[
    str | None, Option(help="Of a named data set or an .npz file: train, valid or test.  [default: test]")
]
Scheduler = Annotated[str | None, Option(metavar="ADDRESS", help="Work on the Dask cluster that has this scheduler.")]
Device = Annotated[str | None, Option(help="cpu or cuda.  [default: cpu]")]
Target = Annotated[str | None, Option(metavar="COLUMN", help="The column to predict, for a linear or mlp model.")]
Columns = Annotated[
    list[str] | None,
    Option(
        "--column",
        metavar="NAME=KIND",
        help="id, binary, categorical, ordinal, numeric, date or ignored. Can be repeated.",
    ),
]

Reading = dict[str, Any]  # the arguments of `read_table` that were given
_READING = {
    "format": Annotated[str | None, Option(help="Of a text file: table, jsonl, baskets, libsvm or arff.")],
    "encoding": Annotated[str | None, Option(help="Of a text file.")],
    "sheet": Annotated[str | None, Option(help="Of a workbook.  [default: the largest]")],
    "separator": Annotated[str | None, Option(help="Between cells.")],
    "skip": Annotated[int | None, Option(min=0, metavar="LINES", help="Titles above the table.")],
    "header": Annotated[bool | None, Option(help="Whether the file names its columns.", show_default=False)],
    "header_rows": Annotated[int | None, Option(min=0, metavar="ROWS", help="How many rows the header has.")],
    "footer": Annotated[int | None, Option(min=0, metavar="ROWS", help="Totals and notes below the table.")],
    "decimal": Annotated[str | None, Option(help="The decimal mark, '.' or ','.")],
    "date_order": Annotated[str | None, Option(help="dmy or mdy.")],
    "missing": Annotated[
        list[str] | None,
        Option(metavar="TEXT", help="A cell that means no value. Can be repeated.  [default: ?, NA, N/A, NaN, null]"),
    ],
}


def with_reading_options(command: Callable[..., None]) -> Callable[..., None]:
    """Give a command the options that say how to read a file. It gets them together, as its argument `reading`."""

    @functools.wraps(command)
    def gathering(**arguments: Any) -> None:
        reading = {name: value for name in _READING if (value := arguments.pop(name)) is not None}
        if "header_rows" in reading:
            reading["header"] = reading.pop("header_rows")
        command(**arguments, reading=reading)

    own = [parameter for name, parameter in inspect.signature(command).parameters.items() if name != "reading"]
    added = [
        inspect.Parameter(name, inspect.Parameter.KEYWORD_ONLY, default=None, annotation=annotation)
        for name, annotation in _READING.items()
    ]
    gathering.__signature__ = inspect.Signature([*own, *added])  # type: ignore[attr-defined]
    gathering.__annotations__ = {parameter.name: parameter.annotation for parameter in [*own, *added]}
    return gathering
