"""Adam as TensorFlow 1 computes it, with gradient clipping and AdamW's weight decay."""

import math
from collections.abc import Mapping, Sequence
from typing import Any

import torch
from torch import Tensor
from torch.linalg import vector_norm
from torch.optim.adam import adam

from disbench.benchmark.run import RunSpec, Training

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
    def update(self, number: int, rate_factor: float = 1.0) -> None:
        """Make update `number`, counted from 1, and clear the gradients."""
        for group in self.param_groups:
            weights = [weight for weight in group["params"] if weight.grad is not None]
            if not weights:
                continue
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
                lr=group["lr"] * rate_factor,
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
        decays = [run.method.weight_decay() or run.training.weight_decay for run in runs]
        rates = [runs[0].training.learning_rate * decay for decay in decays]
        self._rates = torch.tensor(rates, dtype=torch.float64, device=device)  # [runs]
        is_decayed = _in_any_network if runs[0].training.weight_decay else _in_the_autoencoder
        self._weights = [w for name, w in weights.items() if any(rates) and is_decayed(name)]
        self._rate_factor = math.nan
        self._kept: list[Tensor] = []  # of each weight, at that factor

    @torch.no_grad()
    def apply(self, rate_factor: float) -> None:
        if self._weights and rate_factor != self._rate_factor:
            kept = (1 - rate_factor * self._rates).float()
            self._rate_factor, self._kept = rate_factor, [_by_run(kept, w) for w in self._weights]
        for weight, kept in zip(self._weights, self._kept, strict=True):
            weight.mul_(kept)


def _in_the_autoencoder(name: str) -> bool:
    """What a method's own decay acts on. Stored runs depend on this very rule."""
    return name.startswith(("encoder.", "decoder.")) and not name.endswith(".bias")


def _in_any_network(name: str) -> bool:
    """PyTorch's layers also have biases named like in_proj_bias and bias_hh_l0."""
    return not name.startswith(("prior.", "auxiliary.")) and "bias" not in name.rpartition(".")[2]


def clipped(gradients: dict[str, Tensor], training: Training) -> dict[str, Tensor]:
    """One loss's gradients, each [runs, ...], as clip_grad_norm_ and clip_grad_value_ leave them.

    Nothing is changed in place, since autograd may give two weights the same tensor.
    """
    if training.clip_norm and gradients:
        norms = [
            vector_norm(g[..., None], dim=tuple(range(1, g.ndim + 1))) for g in gradients.values()
        ]
        scale = (training.clip_norm / (vector_norm(torch.stack(norms), dim=0) + 1e-6)).clamp(max=1)
        gradients = {name: each * _by_run(scale, each) for name, each in gradients.items()}
    if limit := training.clip_value:
        gradients = {name: each.clamp(-limit, limit) for name, each in gradients.items()}
    return gradients


def _by_run(values: Tensor, like: Tensor) -> Tensor:
    return values.view(-1, *[1] * (like.ndim - 1))
