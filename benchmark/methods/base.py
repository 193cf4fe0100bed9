"""What every method provides, and the model and the batch that its loss gets."""

from abc import abstractmethod
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import ClassVar, Literal

import torch
from torch import Tensor, nn

from disbench.benchmark.components import Component, Registry
from disbench.benchmark.datasets.base import ImageSet, ImageShape
from disbench.benchmark.networks.base import Architecture
from disbench.benchmark.posterior_noise import correlate, kl_offset
from disbench.benchmark.priors.base import Density, Prior
from disbench.benchmark.randomness import Streams

Build = Callable[[], nn.Module]


@dataclass(frozen=True)
class Batch:
    images: Tensor  # [B, C, H, W]
    step: Tensor  # scalar: updates made so far
    random: Streams
    dataset_size: int
    observed: Mapping[str, Tensor] = field(default_factory=dict)  # from Method.observe


@dataclass(frozen=True)
class Autoencoded:
    mean: Tensor  # [B, D]
    logvar: Tensor  # [B, D]
    sample: Tensor  # [B, D]
    reconstruction_loss: Tensor  # scalar: summed over pixels, averaged over the batch
    kl: Tensor  # scalar: averaged over the batch, and blind to correlated noise

    def losses(self, regularizer: Tensor, **more: Tensor) -> dict[str, Tensor]:
        """A method's result for the loss R + regularizer."""
        return {
            "loss": self.reconstruction_loss + regularizer,
            "reconstruction_loss": self.reconstruction_loss,
            "kl": self.kl,
            **more,
        }


