"""The commands that put a question to a saved model."""

import logging
from collections.abc import Iterator
from itertools import compress
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Option

from thalweg.cli import options as o
from thalweg.cli.streams import check_table_output, is_csv, open_question, pairs, read_data, read_model, results, write
from thalweg.core.errors import InputError

if TYPE_CHECKING:
    import numpy as np
    import polars as pl

log = logging.getLogger("thalweg")

_ROWS_WORTH_POLARS = 100_000  # fewer are written sooner than it is imported


def _from_one(frame: "pl.DataFrame") -> "pl.DataFrame":
    """People count the rows of a file from 1."""
    return frame.with_columns(frame["row"] + 1)


def _rounded(values: "np.ndarray") -> "np.ndarray":
    return values.round(6) if values.dtype.kind == "f" else values


@o.with_reading_options
def score(
    model: o.Model,
    data: o.Data,
    output: o.Output = None,
    split: o.Split = None,
    jobs: o.Jobs = None,
    device: o.Device = None,
    scheduler: o.Scheduler = None,
    *,
    reading: o.Reading,
) -> None:
    """Print the log-probability of each row's known cells, in nats."""
    from thalweg.core.workers import thread_count
    from thalweg.rows.packed import blocks

    fitted, table = open_question(model, data, output, split, device, **reading)
    scores = fitted.scores(table, thread_count(jobs), scheduler)
    columns = scores.columns()
    ids = fitted.ids(table) or scores.lines is not None
    if len(columns) == 1 and not ids and is_csv(output) and len(scores.log_probs) < _ROWS_WORTH_POLARS:
        with results(output) as file:
            file.write(("log_prob\n" + "".join(map("{:.6f}\n".format, scores.log_probs.tolist()))).encode())
    else:
        import polars as pl

        def frames() -> Iterator[pl.DataFrame]:
            for block in blocks(len(scores.log_probs), 4):
                yield pl.DataFrame({name: _rounded(values[block]) for name, values in columns.items()})

        if ids:
            numbered = pl.concat(frames()).with_row_index("row")
            write([fitted.with_ids(table, numbered, scores.lines).drop("row")], output)
        else:
            write(frames(), output)
    log.info("Mean log-probability of %s rows: %.4f", f"{len(scores.log_probs):,}", scores.log_probs.mean())


def sample(
    model: o.Model,
    count: Annotated[int, Option("--count", "-n", min=0, help="Rows to draw.")] = 10,
    given: Annotated[
        list[str] | None,
        Option(
            metavar="COLUMN=VALUE", help="A value, a range such as 20..40, or choices such as a,b. Can be repeated."
        ),
    ] = None,
    complete: Annotated[bool, Option("--complete", help="Leave no cell blank.")] = False,
    baskets: Annotated[bool, Option("--baskets", help="List the columns that are 1, a basket a line.")] = False,
    output: o.Output = None,
    seed: o.Seed = None,
    jobs: o.Jobs = None,
    device: o.Device = None,
) -> None:
    """Print rows drawn from a model."""
    import numpy as np

    from thalweg.core.workers import thread_count
    from thalweg.queries.bit_model import BitModel
    from thalweg.queries.given import from_text
    from thalweg.schema.decoding import polars_rows
    from thalweg.tables.writing import csv_bits, csv_lines

    check_table_output(output, model)
    fitted = read_model(model, device)
    rng = np.random.default_rng(seed)
    fixed = {name: from_text(fitted.schema, name, text) for name, text in (pairs("--given", given) or {}).items()}
    labels = fitted.schema.labels
    threads = thread_count(jobs)
    are_bits = isinstance(fitted, BitModel) and fitted.samples_bits
    if baskets and not (are_bits and (output is None or is_csv(output))):
        raise InputError("--baskets needs a model of zeros and ones, and text as the output")
    if not baskets and not (are_bits and is_csv(output)):
        parts = fitted.samples(count, fixed, complete, rng, threads)
        write((polars_rows(fitted.schema, part) for part in parts), output)
        return
    assert isinstance(fitted, BitModel)
    with results(output) as file:
        for number, rows in enumerate(fitted.sampled_bits(count, fixed, rng, threads)):
            if baskets:
                file.write(csv_lines(list(compress(labels, row)) or [""] for row in rows.dense().tolist()))
                continue
            if number == 0:
                file.write(csv_lines([labels]))
            file.write(csv_bits(rows.dense()))


