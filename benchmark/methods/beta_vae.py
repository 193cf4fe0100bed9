from pydantic import Field
from torch import Tensor

from disbench.benchmark.methods.base import METHODS, Batch, Method, Model


@METHODS.register
class BetaVae(Method):
    """R + β·KL"""

    name = "beta_vae"
    label = "β-VAE"
    supervision = "none"
    place = 10
    citation = "Higgins et al. 2017, β-VAE (ICLR)"
    strength = "beta"

    beta: float = Field(4, ge=0)

    def losses(self, model: Model, batch: Batch) -> dict[str, Tensor]:
        vae = model.autoencode(batch)
        return vae.losses(self.beta * vae.kl)
