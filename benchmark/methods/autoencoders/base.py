"""What the deterministic autoencoders share."""

from collections.abc import Mapping

from torch import Tensor, nn

from disbench.benchmark.errors import InputError
from disbench.benchmark.methods.base import Batch, Method, Model
from disbench.benchmark.networks.base import Architecture
from disbench.benchmark.priors.base import Density, Prior
from disbench.benchmark.priors.normal import Normal


class CodeModel(Model):
    def continuous(self, images: Tensor) -> Tensor:
        """[B, D]. The encoder's outputs for the log variances go unused."""
        return super().encode(images)[0]

    def encode(self, images: Tensor) -> tuple[Tensor, None]:
        return self.continuous(images), None


class Autoencoder(Method):
    supervision = "none"

    def check(self, architecture: Architecture, prior: Prior) -> None:
        if not isinstance(prior, Normal):
            raise InputError(
                f"{self.name} cannot use the {prior.name} prior: its loss has no prior in it. "
                "Leave the prior at normal, or exclude this pair."
            )
        if architecture.noise_correlation:
            raise InputError(
                f"model.noise_correlation is {architecture.noise_correlation:g}, but {self.name} "
                "adds no noise to its latents. Set it to 0, or exclude this pair."
            )

    def assemble(
        self, networks: Mapping[str, nn.Module], prior: Density, architecture: Architecture
    ) -> Model:
        return CodeModel(networks, prior, architecture)


def penalised(
    model: Model, batch: Batch, code: Tensor, penalty: Tensor | float, **terms: Tensor
) -> dict[str, Tensor]:
    """A method's result. Hsu et al.'s weights are for a loss that is a mean over pixels."""
    reconstruction = model.reconstruction_loss(code, batch.images)
    loss = reconstruction / batch.images.shape[1:].numel() + penalty
    return {"loss": loss, "reconstruction_loss": reconstruction, **terms}


def straight_through(continuous: Tensor, nearest: Tensor) -> Tensor:
    """`nearest` to the last bit, so that equal codes tie, with the gradient of `continuous`.

    An output that is not finite gives NaN, and so cannot hide behind a rounded value.
    """
    return nearest.detach() + (continuous - continuous.detach())
