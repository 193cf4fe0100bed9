from abc import abstractmethod
from typing import Annotated

import torch
from pydantic import Field
from torch import Tensor

from disbench.benchmark.components import NoEffect
from disbench.benchmark.errors import InputError
from disbench.benchmark.methods.base import METHODS, Autoencoded, Batch, Method, Model
from disbench.benchmark.networks.base import Architecture
from disbench.benchmark.priors.base import Prior
from disbench.benchmark.priors.normal import Normal

_NO_PENALTY = NoEffect("while lambda_od is 0", lambda own: own.lambda_od == 0)


class DipVae(Method):
    """Pulls a covariance C towards the identity, with λd = lambda_d_factor·λod."""

    citation = (
        "Kumar et al. 2018, Variational Inference of Disentangled Latent Concepts "
        "(arXiv 1711.00848)"
    )
    strength = "lambda_od"
    min_batch_size = 2

    lambda_od: float = Field(10, ge=0)
    lambda_d_factor: float

    def check(self, architecture: Architecture, prior: Prior) -> None:
        if prior.name != Normal.name:
            raise InputError(
                f"{self.name} matches the covariance of the standard normal, so it cannot use the "
                f"prior {prior.name}. Choose the prior normal, or exclude this pair."
            )

    @abstractmethod
    def covariance(self, vae: Autoencoded) -> Tensor: ...

    def losses(self, model: Model, batch: Batch) -> dict[str, Tensor]:
        vae = model.autoencode(batch)
        covariance = self.covariance(vae)
        identity = torch.eye(len(covariance), device=covariance.device)
        weights = 1 + (self.lambda_d_factor - 1) * identity
        penalty = (weights * (covariance - identity).square()).sum()
        return vae.losses(vae.kl + self.lambda_od * penalty)


def _covariance_of_means(vae: Autoencoded) -> Tensor:
    centred = vae.mean - vae.mean.mean(0)
    return centred.T @ centred / len(centred)


@METHODS.register
class DipVaeI(DipVae):
    """R + KL + λod·Σ_{i≠j} C_ij² + λd·Σ_i (C_ii − 1)², C the covariance of the means"""

    name = "dip_vae_i"
    label = "DIP-VAE-I"
    supervision = "none"
    place = 40

    lambda_d_factor: Annotated[float, _NO_PENALTY] = Field(10, ge=0)

    def covariance(self, vae: Autoencoded) -> Tensor:
        return _covariance_of_means(vae)


@METHODS.register
class DipVaeII(DipVae):
    """As dip_vae_i, with C the covariance of the samples"""

    name = "dip_vae_ii"
    label = "DIP-VAE-II"
    supervision = "none"
    place = 50

    lambda_d_factor: Annotated[float, _NO_PENALTY] = Field(1, ge=0)

    def covariance(self, vae: Autoencoded) -> Tensor:
        return _covariance_of_means(vae) + torch.diag_embed(vae.logvar.exp().mean(0))
