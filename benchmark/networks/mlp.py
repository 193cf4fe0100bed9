import math
from typing import Annotated, ClassVar, Literal

from pydantic import Field
from torch import Tensor, nn

from disbench.benchmark.components import Neutral
from disbench.benchmark.datasets.base import ImageShape
from disbench.benchmark.networks.base import ARCHITECTURES, Architecture
from disbench.benchmark.networks.layers import Dense, hidden_layers, relu


@ARCHITECTURES.register
class Mlp(Architecture):
    """`depth` layers of `width` units on each side."""

    name = "mlp"
    stack_sizes: ClassVar[dict[str, int]] = {"cpu": 32, "cuda": 64}

    width: int = Field(128, ge=1, le=16384)
    depth: int = Field(2, ge=1, le=64)
    activation: Annotated[Literal["relu", "gelu", "normed_gelu"], Neutral("relu")] = "relu"

    def encoder(self, shape: ImageShape) -> nn.Module:
        return nn.Sequential(
            nn.Flatten(),
            *hidden_layers([math.prod(shape), *[self.width] * self.depth], self._activation),
            Dense(self.width, self.latent_dim, heads=2),
        )

    def decoder(self, shape: ImageShape) -> nn.Module:
        return nn.Sequential(
            *hidden_layers([self.latent_dim, *[self.width] * self.depth], self._activation),
            Dense(self.width, math.prod(shape)),
            nn.Unflatten(1, shape),
        )

    def _activation(self) -> nn.Module:
        if self.activation == "normed_gelu":  # as in the dense layers of Tripod's network
            return nn.Sequential(nn.LayerNorm(self.width), nn.GELU("tanh"))
        return relu() if self.activation == "relu" else nn.GELU("tanh")

    def is_smooth(self) -> bool:
        return self.activation != "relu"

    def smooth_activations(self, decoder: nn.Module, latents: Tensor) -> list[Tensor]:
        outputs = [latents]
        for layer in list(decoder.children())[: 2 * self.depth]:
            outputs.append(layer(outputs[-1]))
        return outputs[2::2]
