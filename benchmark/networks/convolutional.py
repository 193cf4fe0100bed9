"""What the convolutional architectures share."""

import itertools
import math
from collections.abc import Callable, Sequence
from typing import ClassVar

from torch import nn

from disbench.benchmark.datasets.base import ImageShape
from disbench.benchmark.errors import InputError
from disbench.benchmark.networks.base import Architecture
from disbench.benchmark.networks.layers import BatchNorm, relu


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


def conv_layers(
    conv: Callable[..., nn.Module],
    channels: Sequence[int],
    activation: Callable[[], nn.Module] = relu,
    normalised: bool = False,
) -> list[nn.Module]:
    """Convolutions from channels[0] to channels[-1], each followed by the activation."""
    layers = []
    for inputs, outputs in itertools.pairwise(channels):
        layer = conv(inputs, outputs, bias=not normalised)
        layers += [layer, BatchNorm(outputs), activation()] if normalised else [layer, activation()]
    return layers
