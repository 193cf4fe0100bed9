"""Closes jobs: those that have ended, and those that are no longer wanted."""

import logging
import pkgutil
from collections.abc import Iterator, Mapping, Sequence

import sqlalchemy as sa
from sqlalchemy import Connection

from disbench.storage.index import schema as t
from disbench.storage.index.collector import Index
from disbench.storage.workspace.folder import Workspace
from disbench.storage.workspace.job_folder import JobFolder
from disbench.storage.workspace.records import Closure
from disbench.studies.dispatch.allocations import allocation_of, allocations_of, drop_pickles
from disbench.studies.dispatch.retries import review_job
from disbench.studies.dispatch.target import SCHEDULERS, Ending, OpenJob, Scheduler
from disbench.studies.errors import SchedulerUnavailable

_log = logging.getLogger(__name__)


def open_jobs(db: Connection) -> Sequence[OpenJob]:
    return db.execute(sa.select(t.jobs).where(t.jobs.c.closed_at.is_(None))).all()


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
        # An allocation that is just starting, or is requeued, would wait for them.
        if not endings[job.job_id].excused and allocation_of(job) not in shared:
            drop_pickles(index.workspace, job)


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
