"""A benchmark harness for unsupervised disentangled representation learning."""

from typing import TYPE_CHECKING

from disbench.lazy import lazy_exports

if TYPE_CHECKING:
    from disbench.api.queries import query
    from disbench.api.run import Run, load_run
    from disbench.api.scores import score, score_encoder
    from disbench.api.sharing import export_bundle, import_bundle
    from disbench.api.stored import write_report
    from disbench.api.study import IncompleteStudy, Study, load_study
    from disbench.benchmark.errors import InputError
    from disbench.storage.errors import StorageError
else:
    __getattr__ = lazy_exports(__name__)

__all__ = [
    "IncompleteStudy",
    "InputError",
    "Run",
    "StorageError",
    "Study",
    "export_bundle",
    "import_bundle",
    "load_run",
    "load_study",
    "query",
    "score",
    "score_encoder",
    "write_report",
]


def __dir__() -> list[str]:
    return __all__
