"""What every method provides."""

from abc import abstractmethod
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import ClassVar

from torch import Tensor, nn

from disbench.benchmark.components import Component, Registry
from disbench.benchmark.datasets.base import ImageSet, ImageShape
from disbench.benchmark.methods.model import Batch, Model
from disbench.benchmark.networks.base import Architecture
from disbench.benchmark.priors.base import Density, Prior
from disbench.benchmark.randomness import Streams

Build = Callable[[], nn.Module]


@dataclass(frozen=True)
class Auxiliary:
    """A network that only training needs, with its own Adam settings."""

    build: Build
    learning_rate: float
    betas: tuple[float, float]


class Method(Component):
    """An objective, written for one run. The engine applies it to a whole stack with vmap.

    Within `losses` the setting named by `strength` is therefore a scalar tensor, and Python
    may not branch on it, nor on any other tensor.
    """

    strength: ClassVar[str]
    min_batch_size: ClassVar[int] = 1

    def check(self, architecture: Architecture, prior: Prior) -> None:
        """Raise an InputError if the method cannot use them."""

    def check_data(self, data: ImageSet) -> None:
        """Raise an InputError if the method cannot train on it, at any strength."""

    def observe(self, data: ImageSet, rows: Tensor, random: Streams) -> dict[str, Tensor]:
        """What `losses` needs beside the images of `rows`, as `batch.observed`.

        This runs outside vmap: `rows` is [runs, B], and the strength, every random draw and every
        result have that leading axis too. Stay on `data.device`, and read nothing on the host.
        """
        return {}

    def weight_decay(self) -> float:
        """AdamW's λ for the encoder and the decoder, their biases apart. It may be the strength."""
        return 0.0

    def grouping_coefficient(self, latent_dim: int) -> float | None:
        """For methods that penalise the dependence between groups of latents."""
        return None

    def networks(self, architecture: Architecture, shape: ImageShape) -> dict[str, Build]:
        """The networks that "loss" trains and a finished run keeps, as attributes of its model."""
        output = architecture.decoder_likelihood().output_shape(shape)
        return {
            "encoder": lambda: architecture.encoder(shape),
            "decoder": lambda: architecture.decoder(output),
        }

    def auxiliary(self, architecture: Architecture, shape: ImageShape) -> dict[str, Auxiliary]:
        return {}

    def assemble(
        self, networks: Mapping[str, nn.Module], prior: Density, architecture: Architecture
    ) -> Model:
        """Return a subclass of Model where encoding or decoding is not a VAE's."""
        return Model(networks, prior, architecture)

    @abstractmethod
    def losses(self, model: Model, batch: Batch) -> dict[str, Tensor]:
        """Scalars, all kept as training curves.

        "loss" trains the networks and the prior, and "<name>_loss" the auxiliary network <name>.
        """


METHODS: Registry[Method] = Registry("method", "disbench.benchmark.methods")
