import itertools

import numpy as np
import pandas as pd
import pytest
from helpers import all_rows, assert_frequencies_match, clustered_bits
from scipy.special import logsumexp

import thalweg as tw
from thalweg.densities import BeliefNetwork, Boltzmann
from thalweg.densities.boltzmann.annealing import annealed_log_partition, annealed_sample
from thalweg.densities.boltzmann.machine import Machine
from thalweg.densities.boltzmann.summing import summed_log_partition, with_hidden_means
from thalweg.fitting.rbm import ContrastiveDivergence, MachineSettings
from thalweg.rows.packed import Variables, as_bit_rows

LAYERS = [([1] * 8, [1] * 5), ([1, 3, 2, 1], [3, 3]), ([2, 1, 1], [1, 4, 2, 1, 3]), ([1] * 12, [7, 1] * 3)]


def random_machine(visible, hidden, scale=1.0, seed=0):
    rng, D, H = np.random.default_rng(seed), sum(visible), sum(hidden)
    weights = [rng.normal(0, scale, shape) for shape in [(H, D), D, H]]
    return Machine(*weights, Variables(np.array(visible)), Variables(np.array(hidden)))


def every(layer):
    return layer.rows(np.array(list(itertools.product(*map(range, layer.widths + 1)))))


def log_joint(machine):
    """Unnormalised, by visible and hidden state."""
    X, H = every(machine.visible).dense(), every(machine.hidden).dense()
    return X @ machine.W.T @ H.T + (X @ machine.b)[:, None] + H @ machine.c


@pytest.mark.parametrize("scale", [1, 30, 300])
@pytest.mark.parametrize("layers", LAYERS)
def test_exact_scores_are_those_of_enumeration(layers, scale):
    machine = random_machine(*layers, scale)
    joint = log_joint(machine)
    scores = Boltzmann(machine).log_prob(every(machine.visible), 2)
    np.testing.assert_allclose(scores, logsumexp(joint, axis=1) - logsumexp(joint), atol=1e-8)


def test_scores_sum_to_one_with_as_many_rows_as_hidden_states():
    machine = random_machine([1] * 17, [1] * 17, 0.5)
    assert logsumexp(Boltzmann(machine).log_prob(as_bit_rows(all_rows(17)), 2)) == pytest.approx(0, abs=1e-9)


@pytest.mark.parametrize("layers", LAYERS)
def test_annealing_agrees_with_enumeration_within_its_error(layers):
    machine = random_machine(*layers)
    estimate = annealed_log_partition(machine, 0.3 * machine.b, 500, 0, 2)
    assert abs(estimate.value - logsumexp(log_joint(machine))) < 4 * estimate.error < 0.15


def test_annealed_samples_follow_the_exact_probabilities():
    machine = random_machine([1] * 6, [3, 1, 1])
    density = Boltzmann(machine)
    samples = density.rows(annealed_sample(machine, machine.b, 10_000, np.random.default_rng(0), 2))
    assert_frequencies_match(samples.dense(), np.exp(density.log_prob(as_bit_rows(all_rows(6)), 1)))


def test_fitted_biases_give_the_hidden_means_asked_for():
    machine = random_machine([1] * 12, [7, 1] * 3, 0.5)
    means = np.tile([0.1] * 7 + [0.3], 3)
    fitted, log_partition = with_hidden_means(machine, means, 1)
    joint = log_joint(fitted)
    assert log_partition == pytest.approx(logsumexp(joint)) == summed_log_partition(fitted, 1)
    np.testing.assert_allclose(
        np.exp(joint - log_partition).sum(axis=0) @ every(fitted.hidden).dense(), means, atol=2e-3
    )


@pytest.mark.parametrize(("hidden", "are_trees"), [([1, 1, 1], False), ([3, 2], False), ([7, 7], True)])
def test_the_chains_estimate_the_gradient_of_the_exact_likelihood(hidden, are_trees):
    rng, layer = np.random.default_rng(0), Variables(np.array([1, 2, 1, 3]))
    rows = layer.rows(rng.integers(layer.widths + 1, size=(20, 4)))
    objective = ContrastiveDivergence(
        rows, MachineSettings(Variables(np.array(hidden)), are_trees, 8, None), 2000, 0, 1
    )
    w = rng.normal(0, 0.4, objective.n_parameters).astype("f")

    def loss(w):
        return -Boltzmann(objective.machine(w)).log_prob(rows, 1).mean()

    expected = [(loss(w + 1e-4 * e) - loss(w - 1e-4 * e)) / 2e-4 for e in np.eye(len(w))]
    np.testing.assert_allclose(objective.loss_and_grad(w, None)[1], expected, atol=0.012)


