"""SLURM's client commands, and what they tell of the cluster's name and limits.

A limit that is missed here shows later, as a refusal or a wait.
"""

import functools
import math
import os
import pwd
import re
import shutil
import subprocess
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from dataclasses import dataclass

from disbench.benchmark.errors import InputError
from disbench.studies.dispatch.slurm.profile import Queue
from disbench.studies.errors import SchedulerUnavailable

_TIMEOUT_SECONDS = 180
_BRIEF_TIMEOUT_SECONDS = 10
# These filter squeue's answer, override a script's options, or describe the job we run inside.
_OVERRIDING = ("SQUEUE_", "SINFO_", "SACCT_", "SCANCEL_", "SBATCH_", "SRUN_", "SLURM", "SUBMITIT_")
_KEPT = ("SLURM_CONF", "SLURM_CONF_SERVER", "SLURM_JWT")
_failures: ContextVar[list[str] | None] = ContextVar("failures", default=None)
DEFAULT_MAX_QUEUED = 1000


def require_clients() -> None:
    for command in ("sbatch", "srun", "squeue", "scancel", "scontrol"):
        if not shutil.which(command):
            raise InputError(
                f"--cluster needs SLURM, but {command} is not on the PATH. "
                "Run this on a login node, or leave out --cluster to use this machine."
            )


@contextmanager
def neutral_environment() -> Iterator[None]:
    """Hide the variables that change SLURM's commands. submitit's clean_env hides too many."""
    names = [name for name in os.environ if name.startswith(_OVERRIDING) and name not in _KEPT]
    hidden = {name: os.environ.pop(name) for name in names}
    try:
        yield
    finally:
        os.environ.update(hidden)


@contextmanager
def briefly() -> Iterator[None]:
    """Within the block SLURM gets only seconds to answer, and a silent controller only one try."""
    before = _failures.set([])
    try:
        yield
    finally:
        _failures.reset(before)


def slurm(program: str, *arguments: str, cluster: str | None = None, script: str = "") -> str:
    """The command's output. Any failure raises, so that silence is never taken for an answer.

    Without `cluster`, the command goes to this machine's own.
    """
    failures = _failures.get()
    if failures:
        raise SchedulerUnavailable(failures[0])
    try:
        with neutral_environment():
            done = subprocess.run(
                [program, *([f"--clusters={cluster}"] if cluster else []), *arguments],
                input=script,
                capture_output=True,
                text=True,
                errors="replace",
                timeout=_TIMEOUT_SECONDS if failures is None else _BRIEF_TIMEOUT_SECONDS,
            )
    except FileNotFoundError:
        problem = f"{program} is not on this machine's PATH"
    except subprocess.TimeoutExpired:
        problem = f"{program} timed out"
    else:
        if not done.returncode:
            return done.stdout
        problem = f"{program} failed: {one_line(done.stderr or done.stdout)}"
    if failures is not None and program != "sacct" and not cluster:
        failures.append(problem)
    raise SchedulerUnavailable(problem)


def one_line(message: object) -> str:
    return " ".join(str(message).split())[:500]


@dataclass(frozen=True)
class Partition:
    name: str = ""
    qos: str = ""
    is_exclusive: bool = False


@dataclass(frozen=True)
class Limits:
    max_submit: int | None = None  # jobs in the queue
    minimum: str = ""  # that each job must ask for, such as cpu=4,gres/gpu=1
    any_minimum: bool = False  # some QOS may have one, and a site's plug-in can assign any QOS


@functools.cache
def read_limits(
    site: str, user: str, account: str | None, partition: Partition, qos: str | None
) -> Limits:
    """SLURM takes the first that is set: the partition's QOS, the job's QOS, the association."""
    if not account:
        defaults = _table("user", user, "withassoc", f"cluster={site}", "format=DefaultAccount")
        account = defaults[0][0] if defaults else ""
    columns = "format=Account,Partition,MaxSubmitJobs,DefaultQOS"
    rows = _table("associations", f"user={user}", f"cluster={site}", columns)
    by_partition = {row[1]: (row[2], row[3]) for row in rows if row[0] == account.lower()}
    of_partition = by_partition.get(partition.name.lower())
    of_association, default_qos = of_partition or by_partition.get("", ("", ""))
    rows = _table("qos", "format=Name,MaxSubmitPU,MaxSubmitPA,MinTRES")
    by_qos = {row[0]: [*row, ""][1:4] for row in rows}
    names = partition.qos, qos or default_qos or "normal"
    per_user, per_account, minimum = (
        next(filter(None, each), "")
        for each in zip(*(by_qos.get(name.lower(), [""] * 3) for name in names), strict=True)
    )
    given = [per_user, per_account] if per_user or per_account else [of_association]
    return Limits(
        max_submit=min((int(each) for each in given if each.isdigit() and int(each)), default=None),
        minimum=minimum,
        any_minimum=not by_qos or any(each[2] for each in by_qos.values()),
    )


