"""Closes jobs that have ended or are not wanted, and decides what becomes of their work.

An allocation is one job of the scheduler. Several of our jobs may share it, and end one by one.
Its log and submitit's pickles are in jobs/<submission>/.
"""

import logging
import pkgutil
from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path

import sqlalchemy as sa
from sqlalchemy import Connection

from disbench.storage.index import schema as t
from disbench.storage.index.collector import Index
from disbench.storage.index.study_view import Row
from disbench.storage.workspace.files import is_there, tail_of
from disbench.storage.workspace.folder import Workspace
from disbench.storage.workspace.job_folder import JobFolder
from disbench.storage.workspace.records import ClosedJob, Closure, Failure
from disbench.studies.dispatch.target import SCHEDULERS, Ending, OpenJob, Scheduler
from disbench.studies.dispatch.work_left import work_left
from disbench.studies.errors import SchedulerUnavailable

MAX_FAILURES_IN_A_ROW = 5  # after this many jobs that save nothing, their runs count as failed
_SIGNALS = {
    "SIGUSR2": "the job was warned to stop before it got anywhere: is time_minutes too short?",
    "SIGTERM": "the job was terminated: cancelled, pre-empted or out of time",
}
_LOST = "the run was finished without one of its evaluations"
_TAIL_BYTES = 4000
_log = logging.getLogger(__name__)


def open_jobs(db: Connection) -> Sequence[OpenJob]:
    return db.execute(sa.select(t.jobs).where(t.jobs.c.closed_at.is_(None))).all()


def allocation_of(job: OpenJob) -> tuple[str, str]:
    return job.submission_id, job.scheduler_id or job.job_id


def allocations_of(jobs: Iterable[OpenJob]) -> set[tuple[str, str]]:
    return set(map(allocation_of, jobs))


def by_host(jobs: Sequence[OpenJob]) -> Iterator[tuple[Scheduler, list[OpenJob]]]:
    for name, host in dict.fromkeys((job.scheduler, job.host) for job in jobs):
        if name in SCHEDULERS:
            scheduler = pkgutil.resolve_name(SCHEDULERS[name])()
            yield scheduler, [job for job in jobs if (job.scheduler, job.host) == (name, host)]


def find_ended(workspace: Workspace, jobs: Sequence[OpenJob]) -> dict[str, Ending]:
    endings: dict[str, Ending] = {}
    for scheduler, own in by_host(jobs):
        try:
            endings |= scheduler.ended(workspace, own)
        except SchedulerUnavailable as error:
            _log.warning("%s. Its %d jobs count as alive for now.", error, len(own))
    return endings


def stop_jobs(jobs: Sequence[OpenJob]) -> None:
    for scheduler, own in by_host(jobs):
        try:
            scheduler.stop(own)
        except SchedulerUnavailable as error:
            _log.warning(
                "%s. The jobs will end by themselves, once they see they are closed.", error
            )


def close_ended_jobs(index: Index) -> None:
    withdraw_unconfirmed(index, "the command that was sending it was interrupted")
    jobs = open_jobs(index.db)
    _close(index, jobs, find_ended(index.workspace, jobs))


def withdraw_unconfirmed(index: Index, cause: str) -> None:
    """Close the jobs that got no scheduler id. The scheduler may have them, without their input."""
    jobs = [job for job in open_jobs(index.db) if job.scheduler_id is None]
    stop_and_close(index, jobs, Ending(cause, excused="withdrawn"))


def stop_and_close(index: Index, jobs: Sequence[OpenJob], ending: Ending) -> None:
    """It does not wait. What a job still saves is used, but never replaces a result.

    An allocation that holds other open jobs goes on. These jobs see that they are closed, and end.
    """
    if not jobs:
        return
    ids = {job.job_id for job in jobs}
    shared = allocations_of(job for job in open_jobs(index.db) if job.job_id not in ids)
    stop_jobs([job for job in jobs if allocation_of(job) not in shared])
    _close(index, jobs, {job.job_id: ending for job in jobs})


def _close(index: Index, jobs: Sequence[OpenJob], endings: Mapping[str, Ending]) -> None:
    ended = [job for job in jobs if job.job_id in endings]
    if not ended:
        return
    index.collect()  # whatever they wrote in their last moments
    index.decide(Closure(jobs=[review_job(index, job, endings[job.job_id]) for job in ended]))
    shared = allocations_of(open_jobs(index.db))
    for job in ended:
        JobFolder(index.workspace, job.job_id).close()
        # An allocation that is just starting, or is requeued, would wait for its pickles.
        if not endings[job.job_id].excused and allocation_of(job) not in shared:
            for name in ("submitted.pkl", "0_result.pkl"):  # disbench never reads a pickled result
                _submitit_file(index.workspace, job, name).unlink(missing_ok=True)


