"""One run's networks, and the forward pass that all VAE objectives share."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import ClassVar

import torch
from torch import Tensor, nn

from disbench.benchmark.networks.base import Architecture
from disbench.benchmark.posterior_noise import correlate, kl_offset
from disbench.benchmark.priors.base import Density
from disbench.benchmark.randomness import Streams


@dataclass(frozen=True)
class Batch:
    images: Tensor  # [B, C, H, W]
    step: Tensor  # scalar: updates made so far
    random: Streams
    dataset_size: int
    observed: Mapping[str, Tensor] = field(default_factory=dict)  # from Method.observe


@dataclass(frozen=True)
class Autoencoded:
    mean: Tensor  # [B, D]
    logvar: Tensor  # [B, D]
    sample: Tensor  # [B, D]
    reconstruction_loss: Tensor  # scalar: summed over pixels, averaged over the batch
    kl: Tensor  # scalar: averaged over the batch, and blind to correlated noise

    def losses(self, regularizer: Tensor, **more: Tensor) -> dict[str, Tensor]:
        """A method's result for the loss R + regularizer."""
        return {
            "loss": self.reconstruction_loss + regularizer,
            "reconstruction_loss": self.reconstruction_loss,
            "kl": self.kl,
            **more,
        }


class Model(nn.Module):
    """A Gaussian encoder, a decoder, a prior, and networks that only training needs."""

    discrete_latents: ClassVar[bool] = False  # whether `encode` gives each latent only a few values

    encoder: nn.Module
    decoder: nn.Module

    def __init__(
        self, networks: Mapping[str, nn.Module], prior: Density, architecture: Architecture
    ) -> None:
        super().__init__()
        for name, network in networks.items():
            self.add_module(name, network)
        self.prior = prior
        self.auxiliary = nn.ModuleDict()
        self.likelihood = architecture.decoder_likelihood()
        self.noise_correlation = architecture.noise_correlation

    def encode(self, images: Tensor) -> tuple[Tensor, Tensor | None]:
        """The posterior's mean and log variance, each [B, D]; or a code and None."""
        mean, logvar = self.encoder(images).chunk(2, dim=-1)
        return mean, logvar

    def decode(self, latents: Tensor) -> Tensor:
        """The expected images, [B, C, H, W]."""
        return self.likelihood.expectation(self.decoder(latents))

    def reconstruct(self, images: Tensor) -> Tensor:
        return self.decode(self.encode(images)[0])

    def generate(self, count: int, random: Streams) -> Tensor:
        return self.decode(self.prior.sample(count, random))

    def sample_posterior(
        self, mean: Tensor, logvar: Tensor, random: Streams, purpose: str = "posterior"
    ) -> Tensor:
        noise = random.normal(purpose, mean.shape)
        if self.noise_correlation:
            shared = random.normal(f"{purpose}/shared", (*mean.shape[:-1], 1))
            noise = correlate(noise, shared, self.noise_correlation)
        return mean + torch.exp(logvar / 2) * noise

    def reconstruction_loss(self, latents: Tensor, images: Tensor) -> Tensor:
        """−log p(x | z), summed over pixels and averaged over the batch."""
        return self.likelihood.total_loss(self.decoder, latents, images) / len(images)

    def autoencode(self, batch: Batch) -> Autoencoded:
        mean, logvar = self.encode(batch.images)
        if logvar is None:
            raise TypeError("autoencode needs a log variance from encode: use reconstruction_loss")
        sample = self.sample_posterior(mean, logvar, batch.random)
        reconstruction = self.reconstruction_loss(sample, batch.images)
        kl = self.prior.kl(mean, logvar, sample).mean()
        return Autoencoded(mean, logvar, sample, reconstruction, kl)

    def elbo_terms(self, images: Tensor, random: Streams) -> dict[str, Tensor]:
        """Each image's terms, [B]. A model without some of them leaves them out."""
        mean, logvar = self.encode(images)
        sample = mean if logvar is None else self.sample_posterior(mean, logvar, random)
        reconstruction = self.likelihood.loss(self.decoder(sample), images).flatten(1).sum(1)
        if logvar is None:
            return {"reconstruction_loss": reconstruction}
        diagonal = self.prior.kl(mean, logvar, sample)
        return {
            "reconstruction_loss": reconstruction,
            "kl": diagonal + kl_offset(self.noise_correlation, mean.shape[-1]),
            "kl_diagonal": diagonal,
        }
