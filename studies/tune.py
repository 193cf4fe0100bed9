"""`disbench tune`: times a study's training, on this machine or in one job on a cluster."""

import logging
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

from disbench.benchmark.datasets.catalog import data_folder
from disbench.storage.workspace.folder import Workspace
from disbench.studies.dispatch.slurm.cluster import Cluster
from disbench.studies.dispatch.slurm.remote_call import RemoteCall
from disbench.studies.dispatch.target import Target
from disbench.studies.dispatch.timings import Tuned, training_hours
from disbench.studies.dispatch.tuning.profile_file import check_writable, write_tuning
from disbench.studies.dispatch.tuning.trials import Assignment, Way, samples_of
from disbench.studies.dispatch.tuning.tuner import Findings, tune_node
from disbench.studies.launch import check_precision
from disbench.studies.planning.planner import Plan, plan_study
from disbench.studies.planning.study_file import load_study
from disbench.studies.plugins.tracebacks import explaining_plugin_errors
from disbench.studies.yaml_file import read_mapping

_GRID = "resolution: 64, scales: 2, orientations: 4, positions: 8"
_GENERATED = f"datasets={{sprites: {{{_GRID}}}, color_dsprites: {{base: sprites, {_GRID}}}}}"
_log = logging.getLogger(__name__)


class Tuning(NamedTuple):
    findings: Findings
    runs: int
    hours: float | None  # to train all runs, if the user named a study


def tune(
    study: str | None,
    overrides: Sequence[str],
    target: Target,
    profile_file: Path | None,
    workspace: Workspace,
    minutes: float,
) -> Tuning:
    """Raises NoAnswer if the cluster's job fails, or has not answered after `minutes`."""
    plan, task = plan_trial(study, overrides, target)
    if profile_file and isinstance(target, Cluster):
        if study:  # scoring is timed only here, since only a profile keeps the timing for `plan`
            task.metrics = plan.definition.metrics
        check_writable(profile_file)
        findings = _on_node(task, target, workspace, minutes)
    else:
        with explaining_plugin_errors():
            findings = tune_node(task.model_dump())
    updates = [(sample.workload, sample.updates) for sample in task.samples]
    hours = training_hours(findings.tuned.timings, updates) if study else None
    return Tuning(findings, len(plan.runs), hours)


def save_tuning(profile_file: Path, tuned: Tuned) -> tuple[dict[str, Any], dict[str, Any]]:
    """Edits the profile. Returns the choices that were written, and those that were removed."""
    before = read_mapping(profile_file)
    write_tuning(profile_file, tuned)
    after = read_mapping(profile_file)
    written = {key: after[key] for key in ("stack_size", *Way.model_fields) if key in after}
    return written, {key: value for key, value in before.items() if key not in after}


def plan_trial(
    study: str | None, overrides: Sequence[str], target: Target
) -> tuple[Plan, Assignment]:
    """What a node should try. The default study is locatello2019, on generated images."""
    content = load_study(study or "locatello2019", overrides if study else [_GENERATED, *overrides])
    plan = plan_study(content, data_folder())
    check_precision(plan, target)
    with explaining_plugin_errors():
        plan.prepare_data(data_folder())
    return plan, Assignment(
        samples=samples_of(plan),
        device=target.device,
        cpus=target.threads(len(plan.runs)),
        data_folder=data_folder(),
        plugins=list(content.plugins),
    )


def _on_node(task: Assignment, target: Cluster, workspace: Workspace, minutes: float) -> Findings:
    target.check(workspace)
    workspace.create()
    remote = RemoteCall(workspace, target.profile, "tune")
    task.copy_plugins(remote.folder)
    _log.info("Sending one job, and waiting for it. It logs to %s", remote.folder)
    return Findings.model_validate(remote.ask(tune_node, task.model_dump(mode="json"), minutes))
