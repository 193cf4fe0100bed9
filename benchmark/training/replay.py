"""Records a forward and backward pass once, and replays it without the Python that made it.

A trace is the list of PyTorch operations that vmap and autograd came to. A CUDA graph is the
list of their kernels. Both read the weights where they lay when the pass was recorded.
"""

import gc
from collections.abc import Callable, Iterable
from typing import Any, Literal

import torch
from torch import Tensor
from torch.fx.experimental.proxy_tensor import make_fx
from torch.utils._pytree import tree_leaves, tree_map

Replay = Literal["none", "trace", "cuda_graph"]
Pass = Callable[[Any], Any]  # nested tensors → nested tensors

_WARM_UP_PASSES = 3  # as PyTorch advises: libraries allocate their workspaces on first use
_GPU_TOLERANCE = 1e-2  # of a tensor's largest value, since some kernels add in any order


class ReplayDiffers(RuntimeError):
    pass


def default_replay(device_type: str) -> Replay:
    """Without a graph a GPU would wait for Python, which launches hundreds of kernels a run."""
    return "cuda_graph" if device_type == "cuda" else "trace"


def record(replay: Replay, plain: Pass, inputs: Any, state: Iterable[Tensor]) -> Pass:
    """`state` is what a pass changes in place. It is left as it was.

    The result is checked against `plain` once: on a CPU, bit for bit.
    """
    before = [(tensor, tensor.clone()) for tensor in state]

    def outcome(of: Pass) -> list[Tensor]:
        for tensor, value in before:
            tensor.copy_(value)
        return [each.clone() for each in (*tree_leaves(of(inputs)), *(t for t, _ in before))]

    try:
        expected = outcome(plain)
        recorded = (_capture if replay == "cuda_graph" else _trace)(plain, inputs)
        if not all(map(_agree, expected, outcome(recorded))):
            raise ReplayDiffers("its results differ from the plain step's")
        return recorded
    finally:
        for tensor, value in before:
            tensor.copy_(value)


def _agree(expected: Tensor, actual: Tensor) -> bool:
    tolerance = 0.0
    if expected.is_cuda and expected.numel():
        tolerance = _GPU_TOLERANCE * float(expected.nan_to_num(0, 0, 0).abs().max())
    return torch.allclose(expected, actual, rtol=0, atol=tolerance, equal_nan=True)


def _trace(plain: Pass, inputs: Any) -> Pass:
    graph = make_fx(lambda given: plain(given))(inputs)  # it would count a method's `self`
    traced: Pass = torch.inference_mode()(graph.forward)
    return traced


def _capture(plain: Pass, inputs: Any) -> Pass:
    """Each call overwrites the results of the one before."""
    held = tree_map(Tensor.clone, inputs)
    side = torch.cuda.Stream()
    side.wait_stream(torch.cuda.current_stream())
    with torch.cuda.stream(side):
        for _ in range(_WARM_UP_PASSES):
            plain(held)
    torch.cuda.current_stream().wait_stream(side)
    gc.collect()  # an earlier graph that is freed during the capture would spoil it
    graph = torch.cuda.CUDAGraph()
    # A failed capture leaves its own stream current. The outer block puts the earlier one back.
    with torch.cuda.stream(side), torch.cuda.graph(graph, stream=side):
        outputs = plain(held)
    torch.cuda.current_stream().wait_stream(side)

    def replay(given: Any) -> Any:
        tree_map(Tensor.copy_, held, given)
        graph.replay()
        return outputs

    return replay
