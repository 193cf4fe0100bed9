"""Messages and progress, on standard error."""

import logging
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from disbench.storage.workspace.folder import Workspace
    from disbench.storage.workspace.searches import SearchSummary
    from disbench.studies.dispatch.status import Status
    from disbench.studies.dispatch.target import Target

_LOG_LINE_SECONDS = 15
_MAX_CAUSES = 10


def say(message: str) -> None:
    print(message, file=sys.stderr, flush=True)


class MessageHandler(logging.Handler):
    """Looks up sys.stderr for each message, since a live display replaces it."""

    def emit(self, record: logging.LogRecord) -> None:
        say(("Warning: " if record.levelno >= logging.WARNING else "") + record.getMessage())


def count(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def duration(seconds: float) -> str:
    for unit, size in (("days", 86400), ("h", 3600), ("min", 60)):
        if seconds >= 1.5 * size:
            return f"{seconds / size:.1f} {unit}"
    return f"{seconds:.0f} s"


def hours_line(
    runs: str,
    target: "Target",
    training: float,
    scoring: float | None = None,
    cpu: float | None = None,
) -> str:
    def about(hours: float) -> str:
        return f"about {hours:,.0f}" if hours >= 10 else f"about {hours:.2g}"

    unit = "GPU-hours" if target.gpus_per_job else "hours of jobs"
    line = f"Training {runs} takes {about(training)} {unit}"
    if scoring is None:
        return f"{line}, without scoring."
    elsewhere = f", and {about(cpu)} core-hours in CPU jobs" if cpu else ""
    return f"{line}. Scoring adds {about(scoring)} {unit}{elsewhere}."


def counts_line(status: "Status") -> str:
    parts = [f"{number:,} {state}" for state, number in status.counts.items() if number]
    notes = [f"{status.unscored:,} to score"] if status.unscored else []
    if status.checkpointed and not status.counts["running"]:
        notes.append(f"{status.checkpointed:,} will resume from a checkpoint")
    return ", ".join(parts) + (f" ({'; '.join(notes)})" if notes else "")


def trials_line(search: "SearchSummary") -> str:
    counts = {state: search.count(state) for state in ("complete", "pruned", "running", "failed")}
    parts = ", ".join(f"{number:,} {state}" for state, number in counts.items() if number)
    return f"{search.spent:,} of {count(search.budget, 'trial')} ({parts})"


def failure_lines(status: "Status") -> list[str]:
    lines = [
        f"{count(len(run_ids), 'run')} failed: {cause} (disbench logs {run_ids[0]})"
        for cause, run_ids in status.failures.items()
    ]
    if len(lines) > _MAX_CAUSES:
        lines[_MAX_CAUSES:] = [f"{len(lines) - _MAX_CAUSES:,} more causes are in `status --json`."]
    if status.search and status.search.gave_up:
        lines.append(f"The search gave up: {status.search.gave_up}")
        lines.append("Once the cause is mended, `disbench search` goes on.")
    elif status.search:
        lines += ["It is cancelled until `disbench search`."] * status.cancelled
    elif status.cancelled:
        lines.append(f"It is cancelled until `disbench retry {status.study}` or `disbench run`.")
    elif lines:
        lines.append(f"Once the cause is mended: disbench retry {status.study}")
    return lines


def say_outcome(jobs_sent: int, status: "Status") -> None:
    sent = f"Sent {count(jobs_sent, 'job')}" if jobs_sent else "Nothing to submit"
    if not jobs_sent and status.counts["planned"] and not status.cancelled:
        sent = "The queue has no room yet"
    say("\n".join([f"{sent}: {counts_line(status)}.", *failure_lines(status)]))


def time_left(seconds: float | None) -> str:
    return "" if seconds is None else f"about {duration(seconds)} left"


@contextmanager
def progress_display(workspace: "Workspace") -> Iterator[Callable[["Status"], None]]:
    """A live bar on a terminal; elsewhere a line now and then."""
    from rich.console import Console
    from rich.progress import BarColumn, Progress, TaskProgressColumn, TextColumn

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
    task = bar.add_task("", total=1)
    next_line = 0.0

    def show(status: "Status") -> None:
        nonlocal next_line
        progress = status.progress(workspace)
        share = progress.done / status.runs
        outlook = (
            time_left(progress.seconds_left) if status.jobs else "waiting for other jobs to end"
        )
        text = "; ".join(filter(None, [counts_line(status), outlook]))
        if search := status.search:  # the time left would be that of the running trials only
            share = min(1, search.spent / search.budget)
            text = f"{trials_line(search)}; runs: {counts_line(status)}"
        if reasons := [pending.reason for pending in status.pending if pending.is_notable]:
            text += f"; pending: {', '.join(reasons[:3])}"
        if console.is_interactive:
            bar.update(task, completed=share, description=text, refresh=True)
        elif not status.is_over and time.monotonic() > next_line:
            next_line = time.monotonic() + max(
                _LOG_LINE_SECONDS, (progress.seconds_left or 0) / 100
            )
            say(f"{share:4.0%}  {text}")

    with bar if console.is_interactive else nullcontext():
        yield show
