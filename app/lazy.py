"""Puts off imports, so that --help, reading commands and jobs start quickly.

Names are imported under `if TYPE_CHECKING:`, where mypy and import-linter see them. The `else:`
branch says what stands for them at run time. For one module:

    if TYPE_CHECKING:
        import torch
    else:
        torch = lazy_import("torch")

A library that mypy has no types for needs only the last line. For the names that a package offers:

    if TYPE_CHECKING:
        from disbench.api.run import load_run
    else:
        __getattr__ = lazy_exports(__name__)
"""

import ast
import importlib
import inspect
import sys
from collections.abc import Callable
from typing import Any


class _LazyModule:
    def __init__(self, name: str) -> None:
        self.__name = name

    def __getattr__(self, attribute: str) -> Any:
        return getattr(importlib.import_module(self.__name), attribute)


def lazy_import(name: str) -> Any:
    """Stands for the module, which is imported when one of its names is first used."""
    return _LazyModule(name)


def lazy_exports(package: str) -> Callable[[str], Any]:
    """A `__getattr__` that runs one import of the package's `if TYPE_CHECKING:` block on demand."""
    source = ast.parse(inspect.getsource(sys.modules[package]))
    (block,) = (node for node in source.body if isinstance(node, ast.If))
    homes = {
        alias.asname or alias.name: (str(statement.module), alias.name)
        for statement in block.body
        if isinstance(statement, ast.ImportFrom)
        for alias in statement.names
    }

    def find(name: str) -> Any:
        if name not in homes:
            raise AttributeError(f"module {package!r} has no attribute {name!r}")
        module, attribute = homes[name]
        return getattr(importlib.import_module(module), attribute)

    return find
