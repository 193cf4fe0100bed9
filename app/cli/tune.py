"""tune."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from disbench.cli.options import ClusterOption, SetOption, WorkspaceOption
from disbench.cli.terminal import count, hours_line, say

if TYPE_CHECKING:
    from disbench.studies.dispatch.slurm.cluster import Cluster
    from disbench.studies.dispatch.target import Target
    from disbench.studies.dispatch.tuning.samples import Assignment
    from disbench.studies.dispatch.tuning.tuner import Findings
    from disbench.studies.planning.planner import Plan
    from disbench.studies.planning.study_file import StudyFile

_GRID = "resolution: 64, scales: 2, orientations: 4, positions: 8"
_GENERATED = f"datasets={{sprites: {{{_GRID}}}, color_dsprites: {{base: sprites, {_GRID}}}}}"
_WORTH_NEW_RUNS = 1.2  # a speed-up


def tune(
    study: Annotated[
        str | None,
        typer.Argument(metavar="[STUDY]", help="Default: locatello2019, on generated images."),
    ] = None,
    cluster: ClusterOption = None,
    overrides: SetOption = None,
    wait: Annotated[float, typer.Option(min=0.1, help="Minutes to wait for the node.")] = 120,
    workspace: WorkspaceOption = None,
) -> None:
    """Time a study's stack sizes and ways of training. With --cluster, on a node."""
    from disbench.cli.running import choose_target

    content, target = study_to_try(study, overrides), choose_target(cluster)
    from disbench.studies.dispatch.slurm.cluster import Cluster
    from disbench.studies.dispatch.tuning.timings import training_hours
    from disbench.studies.dispatch.tuning.tuner import tune_node
    from disbench.studies.plugins.tracebacks import blaming_plugins

    planned, task = assignment(content, target)
    if study and cluster:  # only a profile keeps the timing, for `plan`
        task.metrics = planned.definition.metrics
    if cluster and isinstance(target, Cluster):
        findings = _on_node(task, target, cluster, wait, workspace)
    else:
        with blaming_plugins():
            findings = tune_node(task.model_dump())
        _show(findings)
        chosen = {"stack_size": findings.tuned.stack_size, **dict(findings.precisions[0].way)}
        variables = [f"DISBENCH_{key.upper()}={value}" for key, value in chosen.items() if value]
        print(f"To use them here: export {' '.join(variables)}")
    updates = [(sample.workload, sample.updates) for sample in task.samples]
    if study and (hours := training_hours(findings.tuned.timings, updates)) is not None:
        print(hours_line(f"all {count(len(planned.runs), 'run')}", target, hours))


def study_to_try(study: str | None, overrides: list[str] | None) -> "StudyFile":
    from disbench.studies.planning.study_file import load_study

    changes = [*([] if study else [_GENERATED]), *(overrides or ())]
    return load_study(study or "locatello2019", changes)


def assignment(content: "StudyFile", target: "Target") -> tuple["Plan", "Assignment"]:
    from disbench.benchmark.datasets.catalog import data_folder
    from disbench.studies.dispatch.tuning.samples import Assignment, samples_of
    from disbench.studies.launch import check_precision
    from disbench.studies.planning.planner import plan_study
    from disbench.studies.plugins.tracebacks import blaming_plugins

    planned = plan_study(content, data_folder())
    check_precision(planned, target)
    with blaming_plugins():
        planned.prepare_data(data_folder())
    return planned, Assignment(
        samples=samples_of(planned),
        device=target.device,
        cpus=target.threads(len(planned.runs)),
        data_folder=data_folder(),
        plugins=list(content.plugins),
    )


def _on_node(
    task: "Assignment", target: "Cluster", profile: str, wait: float, workspace: Path | None
) -> "Findings":
    from disbench.storage.workspace.folder import Workspace
    from disbench.studies.dispatch.slurm.profile import profile_path
    from disbench.studies.dispatch.slurm.remote_call import NoAnswer, RemoteCall
    from disbench.studies.dispatch.tuning.profile_file import check_writable, write_tuning
    from disbench.studies.dispatch.tuning.tuner import Findings, tune_node

    place, path = Workspace.locate(workspace), profile_path(profile)
    check_writable(path)
    target.check(place)
    place.create()
    remote = RemoteCall(place, target.profile, "tune")
    task.copy_plugins(remote.folder)
    say(f"Sending one job, and waiting for it. It logs to {remote.folder}")
    try:
        answer = remote.ask(tune_node, task.model_dump(mode="json"), wait)
    except NoAnswer as problem:
        say(f"Error: {problem}")
        raise typer.Exit(1) from None
    findings = Findings.model_validate(answer)
    _show(findings)
    write_tuning(path, findings.tuned)
    print(f"Wrote them, and the timings, to {path}.")
    return findings


def _show(findings: "Findings") -> None:
    tuned = findings.tuned
    print(f"{findings.method} on {tuned.processor}, with {count(tuned.cpus, 'thread')}")
    row = "  {:<10}  {:<14}  {:<10}  {:>5}  {}".format
    print(row("stacking", "layout", "replay", "stack", "ms per run and update  largest difference"))
    for trial in findings.trials:
        way, default = trial.way, findings.default
        names = (way.stacking or default.stacking, way.layout or default.layout or "-", way.replay)
        result = trial.problem or f"{trial.ms:21.3f}  {trial.deviation:18.4%}"
        print(row(*names, trial.stack_size, result))
    for reason in findings.rejected:
        print(f"Rejected {reason}.")
    own, *others = findings.precisions
    for other in others:
        if not (own.ms and other.ms):
            print(f"{other.precision}: {other.problem}.")
            continue
        line = f"{other.precision} is {own.ms / other.ms:.2f}× as fast as {own.precision}"
        print(f"{line}, and changes the gradient by {other.deviation:.2%}.")
        if own.ms / other.ms >= _WORTH_NEW_RUNS:
            print(f"  Consider training.precision: {other.precision}. It gives the runs new ids.")
    if scoring := tuned.scoring:
        print(
            f"Scoring a run takes {scoring.model_seconds:g} s with its model, "
            f"and {scoring.table_seconds:g} s of one core without."
        )
    best = findings.default.model_copy(update=own.way.model_dump(exclude_none=True))
    print(f"Best: stack_size {tuned.stack_size}, {best}.")
