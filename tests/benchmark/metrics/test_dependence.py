"""Groups of latents, and the dependence between latents."""

import numpy as np
import pytest
from scipy.special import logsumexp
from scipy.stats import norm, ortho_group

from support.metrics import metric, score, table_inputs

pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning")


def unlabelled(mean, logvar=None, **traits):
    return table_inputs(np.empty((len(mean), 0), int), mean, logvar, **traits)


def values(name, inputs, **settings):
    inputs.kinds = ("mean",)
    return {each.name: each.value for each in metric(name, **settings).evaluate(inputs)}


def planted(size, random):
    """Two factors and two groups, each a rotation of one factor and noise latents."""
    factors = random.integers((6, 40), size=(10_000, 2))
    groups = random.normal(size=(2, 10_000, size))
    groups[:, :, 0] = 0.01 * groups[:, :, 0] + (factors / factors.std(axis=0)).T
    if size > 1:
        groups = groups @ ortho_group.rvs(size, random_state=0)
    return factors, np.hstack(groups)


@pytest.mark.parametrize("size", [1, 2, 5, 10])
def test_planted_groups_score_alike_at_every_size_and_noise_scores_nothing(size):
    random = np.random.default_rng(0)
    factors, codes = planted(size, random)
    inputs = table_inputs(factors, codes, group_size=size)
    # Twenty bins hold at most log 20 of the second factor's log 40 nats.
    best = (1 + np.log(20) / np.log(40)) / 2
    assert score("mig_groups", inputs).value == pytest.approx(best, abs=0.02)
    assert size == 1 or score("mig", inputs).value < 0.3
    noise = table_inputs(factors, random.normal(size=codes.shape), group_size=size)
    assert score("mig_groups", noise).value < 0.002


def test_groups_of_one_give_mig_and_the_setting_beats_the_table():
    factors, codes = planted(2, np.random.default_rng(0))
    plain, paired = (table_inputs(factors, codes, group_size=size) for size in (1, 2))
    mig = score("mig", plain).value
    assert score("mig_groups", plain).value == mig
    assert score("mig_groups", paired, group_size=1).value == mig
    assert score("mig_groups", plain, group_size=2) == score("mig_groups", paired)
    assert "does not divide the 4" in score("mig_groups", plain, group_size=3).reason
    assert "at least two groups" in score("mig_groups", plain, group_size=4).reason


def test_a_copy_costs_nothing_within_a_group_and_everything_across_groups():
    factors = np.random.default_rng(0).integers(5, size=(10_000, 2))
    for order, expected in [([0, 0, 1, 1], 1), ([0, 1, 0, 1], 0)]:
        inputs = table_inputs(factors, factors[:, order], group_size=2)
        assert score("mig_groups", inputs).value == pytest.approx(expected, abs=0.002)


def test_a_ring_is_uncorrelated_yet_dependent_and_collapsed_latents_are_left_out():
    angle = np.random.default_rng(0).uniform(0, 2 * np.pi, 10_000)
    ring = np.stack([np.cos(angle), np.sin(angle)], axis=1)
    found = score("mutual_information_active", unlabelled(ring)).value
    assert found > 1.5 and score("gaussian_tc", unlabelled(ring)).value < 0.001
    with_collapsed = unlabelled(np.hstack([ring, 0.01 * ring]))
    assert score("mutual_information_active", with_collapsed).value == found


def test_the_bias_of_binning_is_taken_off():
    independent = unlabelled(np.random.default_rng(0).uniform(size=(1_000, 8)))
    assert score("mutual_information", independent, num_train=1_000).value > 0.15
    assert abs(score("mutual_information_active", independent, num_train=1_000).value) < 0.01
    gaussian = np.random.default_rng(0).multivariate_normal([0, 0], [[1, 0.6], [0.6, 1]], 10_000)
    found = score("mutual_information_active", unlabelled(gaussian)).value
    assert found == pytest.approx(-np.log(1 - 0.6**2) / 2, abs=0.02)


