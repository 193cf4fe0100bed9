"""Total correlation, estimated by a discriminator that tells samples from shuffled ones."""

from collections.abc import Sequence
from typing import cast

import torch
from torch import Tensor, nn

from disbench.benchmark.networks.layers import Dense, hidden_layers

_SLOPE = 0.2
_CLIP = 1e-6  # as in disentanglement_lib: a saturated probability gives no gradient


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
        return ratio + (by_latents - by_latents.detach()), ratio + (
            of_weights - of_weights.detach()
        )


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
