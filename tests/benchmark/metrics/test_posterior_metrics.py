"""The metrics that sample the posteriors, against closed forms and numerical integration."""

import numpy as np
import pytest
from scipy.special import logsumexp, xlogy
from scipy.stats import norm

from disbench.benchmark.errors import InputError
from disbench.benchmark.metrics.posterior.mmd import squared_mmd
from disbench.benchmark.scoring.metric import METRICS
from disbench.benchmark.scoring.posteriors import Mixture
from support.metrics import FactorImages, score, table_inputs

pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning")

GRID = FactorImages((2, 3, 4)).factors.astype(int)
SCALES = np.array([0.1, 0.2, 0.5, 1, 2, 5])


def posterior_score(name, mean, deviation, factors=None, **settings):
    factors = np.empty((len(mean), 0), int) if factors is None else factors
    logvar = np.broadcast_to(2 * np.log(deviation), np.shape(mean))
    return score(name, table_inputs(factors, mean, logvar), num_train=len(mean), **settings)


def integrated_entropy(mean, deviation):
    """Of a mixture on one latent."""
    z, step = np.linspace(-15, 15, 3001, retstep=True)
    density = norm.pdf(z[:, None], mean, deviation).mean(axis=1)
    return -xlogy(density, density).sum() * step


def test_densities_equal_scipys_across_blocks():
    random = np.random.default_rng(0)
    mean, logvar = 3 * random.normal(size=(2, 700, 3))
    samples = np.vstack([random.normal(size=(120, 3)), [[1e4, 0, -1e4]]])
    terms = norm.logpdf(samples[:, None], mean, np.exp(logvar / 2))
    mixture = Mixture(mean, logvar)
    np.testing.assert_allclose(mixture.log_marginals(samples), logsumexp(terms, 1, b=1 / 700))
    np.testing.assert_allclose(mixture.log_density(samples), logsumexp(terms.sum(2), 1, b=1 / 700))


def test_mig_chen_equals_numerical_integration():
    random = np.random.default_rng(0)
    factors = np.vstack([GRID, GRID[:8]])  # unbalanced
    mean = factors @ (np.diag([2, 1.5, 1]) + 0.3 * random.normal(size=(3, 3)))
    deviation = random.uniform(0.1, 0.6, mean.shape)
    gaps = []
    for factor in factors.T:
        shares = np.bincount(factor) / len(factor)
        information = sorted(
            integrated_entropy(m, s)
            - shares
            @ [integrated_entropy(m[factor == v], s[factor == v]) for v in np.unique(factor)]
            for m, s in zip(mean.T, deviation.T, strict=True)
        )
        gaps.append((information[-1] - information[-2]) / -(shares @ np.log(shares)))
    assert 0.2 < np.mean(gaps) < 0.8
    found = posterior_score("mig_chen", mean, deviation, factors, num_samples=40_000)
    assert found.value == pytest.approx(np.mean(gaps), abs=0.005)


def test_mig_chen_sees_the_noise_that_the_binned_mig_of_means_ignores():
    sharp, drowned = (
        posterior_score("mig_chen", GRID, deviation, GRID, num_samples=2400).value
        for deviation in (1e-3, 30)
    )
    assert sharp == pytest.approx(1)
    assert drowned < 0.01


@pytest.mark.parametrize(("skip", "expected"), [("", 2 / 3), (0, 1), (1, 1 / 2), ("2, 1", 0)])
def test_mig_chen_leaves_out_factors(skip, expected):
    found = posterior_score("mig_chen", GRID[:, 1:], 1e-3, GRID, skip_factors=skip, num_samples=240)
    assert found.value == pytest.approx(expected, abs=1e-9)


def test_mig_chen_explains_a_choice_of_factors_that_cannot_be_scored():
    def found(skip):
        return posterior_score("mig_chen", GRID, 1e-3, GRID * [1, 0, 1], skip_factors=skip)

    assert found(0).value == found("0 1").value
    assert found(1).value == pytest.approx(1, abs=0.01)
    assert "position 3" in found("1 3").reason
    assert "no factors" in found("0 1 2").reason


def test_skipped_factors_have_one_spelling():
    def parse(value):
        return METRICS.get("mig_chen").parse({"skip_factors": value}, "metrics.mig_chen")

    assert parse("10,2, 2").identity() == parse("2 10").identity() != parse(2).identity()
    assert parse(0) == parse("0")
    assert parse(None) == parse("")  # an empty key gets the default
    for bad in ("shape", -1, 0.5, True, [0]):
        with pytest.raises(InputError, match=r"skip_factors .* numbers of factors"):
            parse(bad)


