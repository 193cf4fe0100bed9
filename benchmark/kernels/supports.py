"""The Hausdorff distance from the product of two latents' supports to their joint support."""

import torch
from torch import Tensor

from disbench.benchmark.kernels.fusion import loop
from disbench.benchmark.kernels.tiles import Array


def fits(first: Tensor, second: Tensor) -> bool:
    return first.ndim == 2 and first.shape == second.shape and first.numel() > 0


def distance(first: Tensor, second: Tensor) -> list[Tensor]:
    """Both are [runs, pairs, B]. Gives the sums over pairs, and their gradients."""
    outputs = [first.new_zeros(len(first)), torch.zeros_like(first), torch.zeros_like(second)]
    _distance(first, second, *outputs)
    return outputs


@loop()
def _distance(xs: Array, ys: Array, sums: Array, x_gradients: Array, y_gradients: Array) -> None:
    """A point is dropped once some row is nearer to it than the largest distance so far."""
    runs, pairs, rows = xs.shape
    for run in range(runs):
        for pair in range(pairs):
            x, y = xs[run, pair], ys[run, pair]
            largest, far_a, far_b, far_c, nearest = -1.0, 0, 0, 0, 0
            for a in range(rows):
                for b in range(rows):
                    least = (x[a] - x[nearest]) ** 2 + (y[b] - y[nearest]) ** 2
                    for c in range(rows):
                        if least <= largest:
                            break
                        gap = (x[a] - x[c]) ** 2 + (y[b] - y[c]) ** 2
                        if gap < least:
                            least, nearest = gap, c
                    if least > largest:
                        largest, far_a, far_b, far_c = least, a, b, nearest
            along, across = x[far_a] - x[far_c], y[far_b] - y[far_c]
            sums[run] += along**2 + across**2
            x_gradients[run, pair, far_a] += 2 * along
            x_gradients[run, pair, far_c] -= 2 * along
            y_gradients[run, pair, far_b] += 2 * across
            y_gradients[run, pair, far_c] -= 2 * across
