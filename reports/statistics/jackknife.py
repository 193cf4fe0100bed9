"""Intervals for statistics that take several seeds, from leaving out one seed at a time.

A bootstrap would duplicate seeds, which inflates R² and lets a seed evaluate its own selection.
"""

from collections.abc import Callable

import numpy as np
from numpy.typing import ArrayLike
from scipy import stats

from disbench.reports.statistics.intervals import LEVEL, NO_SPREAD, Estimate

NO_VARIATION = "too few runs have scores that vary"
MIN_SEEDS = 3
MAX_FOLDS = 50  # more seeds than this are left out in groups


def leave_out(statistic: Callable[[np.ndarray], ArrayLike], seeds: ArrayLike) -> np.ndarray:
    """[1 + folds, ...]: the statistic with all seeds, then without each in turn.

    It is given the seeds to leave out.
    """
    distinct = np.unique(np.asarray(seeds, dtype=float))
    folds = min(len(distinct), MAX_FOLDS)
    omitted = [distinct[:0], *(distinct[fold::folds] for fold in range(folds))]
    return np.array([statistic(each) for each in omitted], dtype=float)


def interval(replicates: np.ndarray, comparisons: int = 1) -> Estimate:
    """Student's interval from one statistic's `leave_out`, with Bonferroni's correction.

    It spans the intervals around the plain and the bias-corrected value.
    """
    value, partial = float(replicates[0]), replicates[1:]
    folds = len(partial)
    if np.isnan(value):
        return Estimate(reason=NO_VARIATION)
    if folds < MIN_SEEDS:
        return Estimate(value, reason=f"an interval needs at least {MIN_SEEDS} seeds")
    if np.isnan(partial).any():
        return Estimate(value, reason="the value is undefined when one of the seeds is left out")
    if np.ptp(partial) <= 1e-12:
        return Estimate(value, reason=NO_SPREAD)
    corrected = float(folds * value - (folds - 1) * partial.mean())
    quantile = stats.t.isf((1 - LEVEL) / 2 / comparisons, folds - 1)
    half = float(quantile * np.sqrt((folds - 1) * partial.var()))
    return Estimate(value, min(value, corrected) - half, max(value, corrected) + half)


def largest(replicates: np.ndarray) -> tuple[int, Estimate]:
    """Which of several statistics [1 + folds, k] is largest, and an interval for the maximum.

    The upper end must hold for each, so it needs no correction. Any one can raise the lower end.
    """
    columns = list(replicates.T)
    index = int(np.argmax(replicates[0]))
    value = float(replicates[0, index])
    plain = [interval(column) for column in columns]
    if reasons := [estimate.reason for estimate in plain if estimate.reason]:
        return index, Estimate(value, reason=reasons[0])
    low = max(interval(column, len(columns)).low for column in columns)
    return index, Estimate(value, low, max(estimate.high for estimate in plain))


def clipped(estimate: Estimate, low: float, high: float) -> Estimate:
    """With its interval cut to the values that the statistic can take."""
    ends = np.clip([estimate.low, estimate.high], min(low, estimate.value), high)
    return Estimate(estimate.value, float(ends[0]), float(ends[1]), estimate.reason)
