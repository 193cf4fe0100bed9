"""The minibatch estimators' mixtures of posteriors, without their [D, B, B] intermediates."""

import numpy as np
from numpy import float32 as f32
from torch import Tensor

from disbench.benchmark.kernels.exponentials import EXPONENTIALS, exp
from disbench.benchmark.kernels.fusion import loop
from disbench.benchmark.kernels.tiles import Array, use_whole_registers


def fits(sample: Tensor, *others: Tensor) -> bool:
    return all(each.shape == sample.shape for each in others[:-1])


def log_mixtures(
    sample: Tensor, mean: Tensor, curvature: Tensor, peak: Tensor, log_weights: Tensor, size: int
) -> list[Tensor]:
    """Four of [runs, D, B], and [runs, i, j]."""
    if sample.shape[1] % size:
        raise ValueError(f"groups of {size} do not divide {sample.shape[1]} latents")
    values, gradients = sample.new_empty(len(sample)), sample.new_zeros(4, *sample.shape)
    _log_mixtures(sample, mean, curvature, peak, log_weights.mT, size, values, gradients)
    return [values, *gradients]


@loop(*EXPONENTIALS)
def _log_mixtures(
    sample: Array,
    mean: Array,
    curvature: Array,
    peak: Array,
    log_weights: Array,
    size: int,
    values: Array,
    gradients: Array,
) -> None:
    """shares[j, i] is component j's part of the mixture at z_i, for one group of latents.

    i comes last, so that the maximum and the sum over j are taken element by element.
    """
    use_whole_registers()
    runs, latents, count = sample.shape
    shares = np.empty((count, count), f32)
    largest, sums = np.empty(count, f32), np.empty(count, f32)
    for run in range(runs):
        total = 0.0
        for first in range(0, latents, size):
            group = range(first, first + size)
            for i in range(count):
                largest[i], sums[i] = -np.inf, 0
            for j in range(count):
                for i in range(count):
                    shares[j, i] = log_weights[run, j, i]
                for d in group:
                    centre, bend, height = mean[run, d, j], curvature[run, d, j], peak[run, d, j]
                    for i in range(count):
                        distance = sample[run, d, i] - centre
                        shares[j, i] += distance * distance * bend + height
                for i in range(count):
                    largest[i] = shares[j, i] if shares[j, i] > largest[i] else largest[i]
            for j in range(count):
                for i in range(count):
                    shares[j, i] = exp(shares[j, i] - largest[i])
                    sums[i] += shares[j, i]
            for i in range(count):
                total += float(largest[i]) + float(np.log(sums[i]))
                sums[i] = f32(1) / (sums[i] * f32(count))

            for d in group:
                for j in range(count):
                    centre, bend = mean[run, d, j], f32(2) * curvature[run, d, j]
                    mass = first_moment = second_moment = f32(0)
                    for i in range(count):
                        share, distance = sums[i] * shares[j, i], sample[run, d, i] - centre
                        gradients[0, run, d, i] += share * distance * bend
                        mass += share
                        first_moment += share * distance
                        second_moment += share * distance * distance
                    gradients[1, run, d, j] = -first_moment * bend
                    gradients[2, run, d, j] = second_moment
                    gradients[3, run, d, j] = mass
        values[run] = total / count
