"""One run in words, for the terminal and for its page."""

from collections import Counter
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np
import pandas as pd

from disbench.reports import labels
from disbench.storage.index.run_details import PARTS, RunDetails, StoredScore

_SHOWN_STEPS = 8


def headline(run: RunDetails) -> str:
    strength = "" if run.strength is None else f" {run.strength:g}"
    seed = "" if run.seed is None else f", seed {run.seed}"
    return f"{run.method}{strength} on {run.dataset}{seed}: {run.status}"


def remarks(run: RunDetails) -> Iterator[str]:
    """What keeps the run from having results, and where it comes from."""
    if run.status == "diverged":
        when = "" if run.diverged_step is None else f" at step {run.diverged_step:,}"
        yield f"The run diverged{when}, so it has no weights, scores or pictures."
    elif run.diverged_step is not None:
        yield f"The run diverged at step {run.diverged_step:,}. The rest of its stack trains on."
    elif run.step is not None:
        yield (
            f"The run has reached step {run.step:,} of {run.steps:,}. "
            "It gets its final scores and pictures once it is done."
        )
    elif run.status != "done":
        yield f"The run's status is {run.status}. It gets curves once it begins to train."
    elif not run.scores:
        yield "The run has no scores yet."
    if run.origin:
        yield f"The result came in a bundle, from {run.origin}."
    if run.lost:
        files = [f"{name} (its {PARTS[name]})" if name in PARTS else name for name in run.lost]
        yield (
            f"Missing or damaged in the run's folder: {', '.join(files)}. Its scores stay. "
            "To get the files back, delete what is left of the folder and run the study again."
        )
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
    variants = Counter((_name(score), score.representation) for score in run.scores)
    for score in run.scores:
        notes = [score.reason] if score.reason else []
        if variants[_name(score), score.representation] > 1:
            settings = setting_rows({"version": score.version, **score.settings})
            notes.append(", ".join(f"{key} = {value}" for key, value in settings))
        yield [_name(score), score.representation, _number(score.value), "; ".join(notes)]


def _name(score: StoredScore) -> str:
    return score.metric + f" ({score.data})" * (score.data != "full")


def scores_by_step(run: RunDetails) -> pd.DataFrame:
    """`step`, and a column for each score of the mean representation along training."""
    means = [each for each in run.evaluations if each.representation == "mean"]
    variants = Counter(name for name, _ in {(_name(each), each.variant) for each in means})
    columns: dict[str, dict[int, float | None]] = {}
    for each in means:
        name = _name(each) + f" ({each.variant[:6]})" * (variants[_name(each)] > 1)
        columns.setdefault(name, {})[each.step] = each.value
    return pd.DataFrame(columns, dtype=float).sort_index().reset_index(names="step")


def step_rows(table: pd.DataFrame | None) -> list[list[str]]:
    """A row for `step` and each other column, at a few of the steps. The latest is among them."""
    if table is None or table.empty:
        return []
    shown = table.iloc[np.linspace(0, len(table) - 1, min(len(table), _SHOWN_STEPS), dtype=int)]
    values = ([name, *map(_number, shown[name])] for name in table if name != "step")
    return [["step", *(f"{step:,}" for step in shown["step"])], *values]


def _number(value: float | None) -> str:
    return labels.UNDEFINED if pd.isna(value) else f"{value:.5g}"
