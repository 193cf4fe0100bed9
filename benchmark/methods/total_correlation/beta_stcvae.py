from typing import Annotated

from pydantic import Field
from torch import Tensor

from disbench.benchmark.components import NoEffect
from disbench.benchmark.methods.base import METHODS, Autoencoded
from disbench.benchmark.methods.total_correlation.base import GroupedTcMethod


@METHODS.register
class BetaStcVae(GroupedTcMethod):
    """R + KL − TC + β·TC_joint, TC_joint the dependence between groups of latents"""

    name = "beta_stcvae"
    label = "β-STCVAE"
    supervision = "none"
    place = 80
    citation = (
        "Chen, Wang and Zou 2022, Break The Spell Of Total Correlation In betaTCVAE "
        "(arXiv 2210.08794)"
    )
    strength = "beta"

    beta: float = Field(6, ge=0)

    def penalty(self, vae: Autoencoded, tc: Tensor, between_groups: Tensor) -> Tensor:
        # In this order groups of one give β-TCVAE's value exactly.
        return (self.beta - 1) * between_groups - (tc - between_groups)


@METHODS.register
class HfVae(GroupedTcMethod):
    """As beta_stcvae, plus γ·(TC − TC_joint), the dependence within the groups"""

    name = "hfvae"
    label = "HFVAE"
    supervision = "none"
    place = 90
    citation = "Esmaeili et al. 2019, Structured Disentangled Representations (arXiv 1804.02086)"
    strength = "beta"

    beta: float = Field(6, ge=0)
    gamma: Annotated[float, NoEffect("while group_size is 1", lambda own: own.group_size == 1)] = (
        Field(1, ge=0)
    )

    def penalty(self, vae: Autoencoded, tc: Tensor, between_groups: Tensor) -> Tensor:
        return (self.beta - 1) * between_groups + (self.gamma - 1) * (tc - between_groups)
