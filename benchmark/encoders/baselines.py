"""The rows that show what a score means: no learning, linear learning, and the right answer."""

import math
from collections.abc import Callable
from typing import ClassVar, Self

import torch
from pydantic import Field, PrivateAttr
from torch import Tensor, nn

from disbench.benchmark.datasets.base import ImageSet, ImageShape
from disbench.benchmark.encoders.base import ENCODERS, Encoder
from disbench.benchmark.errors import InputError
from disbench.benchmark.networks.base import Architecture
from disbench.benchmark.randomness import Streams
from disbench.benchmark.scoring.functions import MAX_LATENTS


@ENCODERS.register
class RandomNetwork(Encoder):
    """The encoder of the study's `model`, with the weights from which training would start.

    Each latent is standardised. An untrained network's are so small that the FactorVAE score would
    take them all for collapsed.
    """

    name = "random_network"
    label = "Random network"
    supervision = "none"
    place = 1010
    seeded = True

    # The settings of a model that do not reach its encoder's means.
    UNUSED: ClassVar[tuple[str, ...]] = ("likelihood", "likelihood_scale", "noise_correlation")
    _architecture: Architecture = PrivateAttr()

    @property
    def architecture(self) -> Architecture:
        return self._architecture

    def with_architecture(self, architecture: Architecture) -> Self:
        copy = self.model_copy()
        defaults = {key: type(architecture).model_fields[key].default for key in self.UNUSED}
        copy._architecture = architecture.model_copy(update=defaults)
        return copy

    def check(self, shape: ImageShape) -> None:
        self.architecture.check(shape)

    def expected_width(self, shape: ImageShape) -> int:
        return self.architecture.latent_dim

    def load(self, shape: ImageShape, seed: int) -> Callable[[Tensor], Tensor]:
        return _Means(self.architecture.encoder(shape))


class _Means(nn.Module):
    def __init__(self, network: nn.Module) -> None:
        super().__init__()
        self.network = network

    def forward(self, images: Tensor) -> Tensor:
        means: Tensor = self.network(images).chunk(2, dim=1)[0]
        return means


@ENCODERS.register
class PixelPca(Encoder):
    """The first principal components of the pixels."""

    name = "pixel_pca"
    label = "Pixel PCA"
    supervision = "none"
    place = 1020

    pca: int = Field(10, ge=1, le=MAX_LATENTS)

    def expected_width(self, shape: ImageShape) -> int:
        return math.prod(shape)

    def load(self, shape: ImageShape, seed: int) -> Callable[[Tensor], Tensor]:
        return nn.Flatten()


@ENCODERS.register
class TrueFactors(Encoder):
    """The dataset's own labels, with one latent for each factor."""

    name = "true_factors"
    label = "True factors"
    supervision = "labels"
    place = 1090

    def shown_images(self, data: ImageSet) -> ImageSet:
        if not data.factor_names:
            raise InputError("the dataset has no factors. Leave this encoder out with `exclude`.")
        return _FactorsAsImages(data)

    def load(self, shape: ImageShape, seed: int) -> Callable[[Tensor], Tensor]:
        return nn.Flatten()


class _FactorsAsImages(ImageSet):
    """Looked up by row, since two rows may show the same pixels, and one row different ones."""

    def __init__(self, data: ImageSet) -> None:
        self.shape, self.device = (1, 1, len(data.factor_names)), data.device
        self.factors = data.factors
        self.factor_names, self.factor_sizes = data.factor_names, data.factor_sizes
        self._values = torch.tensor(data.factors, dtype=torch.float32, device=data.device)

    def images(self, rows: Tensor, random: Streams) -> Tensor:
        return self._values[rows].view(*rows.shape, *self.shape)
