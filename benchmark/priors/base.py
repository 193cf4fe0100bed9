"""What every prior provides."""

import math
from abc import ABC, abstractmethod
from typing import ClassVar

from torch import Tensor, nn

from disbench.benchmark.components import Component, Registry
from disbench.benchmark.datasets.base import ImageSet, ImageShape
from disbench.benchmark.randomness import Streams

LOG_TWO_PI = math.log(2 * math.pi)
MATHIEU = "Mathieu et al. 2019, Disentangling Disentanglement in VAEs (arXiv 1812.02833)"


class Density(nn.Module, ABC):
    """One run's p(z). Parameters train with the encoder; constants belong in buffers."""

    @abstractmethod
    def log_density(self, latents: Tensor) -> Tensor:
        """Takes latents [B, D], and returns the log density of each row, [B]."""

    @abstractmethod
    def sample(self, count: int, random: Streams) -> Tensor:
        """Returns draws [count, D] that are differentiable in the parameters.

        Draw them from `random`, with purposes that begin with "prior".
        """

    def kl(self, mean: Tensor, logvar: Tensor, sample: Tensor) -> Tensor:
        """Takes posteriors and a sample of each, all [B, D]. Returns KL(Normal(μ, σ²) ‖ p), [B].

        By default it is estimated from the exact entropy and log p at the sample.
        """
        return -(logvar + (1 + LOG_TWO_PI)).sum(-1) / 2 - self.log_density(sample)

    def adapt_to(self, data: ImageSet) -> None:
        """Sets initial values from the data. It is called once, before training."""


class Prior(Component):
    """The settings of p(z). `density` makes the module that a run holds."""

    factorised: ClassVar[bool] = True  # whether its latents are independent

    def check(self, latent_dim: int, shape: ImageShape) -> None:
        """Raises an InputError if the prior does not fit this many latents, or these images.

        It is called for each setting while a study is planned.
        """

    @abstractmethod
    def density(self, latent_dim: int) -> Density:
        """Returns a new Density over this many latents. It is called whenever a model is built."""


PRIORS: Registry[Prior] = Registry("prior", "disbench.benchmark.priors")
