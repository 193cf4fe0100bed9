"""Whether a site will run a job that asks for no GPU.

What is found out is kept in sweeps/refused/, one file for each kind of job, so that every command
and the steward act on the same answer.
"""

import hashlib
from contextlib import suppress
from pathlib import Path

from disbench.storage.errors import DamagedFile
from disbench.storage.workspace.files import is_there, read_json, write_json
from disbench.storage.workspace.folder import Workspace
from disbench.studies.dispatch.slurm.profile import Profile, Queue
from disbench.studies.dispatch.slurm.sbatch import Request
from disbench.studies.dispatch.slurm.site import read_site
from disbench.studies.dispatch.slurm.squeue import Entry

_ASKED_OF_SLURM = {"clusters", "partition", "account", "qos", "constraint", "sbatch"}
_ASKED_OF_SLURM |= {"cpus", "memory_gb", "time_minutes"}


def queue_hash(queue: Queue) -> str:
    """Kept with each CPU-only job, since the profile may change while the job is queued."""
    return hashlib.sha256(queue.model_dump_json(include=_ASKED_OF_SLURM).encode()).hexdigest()[:12]


def _path(workspace: Workspace, queue: Queue) -> Path:
    return workspace.root / "sweeps" / "refused" / f"{queue_hash(queue)}.json"


def known_refusal(workspace: Workspace, queue: Queue) -> str | None:
    with suppress(FileNotFoundError, DamagedFile, KeyError):
        if is_there(path := _path(workspace, queue)):
            return str(read_json(path)["reason"])
    return None


def ask_site(workspace: Workspace, profile: Profile, queue: Queue, anew: bool = False) -> None:
    """Look for a reason why `queue`, the profile's CPU-only one, cannot be used, and keep it."""
    if anew:
        _path(workspace, queue).unlink(missing_ok=True)
    if not known_refusal(workspace, queue) and (reason := _refusal(workspace, profile, queue)):
        write_json(_path(workspace, queue), {"reason": reason})


def learn_from(workspace: Workspace, profile: Profile, queue: Queue, entry: Entry) -> bool:
    """Whether a job that was sent with `queue` shows that the site runs none. If so, that is kept.

    In a `scoring:` block, a limit that it exceeds is the user's to mend, and is only reported.
    """
    if not entry.never_starts or (profile.scoring and not entry.reason.startswith("QOSMin")):
        return False
    if not known_refusal(workspace, queue):
        write_json(_path(workspace, queue), {"reason": f"one was left pending as {entry.reason}"})
    return True


def _refusal(workspace: Workspace, profile: Profile, queue: Queue) -> str | None:
    site = read_site(queue.clusters)
    # SLURM accepts a job below the minimum, even in a test, unless the QOS has DenyOnLimit.
    for demand in site.limits(queue).minimum.split(","):
        resource, _, least = demand.partition("=")
        asked = 0 if resource.startswith("gres/gpu") else queue.cpus if resource == "cpu" else None
        if asked is not None and least.isdigit() and asked < int(least):
            return f"the QOS demands at least {demand} of every job"
    if not profile.scoring and site.gives_whole_nodes(queue):
        return "each would be given a whole GPU node"
    cpu_only, training = (
        Request(each, "disbench.test", workspace.root, workspace.root) for each in (queue, profile)
    )
    # A partition that refuses both, as while it drains, has nothing against CPU-only jobs.
    return refusal if (refusal := cpu_only.refusal()) and not training.refusal() else None
