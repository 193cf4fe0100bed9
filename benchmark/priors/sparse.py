import math
from typing import Annotated

import torch
from pydantic import Field
from torch import Tensor

from disbench.benchmark.components import NoEffect
from disbench.benchmark.priors.base import LOG_TWO_PI, MATHIEU, PRIORS, Density, Prior
from disbench.benchmark.randomness import Streams

_EQUAL_SCALES = NoEffect("while scale is 1", lambda own: own.scale == 1)
_NEVER_OFF = NoEffect("while gamma is 0", lambda own: own.gamma == 0)


@PRIORS.register
class Sparse(Prior):
    """Independent latents, each (1 − γ)·Normal(0, 1) + γ·Normal(0, σ₀²)"""

    name = "sparse"
    citation = MATHIEU

    gamma: Annotated[float, _EQUAL_SCALES] = Field(0.9, ge=0, le=1)  # how often a latent is off
    scale: Annotated[float, _NEVER_OFF] = Field(0.05, gt=0, le=1)  # σ₀, a standard deviation

    def density(self, latent_dim: int) -> Density:
        return _SpikeAndSlab(self.gamma, self.scale, latent_dim)


class _SpikeAndSlab(Density):
    def __init__(self, gamma: float, scale: float, latent_dim: int) -> None:
        super().__init__()
        self.gamma, self.scale = gamma, scale
        self.latent_dim = latent_dim

    def log_density(self, latents: Tensor) -> Tensor:
        parts = [
            math.log(weight / scale) - ((latents / scale).square() + LOG_TWO_PI) / 2
            for weight, scale in ((1 - self.gamma, 1.0), (self.gamma, self.scale))
            if weight > 0
        ]
        return torch.stack(parts).logsumexp(0).sum(-1)

    def sample(self, count: int, random: Streams) -> Tensor:
        shape = (count, self.latent_dim)
        noise = random.normal("prior", shape)
        is_off = random.uniform("prior/off", shape) < self.gamma
        return torch.where(is_off, self.scale * noise, noise)
