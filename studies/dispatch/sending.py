"""Sends as much of a study's missing work as the target has room for."""

import itertools
import logging
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from datetime import timedelta
from pathlib import Path

import sqlalchemy as sa

from disbench.storage.index import schema as t
from disbench.storage.index.collector import Index
from disbench.storage.index.study_view import StudyView
from disbench.storage.workspace.files import token
from disbench.storage.workspace.job_folder import JobFolder, JobSpec, Resources
from disbench.storage.workspace.records import Acceptance, Job, Submission, now
from disbench.storage.workspace.results import RunRow
from disbench.studies.dispatch.batches import pending_batches
from disbench.studies.dispatch.closing import open_jobs, stop_and_close, withdraw_unconfirmed
from disbench.studies.dispatch.target import Batch, Ending, OpenJob, Target, Wave
from disbench.studies.errors import SchedulerUnavailable, TooManyJobs

_LIMIT_HIT = "a limit was hit: "
_log = logging.getLogger(__name__)


def send_missing(
    index: Index, study: StudyView, target: Target, data_folder: Path
) -> Iterator[int]:
    """Yields the number of the scheduler's jobs in each wave that was accepted."""
    if stuck := target.unstartable(index.workspace, _open_on(index, target, study.name)):
        stop_and_close(index, stuck, Ending("it would never have started", excused="withdrawn"))
    batches = pending_batches(index.workspace, study, target)
    if not batches:
        return
    waves = target.waves(index.workspace, _open_on(index, target), batches)
    refusal = None
    # Each queue is tried by itself: a full CPU partition must not hold the GPU jobs back.
    for _, of_queue in itertools.groupby(waves, key=lambda wave: wave[0][0].cpu_only):
        try:
            yield from _send_within_limit(index, study, target, data_folder, list(of_queue))
        except SchedulerUnavailable as error:
            refusal = error
    if refusal:
        raise refusal


def _open_on(index: Index, target: Target, study: str | None = None) -> list[OpenJob]:
    jobs = (job for job in open_jobs(index.db) if job.scheduler == target.scheduler.name)
    return [job for job in jobs if study in (None, job.study)]


def _by_allocation(wave: Iterable[tuple[Batch, Resources]]) -> list[Wave]:
    return [list(jobs) for _, jobs in itertools.groupby(wave, key=lambda job: job[0].allocation)]


def _send_within_limit(
    index: Index, study: StudyView, target: Target, data_folder: Path, waves: list[Wave]
) -> Iterator[int]:
    """Once a limit of the site has been hit, waves start small, so that a refusal costs little."""
    recent = t.jobs.c.closed_at > now() - timedelta(days=1)
    refused = t.jobs.c.cause.startswith(_LIMIT_HIT)
    near_limit = bool(index.db.scalar(sa.select(sa.exists().where(recent, refused))))
    jobs, largest = _by_allocation(itertools.chain(*waves)), len(_by_allocation(waves[0]))
    size = 1 if near_limit else largest
    while jobs:
        wave = jobs[:size]
        try:
            _send(index, study, target, data_folder, list(itertools.chain(*wave)))
        except TooManyJobs as error:
            withdraw_unconfirmed(index, f"{_LIMIT_HIT}{error}")
            if size == 1 and not open_jobs(index.db):
                raise
            if near_limit:
                return
            _log.info("%s. Sending fewer. To avoid this, set max_queued or max_array_size.", error)
            near_limit, size = True, 1
        except SchedulerUnavailable as error:
            withdraw_unconfirmed(index, str(error))
            raise
        else:
            yield len(wave)
            jobs, size = jobs[size:], min(2 * size, largest)


def new_submission_id() -> str:
    return f"{now():%Y%m%dT%H%M%S}-{token()}"


def _send(index: Index, study: StudyView, target: Target, data_folder: Path, wave: Wave) -> None:
    submission_id, jobs, batches = new_submission_id(), [], {}
    for number, (batch, resources) in enumerate(wave):
        comparing = [metric for metric in batch.metrics if metric.needs_peers]
        peers = _peer_groups(study, batch.run_ids) if comparing else {}
        job = Job(
            job_id=f"{submission_id}-{number}",
            run_ids=batch.run_ids,
            trains=batch.trains,
            variants=[metric.variant for metric in batch.metrics if not metric.needs_peers],
            peer_variants={
                run_id: [metric.for_group(group) for metric in comparing]
                for group, run_ids in peers.items()
                for run_id in set(run_ids) & set(batch.run_ids)
            },
            threads=resources.threads,
            strikes=batch.failures_in_a_row,
            stack_limit=batch.stack_limit,
        )
        spec = JobSpec(
            runs=_run_rows(study, batch.run_ids),
            trains=batch.trains,
            metrics=batch.metrics,
            peers=peers,
            data_folder=str(data_folder),
            resources=resources,
            software=target.software,
            plugins=study.definition.plugins,
            pause=batch.pause,
        )
        JobFolder(index.workspace, job.job_id).write_spec(spec)
        jobs.append(job)
        batches[job.job_id] = batch
    index.decide(
        Submission(
            submission_id=submission_id,
            study=study.name,
            scheduler=target.scheduler.name,
            host=target.host(wave[0][0].cpu_only),
            jobs=jobs,
        )
    )
    scheduler_ids = target.send(index.workspace, study.name, submission_id, batches)
    index.decide(Acceptance(scheduler_ids=dict(zip(batches, scheduler_ids, strict=True))))


def _peer_groups(study: StudyView, run_ids: Sequence[str]) -> dict[str, list[str]]:
    group, run_id = t.study_runs.c.peer_group, t.runs.c.run_id
    ours = study.select(group).where(run_id.in_(run_ids)).correlate(None)
    groups = defaultdict(list)
    for key, member in study.db.execute(study.select(group, run_id).where(group.in_(ours))):
        groups[key].append(member)
    return {key: sorted(members) for key, members in groups.items()}


def _run_rows(study: StudyView, run_ids: Sequence[str]) -> list[RunRow]:
    columns = [t.runs.c[name] for name in RunRow.model_fields if name != "dataset"]
    query = study.select(*columns, t.study_runs.c.dataset).where(t.runs.c.run_id.in_(run_ids))
    rows = {row["run_id"]: RunRow.model_validate(row) for row in study.db.execute(query).mappings()}
    for row in rows.values():  # another study may have brought the same content under another name
        row.settings["dataset"]["name"] = row.dataset
    return [rows[run_id] for run_id in run_ids]
