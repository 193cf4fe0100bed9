"""plan, run and submit: the commands that read a study file."""

import dataclasses
import json
import signal
from collections.abc import Iterator
from typing import TYPE_CHECKING, Annotated

import typer

from disbench.cli.options import (
    ClusterOption,
    JsonOption,
    SetOption,
    StudyArgument,
    WorkspaceOption,
)
from disbench.cli.terminal import count, hours_line, progress_display, say, say_outcome

if TYPE_CHECKING:
    from disbench.studies.dispatch.driver import Driver
    from disbench.studies.dispatch.status import Status
    from disbench.studies.dispatch.target import Placement, Target
    from disbench.studies.planning.planner import Plan
    from disbench.studies.planning.study_file import StudyFile

_INTERRUPTED = 130


def _load(study: str, overrides: list[str] | None) -> "StudyFile":
    """Needs no torch, so that a typo shows at once."""
    from disbench.studies.planning.study_file import load_study

    return load_study(study, overrides or ())


def _plan(content: "StudyFile") -> "Plan":
    from disbench.benchmark.datasets.catalog import data_folder
    from disbench.studies.planning.planner import plan_study

    return plan_study(content, data_folder())


def choose_target(cluster: str | None) -> "Target":
    from disbench.studies.dispatch.local.target import ThisMachine
    from disbench.studies.dispatch.slurm.cluster import Cluster
    from disbench.studies.dispatch.slurm.profile import load_profile

    return ThisMachine() if cluster is None else Cluster(load_profile(cluster))


def plan(
    study: StudyArgument,
    cluster: ClusterOption = None,
    overrides: SetOption = None,
    as_json: JsonOption = False,
    workspace: WorkspaceOption = None,
) -> None:
    """Count a study's runs, jobs, disk space, files and, once tuned, GPU-hours. Changes nothing."""
    from rich.filesize import decimal

    from disbench.storage.workspace.folder import Workspace

    content = _load(study, overrides)
    if content.search is not None:
        choose_target(cluster)
        return _plan_search(content, as_json)
    planned = _plan(content)
    from disbench.studies.dispatch.estimate import estimate

    target = choose_target(cluster)
    place = Workspace.locate(workspace)
    needs = estimate(planned, place, target)
    if as_json:
        print(json.dumps(dataclasses.asdict(needs)))
        return
    print(
        f"{needs.study}: {count(needs.runs, 'run')}, {needs.done:,} done, {needs.missing:,} missing"
    )
    if needs.missing:
        room = f"{decimal(needs.disk_bytes)} of disk and {count(needs.files, 'file')}"
        print(f"They need {count(needs.jobs, 'job')}, and about {room} for results.")
        for line in _placement_lines(target.placement(place), needs.scoring_jobs):
            print(line)
        if needs.training_hours is not None:
            print(
                hours_line(
                    "them", target, needs.training_hours, needs.scoring_hours, needs.cpu_hours
                )
            )
        elif cluster:
            say(f"For an estimate of hours: disbench tune {study} --cluster {cluster}")
    if needs.unscored:
        print(f"{count(needs.unscored, 'done run')} will be scored, with no training.")
    return None


def _placement_lines(placement: "Placement", scoring_jobs: int) -> Iterator[str]:
    if placement.is_supervised:
        stacks = count(placement.gpus * placement.stacks_per_gpu, "stack")
        yield f"A job trains up to {stacks}, {placement.gpus} at a time."
    if placement.scoring == "overlapped":
        yield f"It scores their tables meanwhile, on {count(placement.spare_cores, 'core')}."
    if scoring_jobs:
        yield f"Scoring their tables takes at least {count(scoring_jobs, 'more job')}, with no GPU."


def _plan_search(content: "StudyFile", as_json: bool) -> None:
    """Which runs a search needs is known only as it goes."""
    from disbench.benchmark.datasets.catalog import data_folder
    from disbench.studies.search.planning import plan_search

    search = plan_search(content, data_folder())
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
    planned = _plan(_load(study, overrides))
    from disbench.api.stored import write_study_report
    from disbench.storage.workspace.folder import Workspace
    from disbench.studies.launch import launch

    place = Workspace.locate(workspace)
    driver = launch(planned, place, choose_target(cluster), retry=True)
    say(f"{planned.name}: {count(len(planned.runs), 'run')}, in {place.root}")
    outcome = wait_for(driver, on_cluster=cluster is not None)
    if outcome.revision != driver.revision:
        say(f"Another command has stored a new revision of {planned.name}, and takes it from here.")
        raise typer.Exit(1)
    say_outcome(driver.jobs_sent, outcome)
    print(write_study_report(place, planned.name))
    if outcome.failures or outcome.cancelled:
        raise typer.Exit(1)


def follow_to_end(driver: "Driver", on_cluster: bool) -> "Status":
    """Sets no signal handler: those are the caller's, and only the main thread may."""
    try:
        with progress_display(driver.workspace) as show:
            return driver.run_to_end(show)
    except KeyboardInterrupt:
        if on_cluster:
            say(f"The queued jobs go on; `disbench cancel {driver.study}` would stop them.")
        else:
            say("Stopping: the jobs are saving their work.")
            driver.stop_local_jobs()
        raise


def wait_for(driver: "Driver", on_cluster: bool) -> "Status":
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, signal.default_int_handler)
    try:
        return follow_to_end(driver, on_cluster)
    except KeyboardInterrupt:
        say("Stopped. The same command resumes.")
        raise typer.Exit(_INTERRUPTED) from None


def submit(
    study: StudyArgument,
    cluster: Annotated[str, typer.Option("--cluster", metavar="PROFILE", help="A profile file.")],
    detach: Annotated[
        bool,
        typer.Option("--detach", help="Let a small CPU job send the rest and write the report."),
    ] = False,
    dry_run: Annotated[
        bool, typer.Option("--dry-run", help="Print the sbatch script, and change nothing.")
    ] = False,
    overrides: SetOption = None,
    workspace: WorkspaceOption = None,
) -> None:
    """Queue what is missing, as far as the limits allow, and return. Safe to repeat."""
    from disbench.api import sweeps
    from disbench.storage.workspace.folder import Workspace
    from disbench.studies.dispatch.slurm.cluster import Cluster
    from disbench.studies.dispatch.slurm.driver_jobs import check_room_to_detach
    from disbench.studies.dispatch.slurm.profile import load_profile

    place, target = Workspace.locate(workspace), Cluster(load_profile(cluster))
    planned = _plan(_load(study, overrides))
    from disbench.studies.dispatch.estimate import estimate
    from disbench.studies.launch import launch

    if dry_run:
        jobs = estimate(planned, place, target).jobs
        say(f"{count(jobs, 'job')} to train. The site's limits may make the arrays smaller.")
        print(target.preview(place, planned.name, jobs))
        return
    if detach:
        check_room_to_detach(target.profile)
    driver = launch(planned, place, target, retry=False)
    if detach:
        driver = sweeps.detach(place, planned.name) or driver
    outcome = driver.advance()
    say_outcome(driver.jobs_sent, outcome)
    if detach and not outcome.cancelled:
        say(f"The report will be {place.report(planned.name) / 'index.html'}")
    elif not outcome.is_over:
        say("Repeat this command until all is done, or add --detach.")
    elif not outcome.cancelled:
        say(f"Next: disbench report {planned.name}")
    if outcome.failures:
        raise typer.Exit(1)