def stop_unneeded_jobs(index: Index, study: str, cause: str) -> tuple[int, int]:
    """A job is needed if it holds a run of the latest revision of a study that is not cancelled.

    Returns how many of the scheduler's jobs were stopped, and how many were spared.
    """
    held, member, head = t.job_runs.c, t.study_runs.c, t.study_heads.c
    still_open = sa.select(t.jobs.c.job_id).where(t.jobs.c.closed_at.is_(None))
    holding = sa.select(held.job_id).where(
        held.job_id.in_(still_open), held.run_id == member.run_id
    )
    ours = set(index.db.scalars(holding.where(member.study == study)))
    live = (member.study == head.study) & (member.revision == head.revision) & ~head.cancelled
    unneeded = ours - set(index.db.scalars(holding.where(live, ~member.pruned)))
    jobs = [job for job in open_jobs(index.db) if job.job_id in ours]
    spared = allocations_of(job for job in jobs if job.job_id not in unneeded)
    stopping = [job for job in jobs if job.job_id in unneeded]
    stop_and_close(index, stopping, Ending(cause, excused="stopped"))
    return len(allocations_of(stopping) - spared), len(spared)


def review_job(index: Index, job: OpenJob, ending: Ending) -> ClosedJob:
    """Whether the job's unfinished work is sent again, in a smaller stack, or counts as failed."""
    of_job = sa.select(t.attempts).where(t.attempts.c.job_id == job.job_id)
    of_job = of_job.where(t.attempts.c.stack_size > 0)  # the others stand for idle GPUs
    attempts = index.db.execute(of_job.order_by(t.attempts.c.started_at)).all()
    reported = {attempt.attempt_id for attempt in attempts if attempt.outcome}
    folder = JobFolder(index.workspace, job.job_id)
    killed = [beat for beat in folder.heartbeats() if beat.start.attempt_id not in reported]
    last = attempts[-1] if attempts and attempts[-1].outcome else None
    held = sa.select(t.job_runs.c.run_id).where(t.job_runs.c.job_id == job.job_id)
    run_ids = list(index.db.scalars(held))
    spec = folder.read_spec()
    if last and last.outcome == "fault":  # a result may have been replaced
        index.verify(set(run_ids).union(*(spec.peers.values() if spec else ())))

    # A supervised job trains in one attempt, and scores its tables in a later one.
    told = [each for each in attempts if each.outcome == "finished" or each is last]
    failures = {
        (one["run_id"], one["variant"]): one for each in told for one in each.failures or ()
    }
    closed = ClosedJob(
        job_id=job.job_id,
        outcome="finished",
        stack_limit=job.stack_limit,
        failures=list(failures.values()),
        killed=killed,
    )
    left, lost = work_left(index, job, spec, run_ids)
    explained = {(failure.run_id, failure.variant) for failure in closed.failures}
    closed.failures += [
        Failure(run_id=r, variant=v, cause=_LOST) for r, v in lost if (r, v) not in explained
    ]
    explained.update(lost)
    left = [pair for pair in left if pair not in explained]
    if not left:
        return closed
    state = folder.read_state()
    if last and last.outcome == "finished" and state and (state.stage != "over" or state.exit_code):
        last = None  # that was the training; scoring ended before it could record an attempt
    closed.outcome, cause = _outcome(last, ending)
    closed.cause = cause
    advanced = any(each.advanced for each in attempts) or any(beat.advanced for beat in killed)
    if last and last.outcome == "finished":  # what it saved is not what was asked for
        advanced = False
    closed.strikes = 0 if advanced else job.strikes
    if ending.excused:
        return closed

    # The kernel's out-of-memory killer leaves no trace, so a second silent death is taken for it.
    suspect = closed.outcome == "killed" and ending.maybe_out_of_memory and closed.strikes > 0
    untrained = any(variant is None for _, variant in left)  # else it was scoring that ran out
    if (closed.outcome == "out_of_memory" or suspect) and untrained and len(run_ids) > 1:
        closed.stack_limit = len(run_ids) // 2
    elif not advanced:
        closed.strikes += len(attempts) if cause == _SIGNALS["SIGUSR2"] else 1
    if closed.outcome == "refused" or closed.strikes >= MAX_FAILURES_IN_A_ROW:
        detail = log_tail(index.workspace, job)
        closed.failures += [
            Failure(run_id=r, variant=v, cause=cause, detail=detail) for r, v in left
        ]
    else:
        _log.warning("Job %s ended early, and its work will be sent again: %s", job.job_id, cause)
    return closed


def _outcome(last: Row | None, ending: Ending) -> tuple[str, str]:
    """The outcome and its cause: from the job's own record if it left one, else the scheduler's."""
    if ending.excused:
        return ending.excused, ending.cause
    if last is None:
        return "out_of_memory" if ending.out_of_memory else "killed", ending.cause
    if last.outcome == "finished":
        return "fault", "the job finished, but some of its results are missing"
    return last.outcome, _SIGNALS.get(last.error, last.error)


def _submitit_file(workspace: Workspace, job: OpenJob, name: str) -> Path:
    """submitit's id of a local job is its process id, without the birth time."""
    prefix = str(job.scheduler_id).partition("@")[0]
    return workspace.submission(job.submission_id) / f"{prefix}_{name}"


def log_paths(workspace: Workspace, job: OpenJob) -> list[Path]:
    """The logs that exist: the allocation's, then the job's own if it was supervised."""
    shared = _submitit_file(workspace, job, "0_log.out")
    return list(filter(is_there, [shared, JobFolder(workspace, job.job_id).log]))


def log_tail(workspace: Workspace, job: OpenJob, of_allocation: bool = False) -> str:
    try:
        return tail_of(log_paths(workspace, job)[0 if of_allocation else -1], _TAIL_BYTES)
    except (OSError, IndexError):
        return ""
