import math
from typing import Annotated, Literal

import torch
from pydantic import Field
from torch import Tensor

from disbench.benchmark.components import NoEffect
from disbench.benchmark.errors import InputError
from disbench.benchmark.methods.base import METHODS, Autoencoded, Batch, Method, Model
from disbench.benchmark.networks.base import Architecture
from disbench.benchmark.priors.base import LOG_TWO_PI, MATHIEU, Prior
from disbench.benchmark.priors.student_t import StudentT

_KERNEL_SCALES = (0.1, 0.2, 0.5, 1, 2, 5)  # as in the metric `mmd`
_NO_DIVERGENCE = NoEffect("on the model while alpha is 0", lambda own: own.alpha == 0)


@METHODS.register
class AlphaBetaVae(Method):
    """R + β·KL + α·Div, with Div between the aggregate posterior and the prior"""

    name = "alpha_beta_vae"
    label = "(α, β)-VAE"
    supervision = "none"
    place = 100
    citation = MATHIEU
    strength = "alpha"
    min_batch_size = 2

    # The authors add α·Div once per image to a loss summed over the batch: the same α as here.
    alpha: float = Field(1, ge=0)
    beta: float = Field(1, ge=0)
    divergence: Annotated[Literal["inclusive_kl", "mmd"], _NO_DIVERGENCE] = "inclusive_kl"
    # MMD summed over latents, as in the authors' code, or one joint kernel
    per_latent: Annotated[bool, _NO_DIVERGENCE] = True

    def check(self, architecture: Architecture, prior: Prior) -> None:
        if self.divergence == "mmd":
            return
        if not self.per_latent:
            raise InputError(
                "methods.alpha_beta_vae: per_latent is a setting of divergence: mmd, but "
                "divergence is inclusive_kl. Remove it, or tie the two."
            )
        if isinstance(prior, StudentT) and prior.degrees <= 2:
            raise InputError(
                f"alpha_beta_vae cannot use the prior student_t with degrees {prior.degrees:g}: "
                "its variance is not finite, so neither is the inclusive KL. Choose degrees "
                "above 2, or set divergence to mmd."
            )

    def losses(self, model: Model, batch: Batch) -> dict[str, Tensor]:
        vae = model.autoencode(batch)
        draws = model.prior.sample(len(vae.sample), batch.random)
        if self.divergence == "mmd":
            divergence = _squared_mmd(vae.sample, draws, self.per_latent)
        else:
            divergence = (model.prior.log_density(draws) - _log_aggregate(vae, draws)).mean()
        return vae.losses(self.beta * vae.kl + self.alpha * divergence, divergence=divergence)


def _log_aggregate(vae: Autoencoded, latents: Tensor) -> Tensor:
    """log q(z), [B], with q the equal mixture of the batch's diagonal posteriors."""
    distances = (_squared_differences(latents, vae.mean) * torch.exp(-vae.logvar.T[:, None])).sum(0)
    log_densities = -(distances + (vae.logvar + LOG_TWO_PI).sum(-1)) / 2
    return log_densities.logsumexp(-1) - math.log(len(vae.mean))


def _squared_mmd(first: Tensor, second: Tensor, per_latent: bool) -> Tensor:
    """Unbiased, under the kernel Σ_s C/(C + ‖x − y‖²), with C = 2s × the latents that it sees."""
    count, latent_dim = first.shape
    widths = [2 * scale * (1 if per_latent else latent_dim) for scale in _KERNEL_SCALES]

    def kernel(left: Tensor, right: Tensor) -> Tensor:
        """[B, B], summed over the latents."""
        distances = _squared_differences(left, right)
        distances = distances if per_latent else distances.sum(0, keepdim=True)
        terms = [width * (width + distances).reciprocal().sum(0) for width in widths]
        return torch.stack(terms).sum(0)

    distinct = 1 - torch.eye(count, device=first.device)
    within = (kernel(first, first) + kernel(second, second)) * distinct * (count / (count - 1))
    return (within - 2 * kernel(first, second)).mean()


def _squared_differences(left: Tensor, right: Tensor) -> Tensor:
    """[d, i, j] = (left_id − right_jd)²; j comes last, where sums are fastest."""
    return (left.T.contiguous()[:, :, None] - right.T.contiguous()[:, None]).square()
