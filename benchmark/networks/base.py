"""What every architecture provides."""

from abc import abstractmethod
from typing import Annotated, Any, ClassVar, Literal

from pydantic import Field, field_validator
from torch import nn

from disbench.benchmark.components import Component, Neutral, Registry
from disbench.benchmark.datasets.base import ImageShape
from disbench.benchmark.networks.likelihoods import Family, Likelihood


class Architecture(Component):
    """An encoder and a decoder. Both are ordinary modules for one run; the engine stacks them."""

    # How many runs are worth training together, by device type.
    stack_sizes: ClassVar[dict[str, int]] = {"cpu": 1, "cuda": 8}

    latent_dim: int = Field(10, ge=1, le=1024)
    noise_correlation: Annotated[float, Neutral(0.0)] = Field(0.0, ge=0, lt=1)
    likelihood: Annotated[Family, Neutral("bernoulli")] = "bernoulli"
    likelihood_scale: Annotated[float | Literal["learned"], Neutral(1.0)] = 1.0

    @field_validator("likelihood_scale", mode="before")
    @classmethod
    def _positive_or_learned(cls, scale: Any) -> Any:
        if scale != "learned" and not (type(scale) in (int, float) and scale > 0):
            raise ValueError("should be a positive number, or learned")
        return scale

    def decoder_likelihood(self) -> Likelihood:
        return Likelihood(self.likelihood, self.likelihood_scale)

    def check(self, shape: ImageShape) -> None:
        """Raise an InputError if images of this shape do not fit."""

    @abstractmethod
    def encoder(self, shape: ImageShape) -> nn.Module:
        """Images [B, C, H, W] → [B, 2·latent_dim]: the means, then the log variances."""

    @abstractmethod
    def decoder(self, shape: ImageShape) -> nn.Module:
        """Latents [B, latent_dim] → [B, *shape], with no activation at the end."""


ARCHITECTURES: Registry[Architecture] = Registry("architecture", "disbench.benchmark.networks")
