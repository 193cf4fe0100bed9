"""4×4 convolutions of stride 2 and padding 1, between a fine grid and a coarse one.

oneDNN is near the processor's peak from fine features to coarse ones. It has half that speed on
the way back, and a quarter where the fine side is an image, so those have loops of their own.
Weights are [coarse channels, fine channels, 4, 4], for either direction.
"""

from typing import Any, cast

import torch
from torch import Tensor
from torch.nn import functional
from torch.nn.grad import conv2d_weight

from disbench.benchmark.kernels import convolution_loops as loops
from disbench.benchmark.kernels.fusion import kernels_apply, operator
from disbench.benchmark.kernels.tiles import LANES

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
            loops.add_patches(patches, bias, outputs)
        return images.relu_() if relu else images
    # Even columns take a patch's columns 3 and 1, from left to right, and odd ones 2 and 0.
    taps = weight.flip(3).unflatten(3, (2, 2)).unflatten(1, (-1, LANES))
    taps = taps.permute(5, 1, 3, 4, 0, 2)  # [odd, block, row, left or right, inputs, lanes]
    fine = torch.empty(shape, dtype=coarse.dtype, memory_format=torch.channels_last)
    padded = functional.pad(pixels, (0, 0, 1, 1))
    loops.double_features(padded, taps, bias, relu, fine.movedim(1, 3))
    return fine


@operator
def _halved_images(images: Tensor, weight: Tensor, bias: Tensor, relu: bool) -> Tensor:
    count, _, height, width = images.shape
    shape = (count, len(weight), height // 2, width // 2)
    coarse = torch.empty(shape, dtype=images.dtype, memory_format=torch.channels_last)
    padded = functional.pad(images, (1, 1, 1, 1))
    loops.halve_images(padded, weight.movedim(0, 3), bias, relu, coarse.movedim(1, 3))
    return coarse


@operator
def _correlated_images(images: Tensor, coarse: Tensor) -> Tensor:
    sums = images.new_zeros(*images.shape[:2], 4, 4, coarse.shape[1])
    padded = functional.pad(images, (1, 1, 1, 1))
    loops.correlate_images(padded, coarse.movedim(1, 3), sums)
    return sums.sum(0).movedim(3, 0)


@operator
def _masked_and_summed(gradient: Tensor, output: Tensor) -> tuple[Tensor, Tensor]:
    masked = torch.empty(output.shape, dtype=output.dtype, memory_format=torch.channels_last)
    _, channels, _, width = output.shape
    lines = (
        each.movedim(1, 3).reshape(-1, width * channels) for each in (gradient, output, masked)
    )
    loops.mask_and_sum(*lines, sums := output.new_zeros(width * channels))
    return masked, sums.view(width, channels).sum(0)
