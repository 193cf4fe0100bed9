from typing import Annotated

from pydantic import Field
from torch import Tensor

from disbench.benchmark.components import Neutral
from disbench.benchmark.methods.base import METHODS, Autoencoded
from disbench.benchmark.methods.total_correlation.base import TcEstimator, TcMethod


@METHODS.register
class BetaTcVae(TcMethod):
    """R + KL + (β − 1)·TC, with TC estimated within the batch"""

    name = "beta_tc_vae"
    label = "β-TCVAE"
    supervision = "none"
    place = 30
    citation = "Chen et al. 2018, Isolating Sources of Disentanglement in VAEs (arXiv 1802.04942)"
    strength = "beta"

    tc_estimator: Annotated[TcEstimator, Neutral("mws")] = "mws"
    beta: float = Field(6, ge=0)

    def latent_grouping(self) -> int:
        return 1

    def penalty(self, vae: Autoencoded, tc: Tensor, between_groups: Tensor) -> Tensor:
        return (self.beta - 1) * tc
