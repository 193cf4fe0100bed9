"""4×4 convolutions of stride 2 and padding 1, between a fine grid and a coarse one.

oneDNN is near the processor's peak from fine features to coarse ones. It has half that speed on
the way back, and a quarter where the fine side is an image, so those have loops of their own.
Weights are [coarse channels, fine channels, 4, 4], for either direction.

In the loops, features are [B, H, W, C], with C a multiple of LANES, and images are [B, C, H, W].
A coarse line holds a multiple of four pixels. No index is checked.
"""

from typing import Any, cast

import numpy as np
import torch
from numpy import uint64 as u64  # an index that cannot count from the end, so that loops vectorise
from torch import Tensor
from torch.nn import functional
from torch.nn.grad import conv2d_weight

from disbench.benchmark.kernels.fusion import kernels_apply, loop, operator
from disbench.benchmark.kernels.tiles import LANES, TILES, Array, load_tile, multiply, store_tile

_PIXELS_PER_PASS = 256  # over one slice of the weights, which meanwhile stays in the first cache

IMAGE_CHANNELS = 3
_PATCHED_PIXELS = 2048  # at a time, so that their patches stay in the cache


def fits(inputs: Tensor, weight: Tensor, is_halving: bool) -> bool:
    """The loops have one thread, and check no index."""
    coarse, fine = weight.shape[:2]
    channels, shrink = (fine, 2) if is_halving else (coarse, 1)
    return (
        inputs.ndim == 4
        and inputs.numel() > 0
        and inputs.shape[1] == channels
        and not (inputs.shape[2] % shrink or inputs.shape[3] % (4 * shrink))
        and not (coarse if fine <= IMAGE_CHANNELS else fine) % LANES
        and torch.get_num_threads() == 1
        and weight.requires_grad  # a trained model keeps PyTorch's operations, which export
        and kernels_apply([inputs, weight])
    )


class Strided(torch.autograd.Function):
    """The convolution, its bias and, if asked, the ReLU that follows."""

    @staticmethod
    def forward(
        ctx: Any, inputs: Tensor, weight: Tensor, bias: Tensor | None, is_halving: bool, relu: bool
    ) -> Tensor:
        if is_halving and inputs.shape[1] > IMAGE_CHANNELS:
            output = functional.conv2d(inputs, weight, bias, stride=2, padding=1)
            output = output.relu_() if relu else output
        else:
            bias = weight.new_zeros(weight.shape[not is_halving]) if bias is None else bias
            output = (_halved_images if is_halving else _doubled)(inputs, weight, bias, relu)
        ctx.is_halving = is_halving
        ctx.save_for_backward(inputs, weight, output if relu else None)
        return output

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor | None, ...]:
        (inputs, weight, output), needed = ctx.saved_tensors, ctx.needs_input_grad
        of_inputs = of_weight = of_bias = None
        if output is not None and not torch.is_grad_enabled():
            gradient, of_bias = _masked_and_summed(gradient, output)
        else:
            gradient = gradient if output is None else gradient * (output > 0)
            of_bias = gradient.sum((0, 2, 3)) if needed[2] else None  # faster than oneDNN's
        if needed[0]:
            of_inputs = Strided.apply(gradient, weight, None, not ctx.is_halving, False)
        if needed[1]:
            fine, coarse = (inputs, gradient) if ctx.is_halving else (gradient, inputs)
            of_weight = _weight_gradient(fine, coarse, weight)
        return of_inputs, of_weight, of_bias if needed[2] else None, None, None


def _weight_gradient(fine: Tensor, coarse: Tensor, weight: Tensor) -> Tensor:
    if fine.shape[1] <= IMAGE_CHANNELS and not torch.is_grad_enabled():
        return _correlated_images(fine, coarse)
    return cast(Tensor, conv2d_weight(fine, weight.shape, coarse, stride=2, padding=1))