def test_monte_carlo_tc_equals_numerical_integration_of_its_mixture():
    random = np.random.default_rng(0)
    mean = random.normal(size=(64, 2)) @ [[1, 0.8], [0, 0.6]]
    deviation = random.uniform(0.2, 0.5, mean.shape)
    z, step = np.linspace(-7, 7, 281, retstep=True)
    first, second = (norm.pdf(z[:, None], mean[:, j], deviation[:, j]) for j in (0, 1))
    joint = first @ second.T / 64
    marginals = sum(integrated_entropy(mean[:, j], deviation[:, j]) for j in (0, 1))
    expected = marginals + xlogy(joint, joint).sum() * step**2
    assert expected > 0.2
    found = posterior_score("monte_carlo_tc", mean, deviation, num_draws=300)
    assert found.value == pytest.approx(expected, abs=0.015)


@pytest.mark.parametrize("posteriors", [64, 10])
def test_monte_carlo_tc_of_sharp_independent_latents_is_set_by_the_number_of_posteriors(posteriors):
    mean = np.random.default_rng(0).normal(size=(500, 10))
    found = posterior_score("monte_carlo_tc", mean, 1e-8, num_posteriors=posteriors)
    assert found.value == pytest.approx(9 * np.log(posteriors))


def test_monte_carlo_tc_is_zero_on_a_product_and_needs_all_its_posteriors():
    found = posterior_score("monte_carlo_tc", GRID, 0.3, num_posteriors=24)
    assert found.value == pytest.approx(0, abs=1e-9)
    assert "24 rows" in posterior_score("monte_carlo_tc", GRID, 0.3).reason


@pytest.mark.parametrize(
    ("spread", "deviation", "expected"),
    [(0, 1, 0), (0, 0.26, 0), (0, 0.22, 1), (1, 0.02, 0), (0.2, 0.1, 1), (0.2, 0.2, 0)],
)
def test_a_gaussian_marginal_is_omniscient_below_a_deviation_of_0_242(spread, deviation, expected):
    mean = np.random.default_rng(0).normal(size=(500, 2)) * [spread, 1]
    assert posterior_score("omniscient_latents", mean, [deviation, 0.1]).value == expected


@pytest.mark.parametrize(("limit", "expected"), [(1.35, 0), (1.5, 3)])
def test_collapsed_latents_have_the_priors_entropy(limit, expected):
    found = posterior_score("omniscient_latents", np.zeros((20, 3)), 1, max_entropy=limit)
    assert found.value == expected


def test_squared_mmd_equals_a_plain_loop():
    x, y = np.random.default_rng(0).normal(size=(2, 7, 3))

    def kernel(a, b):
        return np.sum(6 * SCALES / (6 * SCALES + np.sum((a - b) ** 2)))

    pairs = list(np.ndindex(7, 7))
    within = np.mean([kernel(x[i], x[j]) + kernel(y[i], y[j]) for i, j in pairs if i != j])
    across = np.mean([kernel(x[i], y[j]) for i, j in pairs])
    assert squared_mmd(x, y) == pytest.approx(within - 2 * across)


def test_mmd_of_shifted_latents_equals_numerical_integration():
    def expected_kernel(shift):
        z, step = np.linspace(-15, 15, 3001, retstep=True)
        kernel = np.sum(2 * SCALES / (2 * SCALES + z[:, None] ** 2), axis=1)
        return kernel @ norm.pdf(z, shift, np.sqrt(2)) * step

    expected = 4 * 2 * (expected_kernel(0) - expected_kernel(2))
    found = posterior_score("mmd", np.full((1000, 4), 2), 1)
    assert found.value == pytest.approx(expected, rel=0.07)


def test_only_the_joint_mmd_sees_dependence_between_standard_normal_latents():
    independent = np.random.default_rng(0).normal(size=(800, 2)) * np.sqrt(0.99)
    dependent = independent[:, [0, 0]]
    for mean, per_latent in [(independent, True), (independent, False), (dependent, True)]:
        assert abs(posterior_score("mmd", mean, 0.1, per_latent=per_latent).value) < 0.02
    assert posterior_score("mmd", dependent, 0.1, per_latent=False).value > 0.1


@pytest.mark.parametrize("name", ["mig_chen", "monte_carlo_tc", "omniscient_latents", "mmd"])
def test_extreme_variances_are_scored_and_missing_ones_explained(name):
    logvar = np.resize([-3e38, 88, 0, -700, -30], GRID.shape)
    settings = {"num_train": 24, "num_posteriors": 24, "num_samples": 100}
    assert score(name, table_inputs(GRID, GRID * 1e18, logvar), **settings).value is not None
    assert "logvar" in score(name, table_inputs(GRID, GRID), **settings).reason
