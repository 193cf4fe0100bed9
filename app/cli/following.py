"""status, logs, cancel and retry: the commands that follow and repair a stored study."""

import json
import shutil
import sys
import time
from typing import Annotated, Any

import typer
from rich.filesize import decimal

from disbench import api
from disbench.api.messages import (
    count,
    counts_line,
    failure_lines,
    percent,
    say,
    say_outcome,
    time_left,
    trials_line,
)
from disbench.cli.loss_table import alert_lines, loss_lines
from disbench.cli.options import (
    ClusterOption,
    JsonOption,
    RunArgument,
    StudyArgument,
    WorkspaceOption,
)

_WATCH_SECONDS = (3, 60)
_LINES_IN_A_FILE = 60
_OTHER_LINES = 12  # beside a study's table


def status(
    study: Annotated[
        str | None, typer.Argument(metavar="[STUDY]", help="Default: every study in the workspace.")
    ] = None,
    as_json: JsonOption = False,
    watch: Annotated[
        bool,
        typer.Option(
            "--watch",
            help="Show each setting's loss terms, and keep updating until the study is over.",
        ),
    ] = False,
    workspace: WorkspaceOption = None,
) -> None:
    """Show how far a study is.

    It counts runs by state and failures by cause, and gives the time spent, the time left and the
    space on disk. It also names the runs that have diverged, or whose latents have all collapsed.
    """
    place, name = api.Workspace.locate(workspace), study and api.stored_name(study)
    if study and name:
        api.warn_if_edited(place, study, name)
    started, shown = time.monotonic(), None
    while True:
        with api.briefly():
            statuses = api.study_statuses(place, name)
            if as_json:
                rows = [_status_json(each, place) for each in statuses]
                text = json.dumps(rows[0] if study else rows)
            else:
                room = _table_rows(len(statuses)) if watch else 0
                text = "\n".join(_status_text(each, place, room) for each in statuses)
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


def _status_json(status: "api.Status", workspace: "api.Workspace") -> dict[str, Any]:
    note = None if status.is_over else api.detached_note(workspace, status.study)
    return status.as_json(workspace) | {"steward": note}


def _table_rows(studies: int) -> int:
    """For each study, so that the first lines stay on the screen."""
    lines = shutil.get_terminal_size().lines if sys.stdout.isatty() else _LINES_IN_A_FILE
    return max(3, lines // max(1, studies) - _OTHER_LINES)


def _status_text(status: "api.Status", workspace: "api.Workspace", table_rows: int) -> str:
    progress, (losses, alerts) = status.progress(workspace), status.losses(workspace)
    spent = f"{status.job_hours:,.2f} job-hours and {status.gpu_hours:,.2f} GPU-hours spent"
    share = f"{percent(progress.share)}% of the work is done" if status.work_left else ""
    jobs = f"{count(status.allocations, 'job')} open" if status.jobs else ""
    notes = [
        "; ".join(filter(None, [share, time_left(progress.seconds_left), jobs, spent])),
        *_disk_lines(status),
        *failure_lines(status),
        *status.fallbacks,
        *alert_lines(alerts),
    ]
    if status.search:
        notes.insert(0, f"A search, at {trials_line(status.search)}")
    if status.stopping:
        notes.insert(0, f"{status.stopping.rule}: {status.stopping.describe()}")
    if not status.is_over:
        notes += [str(pending) for pending in status.pending if pending.is_notable]
        commonest = list(status.setbacks.items())[:3]
        notes += [f"{count(number, 'job')} ended early: {cause}" for cause, number in commonest]
        sender = "`disbench search`" if status.search else "`disbench run` or `submit`"
        idle = "" if status.jobs else f"No job is open. {sender} sends the rest."
        notes += filter(None, [api.detached_note(workspace, status.study) or idle])
    if table_rows:
        notes += loss_lines(losses, table_rows)
    heading = f"{status.study}: {count(status.runs, 'run')}: {counts_line(status)}"
    return "\n  ".join([heading, *notes])


def _disk_lines(status: "api.Status") -> list[str]:
    if (disk := status.disk) is None:
        return []
    parts = {
        "in checkpoints": disk.checkpoints,
        "shared with other studies": disk.shared,
        "in runs of earlier revisions": disk.orphans,
    }
    listed = ", ".join(f"{decimal(size)} {what}" for what, size in parts.items() if size)
    return [f"{decimal(disk.total)} on disk" + (f" ({listed})" if listed else "")]


def logs(run: RunArgument, workspace: WorkspaceOption = None) -> None:
    """Print the logs of a run's jobs, and any cause of failure."""
    place = api.Workspace.locate(workspace)
    history = api.read_history(place, run)
    row = history.run
    strength = "" if row.strength is None else f" {row.strength:g}"
    setting = f"{row.method}{strength} on {row.dataset}, seed {row.seed}"
    print(f"Run {row.run_id}: {setting}: {row.status}")
    for job in history.jobs:
        paths = api.log_paths(place, job)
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
    """Stop a study's jobs.

    Jobs that another study needs go on. `disbench retry` or `disbench run` resumes the study.
    """
    place, name = api.Workspace.locate(workspace), api.stored_name(study)
    stopped, spared = api.cancel(place, name)
    others = f", and spared {spared:,} that another study needs" if spared else ""
    say(f"Cancelled {name}: stopped {count(stopped, 'job')}{others}. Checkpoints are kept.")


def retry(
    study: StudyArgument, cluster: ClusterOption = None, workspace: WorkspaceOption = None
) -> None:
    """Give failed and cancelled runs another try.

    If the study was sent to a cluster, they are sent there again, with the code installed now.
    """
    profile = api.load_profile(cluster) if cluster else None
    place, name = api.Workspace.locate(workspace), api.stored_name(study)
    api.warn_if_edited(place, study, name)
    driver = api.retry(place, name, profile)
    if driver is None:
        say("Failed and cancelled runs are planned again. `disbench run` or `search` trains them.")
        return
    outcome = driver.advance()
    say_outcome(driver.jobs_sent, outcome)
