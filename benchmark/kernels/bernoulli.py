"""The Bernoulli pixel loss and its gradient in one pass, alone or with the layer before it."""

import numpy as np
import torch
from numpy import float32 as f32
from numpy import uint64 as u64  # an index that cannot count from the end
from torch import Tensor

from disbench.benchmark.kernels.exponentials import EXPONENTIALS, exp, log1p
from disbench.benchmark.kernels.fusion import loop
from disbench.benchmark.kernels.tiles import (
    LANES,
    TILES,
    Array,
    add_scaled,
    load,
    load_tile,
    multiply,
    store,
    store_tile,
    use_whole_registers,
)

_MAX_WIDTH = 64  # beyond it the products outweigh the logits, and MKL is faster at them
_BLOCK_PIXELS = 512  # so that their logits stay in the cache


def _bernoulli(logits: Array, targets: Array, errors: Array) -> f32:
    """Returns the summed loss of a row of pixels, and writes its gradient."""
    use_whole_registers()
    loss = f32(0)
    for pixel in range(len(logits)):
        x, target = logits[pixel], targets[pixel]
        small, is_positive = exp(-abs(x)), x > 0
        loss += x * ((f32(1) if is_positive else f32(0)) - target)
        loss += log1p(small)
        errors[pixel] = (f32(1) if is_positive else small) / (f32(1) + small) - target
    return loss


def fits(logits: Tensor, targets: Tensor) -> bool:
    return logits.ndim == 2 and logits.shape == targets.shape


def loss(logits: Tensor, targets: Tensor) -> list[Tensor]:
    """Both are [runs, B, pixels]."""
    losses, errors = logits.new_empty(logits.shape[:2]), torch.empty_like(logits)
    _bernoulli_by_image(logits, targets, losses, errors)
    return [losses.sum(1), errors]


@loop(_bernoulli, *EXPONENTIALS)
def _bernoulli_by_image(logits: Array, targets: Array, losses: Array, errors: Array) -> None:
    for image in np.ndindex(losses.shape):
        losses[image] = _bernoulli(logits[image], targets[image], errors[image])


def dense_fits(hidden: Tensor, weight: Tensor, bias: Tensor, targets: Tensor) -> bool:
    count, (width, pixels) = len(hidden), weight.shape
    return (
        (hidden.shape, bias.shape, targets.shape) == ((count, width), (pixels,), (count, pixels))
        and not (count % 4 or width % 4 or pixels % LANES)
        and width <= _MAX_WIDTH
        and pixels >= _BLOCK_PIXELS
        and torch.get_num_threads() == 1
    )


def dense_loss(hidden: Tensor, weight: Tensor, bias: Tensor, targets: Tensor) -> list[Tensor]:
    """For the logits hidden·weight + bias, which never exist as a whole."""
    runs, count, width = hidden.shape
    losses, of_hidden = (
        hidden.new_empty(runs),
        hidden.new_zeros(runs, count, width + -width % LANES),
    )
    of_weight, of_bias = torch.empty_like(weight), torch.zeros_like(bias)
    _dense_bernoulli(hidden, weight, bias, targets, losses, of_hidden, of_weight, of_bias)
    return [losses, of_hidden[..., :width].contiguous(), of_weight, of_bias]


@loop(_bernoulli, *EXPONENTIALS, *TILES)
def _dense_bernoulli(
    hidden: Array,
    weight: Array,
    bias: Array,
    targets: Array,
    losses: Array,
    of_hidden: Array,
    of_weight: Array,
    of_bias: Array,
) -> None:
    """A block of pixels at a time: its logits, their loss, and then all three gradients."""
    (runs, count, width), pixels, padded = hidden.shape, bias.shape[1], of_hidden.shape[2]
    pitch = _BLOCK_PIXELS + 16  # rows a power of two apart would crowd each other out of the cache
    logits, errors = np.empty((count, pitch), f32), np.empty((count, pitch), f32)
    columns, transposed = np.empty((width, pitch), f32), np.zeros((pitch, padded), f32)
    zeros, flat_errors = np.zeros(LANES, f32), errors.ravel()
    for run in range(runs):
        inputs, total = hidden[run].ravel(), 0.0
        for first in range(0, pixels, _BLOCK_PIXELS):
            size, start = min(_BLOCK_PIXELS, pixels - first), run * pixels + first
            for unit in range(width):
                for pixel in range(0, size, LANES):
                    source = (run * width + unit) * pixels + first + pixel
                    store(columns, unit * pitch + pixel, load(weight, source))
            for unit in range(0, width, 4):
                for pixel in range(size):
                    for offset in range(4):
                        transposed[pixel, u64(unit + offset)] = columns[u64(unit + offset), pixel]

            for pixel in range(0, size, LANES):
                for image in range(0, count, 4):
                    tile, at = load_tile(bias, start + pixel, 0), (image * width, width, 1)
                    tile = multiply(tile, inputs, at, columns, (pixel, pitch), width)
                    store_tile(logits, image * pitch + pixel, pitch, tile)
            for image in range(count):
                wanted = targets[run, image, first : first + size]
                total += float(_bernoulli(logits[image, :size], wanted, errors[image]))
                for pixel in range(0, size, LANES):
                    error = load(errors, image * pitch + pixel)
                    store(
                        of_bias,
                        start + pixel,
                        add_scaled(load(of_bias, start + pixel), f32(1), error),
                    )

            for unit in range(0, width, 4):
                for pixel in range(0, size, LANES):
                    tile, at = load_tile(zeros, 0, 0), (unit, 1, width)
                    tile = multiply(tile, inputs, at, errors, (pixel, pitch), count)
                    store_tile(
                        of_weight, (run * width + unit) * pixels + first + pixel, pixels, tile
                    )
            for unit in range(0, padded, LANES):
                for image in range(0, count, 4):
                    place, at = (run * count + image) * padded + unit, (image * pitch, pitch, 1)
                    tile = load_tile(of_hidden, place, padded)
                    tile = multiply(tile, flat_errors, at, transposed, (unit, padded), size)
                    store_tile(of_hidden, place, padded, tile)
        losses[run] = total
