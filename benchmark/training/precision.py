"""Reduced precision, for the networks alone: weights, Adam and every loss stay in float32."""

import functools
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager
from typing import Any

import torch
from torch import Tensor
from torch.overrides import TorchFunctionMode
from torch.utils._pytree import tree_leaves, tree_map_only

from disbench.benchmark.methods.base import Model
from disbench.benchmark.run import Precision

_AMPERE = 8  # the first compute capability with TF32 and bfloat16
_PRODUCTS = {
    *("matmul", "mm", "bmm", "addmm", "baddbmm", "einsum", "linear", "strided"),
    *(f"{kind}{axes}d" for kind in ("conv", "conv_transpose") for axes in (1, 2, 3)),
}
_VIEWS = {"view_as", "expand_as", "reshape_as"}


def is_native(precision: Precision, device: torch.device) -> bool:
    """Whether the processor has the instructions. bfloat16 is otherwise emulated, and slow."""
    if precision == "float32":
        return True
    if device.type == "cuda":
        return torch.cuda.get_device_capability(device)[0] >= _AMPERE
    if precision == "tf32":
        return False
    # oneDNN's own check also passes on the first AVX-512 processors, where it emulates.
    if torch.backends.cpu.get_cpu_capability().startswith("AVX"):
        return bool(torch.cpu._is_avx512_bf16_supported())
    return bool(
        torch.backends.mkldnn.is_available() and torch.ops.mkldnn._is_mkldnn_bf16_supported()
    )


def compute_in_bfloat16(model: Model) -> None:
    """From now on each of the model's networks multiplies in bfloat16, and gives float32."""
    networks = [each for each in model.children() if each not in (model.prior, model.auxiliary)]
    for network in (*networks, *model.auxiliary.values()):
        network.forward = functools.partial(_in_bfloat16, network.forward)


def _in_bfloat16(forward: Callable[..., Any], *inputs: Any, **named: Any) -> Any:
    with _NarrowProducts():
        outputs = forward(*inputs, **named)
    return _converted(outputs, torch.bfloat16, torch.float32)


class _NarrowProducts(TorchFunctionMode):
    """Like torch.autocast, which under vmap does not reach convolutions."""

    def __torch_function__(
        self, func: Any, types: Any, args: Any = (), kwargs: dict[str, Any] | None = None
    ) -> Any:
        name, given = getattr(func, "__name__", ""), (args, kwargs or {})
        if _is_in_place(name) or name in _VIEWS or given[1].get("out") is not None:
            pass  # what is written to a converted copy would be lost
        elif name.strip("_") in _PRODUCTS:
            given = _converted(given, torch.float32, torch.bfloat16)
        elif any(map(_is_float32, tree_leaves(given))):
            given = _converted(given, torch.bfloat16, torch.float32)  # normalisation cannot mix
        return func(*given[0], **given[1])


def _is_in_place(name: str) -> bool:
    return name.startswith(("__i", "__set")) if name.startswith("__") else name.endswith("_")


def _is_float32(value: object) -> bool:
    return isinstance(value, Tensor) and value.dtype == torch.float32


def _converted(nested: Any, old: torch.dtype, new: torch.dtype) -> Any:
    return tree_map_only(Tensor, lambda each: each.to(new) if each.dtype == old else each, nested)


@contextmanager
def arithmetic(precision: Precision, device: torch.device) -> Iterator[None]:
    """How float32 is multiplied while runs of this precision train."""
    with ExitStack() as settings:
        # Unless told otherwise, cuDNN rounds float32 convolutions to TF32.
        for library in (torch.backends.cudnn, torch.backends.cuda.matmul):
            settings.enter_context(_changed(library, "allow_tf32", precision == "tf32"))
        # cuDNN times its algorithms on first use. Its guess can be several times slower.
        settings.enter_context(_changed(torch.backends.cudnn, "benchmark", True))
        settings.enter_context(_onednn_products(device.type == "cpu" and _onednn_keeps_float32()))
        yield


def _onednn_products(wanted: bool) -> AbstractContextManager[None]:
    """PyTorch's only way from MKL to oneDNN, which on Zen 4 and later is twice as fast."""
    # torch swaps this module for an object that has `matmul`, which mypy cannot follow.
    products = torch.backends.mkldnn.matmul  # type: ignore[attr-defined]
    return _changed(products, "fp32_precision", "bf16" if wanted else "ieee")


@functools.cache
def _onednn_keeps_float32() -> bool:
    """That way allows oneDNN to round to bfloat16. On x86 it has such kernels only for AMX."""
    if not torch.cpu._is_avx512_bf16_supported() or torch.cpu._is_amx_tile_supported():
        return False
    last_bit = torch.full((2, 128, 128), 1 + 2**-23)
    with _onednn_products(True):
        return torch.equal(last_bit @ torch.eye(128).repeat(2, 1, 1), last_bit)


@contextmanager
def _changed(owner: object, name: str, value: object) -> Iterator[None]:
    before = getattr(owner, name)
    setattr(owner, name, value)
    try:
        yield
    finally:
        setattr(owner, name, before)
