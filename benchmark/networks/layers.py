"""Layers with the protocol's initialisation: Glorot-uniform weights and zero biases."""

import itertools
import math
from collections.abc import Callable, Sequence
from typing import cast

import torch
from torch import Tensor, nn
from torch.nn import functional

from disbench.benchmark.kernels.convolution import IMAGE_CHANNELS, Strided, fits


class Dense(nn.Module):
    """x·W + b. `heads` layers that read the same input are held side by side.

    Under vmap this is one batched product and one addition; nn.Linear adds a transposed copy of
    each gradient.
    """

    def __init__(self, inputs: int, outputs: int, heads: int = 1, bias: bool = True) -> None:
        super().__init__()
        limit = math.sqrt(6 / (inputs + outputs))
        self.weight = nn.Parameter(torch.empty(inputs, heads * outputs).uniform_(-limit, limit))
        self.bias = nn.Parameter(torch.zeros(heads * outputs)) if bias else None

    def forward(self, inputs: Tensor) -> Tensor:
        product = inputs @ self.weight
        return product if self.bias is None else _add_bias(product, self.bias)


class StridedConv(nn.Module):
    """4×4 with stride 2. If it `rectifies`, it applies the ReLU too, which spares a CPU a pass."""

    weight: Tensor
    bias: Tensor | None
    rectifies = False

    def forward(self, inputs: Tensor) -> Tensor:
        is_halving = isinstance(self, nn.Conv2d)
        return _strided(inputs, self.weight, self.bias, is_halving, self.rectifies)

    def extra_repr(self) -> str:
        return f"{super().extra_repr()}, rectifies={self.rectifies}"


class _HalvingConv(StridedConv, nn.Conv2d):
    pass


class _DoublingConv(StridedConv, nn.ConvTranspose2d):  # type: ignore[misc]
    pass


# Seen as one operation, so that bfloat16 reaches it like any other product.
@torch.overrides.wrap_torch_function(lambda inputs, weight, *_: (inputs, weight))
def _strided(
    inputs: Tensor, weight: Tensor, bias: Tensor | None, is_halving: bool, rectifies: bool
) -> Tensor:
    if fits(inputs, weight, is_halving):
        return cast(Tensor, Strided.apply(inputs, weight, bias, is_halving, rectifies))
    if is_halving:
        output = functional.conv2d(inputs, weight, bias, stride=2, padding=1)
    elif weight.shape[1] <= IMAGE_CHANNELS and inputs.device.type == "cpu":
        output = _doubled_by_phases(inputs, weight)
    else:
        output = functional.conv_transpose2d(inputs, weight, stride=2, padding=1)
    if bias is not None and not is_halving:  # in bfloat16 oneDNN is very slow at this gradient
        output = _add_bias(output, bias[:, None, None])
    return output.relu_() if rectifies else output


def _doubled_by_phases(inputs: Tensor, weight: Tensor) -> Tensor:
    """The same sums as a plain 2×2 convolution, which oneDNN does faster for few channels.

    Along each axis, y[2i + a] = Σ_t x[i − t]·w[2t + a]: every phase a is a channel of its own.
    """
    taps = weight.unflatten(3, (2, 2)).unflatten(2, (2, 2)).flip(2, 4)  # [in, out, t, a, u, b]
    kernel = taps.permute(1, 3, 5, 0, 2, 4).flatten(0, 2)  # [out·a·b, in, t, u]
    padded = functional.pixel_shuffle(functional.conv2d(inputs, kernel, padding=1), 2)
    return padded[..., 1:-1, 1:-1].contiguous()


def _add_bias(product: Tensor, bias: Tensor) -> Tensor:
    """Mixed types would send a bfloat16 product through float32 and back."""
    return product.add_(bias.to(product.dtype))


