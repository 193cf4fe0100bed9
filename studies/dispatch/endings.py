"""Why a job ended that could not record it. Lack of memory is the guess that comes last."""

import os
import re
import shutil
from contextlib import suppress

from disbench.storage.workspace.folder import Workspace
from disbench.storage.workspace.job_folder import JobFolder
from disbench.storage.workspace.processes import process_scope
from disbench.studies.dispatch.closing import log_tail
from disbench.studies.dispatch.target import KILLED, Ending, OpenJob
from disbench.studies.job.full_disk import DISK_IS_FULL

INTERRUPTED = Ending("the command was interrupted", excused="stopped")
NO_SPACE = Ending(f"{DISK_IS_FULL}: the job could not write to the workspace")
_RAISED = "Submitted job triggered an exception"  # submitit logs it above the traceback
_FULL_BYTES = 2**20


def local_ending(workspace: Workspace, job: OpenJob) -> Ending:
    folder = JobFolder(workspace, job.job_id)
    if folder.met_full_disk():
        return NO_SPACE
    if not folder.is_open():
        return INTERRUPTED
    log = log_tail(workspace, job)
    if _RAISED in log and (error := last_error(log)):
        return Ending(f"the job's process failed{error}")
    if job.host == process_scope():
        for place in (workspace.root, os.environ.get("TMPDIR") or "/tmp", "/dev/shm"):
            with suppress(OSError):
                space = shutil.disk_usage(place)
                if space.free < _FULL_BYTES < space.total:
                    return Ending(f"{DISK_IS_FULL}: the job died, and {place} has no space left")
    return KILLED


def last_error(log: str) -> str:
    """The log's last error, to append to a cause. It is empty if the log shows none."""
    pattern = r"^[\w.]*(?:Error|Exception): .*|No such file or directory$"
    errors = re.findall(pattern, log, re.MULTILINE)
    return f": {errors[-1][:200]}" if errors else ""
