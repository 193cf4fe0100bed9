"""Where a study stands, and why its open jobs are not running."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import asdict, dataclass, replace
from typing import Any

import sqlalchemy as sa

from disbench.storage.index import schema as t
from disbench.storage.index.disk_use import DiskUse, disk_use
from disbench.storage.index.ingest import chunks
from disbench.storage.index.study_view import WAITING, StudyView
from disbench.storage.workspace.folder import Workspace
from disbench.storage.workspace.job_folder import JobFolder
from disbench.storage.workspace.records import Heartbeat, now
from disbench.storage.workspace.results import checkpointed_ids
from disbench.storage.workspace.searches import SearchSummary
from disbench.storage.workspace.stopping import Stopping
from disbench.studies.dispatch.closing import allocations_of, by_host
from disbench.studies.dispatch.losses import Alert, SettingLosses, read_losses
from disbench.studies.dispatch.progress import Progress, WorkLeft, work_left
from disbench.studies.dispatch.target import OpenJob, PendingKind
from disbench.studies.errors import SchedulerUnavailable

LONG_SECONDS = 300
_SENTENCES: dict[PendingKind, str] = {
    "waiting": "SLURM has kept {jobs} waiting for up to {minutes:,.0f} min ({reason}).",
    "held": "SLURM holds {jobs} ({reason}). Whoever set the hold can lift it, as with "
    "`scontrol release {example}`.",
    "never_starts": "SLURM will never start {jobs} ({reason}). Correct the profile, then "
    "`disbench cancel` and `disbench retry --cluster` the study.",
    "unknown": "Nothing is known of {jobs} for now ({reason}).",
}


@dataclass(frozen=True)
class Pending:
    """The scheduler's jobs that wait for one reason."""

    kind: PendingKind
    reason: str
    scheduler_ids: list[str]
    seconds: float  # the longest wait, since a job was sent or last ran

    @property
    def is_notable(self) -> bool:
        return self.kind != "waiting" or self.seconds > LONG_SECONDS

    def __str__(self) -> str:
        count = len(self.scheduler_ids)
        return _SENTENCES[self.kind].format(
            jobs=f"{count:,} job{'s' * (count != 1)}",
            reason=self.reason,
            minutes=self.seconds / 60,
            example=self.scheduler_ids[0],
        )


def find_pending(workspace: Workspace, jobs: Sequence[OpenJob]) -> list[Pending]:
    """The waiting jobs, grouped by reason. The commonest reason comes first."""
    waits: dict[tuple[PendingKind, str], dict[str, float]] = defaultdict(dict)
    for scheduler, own in by_host([job for job in jobs if job.scheduler_id]):
        try:
            reasons = scheduler.pending(own)
        except SchedulerUnavailable as error:
            reasons = {job.job_id: ("unknown", str(error)) for job in own}
        for job in (job for job in own if job.job_id in reasons):
            seconds, found = _seconds_waited(workspace, job), waits[reasons[job.job_id]]
            found[job.scheduler_id] = min(seconds, found.get(job.scheduler_id, seconds))
    pending = [Pending(*why, list(found), max(found.values())) for why, found in waits.items()]
    return sorted(pending, key=lambda each: -len(each.scheduler_ids))


def _seconds_waited(workspace: Workspace, job: OpenJob) -> float:
    beats = JobFolder(workspace, job.job_id).heartbeats()
    return (now() - (beats[-1].last_seen if beats else job.submitted_at)).total_seconds()


@dataclass(frozen=True)
class Status:
    study: str
    revision: int
    cancelled: bool
    counts: dict[str, int]  # by the runs' status
    unscored: int  # done runs that lack some of the study's scores
    unfinished: int  # runs that still wait for training or for a score that has not failed
    checkpointed: int  # unfinished runs that have saved work
    failures: dict[str, list[str]]  # cause → run ids
    setbacks: dict[str, int]  # cause → jobs of this revision that it ended early
    jobs: Sequence[OpenJob]
    gpu_hours: float
    job_hours: float
    work_left: WorkLeft | None = None
    search: SearchSummary | None = None
    stopping: Stopping | None = None  # if seeds are added until the contrasts are decided
    fallbacks: Sequence[str] = ()  # why jobs of this revision trained in a slower way
    pending: Sequence[Pending] = ()  # only after `with_pending`
    disk: DiskUse | None = None  # only if asked for

    @property
    def runs(self) -> int:
        return sum(self.counts.values())

    @property
    def allocations(self) -> int:
        """The open jobs, as the scheduler counts them."""
        return len(allocations_of(self.jobs))

    @property
    def is_over(self) -> bool:
        """Nothing more will happen without the user."""
        may_grow = any(each.is_open for each in (self.search, self.stopping) if each)
        return self.cancelled or not (self.unfinished or self.jobs or may_grow)

    def with_pending(self, workspace: Workspace) -> "Status":
        """Adds why jobs are waiting. It asks only the scheduler, so it needs no lease."""
        return replace(self, pending=find_pending(workspace, self.jobs))

    def progress(self, workspace: Workspace) -> Progress:
        """It opens no database, so it can be called often."""
        if self.search:  # the time left would be that of the running trials only
            return Progress(min(1, self.search.spent / self.search.budget), None)
        return self.work_left.progress(workspace) if self.work_left else Progress(1, None)

    def losses(self, workspace: Workspace) -> tuple[list[SettingLosses], list[Alert]]:
        return read_losses(workspace, self.study)

    def as_json(self, workspace: Workspace) -> dict[str, Any]:
        progress, (losses, alerts) = self.progress(workspace), self.losses(workspace)
        optional = {"search": self.search, "stopping": self.stopping}
        return {
            "study": self.study,
            "revision": self.revision,
            "runs": self.runs,
            **self.counts,
            "unscored": self.unscored,
            "checkpointed": self.checkpointed,
            "jobs": self.allocations,
            "pending": [asdict(each) for each in self.pending],
            "failures": [{"cause": cause, "runs": ids} for cause, ids in self.failures.items()],
            "setbacks": self.setbacks,
            "gpu_hours": self.gpu_hours,
            "job_hours": self.job_hours,
            "disk_bytes": self.disk and asdict(self.disk),
            "progress": progress.share,
            "seconds_left": progress.seconds_left,
            "losses": [asdict(each) for each in losses],
            "alerts": [asdict(each) for each in alerts],
        } | {key: each.model_dump(mode="json") for key, each in optional.items() if each}


