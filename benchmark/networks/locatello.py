from functools import partial
from typing import Annotated

from pydantic import Field
from torch import nn

from disbench.benchmark.components import Neutral
from disbench.benchmark.datasets.base import ImageShape
from disbench.benchmark.networks.base import ARCHITECTURES, Convolutional
from disbench.benchmark.networks.layers import (
    Dense,
    conv_layers,
    doubling_conv,
    flatten_grid,
    halving_conv,
    hidden_layers,
    unflatten_grid,
)


@ARCHITECTURES.register
class Locatello(Convolutional):
    """The convolutional network of the published models.

    Its last two encoder kernels are 2×2, as in those models; the paper's table says 4×4.
    Features are flattened as height, width, channel.
    """

    name = "locatello"
    citation = "Locatello et al. 2019, Challenging Common Assumptions (arXiv 1811.12359)"

    width: Annotated[int, Neutral(256)] = Field(256, ge=1, le=16384)  # of the dense hidden layer

    def encoder(self, shape: ImageShape) -> nn.Module:
        return nn.Sequential(
            *conv_layers(halving_conv, [shape[0], 32, 32]),
            *conv_layers(partial(halving_conv, kernel=2), [32, 64, 64]),
            *flatten_grid(),
            *hidden_layers([self.features(shape, 64), self.width]),
            Dense(self.width, self.latent_dim, heads=2),
        )

    def decoder(self, shape: ImageShape) -> nn.Module:
        return nn.Sequential(
            *hidden_layers([self.latent_dim, self.width, self.features(shape, 64)]),
            *unflatten_grid(64, self.grid(shape)),
            *conv_layers(doubling_conv, [64, 64, 32, 32]),
            doubling_conv(32, shape[0]),
        )
