"""Compiles plain functions with numba, which is imported only then."""

import hashlib
import inspect
import sys
from collections.abc import Callable, Iterable, Sequence
from typing import Any, TypeVar, cast

from disbench.lazy import lazy_import

numba, extending = lazy_import("numba"), lazy_import("numba.extending")
F = TypeVar("F", bound=Callable[..., Any])


def compiled(
    function: F, signature: str, helpers: Sequence[Callable[..., Any]], fastmath: Iterable[str] = ()
) -> F:
    """`helpers` are the functions it calls. The cache is dated by its file and theirs."""
    options: dict[str, Any] = {"error_model": "numpy", "fastmath": set(fastmath)}
    for helper in helpers:
        extending.register_jitable(**options)(helper)
    # numba names its cache files after the function and numbers them without a lock, so jobs on
    # unlike nodes could end up with each other's machine code. Each target gets its own name.
    sources = [inspect.getsource(sys.modules[helper.__module__]) for helper in helpers]
    processor = numba.core.registry.cpu_target.target_context.codegen().magic_tuple()
    target = repr((numba.__version__, processor, sources))
    function.__qualname__ = f"{function.__name__}_{hashlib.sha256(target.encode()).hexdigest():.12}"
    try:
        return cast(F, numba.njit(signature, cache=True, **options)(function))
    except Exception:  # no writable folder, a full disk or a damaged file; other faults recur
        return cast(F, numba.njit(signature, **options)(function))
