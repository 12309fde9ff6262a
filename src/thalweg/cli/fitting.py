"""The commands that learn from a file."""

import logging
from inspect import signature
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer
from typer import Option

import thalweg
from thalweg.cli import options as o
from thalweg.cli.streams import SPLITS, check_page_output, model_output, pairs, print_table, read_data
from thalweg.core.errors import InputError

if TYPE_CHECKING:
    from thalweg.tables.table import Table

log = logging.getLogger("thalweg")

DENSITIES = {
    "nade": "NADE",
    "fvsbn": "FVSBN",
    "mixture": "BernoulliMixture",
    "independent": "IndependentBernoulli",
    "rbm": "RBM",
    "rbm-multinomial": "RBM",
    "rbforest": "RBM",
    "dbn": "DBN",
}
_GROUPS = {"rbm-multinomial": "multinomial", "rbforest": "tree"}
PREDICTORS = {"linear": "Linear", "mlp": "MLP"}
_PLAIN = {"effort": "quick", "hidden": 500, "direct": False, "l1": 0.0, "refit": False}


@o.with_reading_options
def fit(
    data: o.Data,
    output: Annotated[
        Path | None, Option("--output", "-o", help="The model file.  [default: DATA.safetensors, here]")
    ] = None,
    valid: Annotated[str | None, Option(metavar="FILE", help="Validation rows.  [default: part of DATA]")] = None,
    test: Annotated[str | None, Option(metavar="FILE", help="Rows to score at the end.")] = None,
    model: Annotated[
        str | None, Option(help=f"{', '.join(DENSITIES | PREDICTORS)}.  [default: nade; with --target, linear]")
    ] = None,
    target: o.Target = None,
    effort: Annotated[str | None, Option(help="quick, default or thorough.")] = None,
    hidden: Annotated[int | None, Option(help="Hidden units, or an RBM's groups.  [default: chosen]")] = None,
    components: Annotated[int | None, Option(help="Of a mixture.  [default: chosen]")] = None,
    method: Annotated[str | None, Option(help="See `thalweg methods`.  [default: auto]")] = None,
    plain: Annotated[
        bool, Option("--plain", help="One NADE network with no direct weights, penalty or refit.")
    ] = False,
    refit: Annotated[
        bool | None, Option(help="End by training on the validation rows too.  [default: refit]", show_default=False)
    ] = None,
    max_passes: Annotated[float | None, Option(help="A limit for each run.")] = None,
    max_seconds: Annotated[float | None, Option(help="A limit for the whole fit.")] = None,
    column: o.Columns = None,
    seed: Annotated[int, Option(min=0)] = 0,
    jobs: o.Jobs = None,
    device: o.Device = None,
    scheduler: o.Scheduler = None,
    quiet: o.Quiet = False,
    *,
    reading: o.Reading,
) -> None:
    """Fit a model, save it, and print how well it does.

    Ctrl-C saves the best model so far. A long fit that was stopped or killed resumes when you run it again.
    """
    from thalweg.cli.summary import summarise

    output = model_output(output, data, valid, test)
    log.setLevel(logging.WARNING if quiet else logging.INFO)
    splits = _splits(data, valid, test, reading)
    asked: dict[str, Any] = {
        "effort": effort,
        "hidden": hidden,
        "components": components,
        "method": method,
        "refit": refit,
        "max_passes": max_passes,
        "max_seconds": max_seconds,
        "plain": plain or None,
        "device": device,
        "scheduler": scheduler,
    }
    asked = {name: value for name, value in asked.items() if value is not None}
    implied: dict[str, Any] = {
        "random_state": seed,
        "n_jobs": jobs,
        "verbose": not quiet,
        "checkpoint": f"{output}.checkpoint",
        "columns": pairs("--column", column),
        "missing": reading.get("missing"),
    }
    name = (model or ("linear" if target else "nade")).lower()
    if name in _GROUPS:
        asked["groups"] = _GROUPS[name]
    if name in PREDICTORS:
        estimator = _fit_predictor(name, splits, target, asked, implied)
    elif target:
        raise InputError(f"--target does not apply to the model {name!r}; use linear or mlp")
    else:
        estimator = _estimator(_density_class(name), name, asked, implied)
        estimator.fit(splits["train"], X_val=splits.get("valid"))
    estimator.save(output)
    log.info("%s", summarise(estimator.report_, output))
    if estimator.report_["status"] == "interrupted":
        raise typer.Exit(1)
    if name in PREDICTORS:
        scores = [_accuracy_or_r2(estimator, *split) for split in splits.items()]
        print_table(["split", "rows", "accuracy" if hasattr(estimator, "classes_") else "r2"], scores)
    else:
        print_table(["split", "rows", "log_prob"], [_mean_log_prob(estimator, *split) for split in splits.items()])


