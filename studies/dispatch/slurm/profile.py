"""A cluster profile: what each job asks of SLURM. It never changes a run's identity."""

import logging
import os
import re
from contextlib import suppress
from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import BeforeValidator, Field, field_validator, model_validator

from disbench.benchmark.components import Settings
from disbench.benchmark.errors import InputError
from disbench.benchmark.spelling import AS_TYPED, as_text, plain
from disbench.storage.workspace.job_folder import Layout, Replay, Stacking
from disbench.studies.dispatch.timings import Timing, Tuned
from disbench.studies.yaml_file import read_mapping

# SLURM may send its warning a minute early, and a job needs time to start and to save.
MIN_MINUTES = 2
_OWN_KEYS = {
    "clusters": "clusters",
    "cluster": "clusters",
    "partition": "partition",
    "account": "account",
    "qos": "qos",
    "constraint": "constraint",
    "gpus-per-node": "gpus",
    "cpus-per-task": "cpus",
    "mem": "memory_gb",
    "time": "time_minutes",
}
_MANAGED = """array chdir error help hold input job-name no-requeue nodes ntasks
    ntasks-per-node open-mode output parsable quiet requeue signal test-only time-min usage version
    wait wrap"""
# Options that may stand alone, and options whose value is a name, even if that is `true`.
_FLAGS = """contiguous exclusive get-user-env ignore-pbs nice no-kill overcommit oversubscribe
    propagate reboot spread-job use-min-nodes verbose"""
_NAMES = "comment exclude licenses mail-user mcs-label nodelist prefer reservation wckey"
_TRUTH = {"yes": True, "on": True, "true": True, "no": False, "off": False, "false": False}
_NOT_INHERITED = ("gpus", "device", "constraint", "sbatch", "stack_size")
_log = logging.getLogger(__name__)


def _one_line(text: Any) -> Any:
    """sbatch has its own quoting, in which a line break or a backslash cannot be written."""
    if isinstance(text, str) and (not text.isprintable() or "\\" in text or not text.strip()):
        raise ValueError("should be one line of text, without a backslash")
    return text


def _option_value(option: str, given: Any) -> Any:
    """Text, or True for a bare flag, or False to leave the option out."""
    if given is None:
        if option in _FLAGS.split():
            _log.warning("sbatch.%s is empty, so it is left out. Write true to set it.", option)
        return False
    if option not in _NAMES.split() and re.fullmatch(r"\d{1,3}(_\d{3})+", str(as_text(given))):
        return str(plain(given))  # sbatch does not read 16_000
    if option in _FLAGS.split():
        return _TRUTH.get(str(as_text(given)).lower(), as_text(given))
    is_switch = isinstance(plain(given), bool) and option not in _NAMES.split()
    return plain(given) if is_switch else as_text(given)


def _names_several(clusters: str) -> bool:
    return "," in clusters or clusters.lower() == "all"


Line = Annotated[str, BeforeValidator(_one_line)]


class Queue(Settings):
    """The resources of one kind of job."""

    clusters: Line | None = None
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
    sbatch: Annotated[dict[str, Literal[True] | Line], AS_TYPED] = {}  # noqa: RUF012

    @model_validator(mode="before")
    @classmethod
    def _device_gpus_and_cpus_follow_each_other(cls, given: Any) -> Any:
        if not isinstance(given, dict):  # `scoring: false`
            return given
        given = {key: value for key, value in given.items() if value is not None}
        given.setdefault("gpus", 0 if given.get("device") == "cpu" else 1)
        given.setdefault("device", "cpu" if given["gpus"] in (0, "0") else "cuda")
        with suppress(ValueError, TypeError, OverflowError):  # `gpus` is refused below
            given.setdefault("cpus", min(1024, 2 * max(1, int(given["gpus"]))))
        return given

    @field_validator("clusters", mode="before")
    @classmethod
    def _one_cluster(cls, given: Any) -> Any:
        names = ",".join(map(str, given)) if isinstance(given, list) and given else given
        if isinstance(names, str) and _names_several(names):
            raise ValueError(
                "should name one cluster, since limits and job ids hold only within one. "
                "`sacctmgr show clusters` lists them"
            )
        return names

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
            raise ValueError(
                "should be a plain number. To choose a kind of GPU, write both `gpus: 4` and "
                '`sbatch: {gres: "gpu:a100:4"}`'
            )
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
        options = {option: _option_value(option, value) for option, value in options.items()}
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
        """The keys that a CPU-only job inherits."""
        inherited = Queue.model_fields.keys() - set(_NOT_INHERITED)
        return self.model_dump(include=inherited) | {"gpus": 0, "device": "cpu"}


