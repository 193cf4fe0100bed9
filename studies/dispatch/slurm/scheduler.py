"""Follows SLURM jobs with squeue. If the site has sacct, that only adds why a job ended."""

import re
import signal
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import NamedTuple

from disbench.storage.index.ingest import chunks
from disbench.storage.workspace.folder import Workspace
from disbench.storage.workspace.job_folder import JobFolder, JobState
from disbench.studies.dispatch.closing import allocation_of, log_tail
from disbench.studies.dispatch.endings import NO_SPACE, last_error
from disbench.studies.dispatch.slurm.site import Site, find_site, slurm, user
from disbench.studies.dispatch.target import KILLED, Ending, OpenJob, PendingKind, Scheduler
from disbench.studies.errors import SchedulerUnavailable

# Any other state counts as alive, so that a state that SLURM adds can never double a job.
_OVER = """BOOT_FAIL CANCELLED COMPLETED DEADLINE FAILED NODE_FAIL OUT_OF_MEMORY PREEMPTED
    TIMEOUT"""
_QUEUED = "PENDING REQUEUE_HOLD RESV_DEL_HOLD SPECIAL_EXIT"
# squeue gives a reason from SLURM's job_state_reason.c, or else a sentence of the controller's.
# Some versions write a sentence's spaces as underscores.
_HELD_BY_A_FAULT = re.compile(r"launch.fail.*requeued.held|env.retrieval.failed|JobHoldMaxRequeue")
_HELD = re.compile(r"JobHeld|requeued.in.(held|special.exit).state")
# Only what a job breaks by itself. A limit for a user or a group may lift as other jobs end.
_NEVER_STARTS = re.compile(
    r"""QOSMin | Max\w*Per(Job|Node|Limit) | Partition(TimeLimit|NodeLimit|Config) | BadConstraints
    | Invalid | NotAllowed | (not|group).permitted | DependencyNeverSatisfied
    | Reservation(Deleted|.*(was.deleted|is.invalid)) | BurstBufferOperation""",
    re.VERBOSE,
)
_SIGNS_IN_THE_LOG = {
    "OUT_OF_MEMORY": "oom.kill|Exceeded job memory limit|Out Of Memory",
    "TIMEOUT": "DUE TO TIME LIMIT",
    "PREEMPTED": "DUE TO PREEMPTION",
    "NODE_FAIL": "DUE TO NODE FAILURE",
    "CANCELLED": "CANCELLED AT",
}


class Entry(NamedTuple):
    """One line of squeue, and what its state and reason mean."""

    state: str
    reason: str
    name: str

    @property
    def is_over(self) -> bool:
        return self.state in _OVER.split()

    @property
    def is_queued(self) -> bool:
        """It has no node, whether or not it is held."""
        return self.state in _QUEUED.split()

    @property
    def never_starts(self) -> bool:
        broken = self.state == "RESV_DEL_HOLD" or _NEVER_STARTS.search(self.reason)
        return self.is_queued and bool(broken)

    @property
    def is_held_by_a_fault(self) -> bool:
        """The reason stays after disbench has cancelled such a job."""
        waits = self.is_queued or self.state == "CANCELLED"
        return waits and bool(_HELD_BY_A_FAULT.search(self.reason))

    @property
    def kind(self) -> PendingKind:
        """For a job that is neither running nor over."""
        if self.never_starts:
            return "never_starts"
        held = self.state in ("REQUEUE_HOLD", "SPECIAL_EXIT", "STOPPED") or self.is_held_by_a_fault
        return "held" if held or _HELD.search(self.reason) else "waiting"

    @property
    def cause(self) -> str:
        """A job that is stuck while it has a node, as in COMPLETING, has no reason but that."""
        if self.state == "PENDING":
            return self.reason
        return self.state if self.reason == "None" else f"{self.state}: {self.reason}"


def read_queue(owner: str, cluster: str | None = None) -> dict[str, Entry]:
    """One user's jobs by id, with arrays written out. Those that ended linger for some minutes."""
    options = "--all", "--array", "--noheader", "--states=all", "--format=%i|%T|%r|%j"
    lines = slurm("squeue", f"--user={owner}", *options, cluster=cluster).splitlines()
    rows = (line.split("|", 3) for line in lines)
    return {row[0]: Entry(*row[1:]) for row in rows if len(row) == 4}  # not "CLUSTER: name"


def job_name(study: str, unique: str) -> str:
    return f"disbench.{re.sub('[^A-Za-z0-9_-]', '_', study)[:24]}.{unique}"


def cancel_by_name(name: str, cluster: str | None) -> None:
    slurm("scancel", f"--user={user()}", f"--name={name}", cluster=cluster)


def host_of(site: Site) -> str:
    """This is stored with each job, so that a command without a profile can find the job."""
    return f"{user()}@{site.name}"


@dataclass(frozen=True)
class _Host:
    """One user's jobs on one cluster."""

    owner: str
    site: Site

    @classmethod
    def of(cls, jobs: Sequence[OpenJob]) -> "_Host":
        owner, _, cluster = jobs[0].host.rpartition("@")
        site = find_site(cluster)
        if owner != user() and site.hides_jobs:
            raise SchedulerUnavailable(f"SLURM shows the jobs of {owner} only to that user")
        return cls(owner, site)

    def entries(self, jobs: Sequence[OpenJob]) -> Iterator[tuple[OpenJob, Entry | None]]:
        """None for a job that is gone, or whose id has been used again."""
        queue = read_queue(self.owner, self.site.cluster)
        for job in jobs:
            entry = queue.get(job.scheduler_id)
            is_ours = entry and entry.name == job_name(job.study, job.submission_id)
            yield job, entry if is_ours else None

    def cancel(self, scheduler_ids: set[str]) -> None:
        for some in chunks(sorted(scheduler_ids)):
            slurm("scancel", "--quiet", *some, cluster=self.site.cluster)


