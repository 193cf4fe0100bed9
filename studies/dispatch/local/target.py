"""Jobs on this machine, through submitit's local executor."""

import logging
import math
import os
import shlex
import signal
import sys
import weakref
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal, get_args

import psutil

from disbench.benchmark.errors import InputError, unknown_name
from disbench.lazy import lazy_import
from disbench.storage.workspace.folder import Workspace
from disbench.storage.workspace.job_folder import JobFolder, Layout, Replay, Resources, Stacking
from disbench.storage.workspace.lease import server_time
from disbench.storage.workspace.processes import find_process, process_scope, process_tag
from disbench.studies.dispatch.endings import local_ending
from disbench.studies.dispatch.target import (
    LOCAL,
    ByName,
    Ending,
    JobPlan,
    OpenJob,
    Placement,
    Scheduler,
    Target,
    Wave,
)
from disbench.studies.job.entry import RUN_JOB

if TYPE_CHECKING:
    import submitit

    from disbench.benchmark.training import hardware
else:
    submitit = lazy_import("submitit")
    hardware = lazy_import("disbench.benchmark.training.hardware")


_SILENCE_SECONDS = 180  # after which a job on another host counts as dead
_MAX_THREADS = 8  # these networks gain nothing from more
_NO_TIME_LIMIT_MINUTES = 10**7


class LocalScheduler(Scheduler):
    name = LOCAL

    def ended(self, workspace: Workspace, jobs: Sequence[OpenJob]) -> dict[str, Ending]:
        over = (job for job in jobs if not _is_running(workspace, job))
        return {job.job_id: local_ending(workspace, job) for job in over}

    def stop(self, jobs: Sequence[OpenJob]) -> None:
        for job in jobs:
            if job.host == process_scope() and (process := find_process(job.scheduler_id or "")):
                with suppress(psutil.Error):
                    process.terminate()  # submitit's controller passes it on


def _is_running(workspace: Workspace, job: OpenJob) -> bool:
    if job.host == process_scope():
        return find_process(job.scheduler_id or "") is not None
    try:  # each heartbeat is a rename into the folder
        changed = JobFolder(workspace, job.job_id).path.stat().st_mtime
    except FileNotFoundError:
        return False
    return server_time(workspace.root / "lease") - changed < _SILENCE_SECONDS


