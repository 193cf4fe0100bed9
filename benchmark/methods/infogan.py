import math
from collections.abc import Mapping
from typing import Annotated, Literal

import torch
from pydantic import Field
from torch import Tensor, nn
from torch.nn import functional

from disbench.benchmark.components import NoEffect
from disbench.benchmark.datasets.base import ImageShape
from disbench.benchmark.errors import InputError
from disbench.benchmark.methods.base import METHODS, Auxiliary, Batch, Build, Method, Model
from disbench.benchmark.networks.base import Architecture
from disbench.benchmark.networks.identity import Identity
from disbench.benchmark.posterior_noise import kl_offset
from disbench.benchmark.priors.base import LOG_TWO_PI, Density, Prior
from disbench.benchmark.priors.normal import Normal
from disbench.benchmark.randomness import Streams

_ONE_CATEGORY = NoEffect("while categories is 1", lambda own: own.categories == 1)


@METHODS.register
class InfoGan(Method):
    """A GAN whose generator must let a network Q recover its codes from the image"""

    name = "infogan"
    label = "InfoGAN"
    supervision = "none"
    place = 110
    citation = "Chen et al. 2016, InfoGAN (arXiv 1606.03657)"
    strength = "info_weight"

    # Positive, since nothing else trains Q, which gives the representation.
    info_weight: float = Field(0.1, gt=0)  # on the continuous codes
    category_weight: Annotated[float, _ONE_CATEGORY] = Field(1.0, ge=0)
    categories: int = Field(10, ge=1, le=1024)
    noise_dim: int = Field(62, ge=0, le=1024)
    codes: Literal["normal", "uniform"] = "normal"  # uniform is on (−1, 1)
    discriminator_learning_rate: float = Field(2e-4, gt=0)

    def check(self, architecture: Architecture, prior: Prior) -> None:
        if not isinstance(prior, Normal):
            raise InputError(
                f"infogan cannot use the {prior.name} prior: its setting codes says how the "
                "continuous codes are drawn. Give it the normal prior."
            )
        if isinstance(architecture, Identity):
            raise InputError(
                "infogan cannot use the identity architecture, whose encoder learns nothing. "
                "Use mlp."
            )
        if architecture.likelihood == "laplace" or architecture.likelihood_scale != 1:
            raise InputError(
                f"infogan cannot use the {architecture.likelihood} likelihood with "
                f"likelihood_scale {architecture.likelihood_scale}: a GAN has no likelihood. Leave "
                "the scale out, and set model.likelihood to bernoulli for images in [0, 1] or to "
                "gaussian for unbounded values."
            )

    def networks(self, architecture: Architecture, shape: ImageShape) -> dict[str, Build]:
        codes = architecture.latent_dim
        # An encoder gives two outputs per latent.
        q = _resized(architecture, codes + math.ceil(self.categories / 2))
        generator = _resized(architecture, codes + self.categories + self.noise_dim)
        return {"encoder": lambda: q.encoder(shape), "decoder": lambda: generator.decoder(shape)}

    def auxiliary(self, architecture: Architecture, shape: ImageShape) -> dict[str, Auxiliary]:
        def build() -> nn.Module:
            return _resized(architecture, 1).encoder(shape)

        return {"discriminator": Auxiliary(build, self.discriminator_learning_rate, (0.5, 0.999))}

    def assemble(
        self, networks: Mapping[str, nn.Module], prior: Density, architecture: Architecture
    ) -> Model:
        codes = prior if self.codes == "normal" else _Uniform(architecture.latent_dim)
        return InfoGanModel(networks, codes, architecture, self)

    def losses(self, model: Model, batch: Batch) -> dict[str, Tensor]:
        assert isinstance(model, InfoGanModel)
        codes, one_hot, noise = model.draw_inputs(len(batch.images), batch.random)
        generated = model.render(codes, one_hot, noise)

        # The discriminator's first output is the logit of "real".
        discriminator = model.auxiliary["discriminator"]
        real, fake = discriminator(batch.images)[:, 0], discriminator(generated)[:, 0]
        discriminator_loss = (functional.softplus(-real) + functional.softplus(fake)).mean()
        generator_loss = functional.softplus(-fake).mean()

        mean, logvar, logits = model.recognise(generated)
        code_loss = -_log_density(codes, mean, logvar, model.noise_correlation).mean()
        category_loss = -(logits.log_softmax(-1) * one_hot).sum(-1).mean()
        penalty = self.info_weight * code_loss + self.category_weight * category_loss
        return {
            "loss": generator_loss + penalty,
            "generator_loss": generator_loss,
            "discriminator_loss": discriminator_loss,
            "information_loss": code_loss + category_loss,
            "category_loss": category_loss,
        }


