"""Marginals, conditionals, imputations and anomalies, against enumeration."""

import copy
import itertools
from dataclasses import replace

import numpy as np
import pytest
from helpers import central_differences, relative_error
from scipy.special import logsumexp
from scipy.stats import chisquare

import thalweg as tw
from thalweg.densities import Autoregressive, Boltzmann, Mixture
from thalweg.densities.autoregressive import Network
from thalweg.densities.boltzmann.machine import Machine
from thalweg.kernels.nade.layout import Shape
from thalweg.queries import sampling
from thalweg.queries.anomalies import expectations, surprises
from thalweg.queries.completions import marginals, posterior_draws
from thalweg.queries.imputation import most_probable
from thalweg.queries.selection import Selection, tops_of_runs
from thalweg.rows.packed import Variables, as_bit_rows

WIDTHS = np.array([1, 3, 1, 2, 1, 4, 1])


def random_density(kind):
    rng, layout = np.random.default_rng(1), Variables(WIDTHS)
    if kind == "rbm":
        weights = [rng.normal(size=shape) for shape in [(5, layout.bits), layout.bits, 5]]
        return Boltzmann(Machine(*weights, layout, Variables(np.array([1, 3, 1]))))
    if kind == "mixture":
        means = np.vstack([rng.dirichlet(np.ones(width + 1), 3).T[1:] for width in WIDTHS])
        return Mixture(means, np.array([0.5, 0.3, 0.2]), layout.linked)
    networks = []
    for shape in (Shape(layout.bits, 40, layout.bits - 1), Shape(layout.bits, 5, 3)):
        order = layout.bit_order(rng.permutation(len(layout)))
        flips = (layout.widths[layout.owners] == 1)[order] & (rng.random(layout.bits) < 0.5)
        networks.append(Network(shape, rng.normal(0, 0.7, shape.size).astype("f"), order, flips))
    return Autoregressive(tuple(networks), np.array([0.7, 0.3]), layout.linked)


class Enumerated:
    def __init__(self, kind):
        self.density = random_density(kind)
        self.layout = self.density.variables
        self.every = np.array(list(itertools.product(*map(range, self.layout.widths + 1))))
        self.logs = self.density.log_prob(self.layout.rows(self.every), 1)
        rng = np.random.default_rng(2)
        self.holed = self.layout.levels(self.density.sample(40, rng, 1))
        self.holed[rng.random(self.holed.shape) < np.linspace(0, 1, 40)[:, None]] = -1
        self.rows = self.layout.rows(self.holed)

    def given(self, row):
        """The log-probability of the known cells, and every row's probability given them."""
        logs = np.where(((self.every == row) | (row < 0)).all(axis=1), self.logs, -np.inf)
        return logsumexp(logs), np.exp(logs - logsumexp(logs))

    def counts(self, rows):
        return np.bincount(
            np.ravel_multi_index(self.layout.levels(rows).T, self.layout.widths + 1), minlength=len(self.every)
        )

    def assert_drawn_from(self, rows, chances):
        counts, expected = self.counts(rows), chances * len(rows)
        assert not counts[chances == 0].any()
        rare = expected < max(10, np.sort(expected[chances > 0])[1] + 1e-9)
        assert chisquare(*(np.append(v[~rare], v[rare].sum()) for v in (counts, expected))).pvalue > 1e-4


def stated(density, rows, filled):
    """The probability of each filled cell's value."""
    holes = Selection.where(density.variables, density.variables.absent(rows))
    return filled.chances[holes.first_slots + holes.levels(filled.rows.bits)]


@pytest.fixture(scope="module", params=["nade", "mixture", "rbm"])
def truth(request):
    return Enumerated(request.param)


def with_limits(density, **limits):
    """The same density, with the limits of a costlier or a cheaper one."""
    other = copy.copy(density)
    object.__setattr__(other, "__class__", type("Limited", (type(density),), limits))
    return other


@pytest.fixture
def by_sampling(truth, monkeypatch):
    """As for a large model, where only a few completions can be listed."""
    monkeypatch.setattr(truth, "density", with_limits(truth.density, completions_to_list=1.5))


def test_valid_rows_sum_to_one_and_samples_follow_them(truth):
    assert logsumexp(truth.logs) == pytest.approx(0, abs=1e-5)
    samples = truth.density.sample(100_000, np.random.default_rng(0), 2)
    assert np.add.reduceat(samples.dense(), truth.layout.starts, axis=1).max() == 1
    truth.assert_drawn_from(samples, np.exp(truth.logs - logsumexp(truth.logs)))


