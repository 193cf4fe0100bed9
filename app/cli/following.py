"""status, watch, logs, cancel and retry: the commands that follow and repair a stored study."""

import getpass
import json
import os
import shlex
import shutil
import signal
import socket
import sys
import time
from typing import Annotated, Any
from urllib.parse import quote, urlsplit

import typer

from disbench import api
from disbench.api.messages import (
    count,
    counts_line,
    say,
    say_outcome,
)
from disbench.cli.loss_table import loss_lines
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
    losses, alerts = status.losses(workspace)
    detached = None if status.is_over else api.detached_note(workspace, status.study)
    notes = api.status_notes(status, workspace, alerts, detached)
    if table_rows:
        notes += loss_lines(losses, table_rows)
    heading = f"{status.study}: {count(status.runs, 'run')}: {counts_line(status)}"
    return "\n  ".join([heading, *notes])


def watch(
    study: Annotated[
        str | None, typer.Argument(metavar="[STUDY]", help="Default: every study in the workspace.")
    ] = None,
    port: Annotated[
        int,
        typer.Option(
            min=0, max=65535, metavar="NUMBER", show_default=False, help="Default: a free one."
        ),
    ] = 0,
    workspace: WorkspaceOption = None,
) -> None:
    """Follow a study in a browser, while it runs.

    The page shows the progress, the queue, failures with their logs, and the curves and scores so
    far. It only reads, and only this machine can reach it. Ctrl-C ends it.
    """
    os.nice(10)  # jobs on this machine come first
    if signal.getsignal(signal.SIGHUP) == signal.SIG_DFL:  # a lost login must remove its index too
        signal.signal(signal.SIGHUP, lambda *_: signal.raise_signal(signal.SIGTERM))
    place, name = api.Workspace.locate(workspace), study and api.stored_name(study)
    with api.watching(place, name) as watcher, api.watch_server(watcher, port) as (server, address):
        print(address + (f"studies/{quote(name)}/" if name else ""), flush=True)
        port, login = urlsplit(address).port or 0, f"{getpass.getuser()}@{socket.gethostname()}"
        say(
            "Open that address in a browser. Whoever has it can read this workspace.\n"
            "On another computer, first run this there, with the host that you log in to:\n"
            f"  ssh -N -L {port}:127.0.0.1:{port} {shlex.quote(login)}"
        )
        server.serve_forever()


def logs(run: RunArgument, workspace: WorkspaceOption = None) -> None:
    """Print the logs of a run's jobs, and any cause of failure."""
    place = api.Workspace.locate(workspace)
    for part in api.log_parts(place, api.read_history(place, run)):
        if isinstance(part, str):
            print(part)
        else:
            with part.open(errors="replace") as file:
                shutil.copyfileobj(file, sys.stdout)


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
