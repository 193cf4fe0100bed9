from typing import Annotated

from pydantic import Field
from torch import Tensor

from disbench.benchmark.components import NoEffect
from disbench.benchmark.methods.base import METHODS, Batch, Method, Model

_NO_PENALTY = NoEffect("while gamma is 0", lambda own: own.gamma == 0)
_NO_CAPACITY = NoEffect("while gamma or c_max is 0", lambda own: 0 in (own.gamma, own.c_max))


@METHODS.register
class AnnealedVae(Method):
    """R + γ·|KL − c_max·min(1, t / anneal_steps)|"""

    name = "annealed_vae"
    label = "AnnealedVAE"
    supervision = "none"
    place = 60
    citation = "Burgess et al. 2018, Understanding disentangling in β-VAE (arXiv 1804.03599)"
    strength = "c_max"

    c_max: Annotated[float, _NO_PENALTY] = Field(25, ge=0)
    gamma: float = Field(1000, ge=0)
    anneal_steps: Annotated[int, _NO_CAPACITY] = Field(100_000, ge=1, le=10**9)

    def losses(self, model: Model, batch: Batch) -> dict[str, Tensor]:
        vae = model.autoencode(batch)
        capacity = self.c_max * (batch.step / self.anneal_steps).clamp(max=1)
        return vae.losses(self.gamma * (vae.kl - capacity).abs(), capacity=capacity)
