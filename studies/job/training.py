"""Takes a job's untrained runs from their checkpoints to their results and scores.

A stack saves as it trains, and stops between two steps when the job is asked to stop.
"""

import logging
import statistics
import time
from collections.abc import Sequence
from contextlib import suppress
from typing import Any

from pytorch_lightning import Callback, LightningModule, Trainer
from pytorch_lightning.utilities.exceptions import SIGTERMException

from disbench.benchmark.datasets.base import ImageSet
from disbench.benchmark.errors import InputError
from disbench.benchmark.training.fit import fit
from disbench.benchmark.training.stack import Stack
from disbench.storage.errors import StorageError
from disbench.storage.workspace.results import (
    RunRow,
)
from disbench.storage.workspace.steps import write_live_curves
from disbench.studies.identity import restore_run
from disbench.studies.job.attempt import TRAINING_SHARE, Attempt, cause, failure_of
from disbench.studies.job.checkpoints import (
    ParquetCheckpoints,
    as_arrays,
    prepare_start,
    resume_points,
)
from disbench.studies.job.evaluations import Evaluator
from disbench.studies.job.faults import is_fault, is_unsupported
from disbench.studies.job.publishing import publish_run
from disbench.studies.job.stopping import Stopped

_LOOK_SECONDS = 0.5
_MAX_SAVING_SHARE = 0.05
_FIRST_CURVES_SECONDS, CURVES_SECONDS = 2, 30  # the time between live curves doubles up to that
_log = logging.getLogger(__name__)


def finish_runs(
    attempt: Attempt, runs: Sequence[RunRow], data: ImageSet, evaluator: Evaluator
) -> None:
    by_id = {run.run_id: run for run in runs}
    for run_id in by_id:
        prepare_start(attempt, evaluator, run_id)
    for step, run_ids in resume_points(attempt.workspace, list(by_id)).items():
        _finish_stack(attempt, [by_id[run_id] for run_id in run_ids], step, data, evaluator)


def _finish_stack(
    attempt: Attempt, runs: Sequence[RunRow], step: int, data: ImageSet, evaluator: Evaluator
) -> None:
    try:
        stack = train(attempt, runs, step, data, evaluator)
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
            _log.info("Run %s: paused at step %d.", run.run_id, stack.step)
        else:
            evaluator.scorer.score(run.run_id, publish_run(attempt, run, stack, index, data))
        evaluator.poll()


def train(
    attempt: Attempt, runs: Sequence[RunRow], step: int, data: ImageSet, evaluator: Evaluator
) -> Stack:
    """Returns once the stack is finished, paused or wholly diverged; else raises Stopped."""
    _log.info("Training from step %d: %s", step, " ".join(run.run_id for run in runs))
    restored, resources = [restore_run(run.settings) for run in runs], attempt.spec.resources
    run_ids = [run.run_id for run in runs]
    checkpoints = ParquetCheckpoints(attempt, run_ids, step)
    stack = Stack(restored, data, resources.stacking, resources.layout)
    try:
        return _train(attempt, stack, checkpoints, evaluator)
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
    return _train(attempt, Stack(restored, data, "sequential"), checkpoints, evaluator)


def _train(
    attempt: Attempt, stack: Stack, checkpoints: ParquetCheckpoints, evaluator: Evaluator
) -> Stack:
    if step := checkpoints.step:
        stack.restore(checkpoints.load_checkpoint()["runs"])
    if pause := attempt.spec.pause:  # another study may have taken the runs further
        stack.stop_step = max(step, min(pause.step, stack.settings.steps))
    stack.marks = evaluator.steps_of(checkpoints.run_ids) - {stack.settings.steps}
    callback = _SaveAndStop(attempt, stack, checkpoints, evaluator)
    callback.report()
    for run_id in checkpoints.run_ids:
        evaluator.catch_up(run_id, before=step)
    if step in stack.marks:  # the attempt that saved this step may not have got any further
        callback.evaluate()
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
    """Reports progress, saves and evaluates, and ends the training when it is over or must stop."""

    def __init__(
        self, attempt: Attempt, stack: Stack, checkpoints: ParquetCheckpoints, evaluator: Evaluator
    ) -> None:
        self.attempt = attempt
        self.stack = stack
        self.checkpoints = checkpoints
        self.evaluator = evaluator
        self._began = time.monotonic()
        self._curves_costs: list[float] = []
        self._next_curves = self._began + _FIRST_CURVES_SECONDS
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

    def evaluate(self) -> None:
        stack = self.stack
        diverged_at = stack.history.diverged_at(stack.step)
        for index, run_id in enumerate(self.checkpoints.run_ids):
            if diverged_at[index] is None:
                self.evaluator.visit(run_id, stack.step, as_arrays(stack.final_weights(index)))

    def on_train_batch_end(self, trainer: Trainer, *_: Any, **__: Any) -> None:
        if self.stack.step in self.stack.marks:
            # Saved first: whichever node resumes the run, it passes through the weights scored.
            self._save(trainer)
            self.evaluate()
        now = time.monotonic()
        if self.attempt.stop.reason:
            trainer.should_stop = True
        elif now > self._next_save:
            self._save(trainer)
        if now > self._next_look:  # not at every step, since it waits for the device
            self._next_look = now + _LOOK_SECONDS
            self.report()
            self.evaluator.poll()
            trainer.should_stop |= self.is_over()
        if now > self._next_curves:
            self._write_curves()
            self._next_curves = time.monotonic() + min(now - self._began, CURVES_SECONDS)

    def on_train_end(self, trainer: Trainer, pl_module: LightningModule) -> None:
        # Save the last step too. Runs are published one by one, and a job may be killed between.
        self._save(trainer)
        if self.stack.step < self.stack.settings.steps:
            self._write_curves()
        if self._curves_costs:
            _log.info("Live curves took %.4f s each time.", statistics.median(self._curves_costs))

    def on_exception(
        self, trainer: Trainer, pl_module: LightningModule, exception: BaseException
    ) -> None:
        if isinstance(exception, SIGTERMException):
            self._save(trainer)

    def _write_curves(self) -> None:
        started, step, history = time.monotonic(), self.stack.step, self.stack.history
        diverged_at = history.diverged_at(step)
        with suppress(OSError):  # a failing disk shows in the next checkpoint
            for index, run_id in enumerate(self.checkpoints.run_ids):
                curves = history.curves(index)
                write_live_curves(self.attempt.workspace, run_id, curves, step, diverged_at[index])
        self._curves_costs.append(time.monotonic() - started)

    def _save(self, trainer: Trainer) -> None:
        started = time.monotonic()
        if self.stack.step > self.checkpoints.step:
            self.evaluator.scorer.flush()  # scores of an earlier step cannot be had after this
            trainer.save_checkpoint(self.attempt.workspace.root)
            self.report()
            self.attempt.saved()
            _log.info("Saved step %d in %.2f s.", self.stack.step, time.monotonic() - started)
        ended = time.monotonic()
        self._next_save = ended + max(self._interval, (ended - started) / _MAX_SAVING_SHARE)
