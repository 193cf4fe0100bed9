"""The chain of short CPU jobs that drives a detached sweep.

Each driver job first queues the next one, so that a failure of its own work cannot break the chain.
A driver job can still die before that. So a second, slower chain of backup jobs does nothing but
replace lost driver jobs, and those in turn replace lost backup jobs. Where no CPU-only job can run,
both ask for what a training job gets.
"""

import hashlib
import logging
import os
import time
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from disbench.benchmark.errors import InputError
from disbench.storage.errors import DamagedFile
from disbench.storage.workspace.files import is_there, read_json, write_json
from disbench.storage.workspace.folder import Workspace
from disbench.storage.workspace.records import now
from disbench.studies.dispatch.slurm.placement import (
    ask_site,
    known_refusal,
    learn_from,
    queue_hash,
)
from disbench.studies.dispatch.slurm.profile import Profile, Queue
from disbench.studies.dispatch.slurm.sbatch import Request
from disbench.studies.dispatch.slurm.scheduler import Entry, job_name, read_queue
from disbench.studies.dispatch.slurm.site import read_site, require_clients, slurm, user
from disbench.studies.dispatch.slurm.sweep import DRIVER_JOB, Sweep, load_sweep
from disbench.studies.dispatch.status import LONG_SECONDS, Pending
from disbench.studies.errors import SchedulerUnavailable

# These words, and "failed_links" in state.json, are stored names. They are in SLURM's job names, in
# a folder's name and in each job's arguments, by which an older sweep's jobs are recognised.
Role = Literal["steward", "guard"]
DRIVER: Role = "steward"
BACKUP: Role = "guard"
MAX_FAILED_ROUNDS = 50  # in a row
_PAUSE_SECONDS = (10, 600)
_PAUSES: dict[Role, int] = {DRIVER: 1, BACKUP: 6}
_SLOWER_WITH_GPUS = 3
_PLACES_PER_CHAIN = 2  # a running job and the next
_ROOM_FOR_BACKUPS = 10
_MAX_MINUTES = 30
_KEEP_FILES_SECONDS = 3 * 3600
_RAN_WITHOUT_GPUS = "ran-without-gpus"
_log = logging.getLogger(__name__)


def _short(queue: Queue, **changes: int) -> Queue:
    minutes = min(_MAX_MINUTES, queue.time_minutes)
    return queue.model_copy(update={"time_minutes": minutes, **changes})


def _cpu_queue(profile: Profile) -> Queue:
    return _short(profile.cpu_queue, cpus=1)


def _room(profile: Profile) -> int:
    queues = profile, profile.cpu_queue
    return min(read_site(queue.clusters).max_queued(queue) for queue in queues)


def _roles(profile: Profile) -> list[Role]:
    return [DRIVER, BACKUP] if _room(profile) >= _ROOM_FOR_BACKUPS else [DRIVER]


def check_room_to_detach(profile: Profile) -> None:
    require_clients()
    if _room(profile) <= _PLACES_PER_CHAIN:
        raise InputError(
            f"max_queued or the site's own limit allows {_room(profile)} jobs, but --detach "
            "takes two places itself. Raise it to 3 or more, or use `disbench run --cluster`."
        )


