import math
from collections.abc import Callable, Mapping
from functools import partial

import torch
from pydantic import Field
from torch import Tensor, nn

from disbench.benchmark.errors import InputError
from disbench.benchmark.methods.autoencoders.base import (
    Autoencoder,
    CodeModel,
    penalised,
    straight_through,
)
from disbench.benchmark.methods.base import METHODS, Batch, Model
from disbench.benchmark.networks.base import Architecture, has_smooth_decoder
from disbench.benchmark.priors.base import Density, Prior
from disbench.benchmark.randomness import Streams

_STEP = 0.1  # of the second differences, in deviations of a latent
_DIRECTIONS = 2  # of each kind


@METHODS.register
class Tripod(Autoencoder):
    """R per pixel + λklm·multi-information + λnhp·Hessian penalty, on a fixed grid of codes"""

    name = "tripod"
    label = "Tripod"
    place = 160
    citation = (
        "Hsu et al. 2024, Tripod: Three Complementary Inductive Biases for Disentangled "
        "Representation Learning (arXiv 2404.10282)"
    )
    strength = "klm_weight"
    min_batch_size = 2

    klm_weight: float = Field(1e-4, ge=0)
    nhp_weight: float = Field(1e-2, ge=0)  # with both at 0, it is the plain FSQ autoencoder
    levels: int = Field(12, ge=2, le=1024)

    def check(self, architecture: Architecture, prior: Prior) -> None:
        super().check(architecture, prior)
        if self.nhp_weight and not has_smooth_decoder(architecture):
            raise InputError(
                "tripod penalises second derivatives of the decoder's hidden layers, but this "
                f"{architecture.name} decoder offers no smooth ones. Use the architecture tripod, "
                "or mlp with `activation: normed_gelu`, or set nhp_weight to 0."
            )

    def assemble(
        self, networks: Mapping[str, nn.Module], prior: Density, architecture: Architecture
    ) -> Model:
        return GridModel(networks, prior, architecture, self.levels)

    def losses(self, model: Model, batch: Batch) -> dict[str, Tensor]:
        assert isinstance(model, GridModel)
        bounded = model.continuous(batch.images).tanh()
        code = straight_through(bounded, model.nearest(bounded))
        # The 1e-30 keeps the gradient of a constant latent finite.
        scale = (bounded.var(0, correction=0) + 1e-30).sqrt() + 1e-6
        terms = {"multi_information": multi_information(code, scale)}
        penalty = self.klm_weight * terms["multi_information"]
        if self.nhp_weight:
            hidden = partial(model.architecture.smooth_activations, model.decoder)
            terms["hessian_penalty"] = hessian_penalty(hidden, code, scale, batch.random)
            penalty = penalty + self.nhp_weight * terms["hessian_penalty"]
        return penalised(model, batch, code, penalty, **terms)


def multi_information(code: Tensor, scale: Tensor) -> Tensor:
    """Of Gaussian kernel densities. As in the authors' code, only the joint one is narrowed."""
    rows, latents = code.shape
    silverman: float = (4 / ((latents + 2) * rows)) ** (1 / (latents + 4))
    energies = -0.5 * ((code[:, None] - code) / scale).square()  # [B, B, D]
    joint: Tensor = (energies.sum(-1) / silverman**2).logsumexp(1) - latents * math.log(silverman)
    # The kernels' other constants cancel.
    return (joint - energies.logsumexp(1).sum(-1)).mean() + (latents - 1) * math.log(rows)


def hessian_penalty(
    activations: Callable[[Tensor], list[Tensor]],
    code: Tensor,
    scale: Tensor,
    random: Streams,
    directions: int = _DIRECTIONS,
) -> Tensor:
    """Over signs, vᵀHv varies by H's off-diagonal entries alone; over normal v, by all of them."""
    normal = random.normal("hessian", (2, directions, *code.shape))
    steps = _STEP * scale * torch.stack([normal[0].sign(), normal[1]])
    points = torch.cat([code, (code + steps).flatten(0, 2), (code - steps).flatten(0, 2)])
    ratios = []
    for each in activations(points):
        centre, moved = each.flatten(1).split([len(code), len(points) - len(code)])
        ahead, behind = moved.unflatten(0, (2, 2, directions, len(code)))
        second = (ahead - 2 * centre + behind) / _STEP**2  # [kinds, directions, B, units]
        mixed, everything = (second - second.mean(1, keepdim=True)).square().mean((1, 3))
        ratios.append(mixed / (everything + 1e-10))
    return torch.stack(ratios).sum(0).mean()


class GridModel(CodeModel):
    """Finite scalar quantisation: each latent has `levels` even steps from −1 to 1."""

    discrete_latents = True

    def __init__(
        self,
        networks: Mapping[str, nn.Module],
        prior: Density,
        architecture: Architecture,
        levels: int,
    ) -> None:
        super().__init__(networks, prior, architecture)
        self.architecture, self.levels = architecture, levels

    def nearest(self, bounded: Tensor) -> Tensor:
        return ((self.levels - 1) * (bounded + 1) / 2).round() * (2 / (self.levels - 1)) - 1

    def encode(self, images: Tensor) -> tuple[Tensor, None]:
        return self.nearest(self.continuous(images).tanh()), None

    def decode(self, latents: Tensor) -> Tensor:
        return super().decode(self.nearest(latents.clamp(-1, 1)))

    def generate(self, count: int, random: Streams) -> Tensor:
        levels = random.integers("prior", (count, self.architecture.latent_dim), self.levels)
        return self.decode(2 * levels / (self.levels - 1) - 1)
