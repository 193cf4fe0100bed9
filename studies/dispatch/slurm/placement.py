"""Where a profile's table metrics are scored: in CPU-only jobs, unless the site is against them."""

import logging
from collections.abc import Iterator, Sequence
from contextlib import suppress

from disbench.storage.workspace.folder import Workspace
from disbench.storage.workspace.job_folder import JobFolder
from disbench.studies.dispatch.slurm.cpu_jobs import ask_site, known_refusal, learn_from, queue_hash
from disbench.studies.dispatch.slurm.profile import Profile
from disbench.studies.dispatch.slurm.scheduler import host_of
from disbench.studies.dispatch.slurm.site import read_site, user
from disbench.studies.dispatch.slurm.squeue import read_queue
from disbench.studies.dispatch.target import OpenJob, Placement
from disbench.studies.errors import SchedulerUnavailable

STACKS_PER_GPU = 4
_log = logging.getLogger(__name__)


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
        with suppress(SchedulerUnavailable):  # one that never starts would still be noticed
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
        if entry and entry.never_starts and (sent_with := _queue_of(workspace, job)):
            is_outdated = sent_with != queue_hash(queue) or not _prefers_cpu_jobs(profile)
            if is_outdated or learn_from(workspace, profile, queue, entry):
                yield job
    if known_refusal(workspace, queue) != was_known:
        _explain(workspace, profile)


def _queue_of(workspace: Workspace, job: OpenJob) -> str | None:
    order = JobFolder(workspace, job.job_id).read_spec()
    return order.resources.cpu_queue if order else None
