"""The one way to put off an import, so that --help, reading commands and jobs start quickly.

if TYPE_CHECKING:
    import torch
else:
    torch = lazy_import("torch")

A library that mypy has no types for needs only the last line.
"""

import importlib
from typing import Any


class _LazyModule:
    def __init__(self, name: str) -> None:
        self.__name = name

    def __getattr__(self, attribute: str) -> Any:
        return getattr(importlib.import_module(self.__name), attribute)


def lazy_import(name: str) -> Any:
    """Stands for the module, which is imported when one of its names is first used."""
    return _LazyModule(name)
