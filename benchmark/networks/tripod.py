from typing import ClassVar

import torch
from torch import Tensor, nn
from torch.nn import functional

from disbench.benchmark.datasets.base import ImageShape
from disbench.benchmark.networks.base import ARCHITECTURES
from disbench.benchmark.networks.styled import InstanceNorm, Styled, StyledDecoder


@ARCHITECTURES.register
class Tripod(Styled):
    """The residual network of Tripod, with a smooth decoder. It is meant for a GPU.

    A convolution that a norm follows has no bias here, since the norm would remove it.
    """

    name = "tripod"
    citation = "Hsu et al. 2024, Tripod (arXiv 2404.10282)"
    stack_sizes: ClassVar[dict[str, int]] = {"cpu": 1, "cuda": 1}

    def encoder(self, shape: ImageShape) -> nn.Module:
        layers, inputs = list[nn.Module]([_Centre()]), shape[0]
        for width in self.widths():
            layers += [_Block(inputs, width), _Block(width, width)]
            layers.append(nn.Conv2d(width, inputs := 2 * width, 2, stride=2))  # space to depth, 1×1
        layers += [_SpatialMean(), *_dense(inputs, 2 * self.width)]
        return nn.Sequential(*layers, nn.Linear(2 * self.width, 2 * self.latent_dim))

    def decoder(self, shape: ImageShape) -> nn.Module:
        widths = [2 * each for each in reversed(self.widths())]
        stages = (
            [_Block(each, each, self.width), _Block(each, each, self.width), _Doubling(each, after)]
            for each, after in zip(widths, [*widths[1:], shape[0]], strict=True)
        )
        style = nn.Sequential(*_dense(self.latent_dim, self.width), *_dense(self.width, self.width))
        return StyledDecoder(style, torch.ones(widths[0], *self.grid(shape)), stages)

    def is_smooth(self) -> bool:
        return True

    def smooth_activations(self, decoder: nn.Module, latents: Tensor) -> list[Tensor]:
        assert isinstance(decoder, StyledDecoder)
        return decoder.activations(latents, stages=3)


def _dense(inputs: int, outputs: int) -> list[nn.Module]:
    return [nn.Linear(inputs, outputs), nn.LayerNorm(outputs), nn.GELU("tanh")]


class _Block(nn.Module):
    """With `style`, a dense layer of the style vector takes the place of each norm's weights."""

    def __init__(self, inputs: int, outputs: int, style: int = 0) -> None:
        super().__init__()
        sizes = (inputs, outputs)
        self.convs = nn.ModuleList(nn.Conv2d(n, outputs, 3, padding=1, bias=False) for n in sizes)
        self.norms = nn.ModuleList(InstanceNorm(0 if style else outputs, 1e-5) for _ in sizes)
        self.styles = nn.ModuleList(nn.Linear(style, 2 * outputs) for _ in sizes if style)
        self.skip = nn.Identity() if inputs == outputs else nn.Conv2d(inputs, outputs, 1)

    def forward(self, inputs: Tensor, style: Tensor | None = None) -> Tensor:
        hidden = inputs
        for index, (conv, norm) in enumerate(zip(self.convs, self.norms, strict=True)):
            hidden = norm(conv(hidden))
            if style is not None:
                scale, shift = self.styles[index](style)[..., None, None].chunk(2, dim=1)
                hidden = hidden * (1 + scale) + shift
            hidden = functional.gelu(hidden, approximate="tanh")
        return hidden + self.skip.forward(inputs)


class _Doubling(nn.Module):
    def __init__(self, inputs: int, outputs: int) -> None:
        super().__init__()
        self.conv = nn.Conv2d(inputs, outputs, 3, padding=1)

    def forward(self, inputs: Tensor, style: Tensor) -> Tensor:
        return self.conv.forward(functional.interpolate(inputs, scale_factor=2))


class _Centre(nn.Module):
    def forward(self, images: Tensor) -> Tensor:
        return 2 * images - 1


class _SpatialMean(nn.Module):
    def forward(self, features: Tensor) -> Tensor:
        return features.mean((-2, -1))
