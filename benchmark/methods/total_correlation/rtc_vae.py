import torch
from pydantic import Field
from torch import Tensor

from disbench.benchmark.methods.base import METHODS, Autoencoded
from disbench.benchmark.methods.total_correlation.base import TcEstimator, TcMethod


@METHODS.register
class RtcVae(TcMethod):
    """R + KL + β·TC + η·Σ_d mean σ_d², with η = max(10, β) unless it is given"""

    name = "rtc_vae"
    label = "RTC-VAE"
    supervision = "none"
    place = 70
    citation = (
        "Cheng et al. 2020, Revisiting Factorizing Aggregated Posterior in Learning "
        "Disentangled Representations (arXiv 2009.05739)"
    )
    strength = "beta"

    tc_estimator: TcEstimator = "density_ratio"
    beta: float = Field(10, ge=0)
    eta: float | None = Field(None, ge=0)

    def penalty(self, vae: Autoencoded, tc: Tensor, between_groups: Tensor) -> Tensor:
        eta = torch.as_tensor(self.beta).clamp(min=10) if self.eta is None else self.eta
        return self.beta * tc + eta * vae.logvar.exp().mean(0).sum()
