"""One run in words, for the terminal and for its page."""

from collections import Counter
from collections.abc import Iterator, Mapping
from typing import Any

from disbench.reports import labels
from disbench.storage.index.run_details import RunDetails


def headline(run: RunDetails) -> str:
    strength = "" if run.strength is None else f" {run.strength:g}"
    seed = "" if run.seed is None else f", seed {run.seed}"
    return f"{run.method}{strength} on {run.dataset}{seed}: {run.status}"


def remarks(run: RunDetails) -> Iterator[str]:
    """What keeps the run from having results."""
    if run.status == "diverged":
        when = "" if run.diverged_step is None else f" at step {run.diverged_step:,}"
        yield f"The run diverged{when}, so it has no weights, scores or pictures."
    elif run.status != "done":
        yield (
            f"The run's status is {run.status}. It gets curves, scores and pictures once it is "
            "done."
        )
    elif not run.scores:
        yield "The run has no scores yet."
    for cause in run.failures:
        yield f"A job failed: {cause} (for its log, run: disbench logs {run.run_id})"


def setting_rows(settings: Mapping[str, Any], prefix: str = "") -> Iterator[list[str]]:
    for key, value in sorted(settings.items()):
        if isinstance(value, Mapping):
            yield from setting_rows(value, f"{prefix}{key}.")
        else:
            yield [f"{prefix}{key}", labels.setting_text(value) or "null"]


def score_rows(run: RunDetails) -> Iterator[list[str]]:
    """Score, representation, value, and a remark that tells variants apart or explains a gap."""
    variants = Counter((score.metric, score.representation) for score in run.scores)
    for score in run.scores:
        notes = [score.reason] if score.reason else []
        if variants[score.metric, score.representation] > 1:
            settings = setting_rows({"version": score.version, **score.settings})
            notes.append(", ".join(f"{key} = {value}" for key, value in settings))
        value = labels.UNDEFINED if score.value is None else f"{score.value:.5g}"
        yield [score.metric, score.representation, value, "; ".join(notes)]
