"""Runs the jobs that share an allocation: a stack on each GPU, and scoring on the other cores.

A job gets two attempts, each in a process of its own. The first trains and computes the metrics
that need the model, and its end frees the GPU. The second scores the stored tables. The supervisor
never imports torch, so that each process can choose its GPU and threads.
"""

import ctypes
import logging
import multiprocessing
import os
import signal
import sys
from collections import Counter, deque
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from multiprocessing.connection import wait
from multiprocessing.process import BaseProcess
from typing import Any, get_args

from disbench.storage.workspace.files import token
from disbench.storage.workspace.folder import Workspace
from disbench.storage.workspace.job_folder import JobFolder, JobSpec, JobState
from disbench.storage.workspace.processes import node_name
from disbench.storage.workspace.records import (
    AttemptEnd,
    AttemptOutcome,
    AttemptStart,
    now,
    write_work,
)
from disbench.storage.workspace.results import is_published
from disbench.storage.workspace.steps import needing_model, waiting_steps
from disbench.studies.job.stopping import WARNING, StopRequest, requeue

# A fork keeps the signal handlers, so no process is ever without them.
_FORK = multiprocessing.get_context("fork")
_OUTCOMES = dict(enumerate(get_args(AttemptOutcome), start=64))  # by exit code
_POLL_SECONDS = 0.2
_MAX_FAULTS_IN_A_ROW = 2  # a broken GPU is always free, and would otherwise get every stack
_log = logging.getLogger(__name__)


@dataclass(frozen=True)
class _Job:
    folder: JobFolder
    spec: JobSpec

    @property
    def has_table_metrics(self) -> bool:
        metrics = [*self.spec.metrics, *self.spec.evaluations.metrics]
        return not all(metric.needs_model for metric in metrics)

    @cached_property
    def needs_model(self) -> bool:
        if self.spec.trains or any(metric.needs_model for metric in self.spec.metrics):
            return True
        wanted = self.spec.evaluations
        return any(
            needing_model(self.folder.workspace, run_id, due, wanted.metrics)
            for run_id, due in wanted.due.items()
        )

    def on_gpu(self, gpu: str) -> JobSpec:
        metrics = [metric for metric in self.spec.metrics if metric.needs_model]
        wanted = self.spec.evaluations.model_copy(update={"leaves_tables": True})
        return self._part({"gpu": gpu}, metrics=metrics, evaluations=wanted, stage="training")

    def on_cpus(self) -> JobSpec:
        resources = {"gpu": "", "allocated_gpus": 0, "device": "cpu", "threads": 1}
        metrics = [metric for metric in self.spec.metrics if not metric.needs_model]
        return self._part(resources, metrics=metrics, stage="scoring", trains=False)

    def _part(self, resources: dict[str, Any], **changes: Any) -> JobSpec:
        changes["resources"] = self.spec.resources.model_copy(update=resources)
        if not (self.needs_model and self.has_table_metrics):  # this part is all of the job
            changes["stage"] = None
        return self.spec.model_copy(update=changes)


@dataclass(frozen=True)
class _Process:
    job: _Job
    process: BaseProcess
    gpu: str | None
    cores: ctypes.c_int  # shared with a scoring process: how many it may use now


