"""Contracts on what a network sets in PyTorch's own ways, which the engine honours or refuses."""

import dataclasses
import functools
import logging

import torch
from torch import Tensor, nn

from disbench.benchmark.datasets.base import ImageSet
from disbench.benchmark.methods.base import Model
from disbench.benchmark.methods.beta_vae import BetaVae
from disbench.benchmark.randomness import Streams
from disbench.benchmark.run import RunSpec
from disbench.benchmark.training.stack import Stack
from disbench.benchmark.training.tensors import written_by
from disbench.studies.plugins.contracts.forward import first_images, plain_terms
from disbench.studies.plugins.tracebacks import Broken

_log = logging.getLogger(__name__)


def nothing_is_ignored(run: RunSpec, data: ImageSet) -> None:
    """The engine lends a model its tensors for one pass, so what is attached to them is lost."""
    model = _model(run, data)
    before = _tensors(model)
    plain_terms(run, model, data)
    after = {name: each.data_ptr() for name, each in _tensors(model).items()}
    assigned = [name for name, each in before.items() if after.get(name) != each.data_ptr()]
    if assigned and not all(
        map(torch.equal, _outcome(run, data, forgotten=assigned), _outcome(run, data, forgotten=[]))
    ):
        raise Broken(
            f"A forward pass assigns a new tensor to {assigned[0]}, which training would forget. "
            "Change it in place, with copy_() under torch.no_grad()."
        )
    # A network's own backward() serves its forward pass, as when it refines a code.
    if _has_gradients(model) and not _networks_call_backward(run, data):
        raise Broken(
            "`losses` calls backward(), and training would drop those gradients. Return the "
            'loss as the term "loss". For a gradient inside the loss, use torch.autograd.grad.'
        )
    model.zero_grad()
    for name, weight in model.named_parameters():
        if weight.requires_grad and (weight._backward_hooks or weight._post_accumulate_grad_hooks):
            _hooks_only_watch(name, weight)


def _hooks_only_watch(name: str, weight: Tensor) -> None:
    gradient, before = 1e6 * Streams.of(0).normal(name, weight.shape), weight.detach().clone()
    weight.backward(gradient.clone())
    found = weight.grad
    if found is None or not (torch.equal(found, gradient) and torch.equal(weight, before)):
        raise Broken(
            f"The weight {name} has a gradient hook, which training would not call. Change the "
            "gradient in the forward pass, or clip it with training.clip_norm or clip_value."
        )
    _warn_of_hooks()


@functools.cache
def _warn_of_hooks() -> None:
    _log.warning("A weight of a plug-in has a gradient hook. Training does not call it.")


def _outcome(run: RunSpec, data: ImageSet, forgotten: list[str]) -> list[Tensor]:
    """What a model computes in two steps, and then. A cache or a mask may be forgotten freely."""
    model = _model(run, data)
    held = {name: each for name, each in _tensors(model).items() if name in forgotten}
    found: list[Tensor] = []
    for _ in range(2):
        found += [*plain_terms(run, model, data).values(), *_tensors(model).values()]
        found = [each.clone() for each in found]
        for name, tensor in (*model.named_parameters(), *model.named_buffers()):
            tensor.data = held.get(name, tensor.data)
            if isinstance(tensor, nn.Parameter) and tensor.requires_grad:  # in place of an update
                tensor.data += 0.01 * Streams.of(0).normal(name, tensor.shape)
    with torch.no_grad():
        return [*found, model.eval().reconstruct(first_images(data, 2))]


def _networks_call_backward(run: RunSpec, data: ImageSet) -> bool:
    plain = dataclasses.replace(run, method=BetaVae())
    plain_terms(plain, model := _model(plain, data), data)
    return _has_gradients(model)


def _has_gradients(model: Model) -> bool:
    return any(weight.grad is not None for weight in model.parameters())


def frozen_weights_stay_fixed(run: RunSpec, data: ImageSet) -> None:
    """All but those that the plug-in's own code changes, such as a moving average."""
    training = run.training.model_copy(update={"weight_decay": 1.0})
    model = _model(run, data)
    frozen = {name: each for name, each in model.named_parameters() if not each.requires_grad}
    own = written_by(lambda: plain_terms(run, model, data), frozen)
    stack = Stack([dataclasses.replace(run, training=training)], data)
    stack.update()
    state = stack.run_state(0)
    for name in sorted(frozen.keys() - own):
        if not torch.equal(frozen[name], state[f"weights.{name}"]):
            raise Broken(f"The frozen weight {name} is not what it was built as.")


def _model(run: RunSpec, data: ImageSet) -> Model:
    model = run.initial_model(data.shape)
    model.prior.adapt_to(data)
    return model


def _tensors(model: Model) -> dict[str, Tensor]:
    """Detached, so that each keeps its memory even if a pass assigns to `.data`."""
    named = (*model.named_parameters(), *model.named_buffers())
    return {name: each.detach() for name, each in named}
