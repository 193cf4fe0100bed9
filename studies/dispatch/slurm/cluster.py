"""A SLURM cluster as a target: job arrays, in waves that stay within the site's limits."""

import itertools
import logging
import time
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Literal

from disbench.benchmark.errors import InputError
from disbench.storage.workspace.folder import Workspace
from disbench.storage.workspace.job_folder import Resources, Software
from disbench.studies.dispatch.slurm.placement import (
    choose_placement,
    queue_hash,
    settle_placement,
    unstartable_scoring,
)
from disbench.studies.dispatch.slurm.profile import Profile, Queue
from disbench.studies.dispatch.slurm.sbatch import Request
from disbench.studies.dispatch.slurm.scheduler import SlurmScheduler, host_of, job_name, read_queue
from disbench.studies.dispatch.slurm.site import (
    DEFAULT_MAX_QUEUED,
    read_site,
    require_clients,
    user,
)
from disbench.studies.dispatch.slurm.sweep import code_hash, has_supervisor, package_files
from disbench.studies.dispatch.target import JobPlan, OpenJob, Placement, Target, Wave
from disbench.studies.dispatch.timings import Tuned
from disbench.studies.errors import SchedulerUnavailable
from disbench.studies.job.entry import RUN_ALLOCATION, RUN_JOB

_log = logging.getLogger(__name__)