@functools.cache
def read_partition(wanted: str | None, cluster: str | None) -> Partition:
    """The named partition, or the default one. A list of several gives an empty Partition."""
    text = slurm("scontrol", "--all", "--oneliner", "show", "partition", cluster=cluster)
    for line in text.splitlines():
        fields = dict(re.findall(r"(\w+)=(\S*)", line))
        name = fields.get("PartitionName", "")
        if name == wanted or (not wanted and fields.get("Default") == "YES"):
            is_exclusive = "EXCLUSIVE" in fields.get("OverSubscribe", "")
            return Partition(name, fields.get("QoS", ""), is_exclusive)
    return Partition()


def _table(*arguments: str) -> list[list[str]]:
    """The rows of `sacctmgr show`. There are none if the site does not let users run it."""
    with suppress(SchedulerUnavailable):
        text = slurm("sacctmgr", "--noheader", "--parsable2", "show", *arguments)
        return [line.split("|") for line in text.splitlines()]
    return []


@dataclass(frozen=True)
class Site:
    name: str
    cluster: str | None  # for --clusters; None for this machine's own
    max_array_size: int
    max_job_count: int  # of all users together
    has_accounting: bool
    shares_nodes: bool  # among jobs, unless a partition says otherwise
    hides_jobs: bool  # of other users

    def max_queued(self, queue: Queue) -> int:
        """How many jobs this user may have in the queue, whoever sent them."""
        wanted = queue.max_queued or min(DEFAULT_MAX_QUEUED, max(1, self.max_job_count // 2))
        return min(wanted, self.max_job_count, self.limits(queue).max_submit or wanted)

    def limits(self, queue: Queue) -> Limits:
        if not self.has_accounting:
            return Limits()
        partition = read_partition(queue.partition, self.cluster)
        return read_limits(self.name, user(), queue.account, partition, queue.qos)

    def gives_whole_nodes(self, queue: Queue) -> bool:
        return not self.shares_nodes or read_partition(queue.partition, self.cluster).is_exclusive


def longest_minutes(partition: str | None, cluster: str | None = None) -> float:
    """The time limit of the named partitions, or of the default one."""
    limits = []
    text = slurm("sinfo", "--all", "--noheader", "--format=%P|%l", cluster=cluster)
    for line in text.splitlines():
        name, _, limit = line.strip().partition("|")
        if name.rstrip("*") in partition.split(",") if partition else name.endswith("*"):
            parts = re.fullmatch(r"(?:(?:(\d+)-)?(\d+):)?(\d+):\d+", limit)
            days, hours, minutes = map(int, parts.groups("0")) if parts else (math.inf, 0, 0)
            limits.append((days * 24 + hours) * 60 + minutes)
    return max(limits, default=math.inf)


def user() -> str:
    try:
        return pwd.getpwuid(os.getuid()).pw_name
    except KeyError:
        return str(os.getuid())


def find_site(name: str) -> Site:
    """The cluster on which a job was recorded. --clusters works only where there is accounting."""
    with suppress(SchedulerUnavailable):
        if (own := read_site(None)).name == name:
            return own
    return read_site(name)


@functools.cache
def read_site(cluster: str | None = None) -> Site:
    text = slurm("scontrol", "show", "config", cluster=cluster)
    config = dict(re.findall(r"^(\w+) *= (.*)$", text, re.MULTILINE))
    # Indices start at 0, so MaxArraySize is also the most tasks. 0 forbids arrays.
    task_limits = re.findall(r"max_array_tasks=(\d+)", config.get("SchedulerParameters", ""))
    return Site(
        name=config.get("ClusterName", ""),
        cluster=cluster,
        max_array_size=max(1, min(map(int, [config.get("MaxArraySize", 1001), *task_limits]))),
        max_job_count=int(config.get("MaxJobCount", 10_000)),
        has_accounting="slurmdbd" in config.get("AccountingStorageType", ""),
        shares_nodes=config.get("SelectType") != "select/linear",
        hides_jobs="jobs" in config.get("PrivateData", ""),
    )
