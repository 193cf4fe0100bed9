"""jobs/<submission>/<index>/: what an open job is to do, and how far it has come.

Closing a job removes the folder, which tells a process that outlived its job to stop.
"""

import shutil
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass
from importlib import metadata
from pathlib import Path
from typing import Literal

from pydantic import BaseModel

from disbench.storage.errors import DamagedFile
from disbench.storage.workspace.definition import Due, Kept, MetricVariant, PluginUse
from disbench.storage.workspace.files import is_there, read_json, visible_names, write_json
from disbench.storage.workspace.folder import Workspace
from disbench.storage.workspace.records import Failure, Heartbeat, IntermediateRow
from disbench.storage.workspace.results import RunRow

Stacking = Literal["batched", "sequential"]
Layout = Literal["channels_last", "channels_first"]
Replay = Literal["none", "trace", "cuda_graph"]
_FULL_DISK = "disk-full"
_NUMERICAL = ("numba", "numpy", "pytorch-lightning", "scikit-learn", "scipy", "torch")


class Resources(BaseModel):
    device: Literal["cpu", "cuda"]
    threads: int
    checkpoint_seconds: float
    heartbeat_seconds: float
    allocated_gpus: int
    gpu: str | None = None  # for CUDA_VISIBLE_DEVICES, where no scheduler sets it
    cpu_queue: str | None = None  # of a cluster's CPU-only job: a hash of what it asked for
    # How a stack is computed. None leaves the choice to the engine.
    stacking: Stacking | None = None
    layout: Layout | None = None
    replay: Replay | None = None


class Software(BaseModel):
    code: str  # the hash of a snapshot under code/
    libraries: dict[str, str]


class Pause(BaseModel):
    """Train only to this step, and score the unfinished model."""

    step: int
    metric: MetricVariant


class Evaluations(BaseModel):
    """The scores before their last step that the job's runs still lack."""

    metrics: list[MetricVariant] = []
    due: dict[str, Due] = {}  # by run id
    steps: list[int] = []  # those at which snapshots are kept, due or not
    leaves_tables: bool = False  # it does not wait for table metrics, since CPUs score the rest


class Predecessor(BaseModel):
    """A run that differs only in length, and has kept its optimiser or a checkpoint."""

    run_id: str
    step: int  # of that state
    rows: list[IntermediateRow]  # its scores on the way there, under the longer run's id


class JobSpec(BaseModel):
    """Everything that a job needs to know, so that it never opens the database."""

    runs: list[RunRow]
    trains: bool
    metrics: list[MetricVariant]
    peers: dict[str, list[str]]  # peer group → its run ids, for metrics that compare seeds
    data_folder: str
    resources: Resources
    software: Software | None
    plugins: list[PluginUse] = []
    pause: Pause | None = None
    evaluations: Evaluations = Evaluations()
    keep: list[Kept] = []
    predecessors: dict[str, Predecessor] = {}  # by run id
    stage: Literal["training", "scoring"] | None = None  # if an attempt does only that part


class JobState(BaseModel):
    """How far the supervisor of an allocation has taken one of its jobs."""

    stage: Literal["waiting", "training", "trained", "scoring", "over"]
    exit_code: int | None = None  # of a process that ended without reporting its attempt


class Scored(BaseModel):
    """What a job's attempts have scored or failed to, so that the next does not start again."""

    variants: dict[str, set[str]] = {}  # by run id
    failures: list[Failure] = []


@dataclass(frozen=True)
class JobFolder:
    workspace: Workspace
    job_id: str  # <submission id>-<index>

    @property
    def path(self) -> Path:
        submission_id, _, index = self.job_id.rpartition("-")
        return self.workspace.submission(submission_id) / index

    @property
    def log(self) -> Path:
        """Only a supervised job has a log of its own. It outlives the folder."""
        return self.path.with_suffix(".log")

    @property
    def _spec_file(self) -> Path:
        return self.path / "order.json"  # the stored name, which older sweeps read

    def write_spec(self, spec: JobSpec) -> None:
        write_json(self._spec_file, spec.model_dump(mode="json"))

    def read_spec(self) -> JobSpec | None:
        """None once the job is closed."""
        with suppress(FileNotFoundError):
            if self.is_open():
                return JobSpec.model_validate(read_json(self._spec_file))
        return None

    def is_open(self) -> bool:
        return is_there(self._spec_file)

    def close(self) -> None:
        shutil.rmtree(self.path, ignore_errors=True)

    def note_full_disk(self) -> None:
        """A rename needs neither space nor an inode. It also ends the job for later attempts."""
        with suppress(OSError):
            self._spec_file.rename(self.path / _FULL_DISK)

    def met_full_disk(self) -> bool:
        return is_there(self.path / _FULL_DISK)

    def write_heartbeat(self, heartbeat: Heartbeat) -> None:
        path = self.path / f"{heartbeat.start.attempt_id}.heartbeat"
        write_json(path, heartbeat.model_dump(mode="json"), durable=False)

    def heartbeats(self) -> list[Heartbeat]:
        """One for each attempt, the latest last."""
        found = []
        for name in visible_names(self.path):
            if name.endswith(".heartbeat"):
                with suppress(OSError, DamagedFile):
                    found.append(Heartbeat.model_validate(read_json(self.path / name)))
        return sorted(found, key=lambda heartbeat: heartbeat.start.created_at)

    def write_state(self, state: JobState) -> None:
        if self.is_open():
            write_json(self.path / "state.json", state.model_dump(mode="json"), durable=False)

    def read_state(self) -> JobState | None:
        with suppress(OSError, DamagedFile):
            if is_there(path := self.path / "state.json"):
                return JobState.model_validate(read_json(path))
        return None

    def write_scored(self, scored: Scored) -> None:
        write_json(self.path / "scored.json", scored.model_dump(mode="json"), durable=False)

    def read_scored(self) -> Scored:
        with suppress(OSError, DamagedFile):
            return Scored.model_validate(read_json(self.path / "scored.json"))
        return Scored()


def library_versions(*further: str) -> dict[str, str]:
    """The installed versions of the libraries that numbers depend on."""
    return {name: _version(name) for name in ("disbench", *_NUMERICAL, *further)}


def _version(name: str) -> str:
    try:
        return metadata.version(name)
    except metadata.PackageNotFoundError:
        return "missing"


def library_changes(expected: Mapping[str, str]) -> str:
    """Names each numerical library that is not at its expected version. Empty if none."""
    changes = [
        f"{name} was {expected[name]} and is {_version(name)}"
        for name in _NUMERICAL
        if name in expected and expected[name] != _version(name)
    ]
    return f"libraries have changed since the sweep began: {'; '.join(changes)}" if changes else ""
