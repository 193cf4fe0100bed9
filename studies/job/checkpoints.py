"""Saves a stack's checkpoints, and finds the step from which each run goes on.

Each run has a checkpoint of its own, so that stacks can be regrouped. Its header says what has
been evaluated on the way there, since training cannot go back for an evaluation that it passed.
"""

import logging
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import torch
from lightning_fabric.plugins.io.checkpoint_io import CheckpointIO

from disbench.benchmark.training.stack import RunState
from disbench.storage.errors import DamagedFile
from disbench.storage.workspace.arrays import Arrays, read_tensors, write_tensors
from disbench.storage.workspace.files import read_header, read_parquet
from disbench.storage.workspace.folder import Workspace
from disbench.storage.workspace.job_folder import Predecessor
from disbench.storage.workspace.results import (
    OPTIMIZER,
    SNAPSHOTS,
    checkpoint_path,
    drop_checkpoints,
    drop_checkpoints_before,
    list_checkpoints,
    read_result,
)
from disbench.storage.workspace.steps import loose_snapshot_path, read_snapshot, snapshot_steps
from disbench.studies.job.attempt import Attempt
from disbench.studies.job.evaluations import Evaluator

Evaluated = set[tuple[int, str]]  # (step, variant)
_log = logging.getLogger(__name__)


class ParquetCheckpoints(CheckpointIO):
    """Lightning's checkpoints. The workspace names the files, so Lightning's paths are ignored."""

    def __init__(self, attempt: Attempt, run_ids: Sequence[str], step: int) -> None:
        self.attempt = attempt
        self.workspace = attempt.workspace
        self.run_ids = run_ids
        self.step = step  # of the last checkpoint that every run has
        self._evaluated = {run_id: _evaluated_before(self.workspace, run_id) for run_id in run_ids}

    def save_checkpoint(
        self, checkpoint: dict[str, Any], path: str | Path, storage_options: Any = None
    ) -> None:
        states: list[RunState] = checkpoint["runs"]
        step = int(states[0]["step"])
        for run_id, state in zip(self.run_ids, states, strict=True):
            evaluated = self._evaluated[run_id] | _due_until(self.attempt, run_id, step)
            _write(self.attempt, run_id, as_arrays(state), self.step, evaluated)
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


def as_arrays(tensors: dict[str, torch.Tensor]) -> Arrays:
    return {name: tensor.cpu().numpy() for name, tensor in tensors.items()}


def _write(
    attempt: Attempt, run_id: str, state: Arrays, previous_step: int, evaluated: Evaluated
) -> None:
    path = checkpoint_path(attempt.workspace, run_id, int(state["step"]), attempt.id)
    write_tensors(path, state, {"previous_step": previous_step, "evaluated": sorted(evaluated)})


def _evaluated_before(workspace: Workspace, run_id: str) -> Evaluated:
    return {
        (step, variant)
        for checkpoint in list_checkpoints(workspace, run_id)
        for step, variant in read_header(checkpoint.path).get("evaluated", ())
    }


def _due_until(attempt: Attempt, run_id: str, last: int) -> Evaluated:
    due = attempt.spec.evaluations.due.get(run_id, {})
    return {(step, variant) for step in due if step <= last for variant in due[step]}


def prepare_start(attempt: Attempt, evaluator: Evaluator, run_id: str) -> None:
    """Leaves the run with the latest checkpoint from which all its evaluations can be made."""
    workspace = attempt.workspace
    step = max(_readable_steps(workspace, run_id), default=0)
    if _passes_over(attempt, run_id, step, _evaluated_before(workspace, run_id), run_id):
        _log.info("Run %s starts again, for steps that it passed without scoring.", run_id)
        drop_checkpoints(workspace, run_id)
        step = 0
    predecessor = attempt.spec.predecessors.get(run_id)
    if predecessor and predecessor.step > step:
        try:
            _take_over(attempt, evaluator, run_id, predecessor)
        except DamagedFile as damage:
            _log.warning("%s. So run %s cannot go on from there.", damage, run_id)


def _passes_over(
    attempt: Attempt, run_id: str, start: int, evaluated: Evaluated, snapshots_of: str
) -> bool:
    """Whether going on from `start` would leave an evaluation that nothing can supply."""
    lacking = _due_until(attempt, run_id, start - 1) - evaluated
    if pause := attempt.spec.pause:  # a search does not undo what another study has trained
        lacking -= {(pause.step, pause.metric.variant)}
    return bool({step for step, _ in lacking} - {*snapshot_steps(attempt.workspace, snapshots_of)})


def _take_over(attempt: Attempt, evaluator: Evaluator, run_id: str, shorter: Predecessor) -> None:
    """Makes a shorter run's scores, snapshots and final state the beginning of this one."""
    workspace = attempt.workspace
    evaluated = {(row.step, row.variant) for row in shorter.rows}
    if _passes_over(attempt, run_id, shorter.step, evaluated, shorter.run_id):
        return
    result = read_result(workspace, shorter.run_id, only=(OPTIMIZER, SNAPSHOTS))
    if OPTIMIZER not in result.files:  # it has been trained again since this job was planned
        return
    state, _ = read_tensors(workspace.run(shorter.run_id) / OPTIMIZER)
    for step in snapshot_steps(workspace, shorter.run_id):
        weights = read_snapshot(workspace, shorter.run_id, step)
        write_tensors(loose_snapshot_path(workspace, run_id, step), weights)
    evaluator.inherit(shorter.rows)
    # The checkpoint comes last, so that a job that is killed before it does all this again.
    _write(attempt, run_id, state, shorter.step, evaluated)
    drop_checkpoints_before(workspace, run_id, shorter.step)
    _log.info("Run %s goes on from run %s, at step %d.", run_id, shorter.run_id, shorter.step)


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
