"""Theorem 2 and Corollary 1 of Mathieu et al. 2019, as numerical identities."""

import math

import pytest
import torch
from scipy import stats

from disbench.benchmark.methods.base import Batch
from disbench.benchmark.priors.base import PRIORS
from disbench.benchmark.randomness import Streams
from support.training import GreyImages, small_run

BETA, LATENTS = 4.0, 3
IMAGES = GreyImages((1, 4, 4)).pixels.double()
BATCH = Batch(IMAGES, torch.tensor(0), Streams.of(0), len(IMAGES))
LIKELIHOODS = [("bernoulli", 1), ("gaussian", "learned"), ("laplace", 0.1)]


def build(prior, settings, likelihood):
    """(a β-VAE's model, its training loss)"""
    family, scale = likelihood
    model = {"latent_dim": LATENTS, "likelihood": family, "likelihood_scale": scale}
    run = small_run("beta_vae", BETA, model=model, prior=PRIORS.get(prior)(**settings))
    model = run.initial_model((1, 4, 4))
    model.prior.adapt_to(GreyImages((1, 4, 4)))
    model.double().requires_grad_(False)
    return model, run.method.losses(model, BATCH)["loss"].item()


def transformed_terms(model, matrix):
    """R, KL and log det S, when the encoder gives z′ = Mz and the decoder is fed M⁻¹z′."""
    vae = model.autoencode(BATCH)
    mean, sample = vae.mean @ matrix.T, vae.sample @ matrix.T
    covariance = matrix @ vae.logvar.exp().diag_embed() @ matrix.T
    logvar = covariance.diagonal(dim1=1, dim2=2).log()
    # Density.kl counts the entropy of a diagonal normal; the full covariance has less.
    kl = model.prior.kl(mean, logvar, sample) + (logvar.sum(1) - covariance.logdet()) / 2
    reconstruction = model.reconstruction_loss(sample @ matrix.inverse().T, IMAGES)
    return reconstruction.item(), kl.mean().item(), covariance.logdet().mean().item()


@pytest.mark.parametrize("likelihood", LIKELIHOODS, ids=str)
@pytest.mark.parametrize(
    ("prior", "settings", "isotropic"),
    [
        *((name, {}, name == "normal") for name in PRIORS.all()),
        ("anisotropic", {"start": "isotropic"}, True),
        ("sparse", {"gamma": 0}, True),
    ],
    ids=str,
)
def test_only_the_isotropic_prior_is_blind_to_rotation(prior, settings, isotropic, likelihood):
    model, loss = build(prior, settings, likelihood)
    rotations = torch.tensor(stats.special_ortho_group.rvs(LATENTS, 5, random_state=0))
    changes = []
    for rotation in [torch.eye(LATENTS).double(), *rotations]:
        reconstruction, kl, _ = transformed_terms(model, rotation)
        changes.append(abs(reconstruction + BETA * kl - loss))
    assert changes[0] < 1e-9
    assert max(changes) < 1e-9 if isotropic else min(changes[1:]) > 1e-4


@pytest.mark.parametrize("likelihood", LIKELIHOODS, ids=str)
@pytest.mark.parametrize("prior", ["normal", "anisotropic"])
def test_a_beta_vae_is_a_rescaled_vae_with_an_entropy_bonus(prior, likelihood):
    model, loss = build(prior, {}, likelihood)
    reconstruction, kl, logdet = transformed_terms(model, BETA**0.5 * torch.eye(LATENTS).double())
    # F = ∫ p(z)^β dz, which for a normal p is p(0)^(β − 1)·β^(−D/2).
    peak = model.prior.log_density(torch.zeros(1, LATENTS).double()).item()
    log_f = (BETA - 1) * peak - LATENTS / 2 * math.log(BETA)
    constant = LATENTS * (BETA - 1) / 2 * (1 + math.log(2 * math.pi / BETA)) + log_f
    elbo = -(reconstruction + kl)
    assert -loss == pytest.approx(elbo + (BETA - 1) / 2 * logdet + constant, abs=1e-9)