class Model(nn.Module):
    """A Gaussian encoder, a decoder, a prior, and networks that only training needs."""

    discrete_latents: ClassVar[bool] = False  # whether `encode` gives each latent only a few values

    encoder: nn.Module
    decoder: nn.Module

    def __init__(
        self, networks: Mapping[str, nn.Module], prior: Density, architecture: Architecture
    ) -> None:
        super().__init__()
        for name, network in networks.items():
            self.add_module(name, network)
        self.prior = prior
        self.auxiliary = nn.ModuleDict()
        self.likelihood = architecture.decoder_likelihood()
        self.noise_correlation = architecture.noise_correlation

    def encode(self, images: Tensor) -> tuple[Tensor, Tensor | None]:
        """The posterior's mean and log variance, each [B, D]; or a code and None."""
        mean, logvar = self.encoder(images).chunk(2, dim=-1)
        return mean, logvar

    def decode(self, latents: Tensor) -> Tensor:
        """The expected images, [B, C, H, W]."""
        return self.likelihood.expectation(self.decoder(latents))

    def reconstruct(self, images: Tensor) -> Tensor:
        return self.decode(self.encode(images)[0])

    def generate(self, count: int, random: Streams) -> Tensor:
        return self.decode(self.prior.sample(count, random))

    def sample_posterior(
        self, mean: Tensor, logvar: Tensor, random: Streams, purpose: str = "posterior"
    ) -> Tensor:
        noise = random.normal(purpose, mean.shape)
        if self.noise_correlation:
            shared = random.normal(f"{purpose}/shared", (*mean.shape[:-1], 1))
            noise = correlate(noise, shared, self.noise_correlation)
        return mean + torch.exp(logvar / 2) * noise

    def reconstruction_loss(self, latents: Tensor, images: Tensor) -> Tensor:
        """−log p(x | z), summed over pixels and averaged over the batch."""
        return self.likelihood.total_loss(self.decoder, latents, images) / len(images)

    def autoencode(self, batch: Batch) -> Autoencoded:
        mean, logvar = self.encode(batch.images)
        if logvar is None:
            raise TypeError("autoencode needs a log variance from encode: use reconstruction_loss")
        sample = self.sample_posterior(mean, logvar, batch.random)
        reconstruction = self.reconstruction_loss(sample, batch.images)
        kl = self.prior.kl(mean, logvar, sample).mean()
        return Autoencoded(mean, logvar, sample, reconstruction, kl)

    def elbo_terms(self, images: Tensor, random: Streams) -> dict[str, Tensor]:
        """Each image's terms, [B]. A model without some of them leaves them out."""
        mean, logvar = self.encode(images)
        sample = mean if logvar is None else self.sample_posterior(mean, logvar, random)
        reconstruction = self.likelihood.loss(self.decoder(sample), images).flatten(1).sum(1)
        if logvar is None:
            return {"reconstruction_loss": reconstruction}
        diagonal = self.prior.kl(mean, logvar, sample)
        return {
            "reconstruction_loss": reconstruction,
            "kl": diagonal + kl_offset(self.noise_correlation, mean.shape[-1]),
            "kl_diagonal": diagonal,
        }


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

    # For reports. An older plug-in may use these names for something else, so they are read only
    # through studies/plugins/declarations.py.
    label: ClassVar[str]
    supervision: ClassVar[Literal["none", "pairs", "labels"]]  # what training knows of the factors
    place: ClassVar[int]  # of a shipped method in reports

    def check(self, architecture: Architecture, prior: Prior) -> None:
        """Raises an InputError if the method cannot use this architecture or prior.

        It is called for each setting while a study is planned.
        """

    def check_data(self, data: ImageSet) -> None:
        """Raises an InputError if the method cannot train on this data, at any strength.

        It is called once the data is prepared, before anything is queued.
        """

    def fewest_latents(self, data: ImageSet) -> int:
        """Asked of a shipped method, after `check_data`."""
        return 1

    def observe(self, data: ImageSet, rows: Tensor, random: Streams) -> dict[str, Tensor]:
        """Returns what `losses` needs beside the images of `rows`, to become `batch.observed`.

        It is called before each step for the whole stack, outside vmap. So `rows` is [runs, B], and
        the strength, every random draw and every result have that first axis too. Stay on
        `data.device`, and read no value on the host. Draw further rows with `data.draw`.
        """
        return {}

    def weight_decay(self) -> float:
        """Returns AdamW's λ for the weights of the encoder and the decoder, but not their biases.

        It may return the strength.
        """
        return 0.0

    def latent_grouping(self) -> int | None:
        """Returns how many adjacent latents the method treats as one group, if it groups them.

        `mig_groups` and the run's grouping coefficient follow it. It may not read the strength.
        """
        return None

    def grouping_coefficient(self, latent_dim: int) -> float | None:
        """Chen, Wang and Zou's: the size of a group, over the largest that leaves two groups."""
        size = declared_grouping(self)
        return size / max(group_sizes_for(latent_dim)) if size and latent_dim > 1 else None

    def networks(self, architecture: Architecture, shape: ImageShape) -> dict[str, Build]:
        """Returns a function that builds each network that "loss" trains, by the network's name.

        A finished run keeps these networks, as attributes of its model. It is called whenever a
        model is built: to plan, to train and to score.
        """
        output = architecture.decoder_likelihood().output_shape(shape)
        return {
            "encoder": lambda: architecture.encoder(shape),
            "decoder": lambda: architecture.decoder(output),
        }

    def auxiliary(self, architecture: Architecture, shape: ImageShape) -> dict[str, Auxiliary]:
        """Returns the networks that only training needs, such as a discriminator, by name.

        `losses` finds each in `model.auxiliary`, and trains it with the term "<name>_loss".
        """
        return {}

    def assemble(
        self, networks: Mapping[str, nn.Module], prior: Density, architecture: Architecture
    ) -> Model:
        """Puts the built networks and the prior together as a run's model.

        Return a subclass of Model if the method does not encode or decode as a VAE does.
        """
        return Model(networks, prior, architecture)

    @abstractmethod
    def losses(self, model: Model, batch: Batch) -> dict[str, Tensor]:
        """Returns one run's scalar terms by name. It is called at every step of training.

        "loss" trains the networks and the prior, and "<name>_loss" the auxiliary network <name>.
        Every term is kept as a training curve.
        """


def declared_grouping(method: Method) -> int | None:
    """Looked up on the class, since an older plug-in may have a setting of the hook's name."""
    hook = type(method).latent_grouping
    return hook(method) if callable(hook) else None


def group_sizes_for(latent_dim: int) -> list[int]:
    """The sizes that divide the latents into two or more equal groups."""
    return [size for size in range(1, latent_dim // 2 + 1) if latent_dim % size == 0]


METHODS: Registry[Method] = Registry("method", "disbench.benchmark.methods")
