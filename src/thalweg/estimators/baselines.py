"""The simpler density models."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Self

from thalweg.core.errors import check_count, check_range
from thalweg.core.result import Status
from thalweg.estimators.density import DensityEstimator, Fit, ValidatedEstimator
from thalweg.fitting.missing import Splits
from thalweg.fitting.mixture import fit_mixture, independent_columns
from thalweg.fitting.session import Session
from thalweg.objectives.compiled import check_size
from thalweg.rows.packed import BitRows
from thalweg.schema.encoding import encode


@dataclass(eq=False, repr=False)
class IndependentBernoulli(DensityEstimator):
    """Independent columns, with `pseudocount` added to the count of each value."""

    pseudocount: float = 1.0
    n_jobs: int | None = None
    verbose: bool = False
    columns: Mapping[Any, str] | None = None
    missing: Sequence[str] | None = None

    def fit(self, X: Any, y: Any = None, *, X_val: Any = None) -> Self:
        """Count the ones. There is nothing to choose, so `X_val` is not used."""
        check_range("pseudocount", self.pseudocount, 1e-6, ends="[)")
        table, schema = self._training_table(X)
        density = independent_columns(encode(schema, table).rows, self.pseudocount)
        return self._adopt_density(density, schema, {"status": str(Status.CONVERGED)})


@dataclass(eq=False, repr=False)
class BernoulliMixture(ValidatedEstimator):
    """A mixture of products of Bernoulli distributions, fitted by EM.

    Parameters
    ----------
    components : int, optional
        By default a power of two up to 1,024, chosen on validation.
    prior : float, optional
        Each component also gets so many imaginary rows with the table's column frequencies. Chosen by default.

    The other parameters are those of `NADE`.
    """

    components: int | None = None
    prior: float | None = None
    max_passes: float | None = None
    max_seconds: float | None = None
    validation_fraction: float | None = None
    n_jobs: int | None = None
    random_state: Any = None
    verbose: bool = False
    columns: Mapping[Any, str] | None = None
    missing: Sequence[str] | None = None

    def _check(self, rows: BitRows) -> None:
        if self.components is not None:
            check_count("components", self.components)
            check_size(f"{self.components:,} components", self.components * (rows.n_bits + 1))
        if self.prior is not None:
            check_range("prior", self.prior, 0)

    def _fit(self, data: Splits, session: Session, seed: int) -> Fit:
        components = self.components and int(self.components)
        prior = self.prior and float(self.prior)
        density, result, chosen = fit_mixture(
            data.train, data.valid, session, seed, components, prior, self.max_passes or 200
        )
        return (
            density,
            density,
            result.status,
            result.trace,
            chosen | {"validation_log_prob": -(result.validation or 0.0)},
        )
