"""A benchmark harness for unsupervised disentangled representation learning."""

import importlib
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from disbench.api.run import Run, load_run
    from disbench.api.stored import query
    from disbench.api.study import IncompleteStudy, Study, load_study
    from disbench.benchmark.errors import InputError
    from disbench.scoring.calls import score, score_encoder
    from disbench.storage.errors import StorageError

__all__ = [
    "IncompleteStudy",
    "InputError",
    "Run",
    "StorageError",
    "Study",
    "load_run",
    "load_study",
    "query",
    "score",
    "score_encoder",
]

_HOMES = {
    "IncompleteStudy": "api.study",
    "InputError": "benchmark.errors",
    "Run": "api.run",
    "StorageError": "storage.errors",
    "Study": "api.study",
    "load_run": "api.run",
    "load_study": "api.study",
    "query": "api.stored",
    "score": "scoring.calls",
    "score_encoder": "scoring.calls",
}


def __getattr__(name: str) -> Any:
    """Imports on first use, so that the command line and the jobs start quickly."""
    if name not in _HOMES:
        raise AttributeError(f"module 'disbench' has no attribute {name!r}")
    return getattr(importlib.import_module(f"disbench.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return __all__