@pytest.mark.parametrize("latents", [2, 5, 6, 7, 20, 41])
def test_each_round_is_the_information_between_the_groups_it_merges(latents):
    random = np.random.default_rng(0)
    codes = random.normal(size=(500, 2 * latents)) @ random.normal(size=(2 * latents, latents))
    covariance = np.cov(codes.T)

    def entropy(group):
        return np.linalg.slogdet(covariance[np.ix_(group, group)])[1] / 2

    groups, rounds = [[j] for j in range(latents)], []
    for _ in range(6):
        pairs = list(zip(groups[::2], groups[1::2], strict=False))
        rounds.append(sum(entropy(a) + entropy(b) - entropy(a + b) for a, b in pairs))
        groups = [a + b for a, b in pairs] + groups[2 * len(pairs) :]
    found = list(values("tc_decomposition", unlabelled(codes), num_train=500).values())
    assert found == pytest.approx([*rounds[:4], sum(rounds[4:])], abs=1e-6)
    total = (np.log(np.diag(covariance)).sum() - np.linalg.slogdet(covariance)[1]) / 2
    assert sum(found) == pytest.approx(total, abs=1e-6)


def test_a_constant_latent_keeps_its_place_in_the_rounds():
    pair = np.random.default_rng(0).normal(size=(500, 2)) @ [[1, 1], [0, 1]]
    found = values("tc_decomposition", unlabelled(np.insert(pair, 0, 3, axis=1)), num_train=500)
    expected = -np.log(1 - np.corrcoef(pair.T)[0, 1] ** 2) / 2
    assert list(found.values()) == pytest.approx([0, expected, 0, 0, 0], abs=1e-6)


def test_the_estimates_equal_a_plain_simulation():
    random = np.random.default_rng(0)
    rows, size, deviation = 2_000, 32, 0.3
    mean = random.normal(size=(rows, 3)) @ [[1, 0.5, 0], [0, 1, 0.5], [0, 0, 1]]
    stratified = np.full((size, size), 1 / (size - 1))
    stratified[range(size), np.roll(range(size), -1)] = (rows - size + 1) / (rows * (size - 1))
    np.fill_diagonal(stratified, 1 / rows)
    weights = {"tc_mws": 1 / (size * rows), "tc_mws_unscaled": 1 / size, "tc_mss1": stratified}
    means = np.stack([random.choice(mean, size, replace=False) for _ in range(400)])
    terms = norm.logpdf(random.normal(means, deviation)[:, :, None], means[:, None], deviation)
    inputs = unlabelled(mean, np.full(mean.shape, 2 * np.log(deviation)))
    found = values("tc_estimates", inputs, num_train=rows, batch_size=size, num_batches=400)
    for name, weight in weights.items():
        weighted = np.moveaxis(terms, -1, 0) + np.log(weight)
        joint = logsumexp(terms.sum(-1) + np.log(weight), axis=-1)
        expected = np.mean(joint - logsumexp(weighted, axis=-1).sum(0))
        assert found[name] == pytest.approx(expected, abs=0.06), name
    assert "there are 20 rows" in metric("tc_estimates", num_train=20).evaluate(inputs)[0].reason


@pytest.mark.parametrize("correlation", [0, 0.9])
def test_the_closed_form_is_the_gaussian_tc_of_many_samples(correlation):
    random = np.random.default_rng(0)
    mean = random.normal(size=(50_000, 3)) @ [[1, 0.5, 0], [0, 1, 0.5], [0, 0, 1]]
    inputs = unlabelled(mean, random.normal(size=mean.shape), noise_correlation=correlation)
    expected = score("gaussian_tc", inputs, "sampled", num_train=50_000).value
    found = values("tc_estimates", inputs, num_train=50_000, batch_size=2, num_batches=1)
    assert found["tc_closed_form"] == pytest.approx(expected, abs=0.015)
