"""Posterior noise with covariance (1 − ρ)·I + ρ·11ᵀ, against the full-covariance normal."""

import numpy as np
import pytest
import torch
from torch.distributions import MultivariateNormal, kl_divergence

from disbench.benchmark.errors import InputError
from disbench.benchmark.methods.base import Batch
from disbench.benchmark.posterior_noise import correlate, kl_offset
from disbench.benchmark.priors.base import PRIORS
from disbench.benchmark.randomness import Streams
from support.studies import TINY, tiny_plan
from support.training import GreyImages, small_run

LATENTS = 10


def model_with(correlation, prior="normal"):
    settings = {"latent_dim": LATENTS, "noise_correlation": correlation}
    run = small_run("beta_vae", model=settings, prior=PRIORS.get(prior)())
    model = run.initial_model((1, 16, 16))
    model.prior.adapt_to(GreyImages())
    return model.requires_grad_(False)


def covariance(correlation, size=LATENTS):
    return (1 - correlation) * np.eye(size) + correlation


def test_no_correlation_is_the_plain_posterior():
    model, images, random = model_with(0), GreyImages().pixels, Streams.of(0)
    mean, logvar = model.encode(images)
    plain = mean + torch.exp(logvar / 2) * random.normal("posterior", mean.shape)
    assert torch.equal(model.sample_posterior(mean, logvar, random), plain)
    terms = model.elbo_terms(images, random)
    assert torch.equal(terms["kl"], terms["kl_diagonal"])
    stated = tiny_plan(model=TINY["model"] | {"noise_correlation": 0})
    assert [run.run_id for run in stated.runs] == [run.run_id for run in tiny_plan().runs]


@pytest.mark.parametrize("correlation", [0, 0.3, 0.9])
def test_the_noise_has_the_stated_covariance(correlation):
    basis = np.eye(LATENTS + 1)
    mixing = correlate(basis[:, :-1], basis[:, -1:], correlation)
    np.testing.assert_allclose(mixing.T @ mixing, covariance(correlation), atol=1e-12)

    scale = torch.linspace(0.1, 2, LATENTS).expand(40_000, -1)
    draws = model_with(correlation).sample_posterior(3 * scale, 2 * scale.log(), Streams.of(0))
    noise = (draws / scale - 3).numpy()
    np.testing.assert_allclose(noise.mean(0), 0, atol=0.02)
    np.testing.assert_allclose(np.cov(noise.T), covariance(correlation), atol=0.03)


def test_the_offset_is_half_a_log_determinant():
    assert kl_offset(0.9, 10) == pytest.approx(9.26, abs=0.005)
    for correlation, size in [(0.9, 1), (0.9, 20), (0.2, 3), (0.999, 50)]:
        expected = -np.linalg.slogdet(covariance(correlation, size))[1] / 2
        assert kl_offset(correlation, size) == pytest.approx(expected, abs=1e-9)


@pytest.mark.parametrize("prior", ["normal", "anisotropic"])
def test_the_true_kl_is_reported_and_the_diagonal_one_trains(prior):
    model, images, random = model_with(0.9, prior), GreyImages().pixels, Streams.of(0)
    mean, logvar = (each.double() for each in model.encode(images))
    scale = torch.exp(logvar / 2)
    full = scale[:, :, None] * torch.tensor(covariance(0.9)) * scale[:, None]
    variances = torch.ones(LATENTS) if prior == "normal" else 10 * model.prior.logits.softmax(0)
    target = MultivariateNormal(torch.zeros(LATENTS).double(), variances.double().diag())
    terms = model.elbo_terms(images, random)
    for name, matrix in [("kl", full), ("kl_diagonal", scale.square().diag_embed())]:
        expected = kl_divergence(MultivariateNormal(mean, matrix), target)
        torch.testing.assert_close(terms[name], expected.float())
    training = model.autoencode(Batch(images, torch.tensor(0), random, 40))
    torch.testing.assert_close(training.kl, terms["kl_diagonal"].mean())


@pytest.mark.parametrize("correlation", [1, 1.5, -0.1])
def test_the_planner_refuses(correlation):
    with pytest.raises(InputError, match=f"model.noise_correlation is {correlation}"):
        tiny_plan(model=TINY["model"] | {"noise_correlation": correlation})
