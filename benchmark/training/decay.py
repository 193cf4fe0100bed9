"""Decoupled weight decay (Loshchilov and Hutter 2019), at each run's own rate."""

from collections.abc import Mapping, Sequence

import torch
from torch import Tensor

from disbench.benchmark.run import RunSpec


class WeightDecay:
    """Applied between the backward pass and Adam's update, it turns Adam into AdamW."""

    def __init__(
        self, runs: Sequence[RunSpec], weights: Mapping[str, Tensor], device: torch.device
    ) -> None:
        rates = [run.training.learning_rate * run.method.weight_decay() for run in runs]
        kept = torch.tensor([1 - rate for rate in rates], device=device)  # [runs]
        self._factors = [
            (weight, kept.view(-1, *[1] * (weight.ndim - 1)))
            for name, weight in weights.items()
            if any(rates)
            and name.startswith(("encoder.", "decoder."))
            and not name.endswith(".bias")
        ]

    @torch.no_grad()
    def apply(self) -> None:
        for weight, kept in self._factors:
            weight.mul_(kept)
