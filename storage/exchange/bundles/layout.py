"""The files of a bundle, which docs/guides/sharing.md describes. All are sorted by `run_id`."""

from collections.abc import Iterable, Iterator
from typing import Any

import pyarrow as pa
from pydantic import BaseModel

from disbench.storage.workspace.packs import PACKED
from disbench.storage.workspace.received import Provenance
from disbench.storage.workspace.results import REPRESENTATION, WEIGHTS, StoredFile

FORMAT_VERSION = 1
MANIFEST = "manifest.json"
STUDY_FILE = "study.yaml"  # for people: an import never reads it
RUNS = "runs.parquet"
SCORES = "scores.parquet"
EVALUATIONS = "evaluations.parquet"
MATRICES = "matrices.parquet"
# What `--with` adds → the file of a run's folder that it holds.
EXTRAS = {"weights": WEIGHTS, "representations": REPRESENTATION}
RUNS_AT_ONCE = 250
PACKED_AT_ONCE = 25  # in a row group of curves, all of which is read to get one run's

_TEXT, _WHOLE, _REAL = pa.string(), pa.int64(), pa.float64()
RUN_COLUMNS = {
    "study": _TEXT,
    "run_id": _TEXT,
    "dataset": _TEXT,
    "method": _TEXT,
    "strength": _REAL,
    "seed": _WHOLE,
    "latent_dim": _WHOLE,
    "prior": _TEXT,
    "grouping_coefficient": _REAL,
    "status": _TEXT,
    "axes": _TEXT,
    "origin": _TEXT,
}
JSON_COLUMNS = ("settings", "axes", "terms")
_KEY = {"variant": _TEXT, "representation": _TEXT}
_SCORE = _KEY | {"metric": _TEXT, "value": _REAL, "reason": _TEXT}
SCHEMAS = {
    RUNS: pa.schema(
        RUN_COLUMNS
        | {
            "diverged_step": _WHOLE,
            "settings": _TEXT,
            "terms": _TEXT,
            "factor_names": pa.list_(_TEXT),
            "attempt_id": _TEXT,
            "position": _WHOLE,
            "stack_key": _TEXT,
            "peer_group": _TEXT,
            "stop_at": _WHOLE,
            "pruned": pa.bool_(),
        }
    ),
    SCORES: pa.schema(RUN_COLUMNS | _SCORE),
    EVALUATIONS: pa.schema({"run_id": _TEXT, "step": _WHOLE, "data": _TEXT} | _SCORE),
    MATRICES: pa.schema(
        {"run_id": _TEXT}
        | _KEY
        | {"name": _TEXT, "factor_names": pa.list_(_TEXT), "entries": pa.list_(pa.list_(_REAL))}
    ),
    **PACKED,
    **{f"{part}.parquet": pa.schema({"run_id": _TEXT, "file": pa.binary()}) for part in EXTRAS},
}


class Manifest(BaseModel):
    format_version: int = FORMAT_VERSION
    study: str
    definition: dict[str, Any]  # the frozen study
    definition_checksum: str
    origins: dict[str, Provenance]  # by the text in the runs' `origin`
    plugin_data: dict[str, str] = {}  # a plug-in dataset's fingerprint → the hash of its content
    files: dict[str, StoredFile]


def in_parts(run_ids: Iterable[str], size: int = RUNS_AT_ONCE) -> Iterator[list[str]]:
    """In the order of the files."""
    ids = sorted(run_ids)
    return (ids[start : start + size] for start in range(0, len(ids), size))
