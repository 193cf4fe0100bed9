from pydantic import Field
from torch import Tensor

from disbench.benchmark.methods.base import METHODS
from disbench.benchmark.methods.model import Autoencoded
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
