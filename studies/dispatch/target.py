"""What dispatch needs from a place that runs jobs."""

import math
import pkgutil
from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, ClassVar, Literal

from disbench.storage.index.study_view import Row
from disbench.storage.workspace.definition import Due, MetricVariant
from disbench.storage.workspace.folder import Workspace
from disbench.storage.workspace.job_folder import Pause, Resources, Software
from disbench.studies.dispatch.timings import Tuned

OpenJob = Row  # a row of `jobs`
PendingKind = Literal["waiting", "held", "never_starts", "unknown"]
LOCAL = "local"
# A job is stored with its scheduler's name. Any later command finds the class here, to follow it.
SCHEDULERS = {
    LOCAL: "disbench.studies.dispatch.local.target:LocalScheduler",
    "slurm": "disbench.studies.dispatch.slurm.scheduler:SlurmScheduler",
}


@dataclass(frozen=True)
class ByName:
    """Stands for a function when a job is pickled. The job's own code then looks the name up."""

    name: str  # as "module:function"

    def __reduce__(self) -> tuple[Any, ...]:
        return pkgutil.resolve_name, (self.name,)

    def __call__(self, *arguments: object) -> None:
        pkgutil.resolve_name(self.name)(*arguments)


@dataclass(frozen=True)
class JobPlan:
    """The work of one job."""

    run_ids: list[str]
    trains: bool
    metrics: list[MetricVariant]
    threads: int
    failures_in_a_row: int  # earlier jobs that had these runs, and saved nothing
    stack_limit: int | None = None
    cpu_only: bool = False  # it goes to the target's scoring queue
    avoid: tuple[str, ...] = ()  # nodes on which jobs keep failing
    pause: Pause | None = None
    allocation: int = 0  # job plans with the same number share one job of the scheduler
    # By run id, for a job that only scores. A training job is told of all that its runs lack.
    evaluations: dict[str, Due] = field(default_factory=dict)
    reads_snapshots: bool = False
    leaves_tables: bool = False  # those of its evaluations, for CPU-only jobs

    @property
    def needs_model(self) -> bool:
        return (
            self.trains
            or self.reads_snapshots
            or any(metric.needs_model for metric in self.metrics)
        )


Wave = list[tuple[JobPlan, Resources]]  # jobs that are sent together


@dataclass(frozen=True)
class Placement:
    """Where table metrics are scored, and how stacks share an allocation.

    "training_job": by the process that trained the runs, afterwards.
    "cpu_jobs": by jobs that hold no GPU.
    "overlapped": by CPU processes within the GPU allocation, while its next stacks train.
    """

    scoring: Literal["training_job", "cpu_jobs", "overlapped"]
    gpus: int = 1  # stacks that train at once in an allocation
    stacks_per_gpu: int = 1  # the most that one GPU trains, one after another
    cores: int = 1  # of an allocation; scoring has them all once its training is over
    spare_cores: int = 0  # the cores that scoring has while every GPU trains

    @property
    def is_supervised(self) -> bool:
        return self.scoring == "overlapped" or self.gpus * self.stacks_per_gpu > 1

    def waiting_hours(self, busy_hours: float, table_hours: float, stacks: int) -> float:
        """How long devices wait for table metrics, summed over them.

        Training the `stacks` takes `busy_hours`, and the metrics take `table_hours` of one core.
        """
        if self.scoring != "overlapped":
            return table_hours if self.scoring == "training_job" else 0.0
        rounds = max(1, stacks / self.gpus / max(1, self.allocations(stacks)))
        # Nothing is there to score in an allocation's first round, nor to train after its last.
        overlapped = min(table_hours, self.spare_cores * busy_hours / self.gpus) * (1 - 1 / rounds)
        return (table_hours - overlapped) / self.cores * self.gpus

    def allocations(self, stacks: int) -> int:
        return math.ceil(stacks / (self.gpus * self.stacks_per_gpu))


@dataclass(frozen=True)
class Ending:
    """What the scheduler knows of a job that it no longer runs."""

    cause: str
    out_of_memory: bool = False
    maybe_out_of_memory: bool = False
    excused: Literal["stopped", "withdrawn"] | None = None  # disbench itself ended the job


KILLED = Ending(
    "the job's process was killed, perhaps for lack of memory", maybe_out_of_memory=True
)


class Scheduler(ABC):
    """Follows jobs, whichever command sent them.

    Each method gets jobs of one `host`, and may raise SchedulerUnavailable.
    """

    name: ClassVar[str]

    @abstractmethod
    def ended(self, workspace: Workspace, jobs: Sequence[OpenJob]) -> dict[str, Ending]:
        """The endings, by job id, of those jobs that are known to be over."""

    def pending(self, jobs: Sequence[OpenJob]) -> dict[str, tuple[PendingKind, str]]:
        """Why jobs are not running, by job id. It changes nothing."""
        return {}

    @abstractmethod
    def stop(self, jobs: Sequence[OpenJob]) -> None:
        """Ask jobs to save and end."""


class Target(ABC):
    """Sends jobs. `workload` is the number of runs that the study has to train or score."""

    scheduler: ClassVar[type[Scheduler]]
    software: Software | None = None  # what jobs must run; None for whatever is installed

    @property
    @abstractmethod
    def device(self) -> Literal["cpu", "cuda"]:
        """The device on which its jobs train."""

    @property
    def gpus_per_job(self) -> int:
        """How many GPUs one stack holds while it trains: 1 or 0."""
        return int(self.device == "cuda")

    @abstractmethod
    def placement(self, workspace: Workspace) -> Placement:
        """Where its work would go. It asks no scheduler, and the workspace need not exist."""

    def unstartable(self, workspace: Workspace, jobs: Sequence[OpenJob]) -> list[OpenJob]:
        """Open jobs that will never start, and whose work it would now send in another way."""
        return []

    def tuned(self) -> Tuned | None:
        """What `disbench tune` measured, if it still holds."""
        return None

    @abstractmethod
    def host(self, cpu_only: bool = False) -> str:
        """The machine or cluster, and the user, under which its jobs can be looked up."""

    @abstractmethod
    def poll_seconds(self) -> float:
        """How long a driver waits before it asks the scheduler again."""

    @abstractmethod
    def check(self, workspace: Workspace) -> None:
        """Raise an InputError if jobs could not run here."""

    def stack_limit(self, cpu_only: bool = False) -> int | None:
        """A size that the user chose, which even a stack that has begun must keep to."""
        return None

    @abstractmethod
    def stack_size(
        self, preferred: Mapping[str, int], workload: int, cpu_only: bool = False
    ) -> int:
        """Runs per job, given the sizes that suit each device type."""

    @abstractmethod
    def threads(self, workload: int, cpu_only: bool = False) -> int:
        """How many threads each job computes with."""

    @abstractmethod
    def waves(
        self, workspace: Workspace, open_jobs: Sequence[OpenJob], job_plans: Sequence[JobPlan]
    ) -> list[Wave]:
        """The job plans that there is room for now, in groups that are sent together."""

    @abstractmethod
    def send(
        self, workspace: Workspace, study: str, submission_id: str, jobs: Mapping[str, JobPlan]
    ) -> list[str]:
        """Start one wave, given by job id. Returns each job's scheduler id, in that order."""
