"""A user's limits, from SLURM's accounting. One missed here shows later, as a refusal or a wait."""

import functools
import re
from contextlib import suppress
from dataclasses import dataclass

from disbench.studies.dispatch.slurm.commands import slurm
from disbench.studies.errors import SchedulerUnavailable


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
    """The named partition, or the default one. Of a list of several, nothing is known."""
    text = slurm("scontrol", "--all", "--oneliner", "show", "partition", cluster=cluster)
    for line in text.splitlines():
        fields = dict(re.findall(r"(\w+)=(\S*)", line))
        name = fields.get("PartitionName", "")
        if name == wanted or (not wanted and fields.get("Default") == "YES"):
            is_exclusive = "EXCLUSIVE" in fields.get("OverSubscribe", "")
            return Partition(name, fields.get("QoS", ""), is_exclusive)
    return Partition()


def _table(*arguments: str) -> list[list[str]]:
    """Empty where the site keeps sacctmgr from its users."""
    with suppress(SchedulerUnavailable):
        text = slurm("sacctmgr", "--noheader", "--parsable2", "show", *arguments)
        return [line.split("|") for line in text.splitlines()]
    return []
