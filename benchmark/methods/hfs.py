import torch
from pydantic import Field
from torch import Tensor

from disbench.benchmark.errors import InputError
from disbench.benchmark.kernels import supports
from disbench.benchmark.kernels.fusion import FusedLoss
from disbench.benchmark.methods.base import METHODS, Batch, Method, Model
from disbench.benchmark.networks.base import Architecture
from disbench.benchmark.priors.base import Prior
from disbench.benchmark.randomness import Streams


@METHODS.register
class Hfs(Method):
    """R + β·KL + γ·Σ how far two latents' joint support is from the product of their own"""

    name = "hfs"
    label = "HFS"
    supervision = "none"
    place = 170
    citation = (
        "Roth et al. 2023, Disentanglement of Correlated Factors via Hausdorff Factorized Support "
        "(arXiv 2210.07347)"
    )
    strength = "gamma"
    min_batch_size = 2

    gamma: float = Field(100, ge=0)
    beta: float = Field(1, ge=0)
    latent_pairs: int = Field(25, ge=1, le=10_000)  # drawn anew at each step

    def check(self, architecture: Architecture, prior: Prior) -> None:
        if architecture.latent_dim < 2:
            raise InputError(
                f"model.latent_dim is 1, but {self.name} compares latents. Give it 2 or more."
            )

    def losses(self, model: Model, batch: Batch) -> dict[str, Tensor]:
        vae = model.autoencode(batch)
        distance = support_distance(vae.mean, self.latent_pairs, batch.random)
        return vae.losses(self.beta * vae.kl + self.gamma * distance, support_distance=distance)


def support_distance(mean: Tensor, pairs: int, random: Streams) -> Tensor:
    latents = mean.shape[1]
    everything = torch.triu_indices(latents, latents, 1, device=mean.device)
    chosen = everything[:, random.permutations("latent pairs", 1, everything.shape[1])[0, :pairs]]
    return _fused_distance(*_picked(mean[None, None], chosen[..., None]))


def _hausdorff(first: Tensor, second: Tensor) -> Tensor:
    """Both are [pairs, B]. Σ over pairs of max over a, b of min over c of (xa − xc)² + (yb − yc)².

    The rows are found without a gradient, so none of the B³ distances is kept for it.
    """
    along, across = (
        (each[..., None] - each[:, None]).square().detach() for each in (first, second)
    )
    worst = (along[:, :, None] + across[:, None]).amin(-1).flatten(1).argmax(1)
    a, b = _picked(first, worst // first.shape[1]), _picked(second, worst % first.shape[1])
    distances: Tensor = (a[:, None] - first).square() + (b[:, None] - second).square()
    return distances.amin(1).sum()


_fused_distance = FusedLoss(_hausdorff, supports.distance, supports.fits)


def _picked(values: Tensor, indices: Tensor) -> Tensor:
    """From the last axis, by a mask: on a GPU a gather's gradient is summed in no fixed order."""
    chosen = indices[..., None] == torch.arange(values.shape[-1], device=values.device)
    return (values * chosen).sum(-1)
