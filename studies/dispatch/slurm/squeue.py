"""SLURM's queue, and what the states and reasons in it mean."""

import re
from typing import NamedTuple

from disbench.studies.dispatch.slurm.commands import slurm
from disbench.studies.dispatch.target import PendingKind

# Any other state counts as alive, so that a state that SLURM adds can never double a job.
_OVER = """BOOT_FAIL CANCELLED COMPLETED DEADLINE FAILED NODE_FAIL OUT_OF_MEMORY PREEMPTED
    TIMEOUT"""
_QUEUED = "PENDING REQUEUE_HOLD RESV_DEL_HOLD SPECIAL_EXIT"
# squeue gives a reason from SLURM's job_state_reason.c, or else a sentence of the controller's.
# Some versions write a sentence's spaces as underscores.
_HELD_BY_A_FAULT = re.compile(r"launch.fail.*requeued.held|env.retrieval.failed|JobHoldMaxRequeue")
_HELD = re.compile(r"JobHeld|requeued.in.(held|special.exit).state")
# Only what a job breaks by itself. A limit for a user or a group may lift as other jobs end.
_NEVER_STARTS = re.compile(
    r"""QOSMin | Max\w*Per(Job|Node|Limit) | Partition(TimeLimit|NodeLimit|Config) | BadConstraints
    | Invalid | NotAllowed | (not|group).permitted | DependencyNeverSatisfied
    | Reservation(Deleted|.*(was.deleted|is.invalid)) | BurstBufferOperation""",
    re.VERBOSE,
)


class Entry(NamedTuple):
    state: str
    reason: str
    name: str

    @property
    def is_over(self) -> bool:
        return self.state in _OVER.split()

    @property
    def is_queued(self) -> bool:
        """It has no node, whether or not it is held."""
        return self.state in _QUEUED.split()

    @property
    def never_starts(self) -> bool:
        broken = self.state == "RESV_DEL_HOLD" or _NEVER_STARTS.search(self.reason)
        return self.is_queued and bool(broken)

    @property
    def is_held_by_a_fault(self) -> bool:
        """The reason stays after disbench has cancelled such a job."""
        waits = self.is_queued or self.state == "CANCELLED"
        return waits and bool(_HELD_BY_A_FAULT.search(self.reason))

    @property
    def kind(self) -> PendingKind:
        """For a job that is neither running nor over."""
        if self.never_starts:
            return "never_starts"
        held = self.state in ("REQUEUE_HOLD", "SPECIAL_EXIT", "STOPPED") or self.is_held_by_a_fault
        return "held" if held or _HELD.search(self.reason) else "waiting"

    @property
    def cause(self) -> str:
        """A job that is stuck while it has a node, as in COMPLETING, has no reason but that."""
        if self.state == "PENDING":
            return self.reason
        return self.state if self.reason == "None" else f"{self.state}: {self.reason}"


def read_queue(owner: str, cluster: str | None = None) -> dict[str, Entry]:
    """One user's jobs by id, with arrays written out. Those that ended linger for some minutes."""
    options = "--all", "--array", "--noheader", "--states=all", "--format=%i|%T|%r|%j"
    lines = slurm("squeue", f"--user={owner}", *options, cluster=cluster).splitlines()
    rows = (line.split("|", 3) for line in lines)
    return {row[0]: Entry(*row[1:]) for row in rows if len(row) == 4}  # not "CLUSTER: name"
