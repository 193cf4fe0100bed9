"""doctor and tune: the commands that try out this machine or a cluster's node."""

from typing import Annotated, Any

import typer

from disbench import api
from disbench.api.messages import count, hours_line, say
from disbench.cli.options import ClusterOption, SetOption, WaitOption, WorkspaceOption
from disbench.cli.terminal import print_table

_WORTH_NEW_RUNS = 1.2  # the speed-up from which another precision is suggested


def doctor(
    study: Annotated[
        str | None,
        typer.Argument(
            metavar="[STUDY]",
            help="The study whose networks to try. On a GPU, default: locatello2019.",
        ),
    ] = None,
    cluster: ClusterOption = None,
    overrides: SetOption = None,
    wait: WaitOption = 30,
    workspace: WorkspaceOption = None,
) -> None:
    """Check that this machine is ready for a study.

    With --cluster, one tiny job also checks a node of the cluster.
    """
    place, profile = api.Workspace.locate(workspace), api.load_profile(cluster) if cluster else None
    all_fine = True
    for title, findings in api.examine(study, overrides or (), profile, place, wait):
        print(title, flush=True)
        for mark, topic, text in findings:  # one by one, since a node's answer may take minutes
            print(f"  {mark:<8} {topic:<10} {text}", flush=True)
            all_fine &= mark != "PROBLEM"
    if not all_fine:
        raise typer.Exit(1)


def tune(
    study: Annotated[
        str | None,
        typer.Argument(metavar="[STUDY]", help="Default: locatello2019, on generated images."),
    ] = None,
    cluster: ClusterOption = None,
    overrides: SetOption = None,
    wait: WaitOption = 120,
    workspace: WorkspaceOption = None,
) -> None:
    """Find the fastest stack size and way of training for a study.

    With --cluster, one job does the timing on a node, and the result is written to the profile.
    """
    target, place = api.choose_target(cluster), api.Workspace.locate(workspace)
    profile = api.profile_path(cluster) if cluster else None
    try:
        tuning = api.tune(study, overrides or (), target, profile, place, wait)
    except api.NoAnswer as problem:
        say(f"Error: {problem}")
        raise typer.Exit(1) from None
    _show(tuning)
    tuned, best = tuning.findings.tuned, tuning.findings.precisions[0]
    if profile:
        written, removed = api.save_tuning(profile, tuned)
        print(f"Wrote {_as_keys(written)} and the timings to {profile}.")
        if removed:
            print(f"Removed {_as_keys(removed)} from it, since the engine's own choice was best.")
    else:
        chosen = {"stack_size": tuned.stack_size, **dict(best.way)}
        variables = [f"DISBENCH_{key.upper()}={value}" for key, value in chosen.items() if value]
        print(f"To use them here: export {' '.join(variables)}")
    if tuning.hours is not None:
        print(hours_line(f"all {count(tuning.runs, 'run')}", target, tuning.hours))


def _as_keys(values: dict[str, Any]) -> str:
    return ", ".join(f"`{key}: {value}`" for key, value in values.items())


def _show(tuning: "api.Tuning") -> None:
    findings, tuned = tuning.findings, tuning.findings.tuned
    print(f"{findings.method} on {tuned.processor}, with {count(tuned.cpus, 'thread')}")
    rows = []
    for trial in findings.trials:
        way, default = trial.way, findings.default
        names = (way.stacking or default.stacking, way.layout or default.layout or "-", way.replay)
        timing = (
            ("-", trial.problem) if trial.problem else (f"{trial.ms:.3f}", f"{trial.deviation:.4%}")
        )
        rows.append([*map(str, (*names, trial.stack_size)), *timing])
    header = (
        "stacking",
        "layout",
        "replay",
        "stack",
        "ms per run and update",
        "largest difference",
    )
    print_table(rows, header, indent=2)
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
