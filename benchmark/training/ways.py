"""The ways in which a stack can be computed. They differ in speed and rounding alone."""

import itertools
from typing import Any, Literal

import torch
from torch import Tensor, nn
from torch.nn import functional
from torch.overrides import TorchFunctionMode

from disbench.benchmark.networks.layers import Dense, StridedConv
from disbench.benchmark.networks.likelihoods import DenseDecoder
from disbench.benchmark.run import RunSpec, is_shipped

# batched: all runs at once, under vmap, which makes each convolution a grouped one.
# sequential: one run after another, with ordinary operations.
Stacking = Literal["batched", "sequential"]
Layout = Literal["channels_last", "channels_first"]


def has_convolutions(model: nn.Module) -> bool:
    return any(weight.ndim > 3 for weight in model.parameters()) or any(
        isinstance(module, nn.modules.conv._ConvNd) for module in model.modules()
    )


def default_stacking(model: nn.Module) -> Stacking:
    """Grouped convolutions are twice as slow on a CPU, and often reported slow on a GPU."""
    return "sequential" if has_convolutions(model) else "batched"


def default_layout(run: RunSpec, device: torch.device) -> Layout | None:
    """None keeps the layout that the network was built with: channels last, if it is shipped.

    cuDNN's channels-last kernels are made for tensor cores, which strict float32 cannot use.
    """
    is_strict = device.type == "cuda" and run.training.precision == "float32"
    return "channels_first" if is_strict and is_shipped(run.architecture) else None


def lay_out(model: nn.Module, layout: Layout) -> None:
    """A convolution's result has its channels last if either its weight or its input has."""
    memory_format = torch.channels_last if layout == "channels_last" else torch.contiguous_format
    for module in model.modules():
        if isinstance(module, nn.Conv2d | nn.ConvTranspose2d):
            module.weight.data = module.weight.data.clone(memory_format=memory_format)
            if layout == "channels_first":
                module.register_forward_pre_hook(lambda _, given: tuple(map(_contiguous, given)))


def fuse_layers(model: nn.Module) -> None:
    """Spares a CPU some passes over memory. Only for shipped code: a plug-in may hook, slice or
    replace the layers, so it must find each of them doing its own work.
    """
    for name, network in list(model.named_children()):
        if type(network) is not nn.Sequential:
            continue
        for place, (layer, after) in enumerate(itertools.pairwise(list(network))):
            if isinstance(layer, StridedConv) and type(after) is nn.ReLU:
                layer.rectifies = True
                network[place + 1] = nn.Identity()  # weights are named by their layer's place
        if name == "decoder" and list(map(type, network))[-2:] == [Dense, nn.Unflatten]:
            model.decoder = DenseDecoder(*network)


def _contiguous(given: Any) -> Any:
    return given.contiguous() if isinstance(given, Tensor) else given


class Batchable(TorchFunctionMode):
    """Steers a plug-in's layers past PyTorch's channels-last branches, which vmap refuses.

    Batch normalisation takes such a branch on a GPU, and group normalisation on a CPU.
    """

    def __torch_function__(
        self, func: Any, types: Any, args: Any = (), kwargs: dict[str, Any] | None = None
    ) -> Any:
        if func is functional.batch_norm:
            func = _native_batch_norm
        elif func in (functional.group_norm, functional.adaptive_avg_pool2d):
            args = tuple(map(_contiguous, args))
        return func(*args, **(kwargs or {}))


def _native_batch_norm(
    inputs: Tensor,
    mean: Tensor | None,
    variance: Tensor | None,
    *,
    weight: Tensor | None,
    bias: Tensor | None,
    training: bool,
    momentum: float,
    eps: float,
) -> Tensor:
    return torch.native_batch_norm(inputs, weight, bias, mean, variance, training, momentum, eps)[0]
