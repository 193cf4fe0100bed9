"""Lightning's checkpoints as Parquet, one file per run, so that stacks can be regrouped."""

import logging
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import torch
from lightning_fabric.plugins.io.checkpoint_io import CheckpointIO

from disbench.benchmark.training.stack import RunState
from disbench.storage.errors import DamagedFile
from disbench.storage.workspace.checkpoints import (
    checkpoint_path,
    drop_checkpoints_before,
    list_checkpoints,
)
from disbench.storage.workspace.files import read_parquet
from disbench.storage.workspace.folder import Workspace
from disbench.storage.workspace.tensors import read_tensors, write_tensors

_log = logging.getLogger(__name__)


class ParquetCheckpoints(CheckpointIO):
    """The workspace names the files, so the paths that Lightning passes are ignored."""

    def __init__(
        self, workspace: Workspace, attempt_id: str, run_ids: Sequence[str], step: int
    ) -> None:
        self.workspace = workspace
        self.attempt_id = attempt_id
        self.run_ids = run_ids
        self.step = step  # of the last checkpoint that every run has

    def save_checkpoint(
        self, checkpoint: dict[str, Any], path: str | Path, storage_options: Any = None
    ) -> None:
        states: list[RunState] = checkpoint["runs"]
        step = int(states[0]["step"])
        for run_id, state in zip(self.run_ids, states, strict=True):
            arrays = {name: tensor.cpu().numpy() for name, tensor in state.items()}
            target = checkpoint_path(self.workspace, run_id, step, self.attempt_id)
            write_tensors(target, arrays, {"previous_step": self.step})
        # Older checkpoints go only now, so a stack killed while saving still has a common step.
        self.step = step
        self.remove_checkpoint(path)

    def load_checkpoint(
        self, path: str | Path = "", map_location: Any = None, weights_only: bool | None = None
    ) -> dict[str, Any]:
        states = []
        for run_id in self.run_ids:
            saved = [c for c in list_checkpoints(self.workspace, run_id) if c.step == self.step]
            if not saved:
                raise FileNotFoundError(f"another job removed the checkpoint of run {run_id}")
            arrays, _ = read_tensors(saved[0].path)
            states.append({name: torch.from_numpy(array) for name, array in arrays.items()})
        return {"runs": states}

    def remove_checkpoint(self, path: str | Path) -> None:
        for run_id in self.run_ids:
            drop_checkpoints_before(self.workspace, run_id, self.step)


def resume_points(workspace: Workspace, run_ids: Sequence[str]) -> dict[int, list[str]]:
    """Step → the runs that go on from it together. A stack is split only to save its work."""
    saved = {run_id: _readable_steps(workspace, run_id) for run_id in run_ids}
    if not run_ids:
        return {}
    if common := set.intersection(*(set(steps) for steps in saved.values())):
        return {max(common): list(run_ids)}
    if not any(previous for steps in saved.values() for previous in steps.values()):
        return {0: list(run_ids)}  # nothing saved, or killed during the very first save
    groups = defaultdict(list)
    for run_id, steps in saved.items():
        groups[max(steps, default=0)].append(run_id)
    return dict(groups)


def _readable_steps(workspace: Workspace, run_id: str) -> dict[int, int]:
    """Step → the step of the checkpoint before it. Damaged files are set aside."""
    steps = {}
    for checkpoint in list_checkpoints(workspace, run_id):
        try:
            steps[checkpoint.step] = read_parquet(checkpoint.path)[1]["previous_step"]
        except DamagedFile as damage:
            _log.warning("%s. It was moved to %s.", damage, workspace.set_aside(checkpoint.path))
    return steps
