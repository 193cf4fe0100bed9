"""A cluster profile: what each job asks of SLURM. It never changes a run's identity."""

import logging
import os
import re
from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import BeforeValidator, Field, field_validator, model_validator

from disbench.benchmark.components import Settings
from disbench.benchmark.errors import InputError
from disbench.storage.job_folder import Layout, Replay, Stacking
from disbench.studies.tuning.timings import Timing, Tuned
from disbench.studies.yaml_file import read_mapping

# SLURM may send its warning a minute early, and a job needs time to start and to save.
MIN_MINUTES = 2
_OWN_KEYS = {
    "partition": "partition",
    "account": "account",
    "qos": "qos",
    "constraint": "constraint",
    "gpus-per-node": "gpus",
    "cpus-per-task": "cpus",
    "mem": "memory_gb",
    "time": "time_minutes",
}
_MANAGED = """array chdir clusters error help hold input job-name no-requeue nodes ntasks
    ntasks-per-node open-mode output parsable quiet requeue signal test-only time-min usage version
    wait wrap"""
_NOT_INHERITED = ("gpus", "device", "constraint", "sbatch", "stack_size")
_log = logging.getLogger(__name__)


def _one_line(value: Any) -> Any:
    """sbatch has its own quoting, in which a line break or a backslash cannot be written."""
    text = str(value) if type(value) in (int, float) else value
    if isinstance(text, str) and (not text.isprintable() or "\\" in text or not text.strip()):
        raise ValueError("should be one line of text, without a backslash")
    return text


Line = Annotated[str, BeforeValidator(_one_line)]


class Queue(Settings):
    """The resources of one kind of job."""

    partition: Line | None = None
    account: Line | None = None
    qos: Line | None = None
    constraint: Line | None = None
    gpus: int = Field(ge=0, le=16)
    cpus: int = Field(2, ge=1, le=1024)
    memory_gb: float | None = Field(None, ge=0.1, le=100_000)
    time_minutes: int = Field(240, le=525_600)
    device: Literal["cpu", "cuda"]
    stack_size: int | None = Field(None, ge=1, le=4096)
    max_array_size: int | None = Field(None, ge=1)
    max_queued: int | None = Field(None, ge=1)
    checkpoint_seconds: float = Field(300, gt=0)
    setup: tuple[str, ...] = ()
    sbatch: dict[str, Literal[True] | Line] = {}  # noqa: RUF012

    @model_validator(mode="before")
    @classmethod
    def _device_and_gpus_follow_each_other(cls, given: dict[str, Any]) -> dict[str, Any]:
        given = {key: value for key, value in given.items() if value is not None}
        given.setdefault("gpus", 0 if given.get("device") == "cpu" else 1)
        given.setdefault("device", "cpu" if given["gpus"] in (0, "0") else "cuda")
        return given

    @field_validator("time_minutes", mode="before")
    @classmethod
    def _not_a_clock_time(cls, minutes: Any) -> Any:
        if isinstance(minutes, str) and ":" in minutes:
            raise ValueError("should be a number of minutes, such as 240")
        return minutes

    @field_validator("time_minutes")
    @classmethod
    def _long_enough(cls, minutes: int) -> int:
        if minutes < MIN_MINUTES:
            raise ValueError(
                f"should be at least {MIN_MINUTES}: a shorter time limit is too short for a job "
                "to start, make progress and save"
            )
        return minutes

    @field_validator("gpus", "memory_gb", mode="before")
    @classmethod
    def _not_in_sbatchs_notation(cls, value: Any) -> Any:
        if isinstance(value, str) and re.search("[A-DF-Za-df-z]", value):
            raise ValueError("should be a plain number; a kind of GPU goes in `sbatch: {gres: …}`")
        return value

    @field_validator("setup", mode="before")
    @classmethod
    def _lines(cls, setup: Any) -> Any:
        return setup.splitlines() if isinstance(setup, str) else setup

    @field_validator("sbatch", mode="before")
    @classmethod
    def _further_options(cls, given: Any) -> dict[str, Any]:
        if not isinstance(given, dict):
            raise ValueError("should hold `option: value` pairs, such as {mail-type: FAIL}")
        options = {str(key).removeprefix("--").replace("_", "-"): given[key] for key in given}
        for option, value in options.items():
            if not re.fullmatch(r"[a-z][a-z0-9-]+", option):
                raise ValueError(f"should name sbatch's long options, which {option!r} is not")
            if option in _OWN_KEYS:
                raise ValueError(f"should leave {option} to the profile's key {_OWN_KEYS[option]}")
            if option in _MANAGED.split():
                raise ValueError(f"should leave out {option}, which disbench needs to decide")
            if not isinstance(_one_line(value), str | bool):
                raise ValueError(f"should give {option} a value, or true for a bare flag")
        return {option: value for option, value in options.items() if value is not False}

    @property
    def asks_for_gpus_itself(self) -> bool:
        return any(option in self.sbatch for option in ("gres", "gpus", "gpus-per-task"))

    @model_validator(mode="after")
    def _cuda_needs_a_gpu(self) -> Self:
        if self.device == "cuda" and not self.gpus:
            raise ValueError("device is cuda but gpus is 0. Ask for a GPU, or use device: cpu")
        return self

    def without_gpus(self) -> dict[str, Any]:
        """What a CPU-only job takes over."""
        inherited = Queue.model_fields.keys() - set(_NOT_INHERITED)
        return self.model_dump(include=inherited) | {"gpus": 0, "device": "cpu"}


class Profile(Queue):
    stacking: Stacking | None = None
    layout: Layout | None = None
    replay: Replay | None = None
    tuned: Tuned | None = None
    scoring: Queue | None = None

    @model_validator(mode="after")
    def _cuda_graphs_need_cuda(self) -> Self:
        if self.replay == "cuda_graph" and self.device != "cuda":
            raise ValueError("replay is cuda_graph but device is cpu. Choose trace or none")
        return self

    def timings(self) -> tuple[Timing, ...]:
        """Empty if the profile has changed since they were taken."""
        keys = {"device", "cpus", "stack_size", "stacking", "layout", "replay"}
        if self.tuned and self.tuned.model_dump(include=keys) == self.model_dump(include=keys):
            return self.tuned.timings
        return ()


def profile_path(given: str) -> Path:
    """.yaml may be left off."""
    if not os.path.isfile(given) and os.path.isfile(f"{given}.yaml"):  # noqa: PTH113
        return Path(f"{given}.yaml")
    return Path(given)


def load_profile(given: str) -> Profile:
    path = profile_path(given)
    content = read_mapping(path)
    for key in ("partition", "account", "qos"):  # some sites set them in their users' environment
        if content.get(key) is None:
            content[key] = os.environ.get(f"SBATCH_{key.upper()}") or None
    try:
        profile = Profile.parse(content | {"scoring": None}, "")
        if "scoring" in content:
            profile = profile.model_copy(update={"scoring": _scoring(profile, content["scoring"])})
    except InputError as error:
        raise InputError(f"in the cluster profile {path}: {error}") from None
    if profile.gpus > 1:
        _log.warning("The profile asks for %d GPUs, but a job uses only one.", profile.gpus)
    return profile


def _scoring(profile: Profile, block: Any) -> Queue:
    if not isinstance(block, dict | None):
        raise InputError(f"scoring is {block!r}, but should hold keys such as `partition: cpu`.")
    queue = Queue.parse(profile.without_gpus() | (block or {}), "scoring")
    if queue.gpus:
        raise InputError(f"scoring.gpus is {queue.gpus}, but scoring jobs use no GPU. Remove it.")
    return queue
