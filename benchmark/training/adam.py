"""Adam as TensorFlow 1 computes it, and the weight decay that turns it into AdamW."""

import math
from collections.abc import Mapping, Sequence
from typing import Any

import torch
from torch import Tensor
from torch.optim.adam import adam

from disbench.benchmark.run import RunSpec

_EPSILON = 1e-8


class ProtocolAdam(torch.optim.Optimizer):
    """PyTorch's fused Adam with ε/√(1 − β₂ᵗ) in place of ε, which is TensorFlow's update.

    Adam works element by element, so one optimiser serves a whole stack.
    """

    def __init__(self, groups: list[dict[str, Any]]) -> None:
        super().__init__(groups, {})
        for group in self.param_groups:
            for weight in group["params"]:
                self.state[weight] = {
                    "step": torch.zeros((), device="cpu" if weight.is_meta else weight.device),
                    "mean": torch.zeros_like(weight),
                    "square": torch.zeros_like(weight),
                }
                if group.get("amsgrad"):
                    self.state[weight]["largest_square"] = torch.zeros_like(weight)

    @torch.no_grad()
    def update(self, number: int) -> None:
        """Make update `number`, counted from 1, and clear the gradients."""
        for group in self.param_groups:
            weights = [weight for weight in group["params"] if weight.grad is not None]
            states = [self.state[weight] for weight in weights]
            beta1, beta2 = group["betas"]
            adam(
                weights,
                [weight.grad for weight in weights],
                [state["mean"] for state in states],
                [state["square"] for state in states],
                [state["largest_square"] for state in states if "largest_square" in state],
                [state["step"] for state in states],
                fused=not weights[0].is_meta,
                amsgrad=group.get("amsgrad", False),
                beta1=beta1,
                beta2=beta2,
                lr=group["lr"],
                weight_decay=0,
                eps=_EPSILON / math.sqrt(1 - beta2**number),
                maximize=False,
            )
            for weight in weights:
                weight.grad = None

    def resume_after(self, updates: int) -> None:
        for state in self.state.values():
            state["step"].fill_(updates)


class WeightDecay:
    """Decoupled weight decay (Loshchilov and Hutter 2019), at each run's own rate.

    It is applied between the backward pass and Adam's update.
    """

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