class SlurmScheduler(Scheduler):
    name = "slurm"

    def ended(self, workspace: Workspace, jobs: Sequence[OpenJob]) -> dict[str, Ending]:
        host, states, held, running = _Host.of(jobs), {}, set(), []
        for job, entry in host.entries(jobs):
            if entry is None:
                states[job.job_id] = ""
            elif entry.is_held_by_a_fault:
                if host.owner == user() or entry.is_over:  # else it cannot be cancelled from here
                    states[job.job_id] = f"held ({entry.reason})"
                    held |= set() if entry.is_over else {job.scheduler_id}
            elif entry.is_over:
                states[job.job_id] = entry.state
            elif entry.state == "RUNNING":
                running.append(job)
        host.cancel(held)
        over = [job for job in jobs if job.job_id in states]
        forgotten = {job.scheduler_id for job in over if not states[job.job_id]}
        accounted = _accounted_states(host.site, sorted(forgotten))
        endings = _ended_early(workspace, running)
        for job in over:
            state = states[job.job_id] or accounted.get(job.scheduler_id, "")
            allocation = _ending(state, log_tail(workspace, job, of_allocation=True))
            endings[job.job_id] = _ending_within(workspace, job, allocation)
        return endings

    def pending(self, jobs: Sequence[OpenJob]) -> dict[str, tuple[PendingKind, str]]:
        return {
            job.job_id: (entry.kind, entry.cause)
            for job, entry in _Host.of(jobs).entries(jobs)
            if entry and not entry.is_over and entry.state != "RUNNING"
        }

    def stop(self, jobs: Sequence[OpenJob]) -> None:
        host = _Host.of(jobs)
        if host.owner == user():
            unconfirmed = (job for job in jobs if not job.scheduler_id)
            for name in {job_name(job.study, job.submission_id) for job in unconfirmed}:
                cancel_by_name(name, host.site.cluster)
            alive = (job for job, entry in host.entries(jobs) if entry and not entry.is_over)
            host.cancel({job.scheduler_id for job in alive})


def _accounted_states(site: Site, scheduler_ids: Sequence[str]) -> dict[str, str]:
    states, options = {}, ("--noheader", "--parsable2", "--format=JobID,State")
    with suppress(SchedulerUnavailable):
        for some in chunks(scheduler_ids if site.has_accounting else ()):
            which = f"--jobs={','.join(some)}"
            for line in slurm("sacct", *options, which, cluster=site.cluster).splitlines():
                step, _, state = line.partition("|")
                job = step.partition(".")[0]
                if step == job or state == "OUT_OF_MEMORY":  # a job's line comes before its steps'
                    states[job] = state.partition(" ")[0]  # "CANCELLED by 1000"
    return states


def _ending(state: str, log: str) -> Ending:
    log = log.rpartition("Starting with JobEnvironment")[2]  # the last allocation's part
    signs = [name for name, pattern in _SIGNS_IN_THE_LOG.items() if re.search(pattern, log)]
    if signs and (not state or signs[0] == "OUT_OF_MEMORY"):
        state = signs[0]
    cause = f"SLURM ended the job as {state}" if state else "the job vanished from SLURM's queue"
    return Ending(cause + last_error(log), state == "OUT_OF_MEMORY")


def _ended_early(workspace: Workspace, running: Sequence[OpenJob]) -> dict[str, Ending]:
    """Jobs that are over while others of their allocation go on, perhaps for hours."""
    endings: dict[str, Ending] = {}
    shared = defaultdict(list)
    for job in running:
        shared[allocation_of(job)].append(job)
    for jobs in (jobs for jobs in shared.values() if len(jobs) > 1):
        states = [(job, JobFolder(workspace, job.job_id).read_state()) for job in jobs]
        over = [(job, state) for job, state in states if state and state.stage == "over"]
        if len(over) < len(jobs):  # else the allocation is about to end
            endings |= {job.job_id: _own_ending(workspace, job, state) for job, state in over}
    return endings


def _ending_within(workspace: Workspace, job: OpenJob, allocation: Ending) -> Ending:
    """What the end of its allocation means for one job."""
    folder = JobFolder(workspace, job.job_id)
    if folder.met_full_disk():
        return NO_SPACE
    state = folder.read_state()
    if state is None or state.stage in ("training", "scoring"):
        return allocation
    if state.stage != "over":
        return Ending("its allocation ended before its turn", excused="withdrawn")
    own = _own_ending(workspace, job, state)
    return replace(own, out_of_memory=allocation.out_of_memory and own.maybe_out_of_memory)


def _own_ending(workspace: Workspace, job: OpenJob, state: JobState) -> Ending:
    if state.exit_code == -9:
        return KILLED
    if state.exit_code == -signal.SIGBUS:
        return Ending("the job's process died of a bus error, as when /dev/shm or a disk is full")
    if state.exit_code is None:  # its last attempt says why
        return Ending("the job's process ended")
    cause = f"the job's process died with exit code {state.exit_code}"
    return Ending(cause + last_error(log_tail(workspace, job)))
