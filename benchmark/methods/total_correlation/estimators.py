"""Total correlation of the aggregate posterior, estimated from one batch of posteriors.

Each minibatch estimator takes q(z_i) ≈ Σ_j w_ij·q(z_i | x_j), for all latents together and for each
group of them, and differs from the others only in the weights w. The density ratio comes from a
discriminator that tells samples from shuffled ones.
"""

import math
from collections.abc import Sequence
from typing import Literal, cast

import torch
from torch import Tensor, nn

from disbench.benchmark.kernels import mixtures
from disbench.benchmark.kernels.fusion import FusedLoss
from disbench.benchmark.networks.layers import Dense, hidden_layers
from disbench.benchmark.priors.base import LOG_TWO_PI

MinibatchEstimator = Literal["mws", "mss0", "mss1"]
_SLOPE = 0.2
_CLIP = 1e-6  # as in disentanglement_lib: a saturated probability gives no gradient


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


def discriminator(widths: Sequence[int]) -> nn.Module:
    layers = hidden_layers(widths, lambda: nn.LeakyReLU(_SLOPE))
    return _Discriminator(*layers, Dense(widths[-1], 2))


class _Discriminator(nn.Sequential):
    """Two losses depend on each row's log ratio r: one trains the encoder, one these weights.

    Their backward passes through the layers differ only by a factor for each row. So the slopes
    of r are worked out once, here, and each loss gets a linear stand-in that has those slopes.
    """

    def forward(self, latents: Tensor) -> tuple[Tensor, Tensor]:
        """r = logit₀ − logit₁, [rows]: with a gradient for the latents, then for the weights."""
        modules = list(self)
        dense, activations = modules[::2], modules[1::2]
        outputs = [dense[0](latents.detach())]
        for layer, activation in zip(dense[1:], activations, strict=True):
            outputs.append(layer(activation(outputs[-1].detach())))
        logits = outputs[-1].detach()

        signs = 1 - 2 * torch.arange(2, dtype=logits.dtype, device=logits.device)
        slope, by_weights = signs.expand_as(logits), []  # ∂r/∂output, from the last layer back
        for layer, output in zip(reversed(dense), reversed(outputs), strict=True):
            if layer is not dense[-1]:
                slope = torch.ops.aten.leaky_relu_backward(slope, output.detach(), _SLOPE, False)
            by_weights.append((slope * output).sum(-1))
            slope = slope @ cast(Tensor, layer.weight).detach().T

        ratio = logits[:, 0].to(latents.dtype) - logits[:, 1].to(latents.dtype)
        by_latents, of_weights = (slope * latents).sum(-1), torch.stack(by_weights).sum(0)
        for_encoder = ratio + (by_latents - by_latents.detach())
        return for_encoder, ratio + (of_weights - of_weights.detach())


def density_ratio(network: nn.Module, sample: Tensor, orders: Tensor) -> tuple[Tensor, Tensor]:
    """The estimate and the discriminator's loss. `orders` is [groups, B]."""
    # Each group of the same batch is shuffled on its own: a draw from Π_g q(z_g).
    groups = sample.detach().unflatten(1, (len(orders), -1))
    independent = groups.gather(0, orders.T[:, :, None].expand(groups.shape)).flatten(1)
    for_encoder, for_weights = network(torch.cat([sample, independent]))
    joint, shuffled = for_weights.chunk(2)
    likelihood = _log_probability(joint).mean() + _log_probability(-shuffled).mean()
    return for_encoder[: len(sample)].mean(), -likelihood / 2


def _log_probability(log_ratio: Tensor) -> Tensor:
    """The log of the clipped two-class softmax."""
    return log_ratio.sigmoid().clamp(_CLIP, 1 - _CLIP).log()
