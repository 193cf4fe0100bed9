"""How a stack holds its runs' tensors: side by side along a first axis, or once for all."""

import math
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import torch
from torch import Tensor, nn
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves


def stacked(tensors: Sequence[Tensor], device: torch.device) -> Tensor:
    """Like torch.stack, but each slice keeps its memory layout."""
    # empty_like closes the gaps of a slice or a broadcast, with which the runs would overlap.
    shape, strides = tensors[0].shape, torch.empty_like(tensors[0]).stride()
    joined = torch.empty_strided(
        (len(tensors), *shape), (math.prod(shape), *strides), dtype=tensors[0].dtype, device=device
    )
    return joined.copy_(torch.stack(list(tensors)).detach())


def laid_out_like(weight: Tensor, gradient: Tensor) -> Tensor:
    """Fused Adam pairs the elements of its tensors by their place in memory."""
    strides = zip(weight.shape, weight.stride(), gradient.stride(), strict=True)
    if all(size == 1 or ours == theirs for size, ours, theirs in strides):
        return gradient.as_strided(weight.shape, weight.stride())
    return torch.empty_like(weight).copy_(gradient)


def tensors_of(model: nn.Module, first: Mapping[str, Tensor]) -> dict[str, Tensor]:
    """Its weights and buffers. A frozen weight that equals the first run's is replaced by that."""
    tensors: dict[str, Tensor] = dict(model.named_parameters())
    for name, weight in tensors.items():
        if first and not weight.requires_grad and torch.equal(weight, first[name]):
            tensors[name] = first[name]
    return tensors | dict(model.named_buffers())


def first_names(model: nn.Module) -> dict[str, str]:
    """For each name of a weight or a buffer, its first name. A tied weight has several."""
    first: dict[int, str] = {}
    named = (
        *model.named_parameters(remove_duplicate=False),
        *model.named_buffers(remove_duplicate=False),
    )
    return {name: first.setdefault(id(tensor), name) for name, tensor in named}


def written_by(call: Callable[[], object], tensors: Mapping[str, Tensor]) -> set[str]:
    """Those that `call` may write to, even if their values stay the same."""
    with _Writes() as writes:
        call()
    if writes.may_branch:
        return set(tensors)
    return {name for name, each in tensors.items() if _address(each) in writes.addresses}


class _Writes(TorchDispatchMode):
    def __init__(self) -> None:
        super().__init__()
        self.addresses: set[int] = set()
        self.may_branch = False  # Python has read a value, so a later call may do something else

    def __torch_dispatch__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        self.may_branch |= torch.Tag.data_dependent_output in func.tags
        formal = func._schema.arguments
        given = dict(zip((each.name for each in formal), args, strict=False)) | (kwargs or {})
        written = [given.get(each.name) for each in formal if each.is_write]
        self.addresses |= {_address(t) for t in tree_leaves(written) if isinstance(t, Tensor)}
        return func(*args, **(kwargs or {}))


def _address(tensor: Tensor) -> int:
    """Of its memory, which views share. The wrappers of torch.func have none."""
    return tensor.untyped_storage().data_ptr() if torch._C._has_storage(tensor) else -1