class ThisMachine(Target):
    """Runs a job, or several, on each GPU, and jobs without a GPU on the cores that are left."""

    scheduler = LocalScheduler

    def __init__(self) -> None:
        self.cores = usable_cores()
        self.gpus = usable_gpus()
        self.checkpoint_seconds = _checkpoint_seconds()
        self.way = _way(self.device)
        self._stack_limit = _count("DISBENCH_STACK_SIZE", 4096)
        self._jobs_per_gpu = _count("DISBENCH_JOBS_PER_GPU", 64) or 1
        self._sent: list[Any] = []
        # A submitit job that lives until Python shuts down prints a traceback from its __del__.
        weakref.finalize(self, self._sent.clear)

    @property
    def device(self) -> Literal["cpu", "cuda"]:
        return "cuda" if self.gpus else "cpu"

    def placement(self, workspace: Workspace) -> Placement:
        if not self.gpus:
            return Placement("training_job", cores=self.cores)
        spare = max(1, self.cores - len(self.gpus) * self._jobs_per_gpu)
        return Placement("cpu_jobs", cores=self.cores, spare_cores=spare)

    def host(self, cpu_only: bool = False) -> str:
        return process_scope()

    def poll_seconds(self) -> float:
        return 0.25

    def check(self, workspace: Workspace) -> None:
        for tag in ("%j", "%t", "%A", "%a"):
            if tag in str(workspace.root):
                raise InputError(
                    f"the workspace path {workspace.root} holds {tag}, which submitit takes for a "
                    "placeholder. Choose another folder."
                )

    def stack_limit(self, cpu_only: bool = False) -> int | None:
        return None if cpu_only else self._stack_limit

    def stack_size(
        self, preferred: Mapping[str, int], workload: int, cpu_only: bool = False
    ) -> int:
        device = "cpu" if cpu_only else self.device
        slots = len(self.gpus) if device == "cuda" else self.cores
        most = self.stack_limit(cpu_only) or preferred[device]
        return max(1, min(most, math.ceil(workload / slots)))

    def threads(self, workload: int, cpu_only: bool = False) -> int:
        if cpu_only:  # table metrics use one
            return 1
        jobs = len(self.gpus) * self._jobs_per_gpu or max(1, workload)
        return min(_MAX_THREADS, max(1, self.cores // jobs))

    def waves(
        self, workspace: Workspace, open_jobs: Sequence[OpenJob], job_plans: Sequence[JobPlan]
    ) -> list[Wave]:
        machine = process_scope().partition("/")[0]
        here = [job for job in open_jobs if job.host.partition("/")[0] == machine]
        specs = filter(None, (JobFolder(workspace, job.job_id).read_spec() for job in here))
        taken = [spec.resources for spec in specs]
        busy = [each.gpu for each in taken if each.gpu is not None]
        turns = range(self._jobs_per_gpu)  # each GPU gets a job before any gets another
        free = [gpu for turn in turns for gpu in self.gpus if busy.count(gpu) <= turn]
        on_gpus = [
            (job_plan, self._resources(job_plan.threads, gpu))
            for job_plan, gpu in zip((b for b in job_plans if not b.cpu_only), free, strict=False)
        ]
        # A process that drives a GPU keeps one core busy, whatever its threads.
        cores = self.cores - len(busy) - len(on_gpus)
        used = sum(each.threads for each in taken if each.gpu is None)
        on_cpus: Wave = []
        for job_plan in (job_plan for job_plan in job_plans if job_plan.cpu_only or not self.gpus):
            if used and used + job_plan.threads > cores:
                break
            on_cpus.append((job_plan, self._resources(job_plan.threads, None)))
            used += job_plan.threads
        return [wave for wave in (on_gpus, on_cpus) if wave]

    def _resources(self, threads: int, gpu: str | None) -> Resources:
        return Resources(
            device="cpu" if gpu is None else "cuda",
            threads=threads,
            allocated_gpus=int(gpu is not None),
            gpu=gpu,
            **self.way,
            checkpoint_seconds=self.checkpoint_seconds,
            heartbeat_seconds=1,
        )

    def send(
        self, workspace: Workspace, study: str, submission_id: str, jobs: Mapping[str, JobPlan]
    ) -> list[str]:
        # -P keeps files in the current folder from shadowing modules.
        python = f"{shlex.quote(sys.executable)} -P"
        executor = submitit.LocalExecutor(workspace.submission(submission_id), python=python)
        executor.update_parameters(timeout_min=_NO_TIME_LIMIT_MINUTES, stderr_to_stdout=True)
        self._sent[:] = [job for job in self._sent if not job.done()]  # reaps those that ended
        # Children inherit the mask. On Ctrl-C submitit's controller would kill its job within a
        # second; instead the driver asks the job to save first.
        mask = signal.pthread_sigmask(signal.SIG_BLOCK, {signal.SIGINT})
        try:
            sent = [
                executor.submit(ByName(RUN_JOB), str(workspace.root), job_id) for job_id in jobs
            ]
        finally:
            signal.pthread_sigmask(signal.SIG_SETMASK, mask)
        self._sent += sent
        return [process_tag(int(job.job_id)) for job in sent]


def _way(device: str) -> dict[str, Any]:
    """The stacking, layout and replay that environment variables choose. Others are None."""
    way = {}
    for key, kind in {"stacking": Stacking, "layout": Layout, "replay": Replay}.items():
        variable = f"DISBENCH_{key.upper()}"
        choices = [each for each in get_args(kind) if device == "cuda" or each != "cuda_graph"]
        way[key] = given = os.environ.get(variable) or None
        if given and given not in choices:
            raise InputError(f"{variable}: {unknown_name(f'{key} for {device}', given, choices)}")
    return way


def _count(variable: str, most: int) -> int | None:
    if not (given := os.environ.get(variable)):
        return None
    with suppress(ValueError):
        if 1 <= int(given) <= most:
            return int(given)
    raise InputError(f"{variable} is {given!r}, but should be a number from 1 to {most}.")


def _checkpoint_seconds() -> float:
    given = os.environ.get("DISBENCH_CHECKPOINT_SECONDS") or "30"
    with suppress(ValueError):
        if 0 < float(given) < math.inf:
            return float(given)
    raise InputError(f"DISBENCH_CHECKPOINT_SECONDS is {given!r}, but should be a positive number.")


def usable_cores() -> int:
    """Honours taskset and a container's CPU quota."""
    has_affinity = hasattr(os, "sched_getaffinity")
    cores = len(os.sched_getaffinity(0)) if has_affinity else os.cpu_count() or 1
    with suppress(OSError, ValueError):  # no cgroup, or "max"
        quota, period = Path("/sys/fs/cgroup/cpu.max").read_text().split()
        cores = min(cores, math.ceil(int(quota) / int(period)))
    return cores


def usable_gpus() -> list[str]:
    """Values for CUDA_VISIBLE_DEVICES."""
    gpus, visible = hardware.find_gpus(), os.environ.get("CUDA_VISIBLE_DEVICES")
    names = visible.split(",") if visible else map(str, range(len(gpus.cards)))
    usable = [name for name, card in zip(names, gpus.cards, strict=False) if card.is_usable]
    if gpus.problem:
        instead = "the other GPUs" if usable else "the CPU"
        logging.getLogger(__name__).warning(
            "%s. Until then, runs train on %s.", gpus.problem, instead
        )
    return usable
