"""An allocation is one job of the scheduler. Several of our jobs may share it, and end one by one.

Its log and submitit's pickles are in jobs/<submission>/.
"""

import dataclasses
import os
import re
from collections import defaultdict
from collections.abc import Iterable, Sequence
from pathlib import Path

from disbench.storage.workspace.files import is_there
from disbench.storage.workspace.folder import Workspace
from disbench.storage.workspace.job_folder import JobFolder, JobState
from disbench.studies.dispatch.target import KILLED, Ending, OpenJob

_TAIL_BYTES = 4000


def allocation_of(job: OpenJob) -> tuple[str, str]:
    return job.submission_id, job.scheduler_id or job.job_id


def allocations_of(jobs: Iterable[OpenJob]) -> set[tuple[str, str]]:
    return set(map(allocation_of, jobs))


def ended_early(workspace: Workspace, running: Sequence[OpenJob]) -> dict[str, Ending]:
    """Jobs that are over while others of their allocation go on, perhaps for hours."""
    endings: dict[str, Ending] = {}
    shared = defaultdict(list)
    for job in running:
        shared[allocation_of(job)].append(job)
    for jobs in (jobs for jobs in shared.values() if len(jobs) > 1):
        states = [(job, JobFolder(workspace, job.job_id).read_state()) for job in jobs]
        over = [(job, state) for job, state in states if state and state.stage == "over"]
        if len(over) < len(jobs):  # else the allocation is about to end
            endings |= {job.job_id: _own_ending(workspace, job, state) for job, state in over}
    return endings


def ending_within(workspace: Workspace, job: OpenJob, allocation: Ending) -> Ending:
    """What the end of its allocation means for one job."""
    state = JobFolder(workspace, job.job_id).read_state()
    if state is None or state.stage in ("training", "scoring"):
        return allocation
    if state.stage != "over":
        return Ending("its allocation ended before its turn", excused="withdrawn")
    own = _own_ending(workspace, job, state)
    return dataclasses.replace(
        own, out_of_memory=allocation.out_of_memory and own.maybe_out_of_memory
    )


def _own_ending(workspace: Workspace, job: OpenJob, state: JobState) -> Ending:
    if state.exit_code == -9:
        return KILLED
    if state.exit_code is None:  # its last attempt says why
        return Ending("the job's process ended")
    cause = f"the job's process died with exit code {state.exit_code}"
    return Ending(cause + last_error(log_tail(workspace, job)))


def _prefix(job: OpenJob) -> str:
    """submitit's job id. A local job's is its process id, without the birth time."""
    return str(job.scheduler_id).partition("@")[0]


def log_paths(workspace: Workspace, job: OpenJob) -> list[Path]:
    """The logs that exist: the allocation's, then the job's own if it was supervised."""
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
    """The log's last error, to append to a cause. It is empty if the log shows none."""
    pattern = r"^[\w.]*(?:Error|Exception): .*|No such file or directory$"
    errors = re.findall(pattern, log, re.MULTILINE)
    return f": {errors[-1][:200]}" if errors else ""


def drop_pickles(workspace: Workspace, job: OpenJob) -> None:
    """The pickles only carried the job's id, and disbench never reads a pickled result."""
    for name in ("submitted.pkl", "0_result.pkl"):
        (workspace.submission(job.submission_id) / f"{_prefix(job)}_{name}").unlink(missing_ok=True)