class Cluster(Target):
    scheduler = SlurmScheduler

    def __init__(self, profile: Profile, software: Software | None = None, spare: int = 0) -> None:
        """`spare` places in the queue are left free. Only sending needs `software`."""
        self.profile = profile
        self.software = software
        self._spare = spare
        self._created = time.monotonic()

    @property
    def device(self) -> Literal["cpu", "cuda"]:
        return self.profile.device

    @property
    def gpus_per_job(self) -> int:
        return min(1, self.profile.gpus)

    def placement(self, workspace: Workspace) -> Placement:
        profile = self.profile
        if self._can_supervise(workspace):
            return choose_placement(workspace, profile)
        return Placement("cpu_jobs" if profile.scoring else "training_job", cores=profile.cpus)

    def _can_supervise(self, workspace: Workspace) -> bool:
        return self.software is None or has_supervisor(workspace, self.software.code)

    def settle_scoring(self, workspace: Workspace, anew: bool = False) -> None:
        """Decide where tables are scored. With `anew`, a refusal of CPU-only jobs is forgotten."""
        if self._can_supervise(workspace):
            settle_placement(workspace, self.profile, anew)

    def unstartable(self, workspace: Workspace, jobs: Sequence[OpenJob]) -> list[OpenJob]:
        if self._can_supervise(workspace):
            with suppress(SchedulerUnavailable):
                return list(unstartable_scoring(workspace, self.profile, jobs))
        return []

    def tuned(self) -> Tuned | None:
        return self.profile.tuned if self.profile.timings() else None

    def host(self, cpu_only: bool = False) -> str:
        return host_of(read_site(self.queue(cpu_only).clusters))

    def poll_seconds(self) -> float:
        """It asks often at first, when mistakes show, and less often later, to spare SLURM."""
        return min(60, max(2, (time.monotonic() - self._created) / 100))

    def check(self, workspace: Workspace) -> None:
        check_path(workspace)
        require_clients()
        queues = {"the profile's jobs": self.profile, "the scoring jobs": self.profile.scoring}
        for label, queue in queues.items():
            if queue:
                Request(queue, "disbench.test", workspace.root, workspace.root).test(label)

    def queue(self, cpu_only: bool) -> Queue:
        return self.profile.cpu_queue if cpu_only else self.profile

    def stack_limit(self, cpu_only: bool = False) -> int | None:
        return self.queue(cpu_only).stack_size

    def stack_size(
        self, preferred: Mapping[str, int], workload: int, cpu_only: bool = False
    ) -> int:
        return self.stack_limit(cpu_only) or preferred[self.queue(cpu_only).device]

    def threads(self, workload: int, cpu_only: bool = False) -> int:
        return self.profile.cpu_queue.cpus if cpu_only else self.profile.threads

    def waves(
        self, workspace: Workspace, open_jobs: Sequence[OpenJob], job_plans: Sequence[JobPlan]
    ) -> list[Wave]:
        waves: list[Wave] = []
        is_supervised = self.placement(workspace).is_supervised
        queued: dict[str | None, int] = {}  # by cluster
        for cpu_only in (True, False):
            queue = self.queue(cpu_only)
            site, cluster = read_site(queue.clusters), queue.clusters
            if cluster not in queued:
                entries = read_queue(user(), cluster).values()
                queued[cluster] = self._spare + sum(not entry.is_over for entry in entries)
            ours = (job_plan for job_plan in job_plans if job_plan.cpu_only == cpu_only)
            waiting = [list(each) for _, each in itertools.groupby(ours, lambda b: b.allocation)]
            limit = site.max_queued(queue)
            room = max(0, limit - queued[cluster])
            if open_jobs and room < min(len(waiting), limit // 10):
                queued[cluster] = max(queued[cluster], limit)
                continue  # wait for more room, instead of sending many tiny arrays
            gpus = min(1, queue.gpus) if is_supervised else queue.gpus  # that each job holds
            jobs = [
                [(job_plan, _resources(queue, job_plan, self.profile, gpus)) for job_plan in shared]
                for shared in waiting[:room]
            ]
            size = min(site.max_array_size, queue.max_array_size or site.max_array_size)
            waves += [
                list(itertools.chain(*jobs[at : at + size])) for at in range(0, len(jobs), size)
            ]
            queued[cluster] += len(jobs)
        return waves

    def preview(self, workspace: Workspace, study: str, jobs: int) -> str:
        """The script of the first array, made without asking SLURM."""
        check_path(workspace)
        profile, code = self.profile, workspace.code(code_hash(package_files()))
        tasks = min(jobs, profile.max_array_size or jobs, profile.max_queued or DEFAULT_MAX_QUEUED)
        return _request(profile, workspace, study, "SUBMISSION", code).script(tasks)

    def send(
        self, workspace: Workspace, study: str, submission_id: str, jobs: Mapping[str, JobPlan]
    ) -> list[str]:
        cpu_only = all(job_plan.cpu_only for job_plan in jobs.values())
        assert self.software
        code = workspace.code(self.software.code)
        request = _request(self.queue(cpu_only), workspace, study, submission_id, code)
        if avoid := sorted({node for job_plan in jobs.values() for node in job_plan.avoid}):
            _log.warning("Avoiding %s, where jobs keep failing.", ", ".join(avoid))
            own = request.queue.sbatch.get("exclude")
            request.options["exclude"] = ",".join([*([str(own)] if own else []), *avoid])
        root, queue = str(workspace.root), request.queue
        if cpu_only:  # the supervisor would score its runs on all of its cores
            is_supervised = queue.cpus > 1 and self._can_supervise(workspace)
        else:
            is_supervised = self.placement(workspace).is_supervised
        if not is_supervised:
            return request.submit(RUN_JOB, [(root, job_id) for job_id in jobs])
        shared = [list(ids) for _, ids in itertools.groupby(jobs, lambda j: jobs[j].allocation)]
        sent = request.submit(
            RUN_ALLOCATION, [(root, ids, queue.gpus, queue.cpus) for ids in shared]
        )
        return [scheduler_id for scheduler_id, ids in zip(sent, shared, strict=True) for _ in ids]


def _request(
    queue: Queue, workspace: Workspace, study: str, submission: str, code: Path
) -> Request:
    return Request(queue, job_name(study, submission), workspace.submission(submission), code)


def _resources(queue: Queue, job_plan: JobPlan, profile: Profile, gpus: int) -> Resources:
    return Resources(
        device=queue.device,
        threads=job_plan.threads,
        allocated_gpus=gpus,
        cpu_queue=queue_hash(queue) if job_plan.cpu_only else None,
        stacking=profile.stacking,
        layout=profile.layout,
        replay=profile.replay,
        # Several saves in each allocation, since a pre-emption may give no time for one.
        checkpoint_seconds=min(queue.checkpoint_seconds, queue.time_minutes * 60 / 8),
        heartbeat_seconds=min(30, queue.time_minutes),
    )


def check_path(workspace: Workspace) -> None:
    path = str(workspace.root)
    if "%" in path or "\\" in path or not path.isprintable():
        raise InputError(
            f"the workspace path {path!r} holds %, a backslash or a line break, which SLURM reads "
            "as a pattern. Choose another folder."
        )
