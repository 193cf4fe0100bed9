import math
from typing import Any, Literal

import torch
from pydantic import Field, field_validator
from torch import Tensor

from disbench.benchmark.datasets.base import ImageSet
from disbench.benchmark.datasets.grid import WIDE, grid_of
from disbench.benchmark.errors import InputError
from disbench.benchmark.methods.base import METHODS, Autoencoded, Batch, Method, Model
from disbench.benchmark.networks.base import Architecture
from disbench.benchmark.priors.base import Prior
from disbench.benchmark.randomness import Streams


@METHODS.register
class AdaGvae(Method):
    """Weakly supervised: R + β·KL on pairs of images, averaging the latents they seem to share"""

    name = "ada_gvae"
    label = "Ada-GVAE (weak sup.)"
    supervision = "pairs"
    place = 120
    citation = (
        "Locatello et al. 2020, Weakly-Supervised Disentanglement Without Compromises "
        "(arXiv 2002.02886). Not unsupervised: its training pairs are chosen by the factor labels"
    )
    strength = "beta"

    beta: float = Field(4, ge=0)
    k: int | Literal["random"] = 1  # factors that a pair differs in; random is 1 to all but one
    # disentanglement_lib redraws one factor in half of the pairs and k in the others, and a
    # redrawn factor may keep its value.
    pairs: Literal["exact", "dlib"] = "exact"

    @field_validator("k", mode="before")
    @classmethod
    def _count_or_random(cls, k: Any) -> Any:
        if k != "random" and not (type(k) in (int, float) and k >= 1 and k % 1 == 0):
            raise ValueError("should be a whole number from 1, or random")
        return k

    def check(self, architecture: Architecture, prior: Prior) -> None:
        if architecture.latent_dim < 2:
            raise InputError(
                f"model.latent_dim is 1, but {self.name} shares some latents of a pair and not "
                "others. Give it 2 or more."
            )

    def check_data(self, data: ImageSet) -> None:
        factors = len(grid_of(data).sizes)
        if self.k != "random" and self.k >= factors:
            raise InputError(
                f"k is {self.k}, but a pair must share at least one of the {factors} factors. "
                f"Set k to at most {factors - 1}, or to random."
            )

    def observe(self, data: ImageSet, rows: Tensor, random: Streams) -> dict[str, Tensor]:
        grid, count = grid_of(data), rows.shape[-1]
        factors = len(grid.sizes)
        k = self.k if self.k != "random" else 1 + random.integers("pair/k", (count, 1), factors - 1)
        if self.pairs == "dlib":
            k = 1 + (k - 1) * random.integers("pair/one or k", (count, 1), 2)
        changed = random.permutations("pair/factors", count, factors) < k
        # Under a correlation, a forced move would show combinations that training hardly draws.
        values, must_move = grid.values(rows), self.pairs == "exact" and data.weights is None
        if grid.is_uniform:
            draws = random.integers("pair/values", (count, factors), WIDE)
            shifts = 1 + draws % (grid.sizes - 1) if must_move else draws % grid.sizes
            values = (values + changed * shifts) % grid.sizes
        else:
            uniform = random.uniform("pair/values", (count, factors))
            values = grid.redraw(values, changed, uniform, lambda _, by: by.abs() >= must_move)
        return {"partners": grid.partners(data, values, random)}

    def shared_posterior(self, mean: Tensor, logvar: Tensor) -> tuple[Tensor, Tensor]:
        """[2, B, D] → [B, D]"""
        return mean.mean(0), logvar.logsumexp(0) - math.log(2)

    def losses(self, model: Model, batch: Batch) -> dict[str, Tensor]:
        images = torch.cat([batch.images, batch.observed["partners"]])
        mean, logvar = model.encode(images)
        assert logvar is not None
        mean, logvar = mean.unflatten(0, (2, -1)), logvar.unflatten(0, (2, -1))  # [2, B, D]
        shared = _seem_shared(mean.detach(), logvar.detach())
        joint_mean, joint_logvar = self.shared_posterior(mean, logvar)
        mean = torch.where(shared, joint_mean, mean).flatten(0, 1)
        logvar = torch.where(shared, joint_logvar, logvar).flatten(0, 1)

        sample = model.sample_posterior(mean, logvar, batch.random)
        kl = model.prior.kl(mean, logvar, sample).mean()
        vae = Autoencoded(mean, logvar, sample, model.reconstruction_loss(sample, images), kl)
        return vae.losses(self.beta * kl, shared_latents=shared.float().sum(-1).mean())


def _seem_shared(mean: Tensor, logvar: Tensor) -> Tensor:
    """[B, D]: where KL(first image's posterior ‖ second's) is in the lower half of its range."""
    log_ratio = logvar[0] - logvar[1]
    twice_kl = log_ratio.expm1() - log_ratio + (mean[0] - mean[1]) ** 2 * torch.exp(-logvar[1])
    return twice_kl < (twice_kl.amin(-1, keepdim=True) + twice_kl.amax(-1, keepdim=True)) / 2
