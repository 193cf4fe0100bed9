"""Which of a user's factors are scored, and which metrics can read them."""

from collections.abc import Sequence
from typing import Any, Protocol

import numpy as np
from numpy.typing import NDArray

from disbench.benchmark.errors import InputError
from disbench.benchmark.scoring.metric import METRICS, Metric
from disbench.benchmark.scoring.standalone.choice import Warn


class Factor(Protocol):
    """One factor of a user's data, as a reader of tables gives it."""

    title: str  # as the user wrote it
    classes: NDArray[np.int64]  # [rows]
    values: NDArray[np.float64]  # [rows], for the metrics that take factors as numbers
    size: int  # how many distinct values
    is_text: bool
    is_continuous: bool


def fit_together(
    factors: Sequence[Factor],
    metrics: Sequence[Metric],
    is_train: NDArray[np.bool_] | None,
    warn: Warn,
) -> tuple[list[Factor], list[Metric]]:
    """The factors that vary, and the metrics with `skip_factors` counting among those."""
    readers = [metric for metric in metrics if type(metric).reads_factors]
    kept = {}
    for position, factor in enumerate(factors):
        if np.ptp(factor.classes if is_train is None else factor.classes[is_train]):
            _require_classes(factor, position, readers)
            kept[position] = factor
        elif readers:
            rows = "train row" if factor.size > 1 else "image"
            warn(f"{factor.title} is the same for every {rows}, so it is left out.")
    return [*kept.values()], [_renumbered(metric, factors, [*kept], warn) for metric in metrics]


def takes_numbers(metric: type[Metric]) -> bool:
    return metric.numeric_factors is not None


def lacking_order(metric: Metric, factors: Sequence[Factor]) -> str | None:
    """Why the metric has no value, if it would depend on the order of text labels."""
    for factor in factors:
        if factor.is_text and factor.size > (type(metric).numeric_factors or factor.size):
            return (
                f"it depends on the order of a factor's values, but {factor.title} has text "
                "labels, which have no order. Write them as numbers"
            )
    return None


def side_by_side(columns: Sequence[NDArray[Any]], rows: int) -> NDArray[Any]:
    return np.stack(columns, axis=1) if columns else np.empty((rows, 0), np.int64)


def _require_classes(factor: Factor, position: int, readers: Sequence[Metric]) -> None:
    names = [
        metric.name
        for metric in readers
        if not takes_numbers(type(metric)) and position not in type(metric).skipped_factors(metric)
    ]
    if factor.is_continuous and names:
        numeric = sorted(name for name, each in METRICS.all().items() if takes_numbers(each))
        raise InputError(
            f"{factor.title} has {factor.size:,} distinct values in {len(factor.classes):,} rows, "
            f"so it looks continuous. These metrics need classes: {', '.join(names)}. Cut it into "
            f"classes with --bins N (in Python, bins=N), or ask for {' or '.join(numeric)}."
        )


def _renumbered(metric: Metric, factors: Sequence[Factor], kept: list[int], warn: Warn) -> Metric:
    if not (skipped := type(metric).skipped_factors(metric)):
        return metric
    positions = []
    for position in skipped:
        if position >= len(factors):
            positions.append(position)  # the metric says that there is no such factor
            continue
        warn(f"skip_factors counts from 0, so {position} leaves out {factors[position].title}.")
        if position in kept:
            positions.append(kept.index(position))
    return metric.model_copy(update={"skip_factors": " ".join(map(str, positions))})
