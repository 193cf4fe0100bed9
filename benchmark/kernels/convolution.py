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


class Doubling(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, coarse: Tensor, weight: Tensor, bias: Tensor | None) -> Tensor:
        ctx.save_for_backward(coarse, weight)
        return _doubled(coarse, weight, weight.new_zeros(weight.shape[1]) if bias is None else bias)

    @staticmethod
    def backward(ctx: Any, fine: Tensor) -> tuple[Tensor | None, ...]:
        (coarse, weight), needed = ctx.saved_tensors, ctx.needs_input_grad
        return (
            Halving.apply(fine, weight, None) if needed[0] else None,
            _weight_gradient(fine, coarse, weight) if needed[1] else None,
            fine.sum((0, 2, 3)) if needed[2] else None,
        )


class Halving(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, fine: Tensor, weight: Tensor, bias: Tensor | None) -> Tensor:
        ctx.save_for_backward(fine, weight)
        if fine.shape[1] > IMAGE_CHANNELS:
            return functional.conv2d(fine, weight, bias, stride=2, padding=1)
        return _halved_images(fine, weight, weight.new_zeros(len(weight)) if bias is None else bias)

    @staticmethod
    def backward(ctx: Any, coarse: Tensor) -> tuple[Tensor | None, ...]:
        (fine, weight), needed = ctx.saved_tensors, ctx.needs_input_grad
        return (
            Doubling.apply(coarse, weight, None) if needed[0] else None,
            _weight_gradient(fine, coarse, weight) if needed[1] else None,
            coarse.sum((0, 2, 3)) if needed[2] else None,  # faster than oneDNN's own
        )


def _weight_gradient(fine: Tensor, coarse: Tensor, weight: Tensor) -> Tensor:
    if fine.shape[1] <= IMAGE_CHANNELS and not torch.is_grad_enabled():
        return _correlated_images(fine, coarse)
    return cast(Tensor, conv2d_weight(fine, weight.shape, coarse, stride=2, padding=1))


@operator
def _doubled(coarse: Tensor, weight: Tensor, bias: Tensor) -> Tensor:
    (count, inputs, height, width), channels = coarse.shape, len(bias)
    shape, pixels = (count, channels, 2 * height, 2 * width), coarse.movedim(1, 3)
    if channels <= IMAGE_CHANNELS:
        images, matrix = coarse.new_empty(shape), weight.flatten(1).T.contiguous()
        step = -(-_PATCHED_PIXELS // (height * width))
        for block, outputs in zip(pixels.split(step), images.split(step), strict=True):
            patches = (matrix @ block.reshape(-1, inputs).T).view(channels, 4, 4, -1, height, width)
            loops.add_patches(patches, bias, outputs)
        return images
    # Even columns take a patch's columns 3 and 1, from left to right, and odd ones 2 and 0.
    taps = weight.flip(3).unflatten(3, (2, 2)).unflatten(1, (-1, LANES))
    taps = taps.permute(5, 1, 3, 4, 0, 2)  # [odd, block, row, left or right, inputs, lanes]
    fine = torch.empty(shape, dtype=coarse.dtype, memory_format=torch.channels_last)
    padded = functional.pad(pixels, (0, 0, 1, 1))
    loops.double_features(padded, taps, bias, fine.movedim(1, 3))
    return fine


@operator
def _halved_images(images: Tensor, weight: Tensor, bias: Tensor) -> Tensor:
    count, _, height, width = images.shape
    shape = (count, len(weight), height // 2, width // 2)
    coarse = torch.empty(shape, dtype=images.dtype, memory_format=torch.channels_last)
    padded = functional.pad(images, (1, 1, 1, 1))
    loops.halve_images(padded, weight.movedim(0, 3), bias, coarse.movedim(1, 3))
    return coarse


@operator
def _correlated_images(images: Tensor, coarse: Tensor) -> Tensor:
    sums = images.new_zeros(*images.shape[:2], 4, 4, coarse.shape[1])
    padded = functional.pad(images, (1, 1, 1, 1))
    loops.correlate_images(padded, coarse.movedim(1, 3), sums)
    return sums.sum(0).movedim(3, 0)
