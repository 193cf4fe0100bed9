"""Total correlation of the aggregate posterior, estimated from one batch of posteriors.

Each estimator takes q(z_i) ≈ Σ_j w_ij·q(z_i | x_j), for all latents together and for each group
of them, and differs from the others only in the weights w.
"""

import math
from collections.abc import Sequence
from typing import Literal

import torch
from torch import Tensor

from disbench.benchmark.kernels import mixtures
from disbench.benchmark.kernels.fusion import FusedLoss
from disbench.benchmark.priors.base import LOG_TWO_PI

MinibatchEstimator = Literal["mws", "mss0", "mss1"]


def minibatch_tc(
    estimator: MinibatchEstimator,
    sample: Tensor,
    mean: Tensor,
    logvar: Tensor,
    dataset_size: int,
    group_size: int = 1,
) -> Tensor:
    """The dependence between adjacent groups of latents, with every constant. Inputs are [B, D]."""
    (tc,) = minibatch_penalties(estimator, sample, mean, logvar, dataset_size, [group_size])
    if estimator != "mws":
        return tc
    batch_size, latent_dim = sample.shape
    return tc + (latent_dim // group_size - 1) * math.log(batch_size * dataset_size)


def minibatch_penalties(
    estimator: MinibatchEstimator,
    sample: Tensor,
    mean: Tensor,
    logvar: Tensor,
    dataset_size: int,
    group_sizes: Sequence[int],
) -> list[Tensor]:
    """`minibatch_tc` for each group size, but without MWS's constant (groups − 1)·log(BN)."""
    sample, mean, logvar = (each.T.contiguous() for each in (sample, mean, logvar))  # [D, B]
    curvature, peak = -(-logvar).exp() / 2, -(logvar + LOG_TWO_PI) / 2
    inputs = (sample, mean, curvature, peak, _log_weights(estimator, sample.T, dataset_size))
    joint = _fused_mixtures(*inputs, options=[len(sample)])
    return [joint - _fused_mixtures(*inputs, options=[size]) for size in group_sizes]


def _log_mixtures(
    sample: Tensor, mean: Tensor, curvature: Tensor, peak: Tensor, log_weights: Tensor, size: int
) -> Tensor:
    """The mean over i of Σ_groups log Σ_j w_ij·q(z_i | x_j), each for one group of latents."""
    # log_density[d, i, j] = log Normal(z_id; μ_jd, σ²_jd); j comes last, where sums are fastest.
    distance = sample[:, :, None] - mean[:, None]
    log_density = distance * distance * curvature[:, None] + peak[:, None]
    grouped = log_density if size == 1 else log_density.unflatten(0, (-1, size)).sum(1)
    return (grouped + log_weights).logsumexp(-1).sum(0).mean()


_fused_mixtures = FusedLoss(_log_mixtures, mixtures.log_mixtures, mixtures.fits)


def _log_weights(estimator: MinibatchEstimator, sample: Tensor, dataset_size: int) -> Tensor:
    """log w, [i, j]. Stratified: 1/N for one posterior, (N − M)/(NM) for another, else 1/M."""
    size, others = len(sample), len(sample) - 1  # B and M
    if estimator == "mws" or not others:
        return torch.zeros(size, size, dtype=sample.dtype, device=sample.device)
    population = max(dataset_size, size)  # a smaller N would leave a weight at or below zero
    own = -math.log(population)
    remainder = math.log((population - others) / (population * others))
    log_weights = torch.full(
        (size, size), -math.log(others), dtype=sample.dtype, device=sample.device
    )
    if estimator == "mss0":  # Chen et al.'s code fills columns where it means diagonals
        log_weights[:, 0].fill_(own)  # an assignment may copy its number from the host
        log_weights[:, 1].fill_(remainder)
        log_weights[-2, 0].fill_(remainder)
    else:
        log_weights.diagonal().fill_(own)
        log_weights.diagonal(1).fill_(remainder)
        log_weights[-1, 0].fill_(remainder)
    return log_weights
