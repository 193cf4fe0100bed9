import math
from typing import Any, Literal
from weakref import WeakKeyDictionary

import numpy as np
import torch
from pydantic import Field, field_validator
from torch import Tensor

from disbench.benchmark.datasets.base import ImageSet
from disbench.benchmark.errors import InputError
from disbench.benchmark.methods.base import METHODS, Autoencoded, Batch, Method, Model
from disbench.benchmark.networks.base import Architecture
from disbench.benchmark.priors.base import Prior
from disbench.benchmark.randomness import Streams, stable_hash

_WIDE = 2**62  # a draw below this, modulo a small number, is uniform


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
                "model.latent_dim is 1, but ada_gvae shares some latents of a pair and not "
                "others. Give it 2 or more."
            )

    def check_data(self, data: ImageSet) -> None:
        factors = len(_grid(data).sizes)
        if self.k != "random" and self.k >= factors:
            raise InputError(
                f"k is {self.k}, but a pair must share at least one of the {factors} factors. "
                f"Set k to at most {factors - 1}, or to random."
            )

    def observe(self, data: ImageSet, rows: Tensor, random: Streams) -> dict[str, Tensor]:
        grid, count = _grid(data), rows.shape[-1]
        factors = len(grid.sizes)
        k = self.k if self.k != "random" else 1 + random.integers("pair/k", (count, 1), factors - 1)
        draws = random.integers("pair/values", (count, factors), _WIDE)
        if self.pairs == "exact":
            shifts = 1 + draws % (grid.sizes - 1)
        else:
            shifts = draws % grid.sizes
            k = 1 + (k - 1) * random.integers("pair/one or k", (count, 1), 2)
        changed = random.permutations("pair/factors", count, factors) < k
        values = (grid.values(rows) + changed * shifts) % grid.sizes
        partners = grid.rows(values, random.integers("pair/row", (count,), _WIDE))
        # Other streams, or a redrawn colour or background would be the same in both images.
        return {"partners": data.images(partners, Streams(random.key + stable_hash("partners")))}

    def losses(self, model: Model, batch: Batch) -> dict[str, Tensor]:
        images = torch.cat([batch.images, batch.observed["partners"]])
        mean, logvar = model.encode(images)
        assert logvar is not None
        mean, logvar = mean.unflatten(0, (2, -1)), logvar.unflatten(0, (2, -1))  # [2, B, D]
        shared = _seem_shared(mean.detach(), logvar.detach())
        mean = torch.where(shared, mean.mean(0), mean).flatten(0, 1)
        logvar = torch.where(shared, logvar.logsumexp(0) - math.log(2), logvar).flatten(0, 1)

        sample = model.sample_posterior(mean, logvar, batch.random)
        kl = model.prior.kl(mean, logvar, sample).mean()
        vae = Autoencoded(mean, logvar, sample, model.reconstruction_loss(sample, images), kl)
        return vae.losses(self.beta * kl, shared_latents=shared.float().sum(-1).mean())


def _seem_shared(mean: Tensor, logvar: Tensor) -> Tensor:
    """[B, D]: where KL(first image's posterior ‖ second's) is in the lower half of its range."""
    log_ratio = logvar[0] - logvar[1]
    twice_kl = log_ratio.expm1() - log_ratio + (mean[0] - mean[1]) ** 2 * torch.exp(-logvar[1])
    return twice_kl < (twice_kl.amin(-1, keepdim=True) + twice_kl.amax(-1, keepdim=True)) / 2


class _Grid:
    """Finds rows by their factors. A cell of the grid has several if a factor has no labels."""

    def __init__(self, data: ImageSet) -> None:
        ranked = [np.unique(column, return_inverse=True) for column in data.factors.T]
        ranked = [(values, ranks) for values, ranks in ranked if len(values) > 1]
        sizes = [len(values) for values, _ in ranked]
        if len(sizes) < 2:
            raise InputError(
                "pairs of images are chosen by their labels, which takes at least 2 factors, but "
                f"the data has {len(sizes)}. Use a labelled dataset, or an unsupervised method."
            )
        incomplete = InputError(
            f"pairs need an image for each of the {'×'.join(map(str, sizes))} combinations of "
            f"factor values, but the {len(data):,} images lack some. Use a complete grid, or an "
            "unsupervised method."
        )
        if math.prod(sizes) > len(data):
            raise incomplete
        cells = np.ravel_multi_index(tuple(ranks for _, ranks in ranked), sizes)
        counts = np.bincount(cells, minlength=math.prod(sizes))
        if not counts.all():
            raise incomplete

        strides = [math.prod(sizes[index + 1 :]) for index in range(len(sizes))]
        self.sizes = torch.tensor(sizes, device=data.device)
        self._strides = torch.tensor(strides, device=data.device)
        self._cells = torch.tensor(cells, device=data.device)
        self._counts = torch.tensor(counts, device=data.device)
        self._starts = torch.tensor(counts.cumsum() - counts, device=data.device)
        self._rows_by_cell = torch.tensor(cells.argsort(kind="stable"), device=data.device)

    def values(self, rows: Tensor) -> Tensor:
        """[...] → [..., factors]"""
        return self._cells[rows][..., None] // self._strides % self.sizes

    def rows(self, values: Tensor, draws: Tensor) -> Tensor:
        """[..., factors] → [...]. `draws` choose among the rows of a cell."""
        cells = (values * self._strides).sum(-1)
        return self._rows_by_cell[self._starts[cells] + draws % self._counts[cells]]


_grids: WeakKeyDictionary[ImageSet, _Grid] = WeakKeyDictionary()


def _grid(data: ImageSet) -> _Grid:
    if data not in _grids:
        _grids[data] = _Grid(data)
    return _grids[data]
