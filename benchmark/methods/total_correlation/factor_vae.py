from typing import Annotated

from pydantic import Field
from torch import Tensor

from disbench.benchmark.components import Neutral
from disbench.benchmark.methods.base import METHODS, Autoencoded
from disbench.benchmark.methods.total_correlation.base import TcEstimator, TcMethod


@METHODS.register
class FactorVae(TcMethod):
    """R + KL + γ·TC, with TC estimated by a discriminator"""

    name = "factor_vae"
    label = "FactorVAE"
    supervision = "none"
    place = 20
    citation = "Kim and Mnih 2018, Disentangling by Factorising (arXiv 1802.05983)"
    strength = "gamma"

    tc_estimator: Annotated[TcEstimator, Neutral("density_ratio")] = "density_ratio"
    gamma: float = Field(30, ge=0)

    def penalty(self, vae: Autoencoded, tc: Tensor, between_groups: Tensor) -> Tensor:
        return self.gamma * tc
