"""What lets a fused CPU kernel work under vmap, autograd and a trace."""

import functools
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, TypeVar, cast

import torch
from torch import Tensor
from torch._C._functorch import TransformType, get_interpreter_stack

from disbench.benchmark.kernels.compiler import compiled
from disbench.benchmark.kernels.tiles import LANES, Array, teach_numba

F = TypeVar("F", bound=Callable[..., Any])
_LOSSES: dict[str, "FusedLoss"] = {}


def kernels_apply(inputs: Sequence[Tensor], under_vmap: bool = False) -> bool:
    """In training alone, and not under the further derivatives that a plug-in may take."""
    allowed = [TransformType.Vmap] * under_vmap
    return (
        torch.is_grad_enabled()
        and all(each.device.type == "cpu" and each.dtype == torch.float32 for each in inputs)
        and all(each.key() in allowed for each in get_interpreter_stack() or ())
        and torch.autograd.forward_ad._current_level < 0
    )


def operator(function: F) -> F:
    """As an operator of PyTorch's, a function that works on memory is recorded in a trace."""
    name = function.__name__.strip("_")
    torch.library.define(f"disbench::{name}", torch.library.infer_schema(function, mutates_args=()))
    torch.library.impl(f"disbench::{name}", "cpu", function)
    return cast(F, getattr(torch.ops.disbench, name).default)


def loop(*helpers: Callable[..., Any]) -> Callable[[Callable[..., Any]], Callable[..., Any]]:
    """Compiles a function of float32 arrays and whole numbers at its first call.

    It is called with tensors, and may write to those that are contiguous. It may reorder sums.
    """

    def decorate(function: Callable[..., Any]) -> Callable[..., Any]:
        machine_code = None

        @functools.wraps(function)
        def call(*given: Tensor | int) -> Any:
            nonlocal machine_code
            if machine_code is None:
                teach_numba()
                function.__name__ += f"_{LANES}"  # which names its cache
                signature = f"({', '.join(map(_numba_type, given))})"
                machine_code = compiled(function, signature, helpers, {"reassoc", "contract"})
            return machine_code(*map(_numba_value, given))

        return call

    return decorate


def _numba_type(given: Tensor | int) -> str:
    return "i8" if isinstance(given, int) else f"f4[{':, ' * (given.ndim - 1)}::1]"


def _numba_value(given: Tensor | int) -> Array | int:
    return given if isinstance(given, int) else given.contiguous().numpy(force=True)


@dataclass(frozen=True)
class FusedLoss:
    """`plain` defines one run's scalar, and computes it wherever the kernel does not apply.

    The kernel gets inputs with a leading axis of runs. In one pass it gives the scalars, and their
    gradients for the first few inputs. Both functions get the call's `options` last.
    """

    plain: Callable[..., Tensor]
    kernel: Callable[..., list[Tensor]]
    fits: Callable[..., bool]  # given one run's inputs; a kernel checks no index

    def __post_init__(self) -> None:
        _LOSSES[self.plain.__name__] = self

    def __call__(self, *inputs: Tensor, options: Sequence[int] = ()) -> Tensor:
        if not (kernels_apply(inputs, under_vmap=True) and self.fits(*inputs)):
            return self.plain(*inputs, *options)
        one_run = (each[None] for each in inputs)
        value: Tensor = _Function.apply(self.plain.__name__, tuple(options), *one_run)[0]
        return value.squeeze(0)


@operator
def _fused_loss(name: str, options: list[int], inputs: list[Tensor]) -> list[Tensor]:
    return _LOSSES[name].kernel(*(each.detach().contiguous() for each in inputs), *options)


class _Function(torch.autograd.Function):
    @staticmethod
    def forward(name: str, options: Sequence[int], *inputs: Tensor) -> tuple[Tensor, ...]:
        return tuple(_fused_loss(name, list(options), list(inputs)))

    @staticmethod
    def setup_context(ctx: Any, inputs: tuple[Any, ...], output: tuple[Tensor, ...]) -> None:
        ctx.name, ctx.options, *tensors = inputs
        ctx.set_materialize_grads(False)
        ctx.mark_non_differentiable(*output[1:])
        ctx.save_for_backward(*tensors, *output[1:])

    @staticmethod
    def backward(ctx: Any, upstream: Tensor | None, *_: None) -> tuple[Tensor | None, ...]:
        if upstream is None:
            return (None,) * len(ctx.needs_input_grad)
        needed, saved = ctx.needs_input_grad[2:], ctx.saved_tensors
        inputs, gradients = saved[: len(needed)], saved[len(needed) :]
        if torch.is_grad_enabled() or any(needed[len(gradients) :]):
            plain = torch.vmap(lambda *of_run: _LOSSES[ctx.name].plain(*of_run, *ctx.options))
            found = torch.func.vjp(plain, *inputs)[1](upstream)  # it can be differentiated again
        else:
            found = [each * upstream.view(-1, *[1] * (each.ndim - 1)) for each in gradients]
        return None, None, *found, *[None] * (len(inputs) - len(found))

    @staticmethod
    def vmap(
        info: Any, axes: tuple[int | None, ...], name: str, options: Sequence[int], *inputs: Tensor
    ) -> tuple[tuple[Tensor, ...], int]:
        """The mapped axis joins the axis of runs."""
        stacked = [
            each.expand(info.batch_size, *each.shape) if axis is None else each.movedim(axis, 0)
            for each, axis in zip(inputs, axes[2:], strict=True)
        ]
        outputs = _Function.apply(name, options, *(each.flatten(0, 1) for each in stacked))
        return tuple(each.unflatten(0, (info.batch_size, -1)) for each in outputs), 0
