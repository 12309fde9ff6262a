"""The commands and their options."""

import logging
from pathlib import Path
from typing import Annotated, Any

import typer

import thalweg
from thalweg.cli.streams import SPLITS, check_output, print_table, read_data, read_model, results
from thalweg.data.sources import SOURCES
from thalweg.errors import InputError

app = typer.Typer(
    add_completion=False,
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
    context_settings={"help_option_names": ["-h", "--help"]},
)
log = logging.getLogger("thalweg")

MODELS = {
    "nade": "NADE",
    "fvsbn": "FVSBN",
    "mixture": "BernoulliMixture",
    "independent": "IndependentBernoulli",
    "rbm": "RBM",
}
_CELLS_AT_ONCE = 1 << 24

Data = Annotated[str, typer.Argument(metavar="DATA", help="A text or .npy file of 0s and 1s, or a data set's name.")]
Model = Annotated[Path, typer.Argument(metavar="MODEL", help="A file from `thalweg fit`.")]
Output = Annotated[Path | None, typer.Option("--output", "-o", help="Write here instead of to standard output.")]
Jobs = Annotated[int | None, typer.Option("--jobs", "-j", help="Threads.  [default: all cores]")]


def _print_version(wanted: bool) -> None:
    if wanted:
        print(thalweg.__version__)
        raise typer.Exit


@app.callback()
def about(
    version: Annotated[bool, typer.Option("--version", callback=_print_version, help="Show the version.")] = False,
) -> None:
    """Exact likelihoods and samples for tables of zeros and ones."""


@app.command()
def fit(
    data: Data,
    output: Annotated[
        Path | None, typer.Option("--output", "-o", help="The model file.  [default: DATA.safetensors, here]")
    ] = None,
    valid: Annotated[str | None, typer.Option(metavar="FILE", help="Validation rows.  [default: part of DATA]")] = None,
    test: Annotated[str | None, typer.Option(metavar="FILE", help="Rows to score at the end.")] = None,
    model: Annotated[str, typer.Option(help=f"One of {', '.join(MODELS)}.")] = "nade",
    effort: Annotated[str | None, typer.Option(help="quick, default or thorough.")] = None,
    hidden: Annotated[int | None, typer.Option(help="Hidden units.  [default: chosen]")] = None,
    components: Annotated[int | None, typer.Option(help="Of a mixture.  [default: chosen]")] = None,
    method: Annotated[str | None, typer.Option(help="See `thalweg methods`.  [default: auto]")] = None,
    plain: Annotated[
        bool, typer.Option("--plain", help="One NADE network with no direct weights, penalty or refit.")
    ] = False,
    refit: Annotated[
        bool | None,
        typer.Option(help="End by training on the validation rows too.  [default: refit]", show_default=False),
    ] = None,
    max_passes: Annotated[float | None, typer.Option(help="A limit for each run.")] = None,
    max_seconds: Annotated[float | None, typer.Option(help="A limit for the whole fit.")] = None,
    seed: Annotated[int, typer.Option(min=0)] = 0,
    jobs: Jobs = None,
    quiet: Annotated[bool, typer.Option("--quiet", "-q", help="No progress bars or summary.")] = False,
) -> None:
    """Fit a model, save it, and print its mean log-probabilities.

    Ctrl-C saves the best model so far. A long fit that was stopped or killed resumes when you run it again.
    """
    from thalweg.cli.summary import summarise

    if output is None:
        output = Path(f"{Path(data).stem}.safetensors")
        if output.exists() and not Path(f"{output}.checkpoint").exists():  # else this resumes the fit that made it
            raise InputError(f"{output} exists; to replace it, name it with -o")
    check_output(output, data, valid, test)
    splits = read_data(data)
    train = splits["train"] = splits.get("file") or splits["train"]
    for split, source in {"valid": valid, "test": test}.items():
        if source is not None:
            found = read_data(source)
            splits[split] = (found.get("file") or found[split]).matched(train.columns, train.names, source)
    asked: dict[str, Any] = {
        "effort": effort,
        "hidden": hidden,
        "components": components,
        "method": method,
        "refit": refit,
    }
    asked |= {"max_passes": max_passes, "max_seconds": max_seconds, "plain": plain or None}
    implied = {"random_state": seed, "n_jobs": jobs, "verbose": not quiet, "checkpoint": f"{output}.checkpoint"}
    estimator = _estimator(model, {name: value for name, value in asked.items() if value is not None}, implied)
    estimator.fit(train, X_val=splits.get("valid")).save(output)
    log.setLevel(logging.WARNING if quiet else logging.INFO)
    log.info("%s", summarise(estimator.report_, output))
    if estimator.report_["status"] == "interrupted":
        raise typer.Exit(1)
    scores: dict[str, float] = {split: estimator.score(splits[split]) for split in ("train", "test") if split in splits}
    if "valid" in splits:  # after a refit, the honest figure is the one from before it
        scores["valid"] = estimator.report_.get("validation_log_prob") or estimator.score(splits["valid"])
    print_table(["split", "rows", "log_prob"], [(s, len(splits[s]), f"{scores[s]:.4f}") for s in SPLITS if s in scores])