def test_exact_marginals_and_imputations(truth):
    found, filled = marginals(truth.density, truth.rows, 2), most_probable(truth.density, truth.rows, 2)
    probabilities = []
    for row, log_prob, best in zip(truth.holed, found.log_probs, truth.layout.levels(filled.rows), strict=True):
        expected, chances = truth.given(row)
        assert log_prob == pytest.approx(expected, abs=1e-5)
        assert best.tolist() == truth.every[chances.argmax()].tolist()
        probabilities += [chances[truth.every[:, v] == best[v]].sum() for v in np.flatnonzero(row < 0)]
    np.testing.assert_allclose(stated(truth.density, truth.rows, filled), probabilities, atol=1e-6)
    assert found.is_exact.all()
    assert filled.is_exact.all()


def test_estimates_are_marked_and_within_their_errors(truth, by_sampling):
    found, filled = marginals(truth.density, truth.rows, 2), most_probable(truth.density, truth.rows, 2)
    expected, chances = zip(*map(truth.given, truth.holed), strict=True)
    assert (found.is_exact == ((truth.holed >= 0).all(axis=1) | truth.density.sums_out_exactly)).all()
    assert (np.abs(found.log_probs - expected) <= 4.5 * found.errors + 1e-4).all()
    if not truth.density.sums_out_exactly:
        z = ((found.log_probs - expected) / found.errors.clip(1e-4))[found.errors > 1e-3]
        assert 0.6 < z.std() < 1.5
    best = truth.layout.levels(filled.rows)
    assert np.mean([(row == truth.every[p.argmax()]).all() for row, p in zip(best, chances, strict=True)]) >= 0.85
    exact = [chances[r][truth.every[:, v] == best[r, v]].sum() for r, v in np.argwhere(truth.holed < 0)]
    assert np.abs(stated(truth.density, truth.rows, filled) - exact).mean() < 0.03
    assert not filled.is_exact.any()


def test_an_estimate_does_not_depend_on_the_other_rows(truth, by_sampling):
    together = marginals(truth.density, truth.rows, 2).log_probs
    assert marginals(truth.density, truth.rows[25:26], 1).log_probs[0] == pytest.approx(together[25], abs=1e-12)


@pytest.mark.parametrize("way", ["listing", "rejection", "particles"])
def test_conditional_samples(truth, way, request):
    if way != "listing":
        request.getfixturevalue("by_sampling")
    draw = sampling.sample_by_particles if way == "particles" else sampling.sample_given
    row = np.full(len(truth.layout), -1)
    row[[1, -1]] = 1
    drawn = draw(truth.density, truth.layout.rows(row[None]), 8000, np.random.default_rng(0), 2)
    truth.assert_drawn_from(drawn, truth.given(row)[1])


def test_draws_keep_each_rows_known_cells(truth, by_sampling):
    drawn = truth.layout.levels(posterior_draws(truth.density, truth.rows, 3, np.random.default_rng(0), 2))
    known = np.repeat(truth.holed, 3, axis=0)
    assert ((drawn == known) | (known < 0)).all()


def test_surprise_and_each_cell_given_the_others(truth):
    chances = np.array([truth.given(row)[1] for row in truth.holed])
    np.testing.assert_allclose(surprises(truth.density, truth.rows, 1), -chances @ truth.logs, atol=1e-4)
    few = np.flatnonzero((truth.holed < 0).sum(axis=1) <= 2)
    found = expectations(truth.density, truth.rows[few], 1)
    for r, v in np.argwhere(truth.holed[few] >= 0):
        row = truth.holed[few[r]].copy()
        own, row[v] = row[v], -1
        expected = np.bincount(truth.every[:, v], truth.given(row)[1])
        assert (found.levels[r, v], found.probabilities[r, v]) == (
            expected.argmax(),
            pytest.approx(expected[own], abs=1e-5),
        )


@pytest.mark.parametrize("rows", [3, 70])
def test_the_gradient_and_curvature_with_categories(rows):
    layout, rng = Variables(WIDTHS), np.random.default_rng(0)
    objective = tw.objectives.NADE(layout.rows(rng.integers(WIDTHS + 1, size=(rows, 7))), 3, "float64", direct=5)
    w, v = rng.normal(size=(2, objective.n_parameters))
    value, gradient = objective.value_and_grad(w)
    assert value == pytest.approx(objective.value(w))
    assert relative_error(gradient, central_differences(objective.value, w)) < 1e-7
    change = (objective.value_and_grad(w + 1e-5 * v)[1] - objective.value_and_grad(w - 1e-5 * v)[1]) / 2e-5
    assert relative_error(objective.curvature(w, None, "hessian")(v), change) < 1e-6


def test_coordinate_descent_with_categories_finds_the_same_minimum():
    rows = Variables(WIDTHS).rows(np.random.default_rng(0).integers(WIDTHS + 1, size=(80, 7)))
    objective = tw.objectives.FVSBN(rows, "float64", l2=0.05)
    assert tw.minimize(objective, "cd-newton").fun == pytest.approx(tw.minimize(objective, "lbfgs").fun, abs=1e-6)