class InfoGanModel(Model):
    """The encoder is Q, the decoder the generator, and the latents are the continuous codes."""

    def __init__(
        self,
        networks: Mapping[str, nn.Module],
        prior: Density,
        architecture: Architecture,
        method: InfoGan,
    ) -> None:
        super().__init__(networks, prior, architecture)
        self.latent_dim = architecture.latent_dim
        self.categories = method.categories
        self.noise_dim = method.noise_dim

    def recognise(self, images: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """Q's mean and log variance, each [B, D], and its logits, [B, categories]."""
        output, gaussian = self.encoder(images), 2 * self.latent_dim
        mean, logvar = output[:, :gaussian].chunk(2, dim=-1)
        return mean, logvar, output[:, gaussian : gaussian + self.categories]

    def encode(self, images: Tensor) -> tuple[Tensor, Tensor]:
        return self.recognise(images)[:2]

    def draw_inputs(self, count: int, random: Streams) -> tuple[Tensor, Tensor, Tensor]:
        """Continuous codes [count, D], categories [count, categories], noise [count, noise_dim]."""
        codes = self.prior.sample(count, random)
        category = random.integers("category", (count, 1), self.categories)
        one_hot = category == torch.arange(self.categories, device=codes.device)
        return codes, one_hot.float(), random.normal("noise", (count, self.noise_dim))

    def render(self, codes: Tensor, one_hot: Tensor, noise: Tensor) -> Tensor:
        return super().decode(torch.cat([codes, one_hot, noise], dim=-1))

    def reconstruct(self, images: Tensor) -> Tensor:
        mean, _, logits = self.recognise(images)
        return self.decode(mean, logits.argmax(-1))

    def decode(self, latents: Tensor, category: int | Tensor = 0) -> Tensor:
        """All images share one fixed draw of the noise."""
        one_hot = torch.eye(self.categories, device=latents.device)[category]
        noise = Streams.of(0, latents.device).normal("traversal", (self.noise_dim,))
        return self.render(latents, *(each.expand(len(latents), -1) for each in (one_hot, noise)))

    def generate(self, count: int, random: Streams) -> Tensor:
        return self.render(*self.draw_inputs(count, random))

    def elbo_terms(self, images: Tensor, random: Streams) -> dict[str, Tensor]:
        return {}


class _Uniform(Density):
    def __init__(self, latent_dim: int) -> None:
        super().__init__()
        self.latent_dim = latent_dim

    def log_density(self, latents: Tensor) -> Tensor:
        return ((latents.abs() < 1) / 2).log().sum(-1)

    def sample(self, count: int, random: Streams) -> Tensor:
        return 2 * random.uniform("codes", (count, self.latent_dim)) - 1


def _resized(architecture: Architecture, latent_dim: int) -> Architecture:
    return architecture.model_copy(update={"latent_dim": latent_dim})


def _log_density(codes: Tensor, mean: Tensor, logvar: Tensor, correlation: float) -> Tensor:
    """log Normal(codes; μ, diag(σ)·Σ·diag(σ)) with Σ = (1 − ρ)·I + ρ·11ᵀ, [B].

    Σ has the eigenvalue 1 + (D − 1)·ρ along 1, and 1 − ρ across it.
    """
    size = codes.shape[-1]
    error = (codes - mean) * torch.exp(-logvar / 2)
    along = error.mean(-1, keepdim=True)
    squares = along**2 / (1 + (size - 1) * correlation) + (error - along) ** 2 / (1 - correlation)
    return kl_offset(correlation, size) - (squares + logvar + LOG_TWO_PI).sum(-1) / 2
