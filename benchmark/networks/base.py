"""What every architecture provides, and what the convolutional ones share."""

import math
from abc import abstractmethod
from typing import Annotated, Any, ClassVar, Literal

from pydantic import Field, field_validator
from torch import Tensor, nn

from disbench.benchmark.components import Component, Neutral, NoEffect, Registry
from disbench.benchmark.datasets.base import ImageShape
from disbench.benchmark.errors import InputError
from disbench.benchmark.networks.likelihoods import Family, Likelihood

_ONE_LATENT = NoEffect("while latent_dim is 1", lambda own: own.latent_dim == 1)


class Architecture(Component):
    """An encoder and a decoder. Both are ordinary modules for one run; the engine stacks them."""

    # How many runs are worth training together, by device type.
    stack_sizes: ClassVar[dict[str, int]] = {"cpu": 1, "cuda": 8}

    latent_dim: int = Field(10, ge=1, le=1024)
    noise_correlation: Annotated[float, Neutral(0.0), _ONE_LATENT] = Field(0.0, ge=0, lt=1)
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
        """Raises an InputError if the networks cannot take images of this shape.

        It is called for each dataset while a study is planned. `shape` is (C, H, W).
        """

    @abstractmethod
    def encoder(self, shape: ImageShape) -> nn.Module:
        """Returns a new module that maps images [B, *shape] to [B, 2·latent_dim].

        The means come first, then the log variances. It is called whenever a run's model is built,
        with PyTorch's generator seeded for that run.
        """

    @abstractmethod
    def decoder(self, shape: ImageShape) -> nn.Module:
        """Returns a new module that maps latents [B, latent_dim] to [B, *shape].

        It gives logits or locations, so it must end without an activation. With a learned
        likelihood scale, `shape` has twice the images' channels.
        """

    def is_smooth(self) -> bool:
        """Whether the decoder has second derivatives everywhere, and `smooth_activations` works."""
        return False

    def smooth_activations(self, decoder: nn.Module, latents: Tensor) -> list[Tensor]:
        """Returns some hidden activations of a module that `decoder` built, each [B, ...].

        Tripod's Hessian penalty calls it at every step, if `is_smooth` allows.
        """
        raise NotImplementedError(f"{self.name} is smooth, but lacks smooth_activations")


def has_smooth_decoder(architecture: Architecture) -> bool:
    """Looked up on the class, since an older plug-in may have a setting of the hook's name."""
    hook = type(architecture).is_smooth
    return callable(hook) and hook(architecture) is True


class Convolutional(Architecture):
    """Stride-2 convolutions lead from the image to a coarse grid of features, and back."""

    shrink: ClassVar[int] = 16  # an image's side over the grid's

    def check(self, shape: ImageShape) -> None:
        _, height, width = shape
        if height % self.shrink or width % self.shrink:
            raise InputError(
                f"the {self.name} architecture needs image sides that are multiples of "
                f"{self.shrink}, not {height}×{width}. Change the dataset's resolution, or use mlp."
            )

    def grid(self, shape: ImageShape) -> tuple[int, int]:
        return shape[1] // self.shrink, shape[2] // self.shrink

    def features(self, shape: ImageShape, channels: int) -> int:
        return math.prod(self.grid(shape)) * channels


ARCHITECTURES: Registry[Architecture] = Registry("architecture", "disbench.benchmark.networks")
