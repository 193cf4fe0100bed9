"""What the networks of QLAE and Tripod share: the latents steer a decoder that starts from a
learned constant.
"""

from collections.abc import Iterable, Sequence

import torch
from pydantic import Field
from torch import Tensor, nn
from torch.nn import functional

from disbench.benchmark.datasets.base import ImageShape
from disbench.benchmark.errors import InputError
from disbench.benchmark.networks.base import Convolutional


class Styled(Convolutional):
    channels: int = Field(32, ge=1, le=256)  # of the encoder's first stage; each stage doubles them
    width: int = Field(256, ge=2, le=16384)  # of the style vector

    def widths(self) -> list[int]:
        return [self.channels * 2**stage for stage in range(4)]

    def check(self, shape: ImageShape) -> None:
        super().check(shape)
        if self.grid(shape) == (1, 1):  # an instance norm makes one value zero
            raise InputError(
                f"the {self.name} architecture needs images of more than 16×16 pixels. Raise the "
                "dataset's resolution to 32, or use mlp."
            )


class InstanceNorm(nn.Module):
    """Over each channel's pixels. With `channels`, it learns a scale and a shift for each."""

    def __init__(self, channels: int, epsilon: float) -> None:
        super().__init__()
        self.epsilon = epsilon
        self.weight = nn.Parameter(torch.ones(channels, 1, 1)) if channels else None
        self.bias = nn.Parameter(torch.zeros(channels, 1, 1)) if channels else None

    def forward(self, inputs: Tensor) -> Tensor:
        normalised = functional.layer_norm(inputs, inputs.shape[-2:], eps=self.epsilon)
        if self.weight is None or self.bias is None:
            return normalised
        return normalised * self.weight + self.bias


class StyledDecoder(nn.Module):
    """Each layer of a stage maps (features, style vector) to features."""

    def __init__(
        self, style: nn.Module, start: Tensor, stages: Iterable[Sequence[nn.Module]]
    ) -> None:
        super().__init__()
        self.style, self.start = style, nn.Parameter(start)
        self.stages = nn.ModuleList(map(nn.ModuleList, stages))

    def activations(self, latents: Tensor, stages: int | None = None) -> list[Tensor]:
        """The style vector, and the output of each of the first stages."""
        found = [self.style(latents)]
        features = self.start.expand(len(latents), -1, -1, -1)
        for stage in list(self.stages)[:stages]:
            for layer in stage.children():
                features = layer(features, found[0])
            found.append(features)
        return found

    def forward(self, latents: Tensor) -> Tensor:
        return self.activations(latents)[-1]
