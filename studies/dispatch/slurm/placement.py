"""Where a profile's table metrics are scored: in CPU-only jobs, unless the site refuses those.

A refusal is kept in sweeps/refused/, one file for each kind of job. So all commands and driver
jobs act on the same answer.
"""

import hashlib
import logging
from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path

from disbench.storage.errors import DamagedFile
from disbench.storage.workspace.files import is_there, read_json, write_json
from disbench.storage.workspace.folder import Workspace
from disbench.storage.workspace.job_folder import JobFolder
from disbench.studies.dispatch.slurm.profile import Profile, Queue
from disbench.studies.dispatch.slurm.sbatch import Request
from disbench.studies.dispatch.slurm.scheduler import Entry, host_of, read_queue
from disbench.studies.dispatch.slurm.site import read_site, user
from disbench.studies.dispatch.target import OpenJob, Placement
from disbench.studies.errors import SchedulerUnavailable

_ASKED_OF_SLURM = {"clusters", "partition", "account", "qos", "constraint", "sbatch"}
_ASKED_OF_SLURM |= {"cpus", "memory_gb", "time_minutes"}
STACKS_PER_GPU = 4
_log = logging.getLogger(__name__)


def queue_hash(queue: Queue) -> str:
    """Each CPU-only job keeps this hash, since the profile may change while the job is queued."""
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
    """Whether a job sent with `queue` shows that the site runs no CPU-only jobs. That is stored.

    If a `scoring:` block exceeds a limit, the user has to correct it, so that is only reported.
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


def _prefers_cpu_jobs(profile: Profile) -> bool:
    if profile.scoring is not None:
        return bool(profile.scoring)
    return profile.device == "cuda" and not profile.takes_whole_nodes


def choose_placement(workspace: Workspace, profile: Profile) -> Placement:
    gpus = max(1, profile.gpus)
    if _prefers_cpu_jobs(profile) and not known_refusal(workspace, profile.cpu_queue):
        stacks = profile.stacks_per_gpu or (STACKS_PER_GPU if gpus > 1 else 1)
        return Placement("cpu_jobs", gpus, stacks, profile.cpus)
    # With device: cpu, scoring keeps nothing waiting, so it overlaps only if the profile says so.
    is_asked_for = gpus > 1 or profile.stacks_per_gpu or profile.scoring is not None
    if not (profile.gpus and (profile.device == "cuda" or is_asked_for)):
        return Placement("training_job", cores=profile.cpus)
    busy = gpus * (1 if profile.device == "cuda" else profile.threads)
    stacks = profile.stacks_per_gpu or STACKS_PER_GPU
    return Placement("overlapped", gpus, stacks, profile.cpus, max(1, profile.cpus - busy))


def settle_placement(workspace: Workspace, profile: Profile, anew: bool) -> None:
    """Ask the site whether it runs CPU-only jobs, and say so if scoring does without them."""
    if _prefers_cpu_jobs(profile):
        with suppress(SchedulerUnavailable):  # a job that never starts is noticed later
            ask_site(workspace, profile, profile.cpu_queue, anew)
    _explain(workspace, profile)


def _explain(workspace: Workspace, profile: Profile) -> None:
    if _prefers_cpu_jobs(profile):
        refusal = known_refusal(workspace, profile.cpu_queue)
        why = refusal and f"CPU-only jobs are not used here: {refusal}"
    elif choose_placement(workspace, profile).scoring == "overlapped":
        whole = profile.takes_whole_nodes and profile.scoring is None
        why = f"The profile asks for {'whole nodes' if whole else 'no CPU-only jobs'}"
    else:
        why = None
    if why:
        _log.info("%s. Table metrics are scored within the training jobs.", why)


def unstartable_scoring(
    workspace: Workspace, profile: Profile, jobs: Sequence[OpenJob]
) -> Iterator[OpenJob]:
    """The CPU-only jobs that SLURM will never start, if their work has another way to go."""
    queue, scoring = profile.cpu_queue, [job for job in jobs if not job.trains]
    if not (scoring and profile.gpus):
        return
    was_known = known_refusal(workspace, queue)
    entries, host = read_queue(user(), queue.clusters), host_of(read_site(queue.clusters))
    for job in (job for job in scoring if job.host == host):
        entry = entries.get(job.scheduler_id)
        if not (entry and entry.never_starts):
            continue
        spec = JobFolder(workspace, job.job_id).read_spec()
        if spec and (sent_with := spec.resources.cpu_queue):
            is_outdated = sent_with != queue_hash(queue) or not _prefers_cpu_jobs(profile)
            if is_outdated or learn_from(workspace, profile, queue, entry):
                yield job
    if known_refusal(workspace, queue) != was_known:
        _explain(workspace, profile)
