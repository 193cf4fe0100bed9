"""What a run leaves at the steps before its last: curves, snapshots, and tables to be scored.

While the run trains, each snapshot is a file beside its checkpoints. Its result packs them in one.
"""

import time
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass
from datetime import UTC, datetime
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

from disbench.lazy import lazy_import
from disbench.storage.errors import DamagedFile
from disbench.storage.workspace.definition import Due, MetricVariant
from disbench.storage.workspace.files import read_header, read_parquet, visible_names, write_parquet
from disbench.storage.workspace.folder import Workspace
from disbench.storage.workspace.results import (
    SNAPSHOTS,
    Checkpoint,
    checkpointed_ids,
    drop_checkpoints,
    list_checkpoints,
)

if TYPE_CHECKING:
    import pyarrow as pa
    from numpy.typing import NDArray

    from disbench.storage.workspace import arrays
else:
    pa = lazy_import("pyarrow")
    arrays = lazy_import("disbench.storage.workspace.arrays")

_SNAPSHOT = "snapshot-"


@dataclass(frozen=True)
class LiveCurves:
    table: "pa.Table"  # as a result's curves: `step`, and a column for each loss term
    step: int  # the updates made so far
    diverged_step: int | None
    written_at: datetime


def live_curves_path(workspace: Workspace, run_id: str) -> Path:
    return workspace.root / "live" / f"{run_id}.parquet"


def write_live_curves(
    workspace: Workspace,
    run_id: str,
    curves: Mapping[str, "NDArray[Any]"],
    step: int,
    diverged_step: int | None,
) -> None:
    header = {"step": step, "diverged_step": diverged_step, "time": time.time()}
    write_parquet(live_curves_path(workspace, run_id), pa.table(curves), header, durable=False)


def live_ids(workspace: Workspace) -> list[str]:
    """The unfinished runs that have curves."""
    return [name.removesuffix(".parquet") for name in visible_names(workspace.root / "live")]


def read_live_curves(workspace: Workspace, run_id: str) -> LiveCurves | None:
    """None before the run has started, and once it has a result."""
    with suppress(FileNotFoundError, DamagedFile):
        table, header = read_parquet(live_curves_path(workspace, run_id))
        written_at = datetime.fromtimestamp(header["time"], UTC)
        return LiveCurves(table, header["step"], header["diverged_step"], written_at)
    return None


def waiting_table_path(workspace: Workspace, run_id: str, step: int) -> Path:
    """The run's representation at that step. It is removed once its scores are stored."""
    return workspace.root / "evaluating" / run_id / f"{step}.parquet"


def waiting_steps(workspace: Workspace, run_id: str) -> list[int]:
    return _steps_in(visible_names(waiting_table_path(workspace, run_id, 0).parent), "")


def waiting_ids(workspace: Workspace) -> list[str]:
    return visible_names(workspace.root / "evaluating")


def needing_model(
    workspace: Workspace, run_id: str, due: Due, metrics: Iterable[MetricVariant]
) -> Due:
    """The evaluations that no waiting table can give."""
    waiting = set(waiting_steps(workspace, run_id)) if due else set()
    of_model = {each.variant for each in metrics if each.needs_model}
    left = {
        step: [each for each in variants if step not in waiting or each in of_model]
        for step, variants in due.items()
    }
    return {step: variants for step, variants in left.items() if variants}


def lost_steps(
    workspace: Workspace, run_id: str, due: Due, metrics: Iterable[MetricVariant]
) -> set[int]:
    """Those with an evaluation that neither a waiting table nor a snapshot can give."""
    steps = set(needing_model(workspace, run_id, due, metrics))
    return steps and steps.difference(snapshot_steps(workspace, run_id))


def drop_waiting_table(workspace: Workspace, run_id: str, step: int) -> None:
    path = waiting_table_path(workspace, run_id, step)
    path.unlink(missing_ok=True)
    with suppress(OSError):  # while other steps wait
        path.parent.rmdir()


def loose_snapshot_path(workspace: Workspace, run_id: str, step: int) -> Path:
    return workspace.checkpoints(run_id) / f"{_SNAPSHOT}{step}.parquet"


def snapshot_steps(workspace: Workspace, run_id: str) -> list[int]:
    """The steps before the last whose weights are kept, of a finished or an unfinished run."""
    with suppress(FileNotFoundError, DamagedFile):
        return list(read_header(workspace.run(run_id) / SNAPSHOTS)["steps"])
    return _steps_in(visible_names(workspace.checkpoints(run_id)), _SNAPSHOT)


def read_snapshot(workspace: Workspace, run_id: str, step: int) -> dict[str, "NDArray[Any]"]:
    """The weights at one of `snapshot_steps`."""
    with suppress(FileNotFoundError):
        return arrays.read_tensors(loose_snapshot_path(workspace, run_id, step))[0]
    return arrays.read_packed_tensors(workspace.run(run_id) / SNAPSHOTS, step)


def pack_snapshots(workspace: Workspace, run_id: str, folder: Path) -> None:
    """Into the folder that becomes the run's result."""
    if steps := snapshot_steps(workspace, run_id):
        arrays.pack_tensors(folder / SNAPSHOTS, steps, partial(read_snapshot, workspace, run_id))


def transferable_checkpoints(workspace: Workspace, run_id: str) -> list[Checkpoint]:
    """Those that a run of another length can use. The first release cut curves by the length."""
    with suppress(FileNotFoundError, DamagedFile):
        saved = list_checkpoints(workspace, run_id)
        return [each for each in saved if "evaluated" in read_header(each.path)]
    return []


def training_ids(workspace: Workspace) -> set[str]:
    """The runs that have any of the `training_files`."""
    return {*checkpointed_ids(workspace), *live_ids(workspace), *waiting_ids(workspace)}


def training_files(workspace: Workspace, run_ids: Iterable[str]) -> Iterator[Path]:
    """Where these runs keep their checkpoints, live curves and waiting tables, if they have any."""
    for run_id in sorted(training_ids(workspace).intersection(run_ids)):
        yield workspace.checkpoints(run_id)
        yield live_curves_path(workspace, run_id)
        yield waiting_table_path(workspace, run_id, 0).parent


def drop_training_files(workspace: Workspace, run_id: str) -> None:
    """Once the run has a result."""
    drop_checkpoints(workspace, run_id)
    live_curves_path(workspace, run_id).unlink(missing_ok=True)


def _steps_in(names: Iterable[str], prefix: str) -> list[int]:
    stems = (Path(name).stem.removeprefix(prefix) for name in names if name.startswith(prefix))
    return sorted(int(stem) for stem in stems if stem.isdecimal())