def test_an_order_that_splits_a_variable_is_refused():
    density = random_density("nade")
    broken = replace(density, networks=(replace(density.networks[0], order=np.arange(13)[::-1]), density.networks[1]))
    with pytest.raises(ValueError, match="splits a variable"):
        Autoregressive.from_tensors(broken.tensors(), density.linked)


def changed_rows(layout, levels):
    """For each row and bit in turn, the row with that bit's variable moved to it, or from it to level 0."""
    changed, own = np.repeat(levels, layout.bits, axis=0), 1 + np.arange(layout.bits) - layout.starts[layout.owners]
    cells = np.arange(len(changed)), np.tile(layout.owners, len(levels))
    changed[cells] = np.where(changed[cells] == (own := np.tile(own, len(levels))), 0, own)
    return layout.rows(changed)


@pytest.mark.parametrize("dtype", ["float32", "float64"])
@pytest.mark.parametrize("huge_input_bias", [False, True])
def test_guesses_are_right_to_first_order_in_the_weights_from_a_cell(dtype, huge_input_bias):
    layout, rng = Variables(WIDTHS), np.random.default_rng(0)
    levels, errors = rng.integers(WIDTHS + 1, size=(70, len(WIDTHS))), []
    for scale in (0.1, 0.01):
        network = random_density("nade").networks[0]
        network = replace(network, w=network.w.astype(dtype))
        parts = network.shape.split(network.w)
        owners = layout.owners[network.order]
        within = np.concatenate([owners[d + 1 :] == owners[d] for d in range(layout.bits)])
        parts["W"] *= scale
        parts["U"] *= scale * ~within
        parts["c"][0] += 1000 * huge_input_bias
        log_probs, guesses = network.guesses(layout.rows(levels), 2)
        np.testing.assert_allclose(log_probs, network.log_prob(layout.rows(levels), 1), rtol=1e-5)
        exact = network.log_prob(changed_rows(layout, levels), 1).reshape(70, -1) - log_probs[:, None]
        errors.append(np.abs(guesses - exact).mean())
    assert errors[1] < errors[0] / 50 < 1e-3


def test_a_wide_row_has_its_oddest_cells_scored_and_the_others_guessed(monkeypatch):
    rng = np.random.default_rng(0)
    X = (rng.normal(size=(1500, 2)) @ rng.normal(size=(2, 150)) + rng.normal(size=(1500, 150))) > 0.5
    density = tw.NADE(effort="quick", networks=2, hidden=16, max_passes=10, random_state=0).fit(X[100:]).density_
    holed = density.variables.rows(np.where(rng.random((100, 150)) < 0.3, -1, X[:100]))

    def answers():
        filled = most_probable(density, holed, 2)
        return (
            expectations(density, as_bit_rows(X[:100]), 2),
            density.log_prob(filled.rows, 2),
            stated(density, holed, filled),
        )

    assert density.changes_to_try < 30
    guessed, *guessed_fill = answers()
    density = with_limits(density, changes_to_try=150)
    exact, *exact_fill = answers()
    np.testing.assert_array_equal(guessed.odds.argmax(axis=1), exact.odds.argmax(axis=1))
    np.testing.assert_allclose(guessed.odds.max(axis=1), exact.odds.max(axis=1), atol=1e-4)
    assert 0 < np.abs(guessed.probabilities - exact.probabilities).mean() < 0.02
    assert np.abs(guessed_fill[0] - exact_fill[0]).mean() < 0.05
    assert np.abs(guessed_fill[1] - exact_fill[1]).mean() < 0.01


def test_tops_of_runs_match_a_sort():
    rng = np.random.default_rng(0)
    counts = rng.integers(9, size=200)
    values = rng.choice([-np.inf, 0, 1, 2, 3.5], counts.sum())
    for run, tops in zip(np.split(values, np.cumsum(counts)), tops_of_runs(values, counts, 4), strict=False):
        order = [place for place in np.argsort(-run, kind="stable") if run[place] > -np.inf]
        assert tops.tolist() == [*order, -1, -1, -1, -1][:4]


def test_a_real_rise_is_found_behind_many_false_promises():
    rows = Variables(np.ones(60, int)).rows(np.zeros((1, 60), int))
    truth, guesses = np.where(np.arange(60) == 30, 5.0, -8.0), np.linspace(12, -1, 60)
    cells = Selection.where(rows.variables(), np.ones((1, 60), bool))
    gains = cells.gains(rows, np.zeros(1), lambda variants, _: variants.dense() @ truth, lambda *_: guesses[None], 16)
    assert np.flatnonzero(gains > 0).tolist() == [61]
    assert gains[61] == 5
