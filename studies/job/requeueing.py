"""After SLURM's warning a job puts itself back in the queue, so that it needs no driver."""

import logging
import os
from collections.abc import Sequence

from disbench.storage.workspace.job_folder import JobFolder
from disbench.studies.dispatch.slurm.commands import slurm
from disbench.studies.errors import SchedulerUnavailable

# Not SIGTERM: SLURM requeues a pre-empted job itself, and a cancelled one must end.
WARNING = "SIGUSR2"
_MAX_FRUITLESS_ATTEMPTS = 3
_log = logging.getLogger(__name__)


def _is_fruitless(folder: JobFolder) -> bool:
    recent = folder.heartbeats()[-_MAX_FRUITLESS_ATTEMPTS:]
    return len(recent) == _MAX_FRUITLESS_ATTEMPTS and not any(beat.advanced for beat in recent)


def requeue(stopped: Sequence[JobFolder]) -> None:
    """Requeue this allocation, unless the jobs that the warning stopped keep getting nowhere."""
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
    try:
        slurm("scontrol", "requeue", scheduler_id)
    except SchedulerUnavailable as error:
        _log.warning("Not requeued (%s). The next `disbench submit` sends it again.", error)
