"""Trains one stack to its end, saving as it goes, and stopping between steps when asked."""

import logging
import time
from collections.abc import Sequence
from typing import Any

from pytorch_lightning import Callback, LightningModule, Trainer
from pytorch_lightning.utilities.exceptions import SIGTERMException

from disbench.benchmark.datasets.base import ImageSet
from disbench.benchmark.errors import InputError
from disbench.benchmark.training.fit import fit
from disbench.benchmark.training.stack import Stack
from disbench.storage.errors import StorageError
from disbench.storage.workspace.results import RunRow
from disbench.studies.identity import restore_run
from disbench.studies.job.attempt import TRAINING_SHARE, Attempt, cause
from disbench.studies.job.checkpointing import ParquetCheckpoints
from disbench.studies.job.faults import is_fault, is_unsupported
from disbench.studies.job.stopping import Stopped

_LOOK_SECONDS = 0.5
_MAX_SAVING_SHARE = 0.05
_log = logging.getLogger(__name__)


def train(attempt: Attempt, runs: Sequence[RunRow], step: int, data: ImageSet) -> Stack:
    """Returns once the stack is finished, paused or wholly diverged; else raises Stopped."""
    _log.info("Training from step %d: %s", step, " ".join(run.run_id for run in runs))
    restored, resources = [restore_run(run.settings) for run in runs], attempt.order.resources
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
        _log.warning(
            "Stacking failed, so the runs are trained one at a time, from step %d. %s",
            checkpoints.step,
            cause(error),
        )
    del stack  # it holds the device's memory
    return _train(attempt, Stack(restored, data, "sequential"), checkpoints)


def _train(attempt: Attempt, stack: Stack, checkpoints: ParquetCheckpoints) -> Stack:
    if step := checkpoints.step:
        stack.restore(checkpoints.load_checkpoint()["runs"])
    if pause := attempt.order.pause:  # another study may have taken the runs further
        stack.stop_step = max(step, min(pause.step, stack.settings.steps))
    supervisor = _Supervisor(attempt, stack, checkpoints)
    supervisor.report()
    if not supervisor.is_over():
        attempt.stop.check()
        try:
            fit(stack, [supervisor], checkpoints, attempt.order.resources.replay)
        except SIGTERMException:  # Lightning adds its own handler, which raises after a step
            attempt.stop.reason = attempt.stop.reason or "SIGTERM"
    if not supervisor.is_over():
        attempt.stop.check()
        raise RuntimeError(f"training ended early, at step {stack.step}")
    return stack


class _Supervisor(Callback):
    def __init__(self, attempt: Attempt, stack: Stack, checkpoints: ParquetCheckpoints) -> None:
        self.attempt = attempt
        self.stack = stack
        self.checkpoints = checkpoints
        self._interval = attempt.order.resources.checkpoint_seconds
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
        if now > self._next_look:  # seldom, since it waits for the device
            self._next_look = now + _LOOK_SECONDS
            self.report()
            trainer.should_stop |= self.is_over()

    def on_train_end(self, trainer: Trainer, pl_module: LightningModule) -> None:
        # Also at the last step: runs are published one by one, and none may need its mates again.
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