def study_status(workspace: Workspace, study: StudyView, with_disk: bool = False) -> Status:
    db, attempt = study.db, t.attempts.c
    counts, unscored = study.counts(), study.unscored()
    failures = defaultdict(list)
    for run_id, cause in sorted(map(tuple, study.failures())):
        failures[cause].append(run_id)

    jobs = _open_jobs(study)
    ours = study.held_by(attempt.job_id)
    seconds, gpu_seconds = _sums(db, ours, attempt.seconds, attempt.seconds * attempt.gpus)
    unreported = set(db.scalars(sa.select(attempt.attempt_id).where(attempt.outcome.is_(None))))
    for beat in (beat for job in jobs for beat in JobFolder(workspace, job.job_id).heartbeats()):
        if beat.start.attempt_id in unreported:
            seconds += _age(beat)
            gpu_seconds += _age(beat) * beat.start.gpus

    unfinished = study.unfinished() if unscored or any(map(counts.get, WAITING)) else 0
    is_finished = not (unfinished or jobs or counts["cancelled"])
    search = study.definition.search
    return Status(
        study=study.name,
        revision=study.revision,
        cancelled=study.cancelled,
        counts=counts,
        unscored=unscored,
        unfinished=unfinished,
        checkpointed=_checkpointed(workspace, study),
        failures=dict(sorted(failures.items(), key=lambda item: -len(item[1]))),
        setbacks=_setbacks(study),
        jobs=jobs,
        gpu_hours=gpu_seconds / 3600,
        job_hours=seconds / 3600,
        work_left=None if search else work_left(workspace, study, jobs, is_finished),
        search=search,
        stopping=study.definition.stopping,
        fallbacks=_fallbacks(study),
        disk=disk_use(workspace, study) if with_disk else None,
    )


def _open_jobs(study: StudyView) -> Sequence[OpenJob]:
    """The open jobs that are the latest job of one of the study's runs."""
    job = t.jobs.c
    still_open = sa.select(job.job_id).where(job.closed_at.is_(None)).correlate(None)
    in_open_jobs = sa.select(t.job_runs.c.run_id).where(t.job_runs.c.job_id.in_(still_open))
    held = study.select(t.runs.c.job_id).where(t.study_runs.c.run_id.in_(in_open_jobs))
    last_jobs: sa.ColumnElement[bool] = job.job_id.in_(held)
    if study.definition.search:  # it does not wait for another study to finish what it pruned
        wanted = job.job_id.in_(held.where(~t.study_runs.c.pruned))
        last_jobs &= wanted | (job.study == study.name)
    return study.db.execute(sa.select(t.jobs).where(job.closed_at.is_(None), last_jobs)).all()


def _setbacks(study: StudyView) -> dict[str, int]:
    job, count = t.jobs.c, sa.func.count()
    recent = (job.study == study.name) & (job.submitted_at >= study.created_at)
    unplanned = job.outcome.in_(["killed", "fault", "out_of_memory"])
    query = sa.select(job.cause, count).where(recent, unplanned).group_by(job.cause)
    return dict(study.db.execute(query.order_by(count.desc(), job.cause)).all())


def _fallbacks(study: StudyView) -> list[str]:
    attempt = t.attempts.c
    slowed = (attempt.outcome == "finished") & attempt.error.is_not(None)
    recent = (attempt.started_at >= study.created_at) & study.held_by(attempt.job_id)
    return sorted(study.db.scalars(sa.select(attempt.error).where(slowed, recent).distinct()))[:3]


def _checkpointed(workspace: Workspace, study: StudyView) -> int:
    unfinished = study.select(sa.func.count())
    unfinished = unfinished.where(t.runs.c.attempt_id.is_(None), ~t.study_runs.c.pruned)
    return sum(
        study.db.scalar(unfinished.where(t.runs.c.run_id.in_(some))) or 0
        for some in chunks(checkpointed_ids(workspace))
    )


def _sums(db: sa.Connection, where: Any, *columns: Any) -> list[float]:
    row = db.execute(sa.select(*map(sa.func.sum, columns)).where(where)).one()
    return [float(total or 0) for total in row]


def _age(beat: Heartbeat) -> float:
    return (beat.last_seen - beat.start.created_at).total_seconds()