class Profile(Queue):
    stacking: Stacking | None = None
    layout: Layout | None = None
    replay: Replay | None = None
    tuned: Tuned | None = None
    stacks_per_gpu: int | None = Field(None, ge=1, le=1000)
    scoring: Queue | Literal[False] | None = None

    @model_validator(mode="after")
    def _choices_that_need_a_gpu(self) -> Self:
        if self.replay == "cuda_graph" and self.device != "cuda":
            raise ValueError("replay is cuda_graph but device is cpu. Choose trace or none")
        if self.stacks_per_gpu and not self.gpus:
            raise ValueError(
                f"stacks_per_gpu is {self.stacks_per_gpu} but gpus is 0. Remove it, or add a GPU"
            )
        return self

    @property
    def threads(self) -> int:
        """Each stack's share of the CPUs."""
        return max(1, self.cpus // max(1, self.gpus))

    @property
    def takes_whole_nodes(self) -> bool:
        return self.gpus > 1 or self.sbatch.get("exclusive") is True

    @property
    def cpu_queue(self) -> Queue:
        """The resources of the jobs that need no GPU."""
        return self.scoring or Queue.model_validate(self.without_gpus())

    def timings(self) -> tuple[Timing, ...]:
        """The timings of `disbench tune`, unless the profile has changed since they were taken."""
        keys = {"device", "cpus", "stack_size", "stacking", "layout", "replay"}
        own = self.model_dump(include=keys) | {"cpus": self.threads}
        if self.tuned and self.tuned.model_dump(include=keys) == own:
            return self.tuned.timings
        return ()


def profile_path(given: str) -> Path:
    """The user may leave off .yaml."""
    if not os.path.isfile(given) and os.path.isfile(f"{given}.yaml"):  # noqa: PTH113
        return Path(f"{given}.yaml")
    return Path(given)


def load_profile(given: str) -> Profile:
    path = profile_path(given)
    content = read_mapping(path)
    for key in ("partition", "account", "qos"):  # some sites set them in their users' environment
        if content.get(key) is None:
            content[key] = os.environ.get(f"SBATCH_{key.upper()}") or None
    if content.get("clusters") is None:
        content["clusters"] = _cluster_from_environment()
    try:
        profile = Profile.parse(content | {"scoring": None}, "")
        if "scoring" in content:
            profile = profile.model_copy(update={"scoring": _scoring(profile, content["scoring"])})
    except InputError as error:
        raise InputError(f"in the cluster profile {path}: {error}") from None
    if profile.cpus < profile.gpus:
        _log.warning(
            "The profile's %d GPUs each train a stack, but cpus is %d. Raise it to %d or more.",
            profile.gpus,
            profile.cpus,
            2 * profile.gpus,
        )
    if (asked := _gpus_in_sbatch(profile)) not in (None, profile.gpus):
        _log.warning(
            "The profile's sbatch options give each job %d GPUs, but gpus is %d, and that decides "
            "how many stacks train at once. Give both the same number.",
            asked,
            profile.gpus,
        )
    return profile


def _gpus_in_sbatch(queue: Queue) -> int | None:
    """The number in options such as `gres: gpu:a100:4` or `gpus: 4`. None if there is none."""
    wanted = [
        each for each in str(queue.sbatch.get("gres")).split(",") if each.split(":")[0] == "gpu"
    ]
    if own := queue.sbatch.get("gpus") or queue.sbatch.get("gpus-per-task"):
        wanted = str(own).split(",")
    counts = [each.rpartition(":")[2] for each in wanted]
    return sum(int(count) if count.isdecimal() else 1 for count in counts) if counts else None


def _cluster_from_environment() -> str | None:
    """The variables are read in sbatch's order of precedence."""
    given = os.environ.get("SLURM_CLUSTERS") or os.environ.get("SBATCH_CLUSTERS")
    if given and _names_several(given):
        _log.warning(
            "The environment names several clusters (%s), so jobs go to this machine's own. "
            "Choose another with `clusters:` in the profile.",
            given,
        )
        return None
    return given or None


def _scoring(profile: Profile, block: Any) -> Queue | Literal[False]:
    if plain(block) is False:
        return False
    block = None if plain(block) is True else block
    if not isinstance(block, dict | None):
        raise InputError(
            f"scoring is {block!r}, but should hold keys such as `partition: cpu`, or be false "
            "to score within the training jobs."
        )
    queue = Queue.parse(profile.without_gpus() | (block or {}), "scoring")
    if queue.gpus:
        raise InputError(f"scoring.gpus is {queue.gpus}, but scoring jobs use no GPU. Remove it.")
    if bool(queue.clusters) != bool(profile.clusters):  # "the default" differs from node to node
        raise InputError("clusters is given for only one kind of job. Name the cluster of both.")
    return queue