def _splits(data: str, valid: str | None, test: str | None, reading: dict[str, Any]) -> dict[str, "Table"]:
    from thalweg import datasets

    splits = {"train": (train := read_data(data, "train", **reading))}
    reading = reading | {"expected": train.names} | ({"format": "baskets"} if train.form == "baskets" else {})
    for split, source in zip(SPLITS[1:], (valid, test), strict=True):
        if source is not None or datasets.is_named(data):
            splits[split] = read_data(source or data, split, **reading)
    return splits


def _accuracy_or_r2(estimator: Any, split: str, table: "Table") -> tuple[str, int, str]:
    targets = estimator.targets(table)
    return split, len(targets), f"{estimator.score(table, targets):.4f}"


def _mean_log_prob(estimator: Any, split: str, table: "Table") -> tuple[str, int, str]:
    log_probs = estimator.score_samples(table)
    honest = split == "valid" and estimator.report_.get("validation_log_prob")  # from before any refit
    return split, len(log_probs), f"{honest or log_probs.mean():.4f}"


def _density_class(model: str) -> type:
    """Without scikit-learn's base classes, which the command has no use for."""
    from thalweg.estimators import autoregressive, baselines, boltzmann

    names = {kind.lower(): kind for kind in DENSITIES.values()} | DENSITIES
    if model not in names:
        raise InputError(f"There is no model {model!r}. Choose from {', '.join(DENSITIES | PREDICTORS)}.")
    return (vars(autoregressive) | vars(baselines) | vars(boltzmann))[names[model]]


def _estimator(kind: type, model: str, asked: dict[str, Any], implied: dict[str, Any]) -> Any:
    known = signature(kind).parameters
    if "direct" in known and asked.pop("plain", False):
        asked = _PLAIN | asked
    for name in asked.keys() - known.keys():
        raise InputError(f"--{name.replace('_', '-')} does not apply to the model {model!r}")
    return kind(**asked, **{name: value for name, value in implied.items() if name in known})


def _fit_predictor(
    model: str, splits: dict[str, "Table"], target: str | None, asked: dict[str, Any], implied: dict[str, Any]
) -> Any:
    from thalweg.schema.design import Design, is_amount, marked_examples

    design = None if target is None else Design.of(splits["train"], target, implied["columns"], implied["missing"])
    if design is not None:
        log.info("%s: %s", splits["train"].source, design)
    is_number = design.has_amounts_as_targets if design else is_amount(marked_examples(splits["train"])[1])
    kind = getattr(thalweg, PREDICTORS[model] + ("Regressor" if is_number else "Classifier"))
    estimator = _estimator(kind, model, asked, implied)
    return estimator.fit_table(splits["train"], design, splits.get("valid"))


@o.with_reading_options
def schema(data: o.Data, column: o.Columns = None, *, reading: o.Reading) -> None:
    """Print what `fit` would take each column of a file to be."""
    from thalweg.schema.inference import infer_schema

    table = read_data(data, "train", **reading)
    found = infer_schema(table, pairs("--column", column))
    rows = [(name, c.kind, c.missing, c.summary()) for name, c in zip(found.labels, found.columns, strict=True)]
    print_table(["column", "kind", "missing", "values"], rows)
    log.info("%s rows", f"{found.rows:,}")


@o.with_reading_options
def check(
    data: o.Data,
    output: Annotated[Path, Option("--output", "-o", help="The HTML page.")],
    synthetic: Annotated[str | None, Option(metavar="FILE", help="Rows drawn from a model of DATA.")] = None,
    held_out: Annotated[str | None, Option(metavar="FILE", help="Real rows that the model never saw.")] = None,
    effort: Annotated[str, Option(help="Of the fit, if there is one.")] = "default",
    column: o.Columns = None,
    seed: Annotated[int, Option(min=0)] = 0,
    quiet: o.Quiet = False,
    *,
    reading: o.Reading,
) -> None:
    """Say whether synthetic rows can be told from real ones, and whether they copy. It makes no claim of privacy.

    Given DATA alone, it holds out a fifth of the rows, fits a model to the rest, and checks that model's rows.
    """
    from thalweg.schema.inference import infer_schema

    check_page_output(output, data, synthetic, held_out)
    if synthetic is not None and held_out is None:
        raise InputError("--synthetic needs --held-out: real rows that were not used to make the synthetic ones")
    tables = _splits(data, synthetic, held_out, reading)
    kinds = pairs("--column", column)
    train = tables["train"]
    real = tables.get("test")
    if synthetic is None:
        model = thalweg.NADE(effort=effort, random_state=seed, verbose=not quiet, columns=kinds)
        outcome = thalweg.check_model(train, model, held_out=real, random_state=seed)
    else:
        outcome = thalweg.check_synthetic(tables["valid"], train, real, schema=infer_schema(train, kinds))
    outcome.report(output)
    log.info("%s", outcome.verdict)
    print_table(
        ["measure", "synthetic", "real"],
        [(name, *(f"{v:.4g}" for v in pair)) for name, pair in outcome.summary().items()],
    )
