"""Decides what becomes of the work that an ended job left undone."""

import logging

import sqlalchemy as sa
from sqlalchemy import Connection

from disbench.storage.index import schema as t
from disbench.storage.index.collector import Index
from disbench.storage.index.study_view import Row
from disbench.storage.workspace.job_folder import JobFolder, JobSpec
from disbench.storage.workspace.records import ClosedJob, Failure
from disbench.studies.dispatch.allocations import log_tail
from disbench.studies.dispatch.target import Ending, OpenJob

MAX_FAILURES_IN_A_ROW = 5  # after this many jobs that save nothing, their runs count as failed
_SIGNALS = {
    "SIGUSR2": "the job was warned to stop before it got anywhere: is time_minutes too short?",
    "SIGTERM": "the job was terminated: cancelled, pre-empted or out of time",
}
_log = logging.getLogger(__name__)


def review_job(index: Index, job: OpenJob, ending: Ending) -> ClosedJob:
    """Whether the job's unfinished work is sent again, in a smaller stack, or counts as failed."""
    of_job = sa.select(t.attempts).where(t.attempts.c.job_id == job.job_id)
    of_job = of_job.where(t.attempts.c.stack_size > 0)  # the others stand for idle GPUs
    attempts = index.db.execute(of_job.order_by(t.attempts.c.started_at)).all()
    reported = {attempt.attempt_id for attempt in attempts if attempt.outcome}
    heartbeats = JobFolder(index.workspace, job.job_id).heartbeats()
    killed = [beat for beat in heartbeats if beat.start.attempt_id not in reported]
    last = attempts[-1] if attempts and attempts[-1].outcome else None
    held = sa.select(t.job_runs.c.run_id).where(t.job_runs.c.job_id == job.job_id)
    run_ids = list(index.db.scalars(held))
    spec = JobFolder(index.workspace, job.job_id).read_spec()
    if last and last.outcome == "fault":  # the cause may be a damaged result
        peers = spec.peers.values() if spec else ()
        index.verify(set(run_ids).union(*peers), checksums=True)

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
    explained = {(failure.run_id, failure.variant) for failure in closed.failures}
    explained |= {(run_id, None) for run_id in _paused(index.db, spec, run_ids)}
    left = [pair for pair in _work_left(index.db, job, run_ids) if pair not in explained]
    if not left:
        return closed
    state = JobFolder(index.workspace, job.job_id).read_state()
    if last and last.outcome == "finished" and state and (state.stage != "over" or state.exit_code):
        last = None  # that was the training; scoring ended before it could record an attempt
    closed.outcome, cause = _outcome(last, ending)
    closed.cause = cause
    advanced = any(each.advanced for each in attempts) or any(beat.advanced for beat in killed)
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


def _paused(db: Connection, spec: JobSpec | None, run_ids: list[str]) -> list[str]:
    """The runs that have got as far as the job was to take them."""
    if spec is None or spec.pause is None:
        return []
    early = t.intermediate_scores.c
    reached = (early.step >= spec.pause.step) & (early.variant == spec.pause.metric.variant)
    return list(db.scalars(sa.select(early.run_id).where(early.run_id.in_(run_ids), reached)))


def _work_left(db: Connection, job: OpenJob, run_ids: list[str]) -> list[tuple[str, str | None]]:
    """(run, None) for training, and (run, variant) for a score."""
    runs = db.execute(
        sa.select(t.runs.c.run_id, t.runs.c.status).where(t.runs.c.run_id.in_(run_ids))
    )
    scores = sa.select(t.scores.c.run_id, t.scores.c.variant).where(t.scores.c.run_id.in_(run_ids))
    scored = set(map(tuple, db.execute(scores)))
    left: list[tuple[str, str | None]] = []
    for run_id, status in runs.all():
        if status == "done":
            variants = job.variants + job.peer_variants.get(run_id, [])
            left += [(run_id, each) for each in variants if (run_id, each) not in scored]
        elif status != "diverged" and job.trains:
            left.append((run_id, None))
    return left
