"""run, plan, submit and search: the commands that read a study file."""

import dataclasses
import json
from collections.abc import Iterator
from typing import Annotated

import typer
from rich.filesize import decimal

from disbench import api
from disbench.api.messages import count, hours_line, say, say_outcome, trials_line
from disbench.cli.options import (
    ClusterOption,
    JsonOption,
    SetOption,
    StudyArgument,
    WorkspaceOption,
)
from disbench.storage.workspace.lease import driving

_INTERRUPTED = 130  # as a shell reports Ctrl-C


def plan(
    study: StudyArgument,
    cluster: ClusterOption = None,
    overrides: SetOption = None,
    as_json: JsonOption = False,
    workspace: WorkspaceOption = None,
) -> None:
    """Show what a study needs, without changing anything.

    It counts runs, jobs, files and disk space. After `disbench tune`, it also estimates GPU-hours.
    """
    content = api.read_study(study, overrides or ())
    if content.search is not None:
        api.choose_target(cluster)
        return _plan_search(content, as_json)
    planned = api.plan_study(content, api.data_folder())
    target = api.choose_target(cluster)
    place = api.Workspace.locate(workspace)
    planned = api.plan_so_far(planned, place)
    needs, largest = api.estimate(planned, place, target), api.largest_plan(planned)
    most = needs if largest is planned else api.estimate(largest, place, target)
    stopping = planned.definition.stopping
    _say_missing_data(planned)
    if as_json:
        at_most = {"at_most": dataclasses.asdict(most)} if stopping else {}
        print(json.dumps(dataclasses.asdict(needs) | at_most))
        return
    print(
        f"{needs.study}: {count(needs.runs, 'run')}, {needs.done:,} done, {needs.missing:,} missing"
    )
    if needs.missing:
        room = f"{decimal(needs.disk_bytes)} of disk and {count(needs.files, 'file')}"
        print(f"They need {count(needs.jobs, 'job')}, and about {room} for results.")
        if needs.kept_bytes:
            print(f"Of that, {decimal(needs.kept_bytes)} is for snapshots and optimisers.")
        if needs.steps:
            print(f"That is {count(needs.steps, 'training step')} in all.")
        for line in _placement_lines(target.placement(place), needs.scoring_jobs):
            print(line)
        if needs.training_hours is not None:
            hours = (needs.training_hours, needs.scoring_hours, needs.cpu_hours)
            print(hours_line("them", target, *hours))
        elif cluster and needs.steps:
            say(f"For an estimate of hours: disbench tune {study} --cluster {cluster}")
    if needs.unscored:
        print(f"{count(needs.unscored, 'done run')} will be scored, with no training.")
    if needs.evaluations:
        print(f"{count(needs.evaluations, 'evaluation')} will be made before the runs' last steps.")
    for note in needs.notes:
        print(note)
    if stopping:
        print(f"{stopping.rule}: {stopping.describe()}.")
    if stopping and most.missing > needs.missing:
        print(
            f"That is the least. If no contrast is decided early, the study grows to at most "
            f"{count(most.runs, 'run')}, of which {most.missing:,} are missing. Those need "
            f"{count(most.steps, 'training step')} and {decimal(most.disk_bytes)} of disk."
        )
        if most.training_hours is not None:
            hours = (most.training_hours, most.scoring_hours, most.cpu_hours)
            print(hours_line("all those", target, *hours))
    return None


def _say_missing_data(planned: "api.Plan") -> None:
    for sentence in planned.missing_data(api.data_folder()):
        say(sentence)


def _placement_lines(placement: "api.Placement", scoring_jobs: int) -> Iterator[str]:
    if placement.is_supervised:
        stacks = count(placement.gpus * placement.stacks_per_gpu, "stack")
        yield f"A job trains up to {stacks}, {placement.gpus} at a time."
    if placement.scoring == "overlapped":
        yield f"It scores their tables meanwhile, on {count(placement.spare_cores, 'core')}."
    if scoring_jobs:
        yield f"Scoring their tables takes at least {count(scoring_jobs, 'more job')}, with no GPU."


def _plan_search(content: "api.StudyFile", as_json: bool) -> None:
    """A search chooses its runs as it goes, so only their number is known."""
    search = api.plan_search(content, api.data_folder())
    _say_missing_data(search.outline())
    trials, seeds, fresh = search.file.trials, len(search.seeds), len(search.fresh_seeds)
    if as_json:
        sizes = {"trials": trials, "runs": trials * seeds, "fresh_seeds": fresh}
        print(json.dumps({"study": content.name, **sizes, "prune_at": search.stops}))
        return
    print(
        f"{content.name}: a search with {count(trials, 'trial')} of {count(seeds, 'seed')}: up to "
        f"{count(trials * seeds, 'run')}, and {fresh:,} more for each winner"
    )
    if search.stops:
        print(f"Poor trials are pruned at step {' or '.join(f'{s:,}' for s in search.stops)}.")