def _estimator(model: str, asked: dict[str, Any], implied: dict[str, Any]) -> Any:
    names = {name.lower(): name for name in MODELS.values()} | MODELS
    if model.lower() not in names:
        raise InputError(f"There is no model {model!r}. Choose from {', '.join(MODELS)}.")
    estimator = getattr(thalweg, names[model.lower()])()
    known = estimator.get_params()
    if "direct" in known and asked.pop("plain", False):
        asked = {"effort": "quick", "hidden": 500, "direct": False, "l1": 0.0, "refit": False} | asked
    for name in asked.keys() - known.keys():
        raise InputError(f"--{name.replace('_', '-')} does not apply to the model {model!r}")
    return estimator.set_params(**asked, **{name: value for name, value in implied.items() if name in known})


@app.command()
def score(
    model: Model,
    data: Data,
    output: Output = None,
    split: Annotated[
        str | None, typer.Option(help="Of a named data set: train, valid or test.  [default: test]")
    ] = None,
    jobs: Jobs = None,
) -> None:
    """Print each row's log-probability, in nats."""
    from thalweg.data.binary import blocks
    from thalweg.kernels.threads import thread_count

    check_output(output, model, data)
    (density, names), splits = read_model(model), read_data(data)
    if split is not None and (split not in splits or "file" in splits):
        raise InputError(f"--split must be one of {', '.join(SPLITS)}, and applies only to a named data set")
    rows = (splits.get("file") or splits[split or "test"]).matched(density.columns, names, data)
    log_probs = density.log_prob(rows, thread_count(jobs))
    with results(output) as file:
        file.write(b"log_prob\n")
        for block in blocks(len(rows), 32):
            file.write("".join(map("{:.6f}\n".format, log_probs[block].tolist())).encode())
    log.info("Mean log-probability of %s rows: %.4f", f"{len(rows):,}", log_probs.mean())


@app.command()
def sample(
    model: Model,
    count: Annotated[int, typer.Option("--count", "-n", min=0, help="Rows to draw.")] = 10,
    output: Output = None,
    seed: Annotated[int | None, typer.Option(min=0, help="[default: different each time]")] = None,
    jobs: Jobs = None,
) -> None:
    """Print rows drawn from a model."""
    import numpy as np

    from thalweg.data.files import csv_header, csv_rows
    from thalweg.kernels.threads import thread_count

    check_output(output, model)
    (density, names), rng, threads = read_model(model), np.random.default_rng(seed), thread_count(jobs)
    at_once = max(1, _CELLS_AT_ONCE // density.columns)
    with results(output) as file:
        file.write(csv_header(names or [f"x{i}" for i in range(density.columns)]))
        for start in range(0, count, at_once):
            file.write(csv_rows(density.sample(min(at_once, count - start), rng, threads)))


@app.command()
def methods() -> None:
    """List the optimisation methods."""
    from thalweg.methods import CATALOGUE

    print_table(
        ["name", "family", "summary"], [(name, entry.family, entry.summary) for name, entry in CATALOGUE.items()]
    )


@app.command()
def datasets() -> None:
    """List the named data sets."""
    rows = [(name, source.columns, *source.rows, source.about) for name, source in SOURCES.items()]
    print_table(["name", "columns", *SPLITS, "about"], rows)
