from collections.abc import Mapping

import torch
from pydantic import Field
from torch import Tensor, nn

from disbench.benchmark.methods.autoencoders.base import (
    Autoencoder,
    CodeModel,
    penalised,
    straight_through,
)
from disbench.benchmark.methods.base import METHODS, Batch, Model
from disbench.benchmark.networks.base import Architecture
from disbench.benchmark.priors.base import Density
from disbench.benchmark.randomness import Streams


@METHODS.register
class Qlae(Autoencoder):
    """An autoencoder under weight decay that rounds each latent to its own learned values"""

    name = "qlae"
    label = "QLAE"
    place = 130
    citation = "Hsu et al. 2023, Disentanglement via Latent Quantization (arXiv 2305.18378)"
    strength = "decay"

    decay: float = Field(0.1, ge=0)
    values_per_latent: int = Field(10, ge=2, le=1024)
    quantization_weight: float = Field(0.01, ge=0)  # pulls the values to the encoder's outputs
    commitment_weight: float = Field(0.01, ge=0)  # pulls the outputs to the values

    def weight_decay(self) -> float:
        return self.decay

    def assemble(
        self, networks: Mapping[str, nn.Module], prior: Density, architecture: Architecture
    ) -> Model:
        codebook = Codebook(architecture.latent_dim, self.values_per_latent)
        return QuantisedModel(networks, codebook, architecture)

    def losses(self, model: Model, batch: Batch) -> dict[str, Tensor]:
        assert isinstance(model, QuantisedModel)
        continuous = model.continuous(batch.images)
        nearest = model.prior.nearest(continuous)
        quantization = (nearest - continuous.detach()).square().mean()
        commitment = (continuous - nearest.detach()).square().mean()
        penalty = self.quantization_weight * quantization + self.commitment_weight * commitment
        code = straight_through(continuous, nearest)
        return penalised(model, batch, code, penalty, quantization_loss=quantization)


class Codebook(Density):
    """Each latent's values. As a distribution it gives them equal chances."""

    def __init__(self, latent_dim: int, size: int) -> None:
        super().__init__()
        self.values = nn.Parameter(torch.linspace(-0.5, 0.5, size).repeat(latent_dim, 1))

    def nearest(self, latents: Tensor) -> Tensor:
        """[B, D] → [B, D], with a gradient for the values alone."""
        return self._pick((latents[..., None] - self.values).detach().abs().argmin(-1))

    def sample(self, count: int, random: Streams) -> Tensor:
        latent_dim, size = self.values.shape
        return self._pick(random.integers("prior", (count, latent_dim), size))

    def log_density(self, latents: Tensor) -> Tensor:
        return (latents[..., None] == self.values).float().mean(-1).log().sum(-1)

    def _pick(self, indices: Tensor) -> Tensor:
        # A mask, since on a GPU the gradient of a gather is summed in no fixed order.
        chosen = indices[..., None] == torch.arange(self.values.shape[1], device=indices.device)
        return (self.values * chosen).sum(-1)


class QuantisedModel(CodeModel):
    discrete_latents = True
    prior: Codebook

    def encode(self, images: Tensor) -> tuple[Tensor, None]:
        continuous = self.continuous(images)
        return straight_through(continuous, self.prior.nearest(continuous)), None

    def decode(self, latents: Tensor) -> Tensor:
        """The decoder has only ever seen the codebook's values, so others are rounded to them."""
        return super().decode(self.prior.nearest(latents))
