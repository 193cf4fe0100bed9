"""The cluster's name and limits, as far as SLURM tells them."""

import functools
import math
import os
import pwd
import re
from contextlib import suppress
from dataclasses import dataclass

from disbench.studies.dispatch.slurm.accounting import Limits, read_limits, read_partition
from disbench.studies.dispatch.slurm.commands import slurm
from disbench.studies.dispatch.slurm.profile import Queue
from disbench.studies.errors import SchedulerUnavailable

DEFAULT_MAX_QUEUED = 1000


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
