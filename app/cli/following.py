"""status, logs, cancel and retry: following and mending a stored study."""

import json
import shutil
import sys
import time
from typing import TYPE_CHECKING, Annotated, Any

import typer

from disbench.cli.options import ClusterOption, JsonOption, StudyArgument, WorkspaceOption
from disbench.cli.terminal import (
    count,
    counts_line,
    failure_lines,
    say,
    say_outcome,
    time_left,
    trials_line,
)

if TYPE_CHECKING:
    from disbench.storage.workspace.folder import Workspace
    from disbench.studies.dispatch.status import Status

_WATCH_SECONDS = (3, 60)


def status(
    study: Annotated[
        str | None, typer.Argument(metavar="[STUDY]", help="Default: every study in the workspace.")
    ] = None,
    as_json: JsonOption = False,
    watch: Annotated[
        bool, typer.Option("--watch", help="Keep showing it until it is over.")
    ] = False,
    workspace: WorkspaceOption = None,
) -> None:
    """Show runs by state, failures by cause, and the time spent and left."""
    from disbench.api.stored import stored_name, study_statuses
    from disbench.storage.workspace.folder import Workspace
    from disbench.studies.dispatch.slurm.commands import briefly

    place, name, started = (
        Workspace.locate(workspace),
        study and stored_name(study),
        time.monotonic(),
    )
    shown = None
    while True:
        with briefly():
            statuses = study_statuses(place, name)
            if as_json:
                rows = [_status_json(each, place) for each in statuses]
                text = json.dumps(rows[0] if study else rows)
            else:
                text = "\n".join(line for each in statuses for line in _status_lines(each, place))
        if watch and sys.stdout.isatty() and not as_json:
            typer.echo("\033[H\033[J", nl=False)  # clear the screen
        elif text == shown:
            text = ""
        if text:
            print(shown := text, flush=True)
        if not statuses:
            say("The workspace has no study yet. Try: disbench run quickstart")
        if not watch or all(each.is_over for each in statuses):
            return
        shortest, longest = _WATCH_SECONDS
        time.sleep(min(longest, max(shortest, (time.monotonic() - started) / 50)))


def _status_json(status: "Status", workspace: "Workspace") -> dict[str, Any]:
    from disbench.studies.dispatch.slurm.driver_jobs import detached_note

    note = None if status.is_over else detached_note(workspace, status.study)
    return status.as_json(workspace) | {"steward": note}


def _status_lines(status: "Status", workspace: "Workspace") -> list[str]:
    from disbench.studies.dispatch.slurm.driver_jobs import detached_note

    spent = f"{status.job_hours:,.2f} job-hours and {status.gpu_hours:,.2f} GPU-hours spent"
    left = "" if status.search else time_left(status.progress(workspace).seconds_left)
    jobs = f"{count(status.allocations, 'job')} open" if status.jobs else ""
    notes = ["; ".join(filter(None, [jobs, spent, left])), *failure_lines(status)]
    if status.search:
        notes.insert(0, f"A search, at {trials_line(status.search)}")
    if not status.is_over:
        notes += [str(pending) for pending in status.pending if pending.is_notable]
        commonest = list(status.setbacks.items())[:3]
        notes += [f"{count(number, 'job')} ended early: {cause}" for cause, number in commonest]
        sender = "`disbench search`" if status.search else "`disbench run` or `submit`"
        idle = "" if status.jobs else f"No job is open. {sender} sends the rest."
        notes += filter(None, [detached_note(workspace, status.study) or idle])
    heading = f"{status.study}: {count(status.runs, 'run')}: {counts_line(status)}"
    return [heading, *(f"  {note}" for note in notes)]


def logs(
    run: Annotated[str, typer.Argument(metavar="RUN", help="A run id, or its first characters.")],
    workspace: WorkspaceOption = None,
) -> None:
    """Print the log of every job that held a run, then why it failed, if it did."""
    from disbench.storage.index.collector import reading
    from disbench.storage.index.run_history import run_history
    from disbench.storage.workspace.folder import Workspace
    from disbench.studies.dispatch.job_logs import log_paths

    place = Workspace.locate(workspace)
    with reading(place) as db:
        history = run_history(db, run)
    row = history.run
    strength = "" if row.strength is None else f" {row.strength:g}"
    setting = f"{row.method}{strength} on {row.dataset}, seed {row.seed}"
    print(f"Run {row.run_id}: {setting}: {row.status}")
    for job in history.jobs:
        paths = log_paths(place, job)
        print(
            f"\n== Job {job.job_id}: {': '.join(filter(None, [job.outcome or 'open', job.cause]))}"
        )
        for path in paths:
            print(f"== {path}")
            with path.open(errors="replace") as file:
                shutil.copyfileobj(file, sys.stdout)
        if not paths:
            print("It has no log.")
    for failure in history.failures:
        print(f"\n== Failed in job {failure.job_id}: {failure.cause}\n{failure.detail}")


def cancel(study: StudyArgument, workspace: WorkspaceOption = None) -> None:
    """Stop a study until `retry` or `run`. Jobs that another study needs go on."""
    from disbench.api import sweeps
    from disbench.api.stored import stored_name
    from disbench.storage.workspace.folder import Workspace

    name = stored_name(study)
    stopped, spared = sweeps.cancel(Workspace.locate(workspace), name)
    others = f", and spared {spared:,} that another study needs" if spared else ""
    say(f"Cancelled {name}: stopped {count(stopped, 'job')}{others}. Checkpoints are kept.")


def retry(
    study: StudyArgument, cluster: ClusterOption = None, workspace: WorkspaceOption = None
) -> None:
    """Lift failures and a cancellation, and send a cluster's sweep again with today's code."""
    from disbench.api import sweeps
    from disbench.api.stored import stored_name
    from disbench.storage.workspace.folder import Workspace
    from disbench.studies.dispatch.slurm.profile import load_profile

    profile = load_profile(cluster) if cluster else None
    driver = sweeps.retry(Workspace.locate(workspace), stored_name(study), profile)
    if driver is None:
        say(
            "Any failed or cancelled run is planned again, for `disbench run` or `search` to train."
        )
        return
    outcome = driver.advance()
    say_outcome(driver.jobs_sent, outcome)
