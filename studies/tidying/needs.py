"""Who still needs a study's files: jobs, drivers, and the runs that will continue others."""

import logging
import time
from collections.abc import Collection, Iterable, Sequence
from datetime import timedelta

import sqlalchemy as sa
from sqlalchemy import Connection

from disbench.storage.errors import StorageError
from disbench.storage.index import schema as t
from disbench.storage.index.study_view import StudyView
from disbench.storage.workspace.files import visible_names
from disbench.storage.workspace.folder import Workspace
from disbench.storage.workspace.job_folder import JobFolder
from disbench.storage.workspace.lease import is_driven
from disbench.storage.workspace.records import decisions_folder, is_record, now
from disbench.storage.workspace.results import OPTIMIZER, checkpointed_ids
from disbench.studies.dispatch.closing import allocations_of, find_ended, open_jobs
from disbench.studies.dispatch.slurm.driver_jobs import DriverJobs
from disbench.studies.dispatch.slurm.sweep import load_sweep
from disbench.studies.dispatch.status import study_status
from disbench.studies.dispatch.target import OpenJob
from disbench.studies.errors import SchedulerUnavailable
from disbench.studies.tidying.proposal import some

_MEMBER, _HEAD = t.study_runs.c, t.study_heads.c
IN_LATEST = (_MEMBER.study == _HEAD.study) & (_MEMBER.revision == _HEAD.revision)
_STOPPING = timedelta(minutes=1)
_log = logging.getLogger(__name__)


def members(db: Connection, *conditions: sa.ColumnElement[bool]) -> set[str]:
    """The runs of any revision of any study, or of those that the conditions choose."""
    return set(db.scalars(sa.select(_MEMBER.run_id).where(*conditions).distinct()))


def predecessors(workspace: Workspace, db: Connection, but_of: str | None = None) -> set[str]:
    """The runs that an untrained run of some study could continue, instead of starting afresh."""
    run, waiting = t.runs.c, t.runs.alias().c
    wanted = sa.select(_MEMBER.run_id).where(IN_LATEST, ~_MEMBER.pruned, _MEMBER.study != but_of)
    follows = sa.and_(
        waiting.lineage == run.lineage,
        waiting.run_id != run.run_id,
        waiting.attempt_id.is_(None),
        waiting.run_id.in_(wanted),
        run.attempt_id.is_(None) | (run.steps < waiting.steps),
    )
    saved = set(checkpointed_ids(workspace))
    return {
        run_id
        for run_id in db.scalars(sa.select(run.run_id).where(follows).distinct())
        if run_id in saved or (workspace.run(run_id) / OPTIMIZER).exists()
    }


def live_jobs(workspace: Workspace, db: Connection) -> list[OpenJob]:
    """The open jobs, less those that have ended and wait to be closed."""
    jobs = [job for job in open_jobs(db) if job.scheduler_id]
    ended = find_ended(workspace, jobs)
    return [job for job in jobs if job.job_id not in ended]


def has_driver_jobs(workspace: Workspace, study: StudyView) -> bool:
    sweep = load_sweep(workspace, study.name)
    if not (sweep and sweep.detached):
        return False
    try:
        return bool(DriverJobs(workspace, study.name).in_queue())
    except SchedulerUnavailable:
        return not study_status(workspace, study).is_over


def refuse_if_needed(
    workspace: Workspace,
    studies: Iterable[StudyView],
    jobs: Sequence[OpenJob],
    run_ids: Collection[str] = (),
) -> None:
    """These studies must be at rest, and no job of any study may read or write these runs."""
    for study in studies:
        if own := [job for job in jobs if job.study == study.name]:
            raise _refusal(study.name, f"has {some(len(allocations_of(own)), 'job')} open")
        if is_driven(workspace, study.name):
            raise _refusal(study.name, "is being run by another command")
        if has_driver_jobs(workspace, study):
            raise _refusal(study.name, "has a driver job in the queue")
    for job in jobs if run_ids else ():
        if needed := [each for each in _runs_of(workspace, job) if each in run_ids]:
            raise _refusal(job.study, f"has a job that needs the run {needed[0]}")


def _refusal(study: str, reason: str) -> StorageError:
    return StorageError(
        f"{study} {reason}, so nothing was changed. Wait until it has ended, or stop it with "
        f"`disbench cancel {study}`."
    )


def _runs_of(workspace: Workspace, job: OpenJob) -> list[str]:
    if (spec := JobFolder(workspace, job.job_id).read_spec()) is None:
        return []
    return [
        *(run.run_id for run in spec.runs),
        *(peer for group in spec.peers.values() for peer in group),
        *(each.run_id for each in spec.predecessors.values()),
    ]


def refuse_if_unread(workspace: Workspace, db: Connection) -> None:
    """Without one of its revisions, a study's runs would look like nobody's."""
    folder, read = decisions_folder(workspace), set(db.scalars(sa.select(t.collected_records)))
    if unread := sorted(set(filter(is_record, visible_names(folder))) - read):
        raise StorageError(
            f"{folder / unread[0]} is damaged, so it is not known which runs are in use. Restore "
            "it from a backup, or move it out of that folder and run its study again."
        )


def stopping_jobs(db: Connection) -> Sequence[OpenJob]:
    """Those that were told to stop a moment ago. `cancel` does not wait for them."""
    job = t.jobs.c
    recent = (job.outcome == "stopped") & (job.closed_at > now() - _STOPPING)
    return db.execute(sa.select(t.jobs).where(recent, job.scheduler_id.is_not(None))).all()


def wait_for(workspace: Workspace, stopping: Sequence[OpenJob]) -> None:
    """Else the checkpoints that they are saving would appear after the removal."""
    is_first = True
    while stopping := [job for job in stopping if job.closed_at > now() - _STOPPING]:
        if len(find_ended(workspace, stopping)) == len(stopping):
            return
        if is_first:
            _log.info("Waiting up to a minute for the jobs that were just stopped.")
        is_first = False
        time.sleep(2)
