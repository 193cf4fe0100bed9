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
from disbench.storage.workspace.definition import Due
from disbench.storage.workspace.files import read_header, read_parquet, writing
from disbench.storage.workspace.folder import Workspace
from disbench.storage.workspace.job_folder import Predecessor
from disbench.storage.workspace.results import (
    OPTIMIZER,
    SNAPSHOTS,
    checkpoint_path,
    drop_checkpoints,
    drop_checkpoints_before,
    is_published,
    length_of,
    list_checkpoints,
    read_result,
)
from disbench.storage.workspace.steps import (
    loose_snapshot_path,
    lost_steps,
    read_snapshot,
    snapshot_steps,
    transferable_checkpoints,
    waiting_steps,
    waiting_table_path,
)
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
        except (DamagedFile, FileNotFoundError) as error:
            _log.warning("%s. So run %s cannot go on from there.", error, run_id)


def _passes_over(
    attempt: Attempt, run_id: str, start: int, evaluated: Evaluated, files_of: str
) -> bool:
    """Whether going on from `start` would leave an evaluation that nothing can supply."""
    if pause := attempt.spec.pause:  # a search does not undo what another study has trained
        evaluated = evaluated | {(pause.step, pause.metric.variant)}
    lacking: Due = defaultdict(list)
    for step, variant in _due_until(attempt, run_id, start - 1) - evaluated:
        lacking[step].append(variant)
    return bool(lost_steps(attempt.workspace, files_of, lacking, attempt.spec.evaluations.metrics))


def _take_over(attempt: Attempt, evaluator: Evaluator, run_id: str, other: Predecessor) -> None:
    """Makes another run's state, scores, snapshots and waiting tables the beginning of this one."""
    workspace = attempt.workspace
    (length,) = (length_of(run.settings) for run in attempt.spec.runs if run.run_id == run_id)
    last = min(length - 1, attempt.spec.pause.step) if attempt.spec.pause else length - 1
    states = _states_until(workspace, other.run_id, last)
    start = max(states, default=0)
    rows = [row for row in other.rows if row.step <= start]
    evaluated = {(row.step, row.variant) for row in rows}
    if not states or _passes_over(attempt, run_id, start, evaluated, other.run_id):
        return
    for step in snapshot_steps(workspace, other.run_id):
        if step <= start:
            weights = read_snapshot(workspace, other.run_id, step)
            write_tensors(loose_snapshot_path(workspace, run_id, step), weights)
    needed = {step for step, _ in _due_until(attempt, run_id, start - 1) - evaluated}
    for step in needed.intersection(waiting_steps(workspace, other.run_id)):
        with writing(waiting_table_path(workspace, run_id, step)) as file:
            file.write(waiting_table_path(workspace, other.run_id, step).read_bytes())
    evaluator.inherit(rows)
    # The checkpoints come last, so that a job that is killed before them does all this again.
    for step, state in sorted(states.items()):
        _write(attempt, run_id, state, step, evaluated)
    drop_checkpoints_before(workspace, run_id, min(states))
    _log.info("Run %s goes on from run %s, at step %d.", run_id, other.run_id, start)


def _states_until(workspace: Workspace, run_id: str, last: int) -> dict[int, Arrays]:
    """By step. A run has two checkpoints if its stack was killed while saving."""
    if is_published(workspace, run_id):
        files = read_result(workspace, run_id, only=(OPTIMIZER, SNAPSHOTS)).files
        paths = [workspace.run(run_id) / OPTIMIZER] if OPTIMIZER in files else []
    else:
        paths = [each.path for each in transferable_checkpoints(workspace, run_id)]
    states = (read_tensors(path)[0] for path in paths)
    return {int(state["step"]): state for state in states if state["step"] <= last}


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
