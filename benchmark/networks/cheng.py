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
    relu,
    spreading_conv,
)


@ARCHITECTURES.register
class Cheng(Convolutional):
    """The convolutional network of the RTC-VAE paper.

    Table 2, with a head for the variances too and without the decoder's last ReLU.
    Convolutions that give a 1×1 output are written as the dense layers that they are.
    """

    name = "cheng"
    citation = "Cheng et al. 2020, Revisiting Factorizing Aggregated Posterior"

    def encoder(self, shape: ImageShape) -> nn.Module:
        return nn.Sequential(
            *conv_layers(halving_conv, [shape[0], 32, 64, 64, 64]),
            *flatten_grid(),
            *hidden_layers([self.features(shape, 64), 512]),
            Dense(512, self.latent_dim, heads=2),
        )

    def decoder(self, shape: ImageShape) -> nn.Module:
        return nn.Sequential(
            *hidden_layers([self.latent_dim, 512]),
            *spreading_conv(512, 64, self.grid(shape)),
            relu(),
            *conv_layers(doubling_conv, [64, 64, 32, 32]),
            doubling_conv(32, shape[0]),
        )