@operator
def _doubled(coarse: Tensor, weight: Tensor, bias: Tensor, relu: bool) -> Tensor:
    (count, inputs, height, width), channels = coarse.shape, len(bias)
    shape, pixels = (count, channels, 2 * height, 2 * width), coarse.movedim(1, 3)
    if channels <= IMAGE_CHANNELS:
        images, matrix = coarse.new_empty(shape), weight.flatten(1).T.contiguous()
        step = -(-_PATCHED_PIXELS // (height * width))
        for block, outputs in zip(pixels.split(step), images.split(step), strict=True):
            patches = (matrix @ block.reshape(-1, inputs).T).view(channels, 4, 4, -1, height, width)
            add_patches(patches, bias, outputs)
        return images.relu_() if relu else images
    # Even columns take a patch's columns 3 and 1, from left to right, and odd ones 2 and 0.
    taps = weight.flip(3).unflatten(3, (2, 2)).unflatten(1, (-1, LANES))
    taps = taps.permute(5, 1, 3, 4, 0, 2)  # [odd, block, row, left or right, inputs, lanes]
    fine = torch.empty(shape, dtype=coarse.dtype, memory_format=torch.channels_last)
    padded = functional.pad(pixels, (0, 0, 1, 1))
    double_features(padded, taps, bias, relu, fine.movedim(1, 3))
    return fine


@operator
def _halved_images(images: Tensor, weight: Tensor, bias: Tensor, relu: bool) -> Tensor:
    count, _, height, width = images.shape
    shape = (count, len(weight), height // 2, width // 2)
    coarse = torch.empty(shape, dtype=images.dtype, memory_format=torch.channels_last)
    padded = functional.pad(images, (1, 1, 1, 1))
    halve_images(padded, weight.movedim(0, 3), bias, relu, coarse.movedim(1, 3))
    return coarse


@operator
def _correlated_images(images: Tensor, coarse: Tensor) -> Tensor:
    sums = images.new_zeros(*images.shape[:2], 4, 4, coarse.shape[1])
    padded = functional.pad(images, (1, 1, 1, 1))
    correlate_images(padded, coarse.movedim(1, 3), sums)
    return sums.sum(0).movedim(3, 0)


@operator
def _masked_and_summed(gradient: Tensor, output: Tensor) -> tuple[Tensor, Tensor]:
    masked = torch.empty(output.shape, dtype=output.dtype, memory_format=torch.channels_last)
    _, channels, _, width = output.shape
    lines = (
        each.movedim(1, 3).reshape(-1, width * channels) for each in (gradient, output, masked)
    )
    mask_and_sum(*lines, sums := output.new_zeros(width * channels))
    return masked, sums.view(width, channels).sum(0)


def _sources(y: int, height: int) -> tuple[int, int]:
    """The range of coarse lines i that reach fine line y, each with row y + 1 − 2i of its patch."""
    return max(0, (y - 1) // 2), min(height, (y + 3) // 2)


@loop(*TILES, _sources)
def double_features(coarse: Array, taps: Array, bias: Array, relu: int, fine: Array) -> None:
    """`coarse` has a pixel of padding at each end of a line.

    taps[x mod 2, block of LANES channels, row of the patch] is a matrix, [2·inputs, LANES], for
    the two coarse pixels of a line that reach column x.
    """
    (count, height, padded, inputs), channels = coarse.shape, len(bias)
    left, blocks, width = coarse.ravel(), channels // LANES, padded - 2
    together = -(-_PIXELS_PER_PASS // (height * width))
    for first_image in range(0, count, together):
        for part in range(4 * blocks):
            odd_line, odd_column, block = part % 2, part // 2 % 2, part // 4
            for image in range(first_image, min(count, first_image + together)):
                for y in range(odd_line, 2 * height, 2):
                    for j in range(0, width, 4):
                        tile = load_tile(bias, block * LANES, 0)
                        for i in range(*_sources(y, height)):
                            start = ((image * height + i) * padded + j + odd_column) * inputs
                            matrix = (odd_column * blocks + block) * 4 + y + 1 - 2 * i
                            to = (matrix * 2 * inputs * LANES, LANES)
                            tile = multiply(tile, left, (start, inputs, 1), taps, to, 2 * inputs)
                        pixel = (image * 2 * height + y) * 2 * width + 2 * j + odd_column
                        store_tile(fine, pixel * channels + block * LANES, 2 * channels, tile, relu)


@loop(*TILES)
def halve_images(images: Array, taps: Array, bias: Array, relu: int, coarse: Array) -> None:
    """`images` have a pixel of padding all round. `taps` is [colours, 4, 4, C]."""
    (count, colours, rows, columns), (_, height, width, channels) = images.shape, coarse.shape
    left = images.ravel()
    for line in range(count * height):
        image, i = divmod(line, height)
        for first in range(0, channels, LANES):
            for j in range(0, width, 4):
                tile = load_tile(bias, first, 0)
                for colour in range(colours):
                    for row in range(4):
                        start = ((image * colours + colour) * rows + 2 * i + row) * columns + 2 * j
                        to = ((colour * 4 + row) * 4 * channels + first, channels)
                        tile = multiply(tile, left, (start, 2, 1), taps, to, 4)
                store_tile(coarse, (line * width + j) * channels + first, channels, tile, relu)


@loop(*TILES)
def correlate_images(images: Array, coarse: Array, sums: Array) -> None:
    """Adds each image's gradient for `taps` to `sums`, [B, colours, 4, 4, C]."""
    (count, colours, rows, columns), (_, height, width, channels) = images.shape, coarse.shape
    left = images.ravel()
    for line in range(count * height):
        image, i = divmod(line, height)
        for first in range(0, channels, LANES):
            for plane in range(image * colours, (image + 1) * colours):
                for row in range(4):
                    place = (plane * 4 + row) * 4 * channels + first
                    tile = load_tile(sums, place, channels)
                    at = ((plane * rows + 2 * i + row) * columns, 1, 2)
                    to = (line * width * channels + first, channels)
                    store_tile(sums, place, channels, multiply(tile, left, at, coarse, to, width))


@loop(_sources)
def add_patches(patches: Array, bias: Array, images: Array) -> None:
    """[colours, 4, 4, B, H, W] → [B, colours, 2H, 2W]"""
    colours, _, _, count, height, width = patches.shape
    sums = np.zeros((4, width + 2), np.float32)  # by column of the patch, padded at each end
    for image in range(count):
        for colour in range(colours):
            offset = bias[colour]
            for y in range(2 * height):
                first, end = _sources(y, height)
                upper, lower, both = u64(y + 1 - 2 * first), u64(y + 3 - 2 * end), end - first > 1
                for x in range(4):
                    for j in range(width):
                        above = patches[colour, upper, x, image, u64(first), j]
                        below = patches[colour, lower, x, image, u64(end - 1), j]
                        sums[x, j + 1] = above + below if both else above
                for j in range(width):
                    images[image, colour, y, 2 * j] = offset + sums[1, j + 1] + sums[3, j]
                    images[image, colour, y, 2 * j + 1] = offset + sums[2, j + 1] + sums[0, j + 2]


@loop()
def mask_and_sum(gradient: Array, output: Array, masked: Array, sums: Array) -> None:
    """Lines of W·C values: the gradient from before a ReLU, and its sum over the lines."""
    for line in range(gradient.shape[0]):
        for k in range(gradient.shape[1]):
            passed = gradient[line, k]
            masked[line, k] = passed = np.float32(0) if output[line, k] <= 0 else passed
            sums[k] += passed
