"""The checkpoints of unfinished runs: checkpoints/<run id>/<step>-<attempt id>.parquet."""

import shutil
from dataclasses import dataclass
from pathlib import Path

from disbench.storage.workspace.files import visible_names
from disbench.storage.workspace.folder import Workspace


@dataclass(frozen=True, order=True)
class Checkpoint:
    step: int
    attempt_id: str
    path: Path


def checkpoint_path(workspace: Workspace, run_id: str, step: int, attempt_id: str) -> Path:
    return workspace.checkpoints(run_id) / f"{step:010d}-{attempt_id}.parquet"


def checkpointed_ids(workspace: Workspace) -> list[str]:
    return visible_names(workspace.checkpoints(""))


def list_checkpoints(workspace: Workspace, run_id: str) -> list[Checkpoint]:
    """Oldest first."""
    folder = workspace.checkpoints(run_id)
    parts = {name: name.removesuffix(".parquet").partition("-") for name in visible_names(folder)}
    return sorted(
        Checkpoint(int(step), attempt_id, folder / name)
        for name, (step, _, attempt_id) in parts.items()
        if step.isdigit()
    )


def drop_checkpoints_before(workspace: Workspace, run_id: str, step: int) -> None:
    for checkpoint in list_checkpoints(workspace, run_id):
        if checkpoint.step < step:
            checkpoint.path.unlink(missing_ok=True)


def drop_checkpoints(workspace: Workspace, run_id: str) -> None:
    shutil.rmtree(workspace.checkpoints(run_id), ignore_errors=True)
