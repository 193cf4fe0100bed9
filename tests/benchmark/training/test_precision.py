"""Which operations a precision reaches. test_contract.py takes every component through bfloat16."""

import pytest
import torch
from torch.utils._python_dispatch import TorchDispatchMode

from disbench.benchmark.training.precision import _in_bfloat16, arithmetic
from disbench.benchmark.training.stack import Stack
from support.training import GreyImages, Operations, small_run

CPU = torch.device("cpu")


@pytest.mark.parametrize("size", [1, 2])
def test_bfloat16_reaches_every_product_of_the_networks_and_no_loss(size):
    runs = [small_run("factor_vae", 4, s, "locatello", precision="bfloat16") for s in range(size)]
    stack = Stack(runs, GreyImages(), "batched")
    with Operations() as operations:
        stack.backpropagate()
    for name in ("convolution", "convolution_backward", "bmm" if size > 1 else "mm"):
        assert operations.types[name] == {torch.bfloat16}, name
    assert operations.kernels == {"fused_loss"}  # the others are for float32
    for name in ("fused_loss", "exp", "sigmoid"):
        assert operations.types[name] == {torch.float32}, name


def test_writes_in_bfloat16_reach_their_targets():
    def forward(ones):
        product, out = ones @ ones, torch.zeros(2, 2, dtype=torch.bfloat16)
        product.view_as(ones).mul_(3)
        torch.add(product, ones, out=out)
        return out

    assert _in_bfloat16(forward, torch.ones(2, 2)).tolist() == [[7, 7], [7, 7]]


@pytest.mark.parametrize("precision", ["float32", "tf32"])
def test_tf32_is_allowed_only_while_its_runs_train(precision):
    seen, wanted = set(), precision == "tf32"

    def flags():
        return {torch.backends.cudnn.allow_tf32, torch.backends.cuda.matmul.allow_tf32}

    class Look(TorchDispatchMode):
        def __torch_dispatch__(self, operation, types, args=(), kwargs=None):
            if operation is torch.ops.aten.mm.default:
                seen.update(flags())
            return operation(*args, **(kwargs or {}))

    stack = Stack([small_run("beta_vae", steps=1, precision=precision)], GreyImages())
    with arithmetic("float32" if wanted else "tf32", CPU), Look():
        stack.update()
        assert (seen, flags()) == ({wanted}, {not wanted})


@pytest.mark.parametrize("sizes", [(1, 64, 1000, 1000), (9, 256, 64, 128), (30, 64, 10, 128)])
def test_float32_products_keep_every_bit_whichever_library_makes_them(sizes):
    runs, rows, inner, columns = sizes
    random = torch.Generator().manual_seed(0)
    left = torch.randn(runs, rows, inner, generator=random)
    right = torch.randn(runs, inner, columns, generator=random)
    exact, before = left.double() @ right.double(), torch.backends.mkldnn.matmul.fp32_precision
    with arithmetic("float32", CPU):
        for found in (left @ right, torch.stack(list(map(torch.mm, left, right)))):
            assert (found - exact).norm() / exact.norm() < 2e-6  # bfloat16 gives 2e-3
    assert torch.backends.mkldnn.matmul.fp32_precision == before
    torch.get_float32_matmul_precision()  # Lightning asks, and it raises if flags are left mixed
