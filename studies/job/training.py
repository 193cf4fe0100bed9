"""Takes a job's untrained runs from their checkpoints to their results and scores.

A stack saves as it trains, and stops between two steps when the job is asked to stop. Each run has
a checkpoint of its own, so that stacks can be regrouped.
"""

import logging
import time
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import torch
from lightning_fabric.plugins.io.checkpoint_io import CheckpointIO
from pytorch_lightning import Callback, LightningModule, Trainer
from pytorch_lightning.utilities.exceptions import SIGTERMException

from disbench.benchmark.datasets.base import ImageSet
from disbench.benchmark.errors import InputError
from disbench.benchmark.scoring.inference import Inference
from disbench.benchmark.training.fit import fit
from disbench.benchmark.training.stack import RunState, Stack
from disbench.storage.errors import DamagedFile, StorageError
from disbench.storage.workspace.arrays import read_tensors, write_tensors
from disbench.storage.workspace.files import read_parquet
from disbench.storage.workspace.folder import Workspace
from disbench.storage.workspace.results import (
    RunRow,
    checkpoint_path,
    drop_checkpoints_before,
    list_checkpoints,
)
from disbench.studies.identity import restore_run
from disbench.studies.job.attempt import TRAINING_SHARE, Attempt, cause, failure_of
from disbench.studies.job.faults import is_fault, is_unsupported
from disbench.studies.job.publishing import publish_run
from disbench.studies.job.scoring import Scorer
from disbench.studies.job.stopping import Stopped

_LOOK_SECONDS = 0.5
_MAX_SAVING_SHARE = 0.05
_log = logging.getLogger(__name__)


class ParquetCheckpoints(CheckpointIO):
    """Lightning's checkpoints. The workspace names the files, so Lightning's paths are ignored."""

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


def finish_runs(attempt: Attempt, runs: Sequence[RunRow], data: ImageSet, scorer: Scorer) -> None:
    by_id = {run.run_id: run for run in runs}
    for step, run_ids in resume_points(attempt.workspace, list(by_id)).items():
        _finish_stack(attempt, [by_id[run_id] for run_id in run_ids], step, data, scorer)


def _finish_stack(
    attempt: Attempt, runs: Sequence[RunRow], step: int, data: ImageSet, scorer: Scorer
) -> None:
    try:
        stack = train(attempt, runs, step, data)
    except (Stopped, InputError, StorageError):
        raise
    except Exception as error:
        if is_fault(error):
            raise
        _log.exception("Training failed.")
        attempt.failures += [failure_of(run.run_id, None, error) for run in runs]
        return
    diverged_at = stack.history.diverged_at(stack.step)
    for index, run in enumerate(runs):
        attempt.stop.check()
        if stack.step < stack.settings.steps and diverged_at[index] is None:
            weights = {name: each.cpu() for name, each in stack.final_weights(index).items()}
            scorer.score_paused(
                run.run_id, stack.step, Inference.of(stack.runs[index], weights, data)
            )
        else:
            scorer.score(run.run_id, publish_run(attempt, run, stack, index, data))


def train(attempt: Attempt, runs: Sequence[RunRow], step: int, data: ImageSet) -> Stack:
    """Returns once the stack is finished, paused or wholly diverged; else raises Stopped."""
    _log.info("Training from step %d: %s", step, " ".join(run.run_id for run in runs))
    restored, resources = [restore_run(run.settings) for run in runs], attempt.spec.resources
    run_ids = [run.run_id for run in runs]
    checkpoints = ParquetCheckpoints(attempt.workspace, attempt.id, run_ids, step)
    stack = Stack(restored, data, resources.stacking, resources.layout)
    try:
        return _train(attempt, stack, checkpoints)
    except (Stopped, InputError, StorageError):
        raise
    except Exception as error:
        is_plain = stack.stacking == "sequential" and not resources.layout
        if is_plain or (is_fault(error) and not is_unsupported(error)):
            raise
        failed = "Stacking" if stack.stacking == "batched" else f"The layout {resources.layout}"
        fallback = f"{failed} failed, so the runs are trained one at a time"
        _log.warning("%s, from step %d. %s", fallback, checkpoints.step, cause(error))
        attempt.fallback = f"{fallback}. {cause(error)}"
    del stack  # it holds the device's memory
    return _train(attempt, Stack(restored, data, "sequential"), checkpoints)


def _train(attempt: Attempt, stack: Stack, checkpoints: ParquetCheckpoints) -> Stack:
    if step := checkpoints.step:
        stack.restore(checkpoints.load_checkpoint()["runs"])
    if pause := attempt.spec.pause:  # another study may have taken the runs further
        stack.stop_step = max(step, min(pause.step, stack.settings.steps))
    callback = _SaveAndStop(attempt, stack, checkpoints)
    callback.report()
    if not callback.is_over():
        attempt.stop.check()
        try:
            fit(stack, [callback], checkpoints, attempt.spec.resources.replay)
        except SIGTERMException:  # Lightning adds its own handler, which raises after a step
            attempt.stop.reason = attempt.stop.reason or "SIGTERM"
    if not callback.is_over():
        attempt.stop.check()
        raise RuntimeError(f"training ended early, at step {stack.step}")
    return stack


class _SaveAndStop(Callback):
    """Reports progress, saves checkpoints, and ends the training when it is over or must stop."""

    def __init__(self, attempt: Attempt, stack: Stack, checkpoints: ParquetCheckpoints) -> None:
        self.attempt = attempt
        self.stack = stack
        self.checkpoints = checkpoints
        self._interval = attempt.spec.resources.checkpoint_seconds
        self._next_look = 0.0
        self._next_save = time.monotonic() + self._interval

    def is_over(self) -> bool:
        stack = self.stack
        return stack.step == stack.stop_step or None not in stack.history.diverged_at(stack.step)

    def report(self) -> None:
        for run_id in self.checkpoints.run_ids:
            self.attempt.progress(
                run_id, TRAINING_SHARE * self.stack.step / self.stack.settings.steps
            )

    def on_train_batch_end(self, trainer: Trainer, *_: Any, **__: Any) -> None:
        now = time.monotonic()
        if self.attempt.stop.reason:
            trainer.should_stop = True
        elif now > self._next_save:
            self._save(trainer)
        if now > self._next_look:  # not at every step, since it waits for the device
            self._next_look = now + _LOOK_SECONDS
            self.report()
            trainer.should_stop |= self.is_over()

    def on_train_end(self, trainer: Trainer, pl_module: LightningModule) -> None:
        # Save the last step too. Runs are published one by one, and a job may be killed between.
        self._save(trainer)

    def on_exception(
        self, trainer: Trainer, pl_module: LightningModule, exception: BaseException
    ) -> None:
        if isinstance(exception, SIGTERMException):
            self._save(trainer)

    def _save(self, trainer: Trainer) -> None:
        started = time.monotonic()
        if self.stack.step > self.checkpoints.step:
            trainer.save_checkpoint(self.attempt.workspace.root)
            self.report()
            self.attempt.saved()
            _log.info("Saved step %d in %.2f s.", self.stack.step, time.monotonic() - started)
        ended = time.monotonic()
        self._next_save = ended + max(self._interval, (ended - started) / _MAX_SAVING_SHARE)