@o.with_reading_options
def impute(
    model: o.Model,
    data: o.Data,
    output: o.Output = None,
    probabilities: Annotated[
        Path | None, Option(metavar="FILE", help="Also list each filled cell with its probability or interval.")
    ] = None,
    draws: Annotated[
        int | None, Option(min=1, help="Fill at random instead, so many times; adds a column `draw`.")
    ] = None,
    split: o.Split = None,
    seed: o.Seed = None,
    jobs: o.Jobs = None,
    *,
    reading: o.Reading,
) -> None:
    """Print the table with expected values for its missing numbers, and the likeliest for its missing categories."""
    import numpy as np
    import polars as pl

    from thalweg.core.workers import thread_count
    from thalweg.tables.filling import filled_frame

    if draws and probabilities:
        raise InputError("--probabilities are of the most probable values, and do not go with --draws")
    if output and probabilities and output.resolve() == probabilities.resolve():
        raise InputError("--output and --probabilities name the same file")
    check_table_output(probabilities, model, data)
    fitted, table = open_question(model, data, output, split, **reading)
    if draws:
        name = "draw" if "draw" not in table.labels else "draw (number)"
        drawn = enumerate(fitted.draws(table, draws, np.random.default_rng(seed), thread_count(jobs)), 1)
        frames = (filled_frame(table, changes).insert_column(0, pl.lit(n).alias(name)) for n, changes in drawn)
        write(frames, output, are_text=not table.typed)
        return
    imputation = fitted.imputation(table, thread_count(jobs))
    changes = imputation.changes
    write([filled_frame(table, changes)], output, are_text=not table.typed)
    if probabilities:
        write([_from_one(imputation.listed()).with_columns(pl.col("probability").round_sig_figs(4))], probabilities)
    log.info("Filled %s cells.", f"{sum(len(rows) for rows, _ in changes.values()):,}")
    imputation.report()


@o.with_reading_options
def anomalies(
    model: o.Model,
    data: o.Data,
    output: o.Output = None,
    top: Annotated[int | None, Option("--top", "-n", min=1, help="Only so many rows.  [default: all]")] = None,
    split: o.Split = None,
    jobs: o.Jobs = None,
    *,
    reading: o.Reading,
) -> None:
    """Print the rows from the most anomalous down, each with the cells that make it odd."""
    import polars as pl

    from thalweg.core.workers import thread_count

    fitted, table = open_question(model, data, output, split, **reading)
    ranked = _from_one(fitted.anomalies(table, top, thread_count(jobs)))
    scores = pl.col("score", "surprise").round(3)
    probabilities = pl.col(r"^probability_\d$").round_sig_figs(3)
    write([ranked.with_columns(scores, probabilities)], output)


@o.with_reading_options
def predict(
    model: o.Model,
    data: o.Data,
    output: o.Output = None,
    target: Annotated[
        str | None, Option(metavar="COLUMN", help="The column that a density model is to predict.")
    ] = None,
    jobs: o.Jobs = None,
    *,
    reading: o.Reading,
) -> None:
    """Print a prediction for each row, with its probability or, from a density model, its 90% interval."""
    import polars as pl

    from thalweg.core import storage
    from thalweg.core.workers import thread_count

    check_table_output(output, model, data)
    if "density" not in storage.read(model).description:
        frame = _supervised_predictions(model, data, target, reading)
    elif target is None:
        raise InputError(f"{model} is a density model; name the column to predict with --target")
    else:
        fitted, table = open_question(model, data, output, None, **reading)
        frame = fitted.predictions(table, target, thread_count(jobs))
    write([frame.with_columns(pl.col("^probability$").round(6))], output)


def _supervised_predictions(model: Path, data: str, target: str | None, reading: o.Reading) -> "pl.DataFrame":
    import polars as pl

    import thalweg
    from thalweg.schema.schema import Schema

    fitted: Any = thalweg.load(model)
    design = fitted.design_
    schema = design.schema if design else Schema.of_bits(fitted.n_features_in_, fitted._names())
    if target is not None and (design is None or design.target != schema.position(target)):
        raise InputError(f"{model} was not fitted to predict {target!r}")
    table = read_data(data, "test", schema, **reading)
    ids = {} if table.examples else schema.ids(table, schema.places(table))
    columns: dict[str, Any] = dict(zip(ids, table.frame(ids.values()), strict=True))
    columns["prediction"] = fitted.predict(table)
    if hasattr(fitted, "predict_proba"):
        columns["probability"] = fitted.predict_proba(table).max(axis=1)
    return pl.DataFrame(columns)
