"""Why a study's open jobs are not running."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass

from disbench.storage.workspace.folder import Workspace
from disbench.storage.workspace.job_folder import JobFolder
from disbench.storage.workspace.records import now
from disbench.studies.dispatch.closing import by_host
from disbench.studies.dispatch.target import OpenJob, PendingKind
from disbench.studies.errors import SchedulerUnavailable

LONG_SECONDS = 300
_SENTENCES: dict[PendingKind, str] = {
    "waiting": "SLURM has kept {jobs} waiting for up to {minutes:,.0f} min ({reason}).",
    "held": "SLURM holds {jobs} ({reason}). Whoever held them can `scontrol release {example}`.",
    "never_starts": "SLURM will never start {jobs} ({reason}). Mend the profile, then "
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
    """The commonest reason first."""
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
