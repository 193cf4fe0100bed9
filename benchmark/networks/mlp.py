import math
from typing import ClassVar

from pydantic import Field
from torch import nn

from disbench.benchmark.datasets.base import ImageShape
from disbench.benchmark.networks.base import ARCHITECTURES, Architecture
from disbench.benchmark.networks.layers import Dense, hidden_layers


@ARCHITECTURES.register
class Mlp(Architecture):
    """`depth` ReLU layers of `width` units on each side."""

    name = "mlp"
    stack_sizes: ClassVar[dict[str, int]] = {"cpu": 32, "cuda": 64}

    width: int = Field(128, ge=1, le=16384)
    depth: int = Field(2, ge=1, le=64)

    def encoder(self, shape: ImageShape) -> nn.Module:
        return nn.Sequential(
            nn.Flatten(),
            *hidden_layers([math.prod(shape), *[self.width] * self.depth]),
            Dense(self.width, self.latent_dim, heads=2),
        )

    def decoder(self, shape: ImageShape) -> nn.Module:
        return nn.Sequential(
            *hidden_layers([self.latent_dim, *[self.width] * self.depth]),
            Dense(self.width, math.prod(shape)),
            nn.Unflatten(1, shape),
        )
