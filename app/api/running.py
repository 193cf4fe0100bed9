"""Sends a planned study to a machine or a cluster, and waits for it with a progress bar."""

import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext, suppress

from rich.console import Console
from rich.progress import BarColumn, Progress, TaskProgressColumn, TextColumn

from disbench.api.messages import counts_line, percent, say, time_left, trials_line
from disbench.api.sweeps import detach
from disbench.api.waves import adding_seeds
from disbench.interrupts import interruptible
from disbench.storage.workspace.folder import Workspace
from disbench.studies.dispatch.driver import Driver
from disbench.studies.dispatch.local.target import ThisMachine
from disbench.studies.dispatch.slurm.cluster import Cluster
from disbench.studies.dispatch.slurm.driver_jobs import check_room_to_detach
from disbench.studies.dispatch.slurm.profile import load_profile
from disbench.studies.dispatch.status import Status
from disbench.studies.dispatch.target import Target
from disbench.studies.launch import launch
from disbench.studies.planning.planner import Plan

_LOG_LINE_SECONDS = 15


def choose_target(cluster: str | None) -> Target:
    """`cluster` is a profile's file. Without one, jobs run on this machine."""
    return ThisMachine() if cluster is None else Cluster(load_profile(cluster))


def submit(plan: Plan, workspace: Workspace, target: Cluster, detached: bool) -> tuple[int, Status]:
    """Sends one wave of jobs, and returns how many. If `detached`, driver jobs send the rest."""
    if detached:
        check_room_to_detach(target.profile)
    driver = adding_seeds(launch(plan, workspace, target, retry=False))
    if detached:
        driver = detach(workspace, plan.name) or driver
    status = driver.advance()
    return driver.jobs_sent, status


@interruptible
def follow_to_end(driver: Driver, on_cluster: bool) -> Status:
    """Sends jobs until the study is over. On Ctrl-C, jobs on this machine save and end."""
    try:
        return _run_with_display(driver)
    except KeyboardInterrupt:
        if on_cluster:
            say(f"The queued jobs go on; `disbench cancel {driver.study}` would stop them.")
        else:
            with suppress(OSError):  # Ctrl-C has also ended the `tee` that the message goes to
                say("Stopping: the jobs are saving their work.")
            driver.stop_local_jobs()
        raise


@interruptible
def _run_with_display(driver: Driver) -> Status:
    with _progress_display(driver.workspace) as show:
        return driver.run_to_end(show)


@contextmanager
def _progress_display(workspace: Workspace) -> Iterator[Callable[[Status], None]]:
    """A live bar on a terminal; in a log file, a line now and then."""
    console = Console(stderr=True)
    bar = Progress(
        BarColumn(),
        TaskProgressColumn(),
        TextColumn("{task.description}", markup=False),
        console=console,
        transient=True,
        auto_refresh=False,
        disable=not console.is_interactive,
    )
    task = bar.add_task("", total=100)
    next_line = 0.0

    def show(status: Status) -> None:
        nonlocal next_line
        progress = status.progress(workspace)
        outlook = (
            time_left(progress.seconds_left) if status.jobs else "waiting for other jobs to end"
        )
        text = "; ".join(filter(None, [counts_line(status), outlook]))
        if stopping := status.stopping:
            in_wave = " in this wave" * bool(status.jobs and outlook)
            text = f"{stopping.describe()}; {text}{in_wave}"
        if search := status.search:
            text = f"{trials_line(search)}; runs: {counts_line(status)}"
        if reasons := [pending.reason for pending in status.pending if pending.is_notable]:
            text += f"; pending: {', '.join(reasons[:3])}"
        if console.is_interactive:
            bar.update(task, completed=percent(progress.share), description=text, refresh=True)
        elif not status.is_over and time.monotonic() > next_line:
            next_line = time.monotonic() + max(
                _LOG_LINE_SECONDS, (progress.seconds_left or 0) / 100
            )
            say(f"{percent(progress.share):3}%  {text}")

    with bar if console.is_interactive else nullcontext():
        yield show
