"""Tiles of a matrix product: four vectors that stay in registers.

The compiler vectorises simple loops by itself, but not these. Arrays are flat here, and no index
is checked once compiled.
"""

import functools
from typing import Any

import numpy as np
import torch
from numpy import uint64 as u64  # an index that cannot count from the end
from numpy.typing import NDArray

from disbench.benchmark.kernels.compiler import extending, numba
from disbench.lazy import lazy_import

ir = lazy_import("llvmlite.ir")
Array = NDArray[np.float32]
Tile = tuple[Array, Array, Array, Array]
# Two registers to a vector, so that a tile keeps eight multiplications under way.
LANES = 32 if torch.backends.cpu.get_cpu_capability() == "AVX512" else 16


def load(array: Array, start: int) -> Array:
    return array.ravel()[start : start + LANES].copy()


def store(array: Array, start: int, vector: Array) -> None:
    array.ravel()[start : start + LANES] = vector


def add_scaled(total: Array, scale: np.float32, vector: Array) -> Array:
    return total + scale * vector


def rectified(vector: Array) -> Array:
    return np.where(vector < 0, 0, vector)


def use_whole_registers() -> None:
    """In the function that calls this. The compiler would use half of AVX-512's."""


def load_tile(array: Array, start: int, row: int) -> Tile:
    """`row` is the distance between its vectors. With 0 they are all the same."""
    first, second = load(array, start), load(array, start + row)
    return first, second, load(array, start + 2 * row), load(array, start + 3 * row)


def store_tile(array: Array, start: int, row: int, tile: Tile, relu: int = 0) -> None:
    for index in range(4):
        store(array, start + index * row, rectified(tile[index]) if relu else tile[index])


def multiply(
    tile: Tile, left: Array, at: tuple[int, int, int], right: Array, to: tuple[int, int], depth: int
) -> Tile:
    """tile[r] + Σ_k left[start + r·row + k·step] · right[begin + k·stride :][:LANES]"""
    (a, b, c, d), (start, row, step), (begin, stride) = tile, at, to
    for k in range(depth):
        vector, index = load(right, begin + k * stride), start + k * step
        a = add_scaled(a, left[u64(index)], vector)
        b = add_scaled(b, left[u64(index + row)], vector)
        c = add_scaled(c, left[u64(index + 2 * row)], vector)
        d = add_scaled(d, left[u64(index + 3 * row)], vector)
    return a, b, c, d


TILES = (load_tile, store_tile, multiply)


@functools.cache
def teach_numba() -> None:
    """Gives the first five functions of this file the instructions that they stand for."""
    types, models, register_model = numba.types, extending.models, extending.register_model
    lower_builtin, type_callable = extending.lower_builtin, extending.type_callable

    class Vector(types.Type):  # type: ignore[name-defined, misc]
        pass

    vector, floats = Vector("Vector"), ir.VectorType(ir.FloatType(), LANES)
    register_model(Vector)(lambda manager, kind: models.PrimitiveModel(manager, kind, floats))
    type_callable(use_whole_registers)(lambda _: lambda: types.void)
    type_callable(rectified)(lambda _: lambda vector: vector)
    type_callable(load)(lambda _: lambda array, start: vector)
    type_callable(store)(lambda _: lambda array, start, vector: types.void)
    type_callable(add_scaled)(lambda _: lambda total, scale, vector: vector)

    def address(context: Any, builder: Any, signature: Any, given: Any) -> Any:
        data = context.make_array(signature.args[0])(context, builder, given[0]).data
        return builder.bitcast(builder.gep(data, [given[1]]), floats.as_pointer())

    def loaded(context: Any, builder: Any, signature: Any, given: Any) -> Any:
        return builder.load(address(context, builder, signature, given), align=4)

    def stored(context: Any, builder: Any, signature: Any, given: Any) -> Any:
        builder.store(given[2], address(context, builder, signature, given), align=4)
        return context.get_dummy_value()

    def added(context: Any, builder: Any, signature: Any, given: Any) -> Any:
        first = builder.insert_element(floats(None), given[1], ir.IntType(32)(0))
        scales = builder.shuffle_vector(first, first, ir.VectorType(ir.IntType(32), LANES)(None))
        product = builder.fmul(scales, given[2], flags=["contract"])
        return builder.fadd(given[0], product, flags=["contract"])

    def clipped(context: Any, builder: Any, signature: Any, given: Any) -> Any:
        is_negative = builder.fcmp_ordered("<", given[0], floats(None))
        return builder.select(is_negative, floats(None), given[0])

    def widened(context: Any, builder: Any, *_: Any) -> Any:
        set.add(builder.function.attributes, '"prefer-vector-width"="512"')  # llvmlite has no name
        return context.get_dummy_value()

    lower_builtin(use_whole_registers)(widened)
    lower_builtin(rectified, Vector)(clipped)
    lower_builtin(load, types.Array, types.Integer)(loaded)
    lower_builtin(store, types.Array, types.Integer, Vector)(stored)
    lower_builtin(add_scaled, Vector, types.float32, Vector)(added)
