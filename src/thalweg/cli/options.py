"""The arguments and options that several commands share."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

Data = Annotated[str, Argument(metavar="DATA", help="A file of rows, or a data set's name.")]
Model = Annotated[Path, Argument(metavar="MODEL", help="A file from `thalweg fit`.")]
Output = Annotated[
    Path | None, Option("--output", "-o", help="A .csv, .xlsx or .parquet file.  [default: standard output]")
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

Format = Annotated[str | None, Option(help="Of a text file: table, baskets, libsvm or arff.  [default: found]")]
Header = Annotated[
    bool | None, Option(help="Whether the file names its columns.  [default: found]", show_default=False)
]
Separator = Annotated[str | None, Option(help="Between cells.  [default: found]")]
Decimal = Annotated[str | None, Option(help="The decimal mark, '.' or ','.  [default: found]")]
Columns = Annotated[
    list[str] | None,
    Option("--column", metavar="NAME=KIND", help="id, binary, categorical, numeric or ignored. Can be repeated."),
]
Missing = Annotated[
    list[str] | None,
    Option(metavar="TEXT", help="A cell that means no value. Can be repeated.  [default: ?, NA, N/A, #N/A, NaN, null]"),
]
