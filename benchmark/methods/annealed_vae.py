from pydantic import Field
from torch import Tensor

from disbench.benchmark.methods.base import METHODS, Batch, Method, Model


@METHODS.register
class AnnealedVae(Method):
    """R + γ·|KL − c_max·min(1, t / anneal_steps)|"""

    name = "annealed_vae"
    label = "AnnealedVAE"
    supervision = "none"
    place = 60
    citation = "Burgess et al. 2018, Understanding disentangling in β-VAE (arXiv 1804.03599)"
    strength = "c_max"

    c_max: float = Field(25, ge=0)
    gamma: float = Field(1000, ge=0)
    anneal_steps: int = Field(100_000, ge=1, le=10**9)

    def losses(self, model: Model, batch: Batch) -> dict[str, Tensor]:
        vae = model.autoencode(batch)
        capacity = self.c_max * (batch.step / self.anneal_steps).clamp(max=1)
        return vae.losses(self.gamma * (vae.kl - capacity).abs())
