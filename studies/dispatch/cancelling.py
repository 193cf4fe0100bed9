"""Stops a study's jobs once nobody needs them."""

import sqlalchemy as sa

from disbench.storage.index import schema as t
from disbench.storage.index.collector import Index
from disbench.studies.dispatch.allocations import allocations_of
from disbench.studies.dispatch.closing import open_jobs, stop_and_close
from disbench.studies.dispatch.target import Ending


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
