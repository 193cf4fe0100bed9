"""How a job stops early, and how it then returns to SLURM's queue.

A signal only sets a flag. The job looks at the flag between steps, where its state is whole.
"""

import logging
import os
import signal
import subprocess
from collections.abc import Sequence
from dataclasses import dataclass
from types import FrameType

from disbench.storage.workspace.job_folder import JobFolder

# Not SIGTERM: SLURM requeues a pre-empted job itself, and a cancelled one must end.
WARNING = "SIGUSR2"
_MAX_FRUITLESS_ATTEMPTS = 3
_log = logging.getLogger(__name__)


class Stopped(Exception):
    """Leaves the job early, once everything is saved."""


@dataclass
class StopRequest:
    reason: str | None = None

    @classmethod
    def from_signals(cls) -> "StopRequest":
        """Replaces submitit's handlers, which would requeue from inside an update."""
        request = cls()
        for number in (signal.SIGINT, signal.SIGTERM, signal.SIGUSR2):
            signal.signal(number, request._on_signal)
        return request

    def _on_signal(self, number: int, frame: FrameType | None) -> None:
        self.reason = self.reason or signal.Signals(number).name

    def check(self) -> None:
        if self.reason:
            raise Stopped(self.reason)


def _is_fruitless(folder: JobFolder) -> bool:
    recent = folder.heartbeats()[-_MAX_FRUITLESS_ATTEMPTS:]
    return len(recent) == _MAX_FRUITLESS_ATTEMPTS and not any(beat.advanced for beat in recent)


def requeue(stopped: Sequence[JobFolder]) -> None:
    """Put this allocation back in the queue after SLURM's warning, so that it needs no driver.

    It is not put back if the jobs that were stopped keep running out of time before they save.
    """
    if not (scheduler_id := os.environ.get("SLURM_JOB_ID")):
        return
    if stopped and all(map(_is_fruitless, stopped)):
        _log.error(
            "Not requeued: the last %d attempts had no time to save anything.",
            _MAX_FRUITLESS_ATTEMPTS,
        )
        return
    # An array's last task has the array's own id, which would requeue all of it.
    if array := os.environ.get("SLURM_ARRAY_JOB_ID"):
        scheduler_id = f"{array}_{os.environ['SLURM_ARRAY_TASK_ID']}"
    # SLURM_CLUSTERS would send the command to another cluster than this job's.
    environment = {name: value for name, value in os.environ.items() if name != "SLURM_CLUSTERS"}
    command = ["scontrol", "requeue", scheduler_id]
    try:
        done = subprocess.run(command, env=environment, capture_output=True, timeout=180)
        problem = done.returncode and f"scontrol failed: {done.stderr.decode(errors='replace')}"
    except (OSError, subprocess.TimeoutExpired) as error:
        problem = str(error)
    if problem:
        _log.warning(
            "Not requeued (%s). The next `disbench submit` sends it again.", problem.strip()
        )
