from pydantic import Field
from torch import nn

from disbench.benchmark.datasets.base import ImageShape
from disbench.benchmark.networks.base import ARCHITECTURES, Convolutional
from disbench.benchmark.networks.layers import (
    BatchNorm,
    Dense,
    conv_layers,
    doubling_conv,
    flatten_grid,
    halving_conv,
    relu,
    unflatten_grid,
)


@ARCHITECTURES.register
class InfoGanNetwork(Convolutional):
    """InfoGAN's batch-normalised network for MNIST."""

    name = "infogan"
    citation = "Chen et al. 2016, InfoGAN (arXiv 1606.03657)"
    shrink = 4

    channels: int = Field(64, ge=1, le=1024)  # next to the image; the grid has twice as many
    width: int = Field(1024, ge=1, le=16384)  # of the dense hidden layer

    def encoder(self, shape: ImageShape) -> nn.Module:
        fine, coarse = self.channels, 2 * self.channels
        return nn.Sequential(
            *conv_layers(halving_conv, [shape[0], fine], _leaky_relu),
            *conv_layers(halving_conv, [fine, coarse], _leaky_relu, normalised=True),
            *flatten_grid(),
            *(*_normalised_dense(self.features(shape, coarse), self.width), _leaky_relu()),
            Dense(self.width, self.latent_dim, heads=2),
        )

    def decoder(self, shape: ImageShape) -> nn.Module:
        fine, coarse = self.channels, 2 * self.channels
        return nn.Sequential(
            *(*_normalised_dense(self.latent_dim, self.width), relu()),
            *(*_normalised_dense(self.width, self.features(shape, coarse)), relu()),
            *unflatten_grid(coarse, self.grid(shape)),
            *conv_layers(doubling_conv, [coarse, fine], normalised=True),
            doubling_conv(fine, shape[0]),
        )


def _leaky_relu() -> nn.Module:
    return nn.LeakyReLU(0.1)


def _normalised_dense(inputs: int, outputs: int) -> list[nn.Module]:
    return [Dense(inputs, outputs, bias=False), BatchNorm(outputs)]
