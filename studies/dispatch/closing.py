"""Closes jobs: those that have ended, and those that are no longer wanted."""

import logging
from collections.abc import Iterator, Mapping, Sequence

import sqlalchemy as sa
from sqlalchemy import Connection

from disbench.storage.index import schema as t
from disbench.storage.index.collector import Index
from disbench.storage.workspace.folder import Workspace
from disbench.storage.workspace.job_folder import JobFolder
from disbench.storage.workspace.records import Closure
from disbench.studies.dispatch.allocations import allocation_of, allocations_of
from disbench.studies.dispatch.job_logs import drop_pickles
from disbench.studies.dispatch.local.target import LocalScheduler
from disbench.studies.dispatch.retries import judge
from disbench.studies.dispatch.slurm.scheduler import SlurmScheduler
from disbench.studies.dispatch.target import Ending, OpenJob, Scheduler
from disbench.studies.errors import SchedulerUnavailable

_SCHEDULERS = (LocalScheduler(), SlurmScheduler())
_log = logging.getLogger(__name__)


def open_jobs(db: Connection) -> Sequence[OpenJob]:
    return db.execute(sa.select(t.jobs).where(t.jobs.c.closed_at.is_(None))).all()


def by_host(jobs: Sequence[OpenJob]) -> Iterator[tuple[Scheduler, list[OpenJob]]]:
    for scheduler in _SCHEDULERS:
        own = [job for job in jobs if job.scheduler == scheduler.name]
        for host in dict.fromkeys(job.host for job in own):
            yield scheduler, [job for job in own if job.host == host]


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
    """Jobs with no scheduler id. They may exist all the same, but perhaps without their input."""
    jobs = [job for job in open_jobs(index.db) if job.scheduler_id is None]
    stop_and_close(index, jobs, Ending(cause, excused="withdrawn"))


def stop_and_close(index: Index, jobs: Sequence[OpenJob], ending: Ending) -> None:
    """Without waiting: whatever a job still saves is used, and can replace nothing.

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
    index.decide(Closure(jobs=[judge(index, job, endings[job.job_id]) for job in ended]))
    shared = allocations_of(open_jobs(index.db))
    for job in ended:
        JobFolder(index.workspace, job.job_id).close()
        # An allocation that is just starting, or is requeued, would wait for them.
        if not endings[job.job_id].excused and allocation_of(job) not in shared:
            drop_pickles(index.workspace, job)
