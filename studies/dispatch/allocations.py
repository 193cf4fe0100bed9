"""Jobs that share one allocation of the scheduler, but end one by one."""

import dataclasses
from collections import defaultdict
from collections.abc import Iterable, Sequence

from disbench.storage.workspace.folder import Workspace
from disbench.storage.workspace.job_folder import JobFolder, JobState
from disbench.studies.dispatch.job_logs import last_error, log_tail
from disbench.studies.dispatch.target import Ending, OpenJob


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
        cause = "the job's process was killed, perhaps for lack of memory"
        return Ending(cause, maybe_out_of_memory=True)
    if state.exit_code is None:  # its last attempt says why
        return Ending("the job's process ended")
    cause = f"the job's process died with exit code {state.exit_code}"
    return Ending(cause + last_error(log_tail(workspace, job)))
