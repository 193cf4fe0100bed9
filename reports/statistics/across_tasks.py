"""Scores over several tasks, as in Agarwal et al. 2021. Each function takes [seeds, tasks]."""

import math

import numpy as np
from scipy import stats

from disbench.reports.statistics.intervals import LEVEL, MIN_SHOWN_SEEDS, Estimate

RESAMPLES = 2000
FEW_SEEDS = "too few seeds for an interval"


def _resampled(scores: np.ndarray) -> np.ndarray:
    """[resamples, seeds × tasks]: the stratified bootstrap draws each task's seeds on their own."""
    seeds, tasks = scores.shape
    rows = np.random.default_rng(0).integers(seeds, size=(RESAMPLES, seeds, tasks))
    return np.asarray(scores[rows, np.arange(tasks)].reshape(RESAMPLES, -1))


def _ends(statistics: np.ndarray) -> np.ndarray:
    return np.asarray(np.quantile(statistics, [(1 - LEVEL) / 2, (1 + LEVEL) / 2], axis=0))


def interquartile_mean(scores: np.ndarray) -> Estimate:
    """The mean of the middle half of all runs."""
    value = float(stats.trim_mean(scores, 0.25, axis=None))
    if len(scores) < MIN_SHOWN_SEEDS:
        return Estimate(value, reason=FEW_SEEDS)
    low, high = _ends(stats.trim_mean(_resampled(scores), 0.25, axis=1))
    return Estimate(value, float(low), float(high))


def profile(scores: np.ndarray, thresholds: np.ndarray) -> np.ndarray:
    """[3, thresholds]: the share of runs above each of these rising values, and its interval."""

    def shares(samples: np.ndarray) -> np.ndarray:
        width = len(thresholds) + 1
        passed = np.searchsorted(thresholds, samples) + width * np.arange(len(samples))[:, None]
        counts = np.bincount(passed.ravel(), minlength=width * len(samples)).reshape(-1, width)
        return np.asarray(1 - counts.cumsum(axis=1)[:, :-1] / samples.shape[1])

    share = shares(scores.reshape(1, -1))
    if len(scores) < MIN_SHOWN_SEEDS:
        return np.vstack([share, np.full((2, len(thresholds)), math.nan)])
    return np.vstack([share, _ends(shares(_resampled(scores)))])
