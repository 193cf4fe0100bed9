"""The logs in jobs/<submission>/, and the other files that submitit leaves there."""

import os
import re
from pathlib import Path

from disbench.storage.workspace.files import is_there
from disbench.storage.workspace.folder import Workspace
from disbench.storage.workspace.job_folder import JobFolder
from disbench.studies.dispatch.target import OpenJob

_TAIL_BYTES = 4000


def _prefix(job: OpenJob) -> str:
    """submitit's job id. A local job's is its process id, without the birth time."""
    return str(job.scheduler_id).partition("@")[0]


def log_paths(workspace: Workspace, job: OpenJob) -> list[Path]:
    """Those that exist: the allocation's, then the job's own if it was supervised."""
    shared = workspace.submission(job.submission_id) / f"{_prefix(job)}_0_log.out"
    return list(filter(is_there, [shared, JobFolder(workspace, job.job_id).log]))


def log_tail(workspace: Workspace, job: OpenJob, of_allocation: bool = False) -> str:
    try:
        with log_paths(workspace, job)[0 if of_allocation else -1].open("rb") as file:
            file.seek(max(0, file.seek(0, os.SEEK_END) - _TAIL_BYTES))
            return file.read().decode(errors="replace").replace("\0", "")
    except (OSError, IndexError):
        return ""


def last_error(log: str) -> str:
    """To append to a cause. Empty if the log shows none."""
    pattern = r"^[\w.]*(?:Error|Exception): .*|No such file or directory$"
    errors = re.findall(pattern, log, re.MULTILINE)
    return f": {errors[-1][:200]}" if errors else ""


def drop_pickles(workspace: Workspace, job: OpenJob) -> None:
    """They only carried the job's id. disbench never reads a result pickle."""
    for name in ("submitted.pkl", "0_result.pkl"):
        (workspace.submission(job.submission_id) / f"{_prefix(job)}_{name}").unlink(missing_ok=True)
