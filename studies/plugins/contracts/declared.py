"""Contracts on what a network sets in PyTorch's own ways, which the engine honours or refuses."""

import dataclasses

import torch
from torch import nn

from disbench.benchmark.datasets.base import ImageSet
from disbench.benchmark.run import RunSpec
from disbench.benchmark.training.stack import Stack
from disbench.benchmark.training.tensors import written_by
from disbench.studies.plugins.contracts.forward import plain_terms
from disbench.studies.plugins.tracebacks import Broken


def nothing_is_ignored(run: RunSpec, data: ImageSet) -> None:
    """The engine lends a model its tensors for one pass, so what is attached to them is lost."""
    model = run.initial_model(data.shape)
    model.prior.adapt_to(data)
    # The second of each pair keeps the memory in use, so that no new tensor gets its address.
    before = {name: (each.data_ptr(), each.detach()) for name, each in _tensors(model).items()}
    plain_terms(run, model, data)
    after = _tensors(model)
    for name, (address, _) in before.items():
        if (tensor := after.get(name)) is None or tensor.data_ptr() != address:
            raise Broken(
                f"A forward pass assigns a new tensor to {name}, which training would forget. "
                "Change it in place, with copy_()."
            )
        if tensor.grad is not None:
            raise Broken(
                "`losses` calls backward(), and training would drop those gradients. Return the "
                'loss as the term "loss". For a gradient inside the loss, use torch.autograd.grad.'
            )
        if tensor._backward_hooks or tensor._post_accumulate_grad_hooks:
            raise Broken(
                f"The weight {name} has a gradient hook, which training would not call. Change the "
                "gradient in the forward pass, or clip it with training.clip_norm or clip_value."
            )


def frozen_weights_stay_fixed(run: RunSpec, data: ImageSet) -> None:
    """All but those that the plug-in's own code changes, such as a moving average."""
    training = run.training.model_copy(update={"weight_decay": 1.0})
    model = run.initial_model(data.shape)
    model.prior.adapt_to(data)
    frozen = {name: each for name, each in model.named_parameters() if not each.requires_grad}
    own = written_by(lambda: plain_terms(run, model, data), frozen)
    stack = Stack([dataclasses.replace(run, training=training)], data)
    stack.update()
    state = stack.run_state(0)
    for name in sorted(frozen.keys() - own):
        if not torch.equal(frozen[name], state[f"weights.{name}"]):
            raise Broken(f"The frozen weight {name} is not what it was built as.")


def _tensors(model: nn.Module) -> dict[str, torch.Tensor]:
    return {**dict(model.named_parameters()), **dict(model.named_buffers())}
