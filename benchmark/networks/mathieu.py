from torch import nn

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
class Mathieu(Convolutional):
    """The convolutional network that Mathieu et al. use for dSprites.

    As in table 1a, the encoder's dense layer has no activation.
    """

    name = "mathieu"
    citation = "Mathieu et al. 2019, Disentangling Disentanglement (arXiv 1812.02833)"

    def encoder(self, shape: ImageShape) -> nn.Module:
        return nn.Sequential(
            *conv_layers(halving_conv, [shape[0], 32, 32, 64, 64]),
            *flatten_grid(),
            Dense(self.features(shape, 64), 128),
            Dense(128, self.latent_dim, heads=2),
        )

    def decoder(self, shape: ImageShape) -> nn.Module:
        return nn.Sequential(
            *hidden_layers([self.latent_dim, 128, self.features(shape, 64)]),
            *unflatten_grid(64, self.grid(shape)),
            *conv_layers(doubling_conv, [64, 64, 64, 32]),
            doubling_conv(32, shape[0]),
        )
