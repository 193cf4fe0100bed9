"""`disbench doctor`: what is right and wrong with this machine, and with a cluster's node."""

import logging
import shutil
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Literal

from rich.filesize import decimal

from disbench.benchmark.datasets.catalog import data_folder
from disbench.storage.errors import StorageError
from disbench.storage.index.collector import open_index
from disbench.storage.index.database import database_url
from disbench.storage.workspace.folder import Workspace
from disbench.storage.workspace.job_folder import library_changes
from disbench.studies.dispatch.local.target import ThisMachine
from disbench.studies.dispatch.slurm.cluster import Cluster
from disbench.studies.dispatch.slurm.profile import Profile
from disbench.studies.dispatch.slurm.remote_call import NoAnswer
from disbench.studies.dispatch.slurm.site import read_site
from disbench.studies.dispatch.tuning.checkup import Question, Sight, Step, ask_node, look_around
from disbench.studies.tune import plan_trial

Mark = Literal["ok", "WARNING", "PROBLEM"]  # after a warning, jobs still give the right results
Finding = tuple[Mark, str, str]  # its mark, its topic, and what was found

_log = logging.getLogger(__name__)


def examine(
    study: str | None,
    overrides: Sequence[str],
    profile: Profile | None,
    workspace: Workspace,
    minutes: float,
) -> Iterator[tuple[str, Iterable[Finding]]]:
    """Each place with its findings. A cluster is asked only if this machine is fine."""
    target = Cluster(profile) if profile else ThisMachine()
    target.check(workspace)
    with suppress(OSError):  # a missing folder becomes a finding
        data_folder().mkdir(parents=True, exist_ok=True)
    way = target.way if isinstance(target, ThisMachine) else dict(target.profile)
    question = Question.model_validate(way | {"data_folder": data_folder()})
    if study or overrides or target.device == "cuda":
        _, question.task = plan_trial(study, overrides, target)
    here = look_around(question.model_dump(exclude={"task"} if profile else None))
    findings = [*_sights(here, data_folder(), "none" if profile else "any"), *_storage(workspace)]
    yield f"This machine ({here.node})", findings
    if profile and all(mark != "PROBLEM" for mark, _, _ in findings):
        yield "The cluster", _cluster(workspace, profile, here, question, minutes)


def _sights(sight: Sight, data: Path, gpu: Literal["needed", "any", "none"]) -> Iterator[Finding]:
    """`gpu` says whether jobs need one, use any that is there, or use none."""
    versions = dict(sight.libraries)
    yield "ok", "package", f"disbench {versions.pop('disbench')}, from {sight.package}"
    listed = ", ".join(f"{name} {version}" for name, version in versions.items())
    yield "PROBLEM" if "missing" in versions.values() else "ok", "libraries", listed
    if sight.datasets is None:
        yield "PROBLEM", "data", f"{data} is not there. Set DISBENCH_DATA to a folder jobs can see"
    else:
        yield "ok", "data", f"{data}; imported: {', '.join(sight.datasets) or 'nothing'}"
    gpus = sight.gpus
    cards = ", ".join(map(str, gpus.cards)) or "none"
    build = f"torch is built for CUDA {gpus.torch_cuda}" if gpus.torch_cuda else "torch has no CUDA"
    facts, problem = f"{cards}; driver {gpus.driver or 'none'}; {build}", gpus.problem
    if not problem and gpu == "needed" and not gpus.cards:
        install = "" if gpus.torch_cuda else "Install a CUDA build of torch. "
        problem = (
            f"the profile says cuda, but PyTorch sees no GPU. {install}"
            "Check `partition` and `setup`, or use device: cpu"
        )
    if problem:
        yield "ok" if gpu == "none" else "PROBLEM", "GPU", f"{facts}; {problem}"
    else:
        yield "ok", "GPU", facts
        if sight.no_steps:
            yield "PROBLEM", "training", sight.no_steps
    yield from map(_step, sight.steps)


def _step(step: Step) -> Finding:
    trial = step.trial
    if trial.problem:
        return "PROBLEM", "training", f"{step.label}: {trial.problem}"
    agrees = f"agrees with single runs on the CPU, to {trial.deviation:.4%}"
    if not step.setbacks:
        return "ok", "training", f"{step.label}: a stacked step {agrees}"
    slower = f"{step.setbacks[-1]}, so jobs train without it, which is slower"
    if trial.way.stacking == "sequential":
        return "WARNING", "training", f"{step.label}: no stacked step was taken: {slower}"
    return "WARNING", "training", f"{step.label}: {slower}. A stacked step then {agrees}"


def _storage(workspace: Workspace) -> Iterator[Finding]:
    topic = "workspace"
    try:
        workspace.create()
        free = decimal(shutil.disk_usage(workspace.root).free)
        yield "ok", topic, f"{workspace.root}, {free} free"
        topic = "database"
        with open_index(workspace):
            yield "ok", topic, str(database_url(workspace))
    except StorageError as error:
        yield "PROBLEM", topic, str(error)


def _cluster(
    workspace: Workspace, profile: Profile, here: Sight, question: Question, wait: float
) -> Iterator[Finding]:
    site = read_site(profile.clusters)
    array = min(site.max_array_size, profile.max_array_size or site.max_array_size)
    limits = f"arrays of up to {array:,}, {site.max_queued(profile):,} jobs queued at most"
    accounting = "on" if site.has_accounting else "off"
    yield "ok", "SLURM", f"{site.name}: {limits}; accounting {accounting}"
    _log.info("Sending one job, and waiting for it.")
    try:
        there = ask_node(workspace, profile, question, wait)
    except NoAnswer as problem:
        yield "PROBLEM", "node", str(problem)
        return
    yield "ok", "node", there.node
    yield from (("PROBLEM", "setup", line) for line in there.setup_errors)
    yield "ok", "workspace", f"the node reads and writes {workspace.root}"
    yield from _sights(
        there, question.data_folder, "needed" if profile.device == "cuda" else "none"
    )
    if library_changes(there.libraries):
        yield "PROBLEM", "libraries", "they differ from this machine's, so no job would start"
    if there.datasets is not None and (unseen := set(here.datasets or ()) - set(there.datasets)):
        yield "PROBLEM", "data", f"the node does not see {', '.join(sorted(unseen))}"
    if not there.has_slurm:
        yield "PROBLEM", "SLURM", "requeueing and --detach need sbatch and scontrol on the node"