@dataclass(frozen=True)
class DriverJobs:
    """Both chains of one study."""

    workspace: Workspace
    study: str

    @property
    def folder(self) -> Path:
        return self.workspace.submission(f"{DRIVER}-{self.study}")

    def _name(self, role: Role) -> str:
        place = hashlib.sha256(os.fsencode(self.folder)).hexdigest()[:8]
        return job_name(self.study, f"{role}-{place}")

    def refusal(self, profile: Profile) -> str | None:
        """Why driver jobs cannot be CPU-only, as far as is known."""
        queues = _cpu_queue(profile), profile.cpu_queue
        return next(filter(None, (known_refusal(self.workspace, each) for each in queues)), None)

    def _queue(self, profile: Profile) -> Queue:
        return _short(profile) if self.refusal(profile) else _cpu_queue(profile)

    def _cluster(self) -> str | None:
        sweep = load_sweep(self.workspace, self.study)
        return self._queue(sweep.profile).clusters if sweep else None

    def settle_resources(self, profile: Profile, anew: bool) -> None:
        """Ask the site whether it runs CPU-only driver jobs, and say so if it does not."""
        ask_site(self.workspace, profile, _cpu_queue(profile), anew)
        (self.folder / _RAN_WITHOUT_GPUS).unlink(missing_ok=True)
        self._explain_resources(profile)

    def _explain_resources(self, profile: Profile) -> None:
        if reason := self.refusal(profile):
            _log.warning(
                "Driver jobs cannot be CPU-only here: %s. So each asks for %s for some seconds, "
                "and they run less often. A `scoring:` block can name a CPU partition.",
                reason,
                "the profile's GPUs" if profile.gpus else "what a training job gets",
            )

    def in_queue(self) -> dict[str, Entry]:
        """The driver and backup jobs that are waiting or running, by SLURM's id."""
        names, entries = set(map(self._name, _PAUSES)), read_queue(user(), self._cluster()).items()
        return {key: each for key, each in entries if each.name in names and not each.is_over}

    def places_to_keep_free(self, profile: Profile) -> int:
        return max(0, _PLACES_PER_CHAIN * len(_roles(profile)) - len(self.in_queue()))

    def note_running(self, profile: Profile, role: Role) -> None:
        if role == DRIVER and not self.refusal(profile):
            with suppress(OSError):
                (self.folder / _RAN_WITHOUT_GPUS).touch()

    def keep_next_queued(self, sweep: Sweep) -> None:
        profile = sweep.profile
        self._give_up_cpu_jobs_that_never_start(profile)
        queues = dict.fromkeys(_roles(profile), self._queue(profile))
        if self._may_never_start(profile):  # then only a backup job that can start would notice
            queues[BACKUP] = _short(profile)
        names = {self._name(role): role for role in queues}
        for key, entry in self.in_queue().items():
            # A job has no input if sbatch accepted it but timed out before saying so.
            is_lost = entry.is_held_by_a_fault or not is_there(self._input(key))
            if entry.is_queued and (is_lost or entry.never_starts or entry.name not in names):
                slurm("scancel", "--quiet", key, cluster=self._cluster())
            elif entry.is_queued:
                queues.pop(names[entry.name], None)
        slower = _SLOWER_WITH_GPUS if self.refusal(profile) else 1
        shortest, longest = _PAUSE_SECONDS
        age = (now() - sweep.began_at).total_seconds()
        pause = max(shortest, slower * min(longest, age / 30))
        code = self.workspace.code(sweep.software.code)
        for role, queue in queues.items():
            options = {"begin": f"now+{pause * _PAUSES[role]:.0f}", "dependency": "singleton"}
            request = Request(queue, self._name(role), self.folder, code, options)
            (key,) = request.submit(DRIVER_JOB, [(str(self.workspace.root), self.study, role)])
            if not queue.gpus:
                self._mark(key, queue).touch()

    def _give_up_cpu_jobs_that_never_start(self, profile: Profile) -> None:
        cluster, in_queue, was_known = self._cluster(), self.in_queue(), self.refusal(profile)
        queue = _cpu_queue(profile)
        ours = (entry for key, entry in in_queue.items() if is_there(self._mark(key, queue)))
        if any(learn_from(self.workspace, profile, queue, entry) for entry in ours):
            queued = (key for key, entry in in_queue.items() if entry.is_queued)
            slurm("scancel", "--quiet", *queued, cluster=cluster)
            if not was_known:
                self._explain_resources(profile)

    def _may_never_start(self, profile: Profile) -> bool:
        """A QOS's minimum shows only once a job's turn has come, when no command may be there."""
        queue = _cpu_queue(profile)
        if self.refusal(profile) or is_there(self.folder / _RAN_WITHOUT_GPUS):
            return False
        is_doubtful = read_site(queue.clusters).limits(queue).any_minimum
        return is_doubtful and queue.clusters == profile.clusters

    def _input(self, key: str) -> Path:
        return self.folder / f"{key}_submitted.pkl"

    def _mark(self, key: str, queue: Queue) -> Path:
        """It exists if the job was sent as a CPU-only job with this queue."""
        return self.folder / f"{key}_{queue_hash(queue)}.queue"

    def pending(self, in_queue: dict[str, Entry]) -> Pending | None:
        """The next driver job, if it waits for something other than its start time."""
        for key, entry in in_queue.items():
            is_early = entry.reason in ("BeginTime", "Dependency")
            if entry.name == self._name(DRIVER) and entry.is_queued and not is_early:
                seconds = 0.0
                with suppress(OSError):
                    seconds = time.time() - self._input(key).stat().st_mtime
                if entry.kind != "waiting" or seconds > LONG_SECONDS + _PAUSE_SECONDS[1]:
                    return Pending(entry.kind, entry.cause, [key], seconds)
        return None

    def cancel_queued(self) -> None:
        """Cancel the waiting jobs. One that is running ends by itself."""
        if waiting := [key for key, entry in self.in_queue().items() if entry.is_queued]:
            slurm("scancel", "--quiet", *waiting, cluster=self._cluster())

    def failed_rounds(self) -> int:
        with suppress(OSError, DamagedFile):
            return int(read_json(self.folder / "state.json")["failed_links"])
        return 0

    def note_failed_rounds(self, count: int) -> None:
        write_json(self.folder / "state.json", {"failed_links": count})

    def drop_old_files(self) -> None:
        live = self.in_queue()
        for path in self.folder.iterdir():
            is_state = path.name in ("state.json", _RAN_WITHOUT_GPUS)
            if not is_state and path.name.partition("_")[0] not in live:
                with suppress(FileNotFoundError):
                    if time.time() - path.lstat().st_mtime > _KEEP_FILES_SECONDS:
                        path.unlink()


def detached_note(workspace: Workspace, study: str) -> str | None:
    """What `status` says of an unfinished study's driver jobs, if its sweep is detached."""
    sweep, drivers = load_sweep(workspace, study), DriverJobs(workspace, study)
    if sweep is None or not sweep.detached:
        return None
    try:
        in_queue = {
            key: each for key, each in drivers.in_queue().items() if not each.is_held_by_a_fault
        }
    except SchedulerUnavailable:
        return None
    if not in_queue:
        return f"You have no driver job for it. Repeat `submit --detach`; see {drivers.folder}"
    if pending := drivers.pending(in_queue):
        if pending.kind == "never_starts":
            return (
                f"SLURM will never start the driver job ({pending.reason}). "
                "If the backup job does not replace it, correct the profile and repeat "
                "`submit --detach`."
            )
        return f"The driver job is not running. {pending}"
    if (failed := drivers.failed_rounds()) > 1:
        return f"The last {failed} driver jobs failed. See the logs in {drivers.folder}"
    note = "Detached: a driver job sends the rest and writes the report."
    if reason := drivers.refusal(sweep.profile):
        note += f" It cannot be a CPU-only job: {reason}."
    return note
