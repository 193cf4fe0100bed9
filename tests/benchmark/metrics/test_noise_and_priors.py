"""Scores of models with correlated posterior noise, or a prior other than the standard normal."""

import numpy as np
import pytest
import torch
from scipy import stats

from disbench.benchmark.draws import generator, sample_posteriors
from disbench.benchmark.scoring.inference import Inference
from disbench.benchmark.scoring.posteriors import Mixture, gaussianiser, latent_kl
from support.metrics import FactorImages, LinearModel, metric, model_inputs, score, table_inputs

NO_FACTORS = np.empty((10_000, 0), int)
ZEROS = np.zeros((10_000, 3), np.float32)


class Narrow:
    """Independent Gaussians of deviation 0.01."""

    def sample(self, count, random):
        return 0.01 * random.normal("prior", (count, 3))


def test_independent_noise_keeps_its_stream():
    expected = generator(3, "some/noise").standard_normal(ZEROS.shape).astype(np.float32)
    np.testing.assert_array_equal(sample_posteriors(ZEROS, ZEROS, 0, 3, "some"), expected)


def test_every_kind_of_draw_has_the_correlated_covariance():
    deviations = np.array([1, 2, 0.5])
    model = LinearModel(np.zeros((3, 3)), deviations)
    inputs = model_inputs(model, FactorImages(), noise_correlation=0.9)
    stored, fresh = (inputs.codes("sampled", seed, 10_000, 5_000) for seed in (0, 1))
    mixture = Mixture.of(inputs.codes("mean", 0, 100, 0)).part(np.arange(50))
    draws = [stored.train, stored.test, fresh.train, mixture.draw(generator(0, ""), 5_000)[1]]
    for each in draws:
        np.testing.assert_allclose(np.cov((each / deviations).T), 0.9 + 0.1 * np.eye(3), atol=0.06)


@pytest.mark.parametrize("name", ["beta_vae_score", "factor_vae_score"])
def test_the_intervention_scores_draw_correlated_noise(name, monkeypatch):
    chosen, seen = metric(name, num_train=50, num_test=50, num_variance=100), []
    features = type(chosen).features
    monkeypatch.setattr(type(chosen), "features", lambda m, z: seen.append(z) or features(m, z))
    inputs = model_inputs(LinearModel(np.zeros((3, 2)), 1), FactorImages(), noise_correlation=0.9)
    inputs.kinds = ("sampled",)
    chosen.evaluate(inputs)
    for codes in seen[0], seen[1]:
        assert np.corrcoef(codes.reshape(-1, 2).T)[0, 1] == pytest.approx(0.9, abs=0.02)


def test_collapsed_correlated_latents_show_in_the_joint_mmd_but_not_in_monte_carlo_tc():
    inputs = table_inputs(NO_FACTORS, ZEROS, ZEROS, noise_correlation=0.9)
    assert score("monte_carlo_tc", inputs).value == pytest.approx(0, abs=1e-9)
    assert score("mmd", inputs, per_latent=False, num_samples=300).value > 0.1


def test_mmd_compares_with_the_tables_prior():
    first, second = np.random.default_rng(0).choice([-2.0, 2.0], size=(2, 10_000, 3))
    own, standard = (
        score("mmd", table_inputs(NO_FACTORS, first, ZEROS - 20, prior=prior), num_samples=400)
        for prior in (second, None)
    )
    assert abs(own.value) < 0.1 and standard.value > 2


def test_prior_draws_are_fixed_and_differ_between_rows():
    inference = Inference(LinearModel(np.eye(3)), FactorImages(), prior=Narrow())
    prior = inference.table().prior
    assert stats.kstest(prior.ravel() / 0.01, "norm").pvalue > 0.001
    assert len(np.unique(prior, axis=0)) == 15_000
    np.testing.assert_array_equal(
        inference.table(0, 600, 5).prior, prior[np.r_[:600, 10_000:10_005]]
    )


def test_a_latent_that_collapsed_onto_a_spike_is_inactive():
    mean = np.random.default_rng(0).normal([1, 0], [0, 3], size=(10_000, 2))
    logvar = np.full(mean.shape, 2 * np.log(0.05))
    information = np.log1p((3 / 0.05) ** 2) / 2  # of a Gaussian channel
    assert latent_kl(mean, logvar, False) == pytest.approx([0, information], abs=0.01)
    posterior = torch.distributions.Normal(torch.tensor(mean), 0.05)
    expected = torch.distributions.kl_divergence(posterior, torch.distributions.Normal(0, 1))
    assert latent_kl(mean, logvar, True) == pytest.approx(expected.mean(0).numpy())


def test_udr_leaves_out_latents_that_collapsed_onto_another_prior():
    random = np.random.default_rng(0)
    shared = random.normal(size=(10_000, 3)) * [1, 1, 0]
    for prior, expected in [(ZEROS, 1), (None, 2 / 3)]:
        own, peer = (
            table_inputs(
                NO_FACTORS, shared + 1e-3 * random.normal(size=(10_000, 3)), ZEROS - 6, prior=prior
            )
            for _ in range(2)
        )
        own.peers = [peer.table].copy
        assert score("udr", own, similarity="spearman").value == pytest.approx(expected, abs=0.08)


def test_gaussianising_follows_the_priors_cdf():
    priors = [stats.t(5), stats.norm(1, 3)]
    draws = np.stack([each.rvs(100_000, random_state=0) for each in priors], axis=1)
    normal = np.linspace(-2.9, 2.9, 50)
    codes = np.stack([each.ppf(stats.norm.cdf(normal)) for each in priors], axis=1)
    mapped = gaussianiser(draws)
    np.testing.assert_allclose(mapped(codes[None])[0].T, [normal, normal], atol=0.05)
    assert (np.diff(mapped(np.array([[1e2, 1e2], [1e3, 1e3]])), axis=0) > 0).all()


def test_the_factor_vae_score_gaussianises_on_request():
    def found(gaussianise, **traits):
        inputs = model_inputs(LinearModel(0.03 * np.eye(3), 1e-3), FactorImages(), **traits)
        sizes = {"num_train": 100, "num_test": 100, "num_variance": 100}
        return score("factor_vae_score", inputs, gaussianise=gaussianise, **sizes).value

    # The latents are all below the score's threshold, unless the prior shows them to be wide.
    assert (found(True), found(False, prior=Narrow()), found(True, prior=Narrow())) == (0, 0, 1)
    assert "gaussianise" not in metric("factor_vae_score").identity()