class Supervisor:
    def __init__(
        self,
        workspace: Workspace,
        job_ids: Sequence[str],
        gpus: int,
        cpus: int,
        stop: StopRequest,
        make_attempt: Callable[..., AttemptEnd],
    ) -> None:
        self._make_attempt = make_attempt
        self._workspace, self._job_ids, self._cpus, self._stop = workspace, job_ids, cpus, stop
        visible = os.environ.get("CUDA_VISIBLE_DEVICES")
        entries = visible.split(",") if visible else map(str, range(gpus))
        self._idle_since = dict.fromkeys(list(entries)[:gpus], now())
        self._faults: Counter[str] = Counter()  # in a row, by GPU
        self._to_train: deque[_Job] = deque()
        self._to_score: deque[_Job] = deque()
        self._running: list[_Process] = []
        self._stopped: list[_Job] = []

    def run(self) -> None:
        self._read_jobs()
        self._start_what_fits()  # even after a stop signal, so that fruitless attempts are counted
        while self._running:
            wait([each.process.sentinel for each in self._running], _POLL_SECONDS)
            for ended in [each for each in self._running if each.process.exitcode is not None]:
                self._running.remove(ended)
                self._follow_up(ended)
            if self._stop.reason:
                self._pass_on(signal.Signals[self._stop.reason])
            else:
                self._start_what_fits()
        self._record_idle_gpus()
        left = [*self._stopped, *self._to_train, *self._to_score]
        if self._stop.reason == WARNING and any(job.folder.is_open() for job in left):
            requeue([job.folder for job in self._stopped if job.folder.is_open()])

    def _read_jobs(self) -> None:
        """After a requeue, each job goes on from its stage."""
        for job_id in self._job_ids:
            folder = JobFolder(self._workspace, job_id)
            spec, state = folder.read_spec(), folder.read_state()
            if spec is None or (state and state.stage == "over"):
                continue
            job = _Job(folder, spec)
            if state is None:
                folder.write_state(JobState(stage="waiting"))
            is_trained = state and state.stage in ("trained", "scoring")
            (self._to_train if job.needs_model and not is_trained else self._to_score).append(job)

    def _start_what_fits(self) -> None:
        for gpu in [gpu for gpu in self._idle_since if self._faults[gpu] < _MAX_FAULTS_IN_A_ROW]:
            if job := _next_open(self._to_train):
                del self._idle_since[gpu]
                self._start(job, gpu)
        training = [each.job.spec.resources for each in self._running if each.gpu is not None]
        # A process that drives a GPU keeps one core busy, whatever its threads.
        spare = self._cpus - sum(1 if each.device == "cuda" else each.threads for each in training)
        spare = max(1, spare)
        for scoring in (each for each in self._running if each.gpu is None):
            spare -= _allot(scoring, spare)
        while spare > 0 and (job := _next_open(self._to_score)):
            spare -= _allot(self._start(job, None), spare)

    def _start(self, job: _Job, gpu: str | None) -> _Process:
        spec = job.on_cpus() if gpu is None else job.on_gpu(gpu)
        job.folder.write_state(JobState(stage="scoring" if gpu is None else "training"))
        cores = _FORK.RawValue(ctypes.c_int, 1)
        arguments = job.folder, spec, cores if gpu is None else None
        process = _FORK.Process(target=self._attempt, args=arguments)
        process.start()
        place = "scoring on the CPUs" if gpu is None else f"started on GPU {gpu}"
        _log.info("Job %s: %s. Its log is %s.", job.folder.job_id, place, job.folder.log.name)
        self._running.append(started := _Process(job, process, gpu, cores))
        return started

    def _attempt(self, folder: JobFolder, spec: JobSpec, cores: ctypes.c_int | None) -> None:
        """Runs in the new process, whose exit code gives the outcome."""
        with folder.log.open("ab") as log:
            os.dup2(log.fileno(), 1)
            os.dup2(log.fileno(), 2)
        allotted = None if cores is None else lambda: cores.value
        end = self._make_attempt(folder, spec, self._stop, now(), allotted)
        sys.exit(next(code for code, outcome in _OUTCOMES.items() if outcome == end.outcome))

    def _follow_up(self, ended: _Process) -> None:
        job, code = ended.job, ended.process.exitcode
        outcome = _OUTCOMES.get(code or 0)
        _log.info("Job %s: %s.", job.folder.job_id, outcome or f"died with exit code {code}")
        if ended.gpu is not None:
            self._idle_since[ended.gpu] = now()
            # A broken card also shows as a lack of memory, or as a process that dies.
            failed = outcome in ("fault", "out_of_memory", None) and not self._stop.reason
            self._faults[ended.gpu] = self._faults[ended.gpu] + 1 if failed else 0
        if self._stop.reason and outcome in ("stopped", None):
            self._stopped.append(job)
        elif outcome == "finished" and ended.gpu is not None and self._has_tables_to_score(job):
            job.folder.write_state(JobState(stage="trained"))
            self._to_score.append(job)
        else:  # the next round of dispatch closes it, and sends again whatever it left undone
            job.folder.write_state(JobState(stage="over", exit_code=None if outcome else code))

    def _has_tables_to_score(self, job: _Job) -> bool:
        return job.has_table_metrics and any(
            is_published(self._workspace, run.run_id) or waiting_steps(self._workspace, run.run_id)
            for run in job.spec.runs
        )

    def _pass_on(self, number: signal.Signals) -> None:
        """Pass a signal on to the jobs, since some sites signal only a task's first process."""
        for each in self._running:
            if each.process.pid and each.process.is_alive():
                os.kill(each.process.pid, number)

    def _record_idle_gpus(self) -> None:
        """Idle time is stored as attempts with no runs, so that GPU-hours include it."""
        for since in self._idle_since.values():
            start = AttemptStart(
                created_at=since,
                attempt_id=f"{self._job_ids[0]}-{token()}",
                job_id=self._job_ids[0],
                node=node_name(),
                device="idle",
                gpus=1,
                processor="",
                threads=0,
                stack_size=0,
                libraries={},
            )
            end = AttemptEnd(start=start, outcome="finished", work=0, advanced=False)
            if (end.created_at - since).total_seconds() > 1:
                write_work(self._workspace, end)


def _next_open(jobs: deque[_Job]) -> _Job | None:
    while jobs:
        if (job := jobs.popleft()).folder.is_open():
            return job
    return None


def _allot(scoring: _Process, spare: int) -> int:
    scoring.cores.value = max(1, min(spare, len(scoring.job.spec.runs)))
    return scoring.cores.value
