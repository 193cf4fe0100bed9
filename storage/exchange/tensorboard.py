"""A study's curves and scores as TensorBoard's event files, with a folder for each run."""

import importlib.util
import re
import time
from collections import defaultdict
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

import pandas as pd
import sqlalchemy as sa
from sqlalchemy import Connection

from disbench.lazy import lazy_import
from disbench.storage.errors import StorageError
from disbench.storage.index.study_results import StudyResults
from disbench.storage.workspace.files import digest, writing

_events = lazy_import("tensorboard.compat.proto.event_pb2")
_records = lazy_import("tensorboard.summary.writer.record_writer")

_GROUPS = {"mean": "scores", "sampled": "scores_sampled"}
_MAX_NAME_BYTES = 200  # a file system allows 255, and the run id follows
_SCORES = """SELECT run_id, coalesce(step, 0) AS step, representation, metric, value
    FROM evaluations WHERE study = :study AND value IS NOT NULL"""


def require_library() -> None:
    if importlib.util.find_spec("tensorboard") is None:
        raise StorageError(
            "this format needs TensorBoard, which is not installed. Run: pip install tensorboard"
        )


def read_scores(db: Connection, study: str) -> pd.DataFrame:
    """An imported score has no step, and gets step 0."""
    return pd.read_sql(sa.text(_SCORES), db, params={"study": study})


def write_events(study: StudyResults, scores: pd.DataFrame, out: Path) -> int:
    """Replaces the study's earlier export. Returns how many runs had something to write."""
    # A running TensorBoard reads a file only once, so each export has a new name.
    ending = f"disbench-{digest(study.name)}"
    file_name = f"events.out.tfevents.{time.time_ns()}.{ending}"
    earlier = list(out.glob(f"*/events.out.tfevents.*.{ending}"))
    rows_of, written = scores.groupby("run_id").indices, 0
    for run in study.runs.to_dict("records"):
        own = scores.iloc[rows_of.get(run["run_id"], [])]
        if points := _points(study.files.curves(run["run_id"]), own):
            _write(out / _folder_name(study, run) / file_name, points)
            written += 1
    for path in earlier:
        path.unlink(missing_ok=True)
        with suppress(OSError):  # unless the run has left the study
            path.parent.rmdir()
    return written


def _points(curves: pd.DataFrame | None, scores: pd.DataFrame) -> dict[int, dict[str, float]]:
    """Step → tag → value."""
    points: dict[int, dict[str, float]] = defaultdict(dict)
    for row in () if curves is None else curves.to_dict("records"):
        step = int(row.pop("step"))
        points[step] = {f"train/{term}": value for term, value in row.items()}
    for score in scores.itertuples():
        points[int(score.step)][f"{_GROUPS[score.representation]}/{score.metric}"] = score.value
    return points


def _write(path: Path, points: Mapping[int, Mapping[str, float]]) -> None:
    events: list[dict[str, Any]] = [
        {"file_version": "brain.Event:2"},
        {"session_log": {"status": "START"}},  # makes a reader drop the points that it has
    ]
    for step, values in sorted(points.items()):
        summary = {"value": [{"tag": tag, "simple_value": value} for tag, value in values.items()]}
        events.append({"step": step, "summary": summary})
    now = time.time()
    with writing(path, durable=False) as file:
        writer = _records.RecordWriter(file)
        for event in events:
            writer.write(_events.Event(wall_time=now, **event).SerializeToString())


def _folder_name(study: StudyResults, run: Mapping[str, Any]) -> str:
    """Such as `mine,dsprites,beta_vae,beta=4,seed=0,RUN_ID`, which TensorBoard can filter by."""
    strength = study.strength_names.get(run["method"], "strength")
    values = {strength: run["strength"], **{axis: run[axis] for axis in study.axes}}
    settings = [
        f"{key}={str(value).removesuffix('.0') if isinstance(value, float) else value}"
        for key, value in (values | {"seed": run["seed"]}).items()
        if pd.isna(value) is not True
    ]
    name = re.sub(
        r"[^\w.,=+-]+", "_", ",".join([study.name, run["dataset"], run["method"], *settings])
    )
    return f"{name.encode()[:_MAX_NAME_BYTES].decode(errors='ignore')},{run['run_id']}"
