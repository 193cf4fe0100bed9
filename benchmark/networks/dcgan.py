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
    spreading_conv,
)


@ARCHITECTURES.register
class Dcgan(Convolutional):
    """The batch-normalised network that Mathieu et al. use for CelebA.

    Table 1c. The encoder's last two convolutions give 1×1 outputs, and so are a dense layer.
    """

    name = "dcgan"
    citation = "Mathieu et al. 2019, Disentangling Disentanglement (arXiv 1812.02833)"

    def encoder(self, shape: ImageShape) -> nn.Module:
        channels = [shape[0], 32, 64, 128, 256]
        return nn.Sequential(
            *conv_layers(halving_conv, channels, lambda: nn.LeakyReLU(0.2), normalised=True),
            *flatten_grid(),
            Dense(self.features(shape, 256), self.latent_dim, heads=2),
        )

    def decoder(self, shape: ImageShape) -> nn.Module:
        return nn.Sequential(
            *spreading_conv(self.latent_dim, 256, self.grid(shape), bias=False),
            *(BatchNorm(256), relu()),
            *conv_layers(doubling_conv, [256, 128, 64, 32], normalised=True),
            doubling_conv(32, shape[0]),
        )
