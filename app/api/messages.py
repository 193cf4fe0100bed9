"""The wording that the commands and `Study.run` share. Messages go to standard error."""

import sys
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from disbench.storage.workspace.searches import SearchSummary
    from disbench.studies.dispatch.status import Status
    from disbench.studies.dispatch.target import Target

_MAX_CAUSES = 10


def say(message: str) -> None:
    print(message, file=sys.stderr, flush=True)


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
        if hours < 0.01:
            return "under 0.01"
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
        lines.append("Fix the cause, and `disbench search` will go on.")
    elif status.search:
        lines += ["The search is cancelled. `disbench search` resumes it."] * status.cancelled
    elif status.cancelled:
        lines.append(
            f"The study is cancelled until `disbench retry {status.study}` or `disbench run`."
        )
    elif lines:
        lines.append(f"Fix the cause, then run: disbench retry {status.study}")
    return lines


def say_outcome(jobs_sent: int, status: "Status") -> None:
    sent = f"Sent {count(jobs_sent, 'job')}" if jobs_sent else "Nothing to submit"
    if not jobs_sent and status.counts["planned"] and not status.cancelled:
        sent = "The queue has no room yet"
    say("\n".join([f"{sent}: {counts_line(status)}.", *failure_lines(status)]))


def time_left(seconds: float | None) -> str:
    return "" if seconds is None else f"about {duration(seconds)} left"


def percent(share: float) -> int:
    """Rounded down, so that 100 means finished."""
    return round(1000 * share) // 10
