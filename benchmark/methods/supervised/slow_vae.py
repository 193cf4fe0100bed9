import math

import torch
from pydantic import Field
from torch import Tensor

from disbench.benchmark.datasets.base import ImageSet
from disbench.benchmark.datasets.grid import grid_of
from disbench.benchmark.errors import InputError, unknown_name
from disbench.benchmark.methods.base import METHODS, Batch, Method, Model
from disbench.benchmark.networks.base import Architecture
from disbench.benchmark.priors.base import Prior
from disbench.benchmark.priors.normal import Normal
from disbench.benchmark.randomness import Streams

_PUBLISHED_CATEGORIES = "shape object category"


@METHODS.register
class SlowVae(Method):
    """Weakly supervised: 2R + β·KL + γ·KL to a Laplace prior on the change within a pair"""

    name = "slow_vae"
    label = "SlowVAE"
    supervision = "pairs"
    place = 190
    citation = (
        "Klindt et al. 2021, Towards Nonlinear Disentanglement in Natural Data with Temporal "
        "Sparse Coding (arXiv 2007.10930). Not unsupervised: its pairs are chosen by the labels"
    )
    strength = "gamma"
    min_batch_size = 2

    gamma: float = Field(10, ge=0)
    beta: float = Field(1, ge=0)
    prior_rate: float = Field(6, gt=0)
    data_rate: float = Field(1, gt=0, le=100)
    categorical: str = _PUBLISHED_CATEGORIES  # the factors that never move, with spaces between

    def check(self, architecture: Architecture, prior: Prior) -> None:
        if not isinstance(prior, Normal):
            raise InputError(
                f"slow_vae has a prior of its own, so it cannot use the prior {prior.name}. Leave "
                "the prior at normal, or exclude this pair."
            )

    def check_data(self, data: ImageSet) -> None:
        named = set(self.categorical.split())
        for name in sorted(named - {*data.factor_names, *_PUBLISHED_CATEGORIES.split()}):
            raise InputError(f"categorical: {unknown_name('factor', name, data.factor_names)}")
        if named.issuperset(grid_of(data).names):
            raise InputError("categorical names every factor, so none could move. Leave one out.")

    def observe(self, data: ImageSet, rows: Tensor, random: Streams) -> dict[str, Tensor]:
        """The batch size counts images, so only half of the rows get a partner."""
        grid = grid_of(data)
        values = grid.values(rows := rows[..., : rows.shape[-1] // 2])
        moves = [name not in self.categorical.split() for name in grid.names]
        movable = torch.stack([torch.full((), each, device=data.device) for each in moves])

        def laplace(factor: int, steps: Tensor) -> Tensor:
            return torch.exp(
                steps.abs().double() * (-self.data_rate / math.log(grid.shape[factor]))
            )

        def draws(purpose: str) -> Tensor:
            return random.uniform(purpose, values.shape[-2:])

        moved = grid.redraw(values, movable.expand_as(values), draws("pair/values"), laplace)
        # Where nothing has moved, one factor must.
        chosen = (draws("pair/factor") * movable).argmax(-1, keepdim=True)
        forced = chosen == torch.arange(len(moves), device=data.device)
        forced = forced & (moved == values).all(-1, keepdim=True)
        moved = grid.redraw(
            moved, forced, draws("pair/forced"), lambda f, steps: laplace(f, steps) * (steps != 0)
        )
        return {"partners": grid.partners(data, moved, random, like=rows)}

    def losses(self, model: Model, batch: Batch) -> dict[str, Tensor]:
        partners = batch.observed["partners"]
        images = torch.cat([batch.images[: len(partners)], partners])
        vae = model.autoencode(Batch(images, batch.step, batch.random, batch.dataset_size))
        slowness = laplace_divergence(vae.mean, vae.logvar, self.prior_rate)
        penalty = vae.reconstruction_loss + self.beta * vae.kl + self.gamma * slowness
        return vae.losses(penalty, slowness=slowness)


def laplace_divergence(mean: Tensor, logvar: Tensor, rate: float) -> Tensor:
    """Rows i and B/2 + i are a pair. The authors take two cross-entropies less one entropy."""
    first, second = mean.chunk(2)
    deviation = torch.exp(logvar / 2)
    z = torch.cat([first - second] * 2) / (deviation * math.sqrt(2))
    distance = deviation * math.sqrt(2) * (torch.exp(-z * z) / math.sqrt(math.pi) + z * z.erf())
    cross_entropy = math.log(2 / rate) + rate * distance
    entropy = (math.log(2 * math.pi * math.e) + logvar) / 2
    return (2 * cross_entropy - entropy).sum(-1).mean()
