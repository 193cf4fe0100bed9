"""p(x | z), from the decoder's output."""

import math
from dataclasses import dataclass
from typing import Literal, cast

import torch
from torch import Tensor, nn
from torch.nn import functional

from disbench.benchmark.datasets.base import ImageShape
from disbench.benchmark.errors import InputError
from disbench.benchmark.kernels import bernoulli
from disbench.benchmark.kernels.fusion import FusedLoss

Family = Literal["bernoulli", "gaussian", "laplace"]


@dataclass(frozen=True)
class Likelihood:
    """The decoder gives logits, or locations. A learned scale doubles its channels: log scales."""

    family: Family
    scale: float | Literal["learned"]  # the Gaussian's σ or the Laplace's b

    def check(self) -> None:
        if self.family == "bernoulli" and self.scale != 1:
            raise InputError(
                "model: the bernoulli likelihood has no likelihood_scale. Remove that, set "
                "likelihood to gaussian or laplace, or exclude this pair."
            )

    def output_shape(self, shape: ImageShape) -> ImageShape:
        channels, height, width = shape
        return (2 * channels if self.scale == "learned" else channels, height, width)

    def expectation(self, output: Tensor) -> Tensor:
        if self.family == "bernoulli":
            return output.sigmoid()
        return output.chunk(2, dim=-3)[0] if self.scale == "learned" else output

    def loss(self, output: Tensor, targets: Tensor) -> Tensor:
        """−log p(x | z) per value, constants included."""
        if self.family == "bernoulli":
            return _bernoulli(output, targets)
        log_scale: Tensor | float
        if self.scale == "learned":
            location, log_scale = output.chunk(2, dim=-3)
            error = (targets - location) * torch.exp(-log_scale)
        else:
            error, log_scale = (targets - output) / self.scale, math.log(self.scale)
        if self.family == "gaussian":
            return error * error / 2 + (log_scale + math.log(2 * math.pi) / 2)
        return error.abs() + (log_scale + math.log(2))

    def total_loss(self, decoder: nn.Module, latents: Tensor, targets: Tensor) -> Tensor:
        """The sum of `loss` over a batch, for the decoder's output."""
        if self.family != "bernoulli" or type(self) is not Likelihood:
            return self.loss(decoder(latents), targets).sum()
        if isinstance(decoder, DenseDecoder) and decoder[-1].unflattened_size == targets.shape[1:]:
            return cast(Tensor, decoder(latents, targets))
        output, targets = torch.broadcast_tensors(decoder(latents), targets)
        return _fused_bernoulli(output.flatten(1), targets.flatten(1))


class DenseDecoder(nn.Sequential):
    """Ends in a Dense layer and an Unflatten. That layer and the Bernoulli loss are fused."""

    def forward(self, latents: Tensor, targets: Tensor | None = None) -> Tensor:
        """The output or, given the images, their summed Bernoulli loss."""
        if targets is None:
            return cast(Tensor, super().forward(latents))
        *layers, last, _ = self
        for layer in layers:
            latents = layer(latents)
        weight, bias = cast(Tensor, last.weight), cast(Tensor, last.bias)
        return _fused_dense(latents, weight, bias, targets.flatten(1))


def _bernoulli(logits: Tensor, targets: Tensor) -> Tensor:
    return functional.softplus(logits) - logits * targets


def _summed_bernoulli(logits: Tensor, targets: Tensor) -> Tensor:
    return _bernoulli(logits, targets).sum()


def _dense_bernoulli(hidden: Tensor, weight: Tensor, bias: Tensor, targets: Tensor) -> Tensor:
    product = hidden @ weight  # it may be in bfloat16
    return _fused_bernoulli(product.add_(bias.to(product.dtype)).to(targets.dtype), targets)


_fused_bernoulli = FusedLoss(_summed_bernoulli, bernoulli.loss, bernoulli.fits)
_fused_dense = FusedLoss(_dense_bernoulli, bernoulli.dense_loss, bernoulli.dense_fits)