@pytest.fixture(scope="module")
def small_network():
    """With its exact log-probabilities, and the exact bound on them."""
    lower, top = random_machine([1] * 6, [1] * 4), random_machine([1] * 4, [1] * 3, seed=1)
    joint, prior = log_joint(lower), Boltzmann(top).log_prob(every(top.visible), 1)
    model = joint - logsumexp(joint, axis=0) + prior
    log_q = joint - logsumexp(joint, axis=1, keepdims=True)
    return BeliefNetwork((lower,), Boltzmann(top)), logsumexp(model, axis=1), (np.exp(log_q) * (model - log_q)).sum(1)


def test_a_belief_networks_scores_estimate_its_lower_bound(small_network):
    network, exact, bound = small_network
    rows = as_bit_rows(all_rows(6))
    scores, errors = network.log_prob(rows, 1), network.errors(rows, 1)
    assert (np.abs(scores - bound) < 4 * errors).all()
    assert errors.max() < 0.5 * bound.std()
    assert scores.mean() < exact.mean()


def test_a_belief_networks_samples_follow_its_exact_probabilities(small_network):
    network, exact, _ = small_network
    assert_frequencies_match(network.sample(50_000, np.random.default_rng(0), 1).dense(), np.exp(exact))


@pytest.fixture(scope="module", params=[tw.RBM(hidden=30), tw.DBN(hidden=(30, 12, 8))], ids=["rbm", "dbn"])
def large(request):
    bits = clustered_bits(600, 30)
    table = pd.DataFrame(bits).add_prefix("item ").assign(colour=np.array(["red", "green", "blue"])[bits[:, :2].sum(1)])
    return request.param.set_params(max_passes=40, random_state=0).fit(table[:400]), table


def test_a_large_model_learns_a_table_with_categories(large):
    model, table = large
    assert model.score(table[400:]) > tw.IndependentBernoulli().fit(table[:400]).score(table[400:]) + 3


def test_a_large_models_scores_are_marked_as_estimates(large):
    model, table = large
    scores = model.score_table(table[:5])
    assert scores["estimated"].all()
    assert (scores["std_error"] > 0).all()


def test_a_large_model_is_the_same_after_loading(large, tmp_path):
    model, table = large
    model.save(tmp_path / "m")
    loaded = tw.load(tmp_path / "m")
    np.testing.assert_allclose(loaded.score_samples(table[3:5]), model.score_samples(table[:9])[3:5], rtol=1e-12)
    assert loaded.sample(5, random_state=1).equals(model.sample(5, random_state=1))


def test_a_large_model_fills_many_holes(large):
    model, table = large
    holed = table[400:430].astype(object)
    holed.iloc[:, 5:20] = None
    assert (model.impute(holed).iloc[:, 5:20].astype(int) == table.iloc[400:430, 5:20]).to_numpy().mean() > 0.8


@pytest.mark.parametrize(
    ("model", "complaint"),
    [
        (tw.RBM(groups="forest"), "groups must be"),
        (tw.RBM(groups="tree", states=6), "power of two"),
        (tw.RBM(states=4), "two states"),
        (tw.DBN(hidden=(5,)), "two hidden layers"),
        (tw.DBN(hidden=(5, 0)), "hidden"),
    ],
)
def test_bad_settings_are_refused(model, complaint):
    with pytest.raises(tw.InputError, match=complaint):
        model.fit(clustered_bits(50, 4))


def test_a_large_stack_on_a_small_table_keeps_what_its_first_machine_learned():
    rows, test = clustered_bits(150, 12), clustered_bits(500, 12, seed=1)
    machine, stack = (kind(80, max_passes=100, random_state=0).fit(rows).score(test) for kind in (tw.RBM, tw.DBN))
    assert stack > machine - 0.5 > tw.IndependentBernoulli().fit(rows).score(test)


def test_a_large_machine_on_few_wide_rows_beats_independent_columns():
    rng = np.random.default_rng(0)
    logits = rng.normal(size=(600, 3)) @ rng.normal(0, 0.3, (3, 200))
    train, valid, test = np.split(rng.random(logits.shape) < 1 / (1 + np.exp(-logits)), [150, 250])
    model = tw.RBM(3, groups="multinomial", states=16, random_state=0).fit(train, X_val=valid)
    assert model.score(test) > tw.IndependentBernoulli().fit(train).score(test)