class BatchNorm(nn.Module):
    """Normalises axis 1 of [B, C, ...], by the running statistics outside training.

    The layer before it must have no bias: that gradient is rounding noise, which Adam magnifies.
    """

    running_mean: Tensor
    running_var: Tensor

    def __init__(self, channels: int) -> None:
        super().__init__()
        self.weight = nn.Parameter(torch.ones(channels))
        self.bias = nn.Parameter(torch.zeros(channels))
        self.register_buffer("running_mean", torch.zeros(channels))
        self.register_buffer("running_var", torch.ones(channels))

    def forward(self, inputs: Tensor) -> Tensor:
        # One value per channel has no variance: normalised by itself it would always be zero.
        from_batch = self.training and inputs.numel() > inputs.shape[1]
        # Not functional.batch_norm, whose way to cuDNN fails under vmap.
        statistics = (self.running_mean, self.running_var)
        normalised, _, _ = torch.native_batch_norm(
            inputs, self.weight, self.bias, *statistics, from_batch, momentum=0.1, eps=1e-5
        )
        return normalised


def relu() -> nn.Module:
    return nn.ReLU(inplace=True)


def hidden_layers(
    widths: Sequence[int], activation: Callable[[], nn.Module] = relu
) -> list[nn.Module]:
    """Dense layers from widths[0] to widths[-1], each followed by the activation."""
    return [
        layer
        for inputs, outputs in itertools.pairwise(widths)
        for layer in (Dense(inputs, outputs), activation())
    ]


def conv_layers(
    conv: Callable[..., nn.Module],
    channels: Sequence[int],
    activation: Callable[[], nn.Module] = relu,
    normalised: bool = False,
) -> list[nn.Module]:
    """Convolutions from channels[0] to channels[-1], each followed by the activation."""
    layers = []
    for inputs, outputs in itertools.pairwise(channels):
        layer = conv(inputs, outputs, bias=not normalised)
        layers += [layer, BatchNorm(outputs), activation()] if normalised else [layer, activation()]
    return layers


def halving_conv(inputs: int, outputs: int, kernel: int = 4, bias: bool = True) -> nn.Module:
    """Stride 2 with "same" padding, which is symmetric for an even kernel on an even size."""
    kind, padding = _HalvingConv if kernel == 4 else nn.Conv2d, kernel // 2 - 1
    return _initialised(kind(inputs, outputs, kernel, stride=2, padding=padding, bias=bias))


def doubling_conv(inputs: int, outputs: int, bias: bool = True) -> nn.Module:
    return _initialised(_DoublingConv(inputs, outputs, 4, stride=2, padding=1, bias=bias))


def spreading_conv(
    inputs: int, outputs: int, grid: tuple[int, int], bias: bool = True
) -> list[nn.Module]:
    """[B, inputs] → [B, outputs, *grid]: unlike a dense layer, it has one bias per channel."""
    conv = nn.ConvTranspose2d(inputs, outputs, grid, bias=bias)
    return [nn.Unflatten(1, (inputs, 1, 1)), _initialised(conv)]


def _initialised(conv: nn.Conv2d | nn.ConvTranspose2d) -> nn.Module:
    nn.init.xavier_uniform_(conv.weight)
    if conv.bias is not None:
        nn.init.zeros_(conv.bias)
    # Not `contiguous`, which leaves a one-channel kernel as it is: its layer's output would then
    # be channels-first, and be copied on the way there and back.
    conv.weight.data = conv.weight.data.to(memory_format=torch.channels_last)
    return conv


class Permute(nn.Module):
    def __init__(self, *order: int) -> None:
        super().__init__()
        self.order = order

    def forward(self, inputs: Tensor) -> Tensor:
        return inputs.permute(self.order)


def flatten_grid() -> list[nn.Module]:
    """[B, C, H, W] → [B, H·W·C], which copies nothing when channels come last."""
    return [Permute(0, 2, 3, 1), nn.Flatten()]


def unflatten_grid(channels: int, grid: tuple[int, int]) -> list[nn.Module]:
    return [nn.Unflatten(1, (*grid, channels)), Permute(0, 3, 1, 2)]
