"""The list of commands."""

from typing import Annotated

import typer

import thalweg
from thalweg.cli import fitting, questions, studies
from thalweg.cli.streams import SPLITS, print_table

app = typer.Typer(
    add_completion=False,
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
    context_settings={"help_option_names": ["-h", "--help"]},
)


def _print_version(wanted: bool) -> None:
    if wanted:
        print(thalweg.__version__)
        raise typer.Exit


@app.callback()
def about(
    version: Annotated[bool, typer.Option("--version", callback=_print_version, help="Show the version.")] = False,
) -> None:
    """Likelihoods, anomalies, imputations and synthetic rows for tables, and fair comparisons of optimisers."""


def methods() -> None:
    """List the optimisation methods."""
    from thalweg.methods import CATALOGUE

    print_table(
        ["name", "family", "summary"], [(name, entry.family, entry.summary) for name, entry in CATALOGUE.items()]
    )


def datasets() -> None:
    """List the named data sets."""
    from thalweg.datasets.sources import SOURCES

    rows = [(name, source.columns, *source.rows, source.about) for name, source in SOURCES.items()]
    print_table(["name", "columns", *SPLITS, "about"], rows)


for command in (
    *(fitting.fit, questions.score, questions.sample, questions.impute, questions.anomalies, questions.predict),
    *(fitting.schema, fitting.check, studies.compare, studies.report, methods, datasets),
):
    app.command()(command)
