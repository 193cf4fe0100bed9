import math
from typing import Literal
from weakref import WeakKeyDictionary

import numpy as np
import torch
from numpy.typing import NDArray
from pydantic import Field
from torch import Tensor, nn

from disbench.benchmark.datasets.base import ImageSet, ImageShape
from disbench.benchmark.errors import InputError
from disbench.benchmark.priors.base import LOG_TWO_PI, MATHIEU, PRIORS, Density, Prior
from disbench.benchmark.randomness import Streams, stable_hash

SAMPLE_SIZE = 2048
_BATCH_SIZE = 256
_BLOCK = 2048  # columns held in float64 at a time
_ROUNDING = 1e-10  # of the largest variance
_known: WeakKeyDictionary[ImageSet, dict[bool, NDArray[np.float64]]] = WeakKeyDictionary()


@PRIORS.register
class Anisotropic(Prior):
    """A normal with variances D·softmax(ℓ), from PCA or learned"""

    name = "anisotropic"
    citation = MATHIEU

    start: Literal["pca", "isotropic"] = "pca"
    learned: bool = False
    centred: bool = True  # whether PCA subtracts the mean image
    skip: int = Field(0, ge=0)  # leading principal components left out

    def check(self, latent_dim: int, shape: ImageShape) -> None:
        if self.start == "isotropic" and (self.skip or not self.centred):
            raise InputError(
                "priors.anisotropic: centred and skip are settings of start: pca, but start is "
                "isotropic. Remove them, or tie them to start."
            )
        if self.start == "pca" and self.skip + latent_dim >= SAMPLE_SIZE:
            raise InputError(
                f"priors.anisotropic.skip is {self.skip}, but PCA sees {SAMPLE_SIZE} images: with "
                f"{latent_dim} latents, choose at most {SAMPLE_SIZE - 1 - latent_dim}."
            )
        if self.start == "pca" and self.skip + latent_dim > math.prod(shape):
            raise InputError(
                f"priors.anisotropic needs {self.skip + latent_dim} principal components, but an "
                f"image has only {math.prod(shape)} values. Lower skip or model.latent_dim."
            )

    def density(self, latent_dim: int) -> Density:
        return _DiagonalNormal(self, latent_dim)


class _DiagonalNormal(Density):
    logits: Tensor  # ℓ, [D]

    def __init__(self, settings: Anisotropic, latent_dim: int) -> None:
        super().__init__()
        self.settings = settings
        self.latent_dim = latent_dim
        logits = torch.zeros(latent_dim)
        self.logits = nn.Parameter(logits) if settings.learned else nn.Buffer(logits)

    def adapt_to(self, data: ImageSet) -> None:
        if self.settings.start != "pca" or data.device.type == "meta":  # which has no pixels
            return
        variances = principal_variances(data, self.settings.centred)
        first, last = self.settings.skip, self.settings.skip + self.latent_dim
        if len(variances) < last:
            raise InputError(
                f"priors.anisotropic needs principal components {first + 1} to {last}, but the "
                f"images have only {len(variances)}. Lower skip or model.latent_dim, or set "
                "start to isotropic."
            )
        chosen = variances[first:last]
        self.logits.detach().copy_(torch.from_numpy(np.log(chosen / chosen.mean())))

    def _logvar(self) -> Tensor:
        """The variances average 1, so that the prior's shape does not rescale β."""
        return self.logits.log_softmax(-1) + math.log(self.latent_dim)

    def log_density(self, latents: Tensor) -> Tensor:
        logvar = self._logvar()
        return -(latents * latents * torch.exp(-logvar) + logvar + LOG_TWO_PI).sum(-1) / 2

    def sample(self, count: int, random: Streams) -> Tensor:
        return torch.exp(self._logvar() / 2) * random.normal("prior", (count, self.latent_dim))

    def kl(self, mean: Tensor, logvar: Tensor, sample: Tensor) -> Tensor:
        own = self._logvar()
        log_ratio = logvar - own
        return (mean * mean * torch.exp(-own) + log_ratio.exp() - log_ratio - 1).sum(-1) / 2


def principal_variances(data: ImageSet, centred: bool) -> NDArray[np.float64]:
    """Of one fixed sample of the images: largest first, and as many as the sample's rank."""
    known = _known.setdefault(data, {})
    if centred not in known:
        known[centred] = _spectrum(_sample(data), centred)
    return known[centred]


def _sample(data: ImageSet) -> NDArray[np.float32]:
    """[images, pixels]: all of a small dataset, unless its images are redrawn."""
    random = Streams.of(stable_hash("principal components"), data.device)
    if data.deterministic and data.weights is None and len(data) <= SAMPLE_SIZE:
        rows = torch.arange(len(data), device=data.device)
    else:
        rows = data.draw(random, "rows", (SAMPLE_SIZE,))
    batches = enumerate(rows.split(_BATCH_SIZE))
    images = [data.images(batch, random.after(step)).flatten(1).cpu() for step, batch in batches]
    return torch.cat(images).numpy()


def _spectrum(images: NDArray[np.float32], centred: bool) -> NDArray[np.float64]:
    """XXᵀ and XᵀX have the same non-zero eigenvalues, so the smaller is used."""
    count, pixels = images.shape
    mean = images.mean(0, dtype=np.float64) if centred else np.zeros(pixels)
    if pixels <= count:
        deviations = images - mean
        products = deviations.T @ deviations
    else:
        products = np.zeros((count, count))
        for start in range(0, pixels, _BLOCK):
            deviations = images[:, start : start + _BLOCK] - mean[start : start + _BLOCK]
            products += deviations @ deviations.T
    variances = np.linalg.eigvalsh(products)[::-1] / count
    return np.asarray(variances[variances > _ROUNDING * variances[0]], dtype=np.float64)