def run(
    study: StudyArgument,
    cluster: ClusterOption = None,
    overrides: SetOption = None,
    workspace: WorkspaceOption = None,
) -> None:
    """Train and score what is missing, then write the report.

    Ctrl-C stops cleanly, and the same command resumes.
    """
    planned = _plan(study, overrides)
    name, place = planned.name, api.Workspace.locate(workspace)
    driver = api.adding_seeds(api.launch(planned, place, api.choose_target(cluster), retry=True))
    size = count(len(planned.runs), "run")
    if stopping := planned.definition.stopping:
        size = f"{len(planned.runs):,} to {stopping.most_runs:,} runs"
    say(f"{name}: {size}, in {place.root}")
    with driving(place, name):  # so the study is not deleted while its report is written
        outcome = _wait_for(driver, on_cluster=cluster is not None)
        if outcome.revision != driver.revision:
            say(f"Another command has stored a new revision of {name}, and takes it from here.")
            raise typer.Exit(1)
        say_outcome(driver.jobs_sent, outcome)
        _say_waves(outcome)
        print(api.write_study_report(place, name))
    if outcome.failures or outcome.cancelled:
        raise typer.Exit(1)


def submit(
    study: StudyArgument,
    cluster: Annotated[
        str,
        typer.Option(
            "--cluster", metavar="PROFILE", help="The file that describes the SLURM cluster."
        ),
    ],
    detach: Annotated[
        bool,
        typer.Option(
            "--detach", help="Let driver jobs on the cluster send the rest and write the report."
        ),
    ] = False,
    dry_run: Annotated[
        bool, typer.Option("--dry-run", help="Print the sbatch script, and change nothing.")
    ] = False,
    overrides: SetOption = None,
    workspace: WorkspaceOption = None,
) -> None:
    """Queue the missing work on a cluster, and return at once.

    It sends as many jobs as the queue's limits allow. It is safe to repeat.
    """
    place, target = api.Workspace.locate(workspace), api.Cluster(api.load_profile(cluster))
    planned = _plan(study, overrides)
    if dry_run:
        jobs = api.estimate(api.plan_so_far(planned, place), place, target).jobs
        say(f"{count(jobs, 'job')} to train. The site's limits may make the arrays smaller.")
        print(target.preview(place, planned.name, jobs))
        return
    jobs_sent, outcome = api.submit(planned, place, target, detach)
    say_outcome(jobs_sent, outcome)
    _say_waves(outcome)
    if any(pending.kind in ("held", "never_starts") for pending in outcome.pending):
        say("Some jobs cannot start as things stand. The warning above says what to do.")
    elif detach and not outcome.cancelled:
        say(f"The report will be {place.report(planned.name) / 'index.html'}")
    elif not outcome.is_over:
        say("Repeat this command until all is done, or add --detach.")
    elif not outcome.cancelled:
        say(f"Next: disbench report {planned.name}")
    if outcome.failures:
        raise typer.Exit(1)


def search(
    file: Annotated[str, typer.Argument(metavar="FILE", help="A study file with a search: block.")],
    cluster: ClusterOption = None,
    overrides: SetOption = None,
    workspace: WorkspaceOption = None,
) -> None:
    """Search for a method's best settings.

    The winners are trained again with fresh seeds, and then the report is written.
    Ctrl-C stops cleanly, and the same command resumes.
    """
    content = api.read_study(file, overrides or ())
    planned, place = api.plan_search(content, api.data_folder()), api.Workspace.locate(workspace)
    name, seeds = content.name, count(len(planned.seeds), "seed")
    with api.launch_search(planned, place, api.choose_target(cluster)) as driver:
        say(f"{name}: {count(planned.file.trials, 'trial')} of {seeds}, in {place.root}")
        address = f"study_name={api.optuna_name(name)!r}, storage={api.optuna_address(place)!r}"
        say(f"In Python: optuna.load_study({address})")
        outcome = _wait_for(driver, on_cluster=cluster is not None)
        summary = outcome.search
        assert summary
        say(f"{trials_line(summary)}.")
        say_outcome(driver.jobs_sent, outcome)
        if not (summary.winners or summary.gave_up or outcome.cancelled):
            last = summary.trials[-1].reason
            say(f"No trial is complete, so there is no winner. The last: {last}")
        for line in [] if outcome.cancelled else api.describe_winners(planned, place):
            print(line, flush=True)
        print(api.write_study_report(place, name))
    if outcome.failures or outcome.cancelled or not summary.winners:
        raise typer.Exit(1)


def _say_waves(outcome: "api.Status") -> None:
    if stopping := outcome.stopping:
        say(f"{stopping.rule}: {stopping.describe()}.")


def _wait_for(driver: "api.Driver", on_cluster: bool) -> "api.Status":
    try:
        return api.follow_to_end(driver, on_cluster)
    except KeyboardInterrupt:
        say("Stopped. The same command resumes.")
        raise typer.Exit(_INTERRUPTED) from None


def _plan(study: str, overrides: list[str] | None) -> "api.Plan":
    content = api.read_study(study, overrides or ())  # before torch loads, so a typo shows at once
    return api.plan_study(content, api.data_folder())
