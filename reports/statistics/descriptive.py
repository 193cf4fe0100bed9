"""Variance explained and rank correlation. Missing scores are left out; undefined is NaN."""

import functools
import math
from dataclasses import dataclass
from itertools import combinations_with_replacement

import numpy as np
import pandas as pd
from scipy import optimize, special, stats

from disbench.reports.doubts import is_constant
from disbench.reports.statistics.intervals import LEVEL

MIN_CORRELATED_RUNS = 3  # two runs always give ±1


@dataclass(frozen=True)
class VarianceExplained:
    r2: float = math.nan
    r2_adjusted: float = math.nan
    # The interval for the R² that endlessly many seeds would give.
    low: float = math.nan
    high: float = math.nan
    reason: str = ""  # why it is undefined


def variance_explained(
    scores: np.ndarray, groups: np.ndarray, *, interval: bool = True
) -> VarianceExplained:
    """R² of a least-squares fit with one indicator per group, whose fit is the group's mean.

    `groups` holds each run's group as an integer from 0.
    """
    groups, scores = groups[~np.isnan(scores)], scores[~np.isnan(scores)]
    sizes = np.bincount(groups)
    n, k = len(scores), int(np.count_nonzero(sizes))
    if n == 0:
        return VarianceExplained(reason="no run has this score")
    if k == 1:
        return VarianceExplained(reason="there is only one group to compare")
    if n == k:
        return VarianceExplained(reason="each group has one run, which any fit matches exactly")
    if is_constant(scores):
        return VarianceExplained(reason="the score is constant")
    centred = (scores - scores.mean()) / np.ptp(scores)
    residuals = centred - np.bincount(groups, centred)[groups] / sizes[groups]
    unexplained = min(1.0, float(np.square(residuals).sum() / np.square(centred).sum()))
    bounds = _noncentral_f_interval(unexplained, n, k) if interval else (math.nan, math.nan)
    return VarianceExplained(1 - unexplained, 1 - unexplained * (n - 1) / (n - k), *bounds)


def _noncentral_f_interval(unexplained: float, n: int, k: int) -> tuple[float, float]:
    """Finds the noncentralities λ that put the observed F in either tail; R² is λ/(λ + n)."""
    if unexplained == 0:
        return 1.0, 1.0
    odds = (1 - unexplained) / unexplained
    f = odds * (n - k) / (k - 1)

    def noncentrality(share_below: float) -> float:
        # Once λ is this large, F's numerator is as good as fixed, and its series would take long.
        if (large := float(odds * stats.chi2.isf(share_below, n - k))) > 1e4 * n:
            return large

        def excess(value: float) -> float:
            # Far in the lower tail the series underflows to NaN.
            return float(np.nan_to_num(special.ncfdtr(k - 1, n - k, value, f))) - share_below

        if excess(0) <= 0:
            return 0.0
        limit = 1 + odds * (n - k)
        while excess(limit) > 0:
            limit *= 1.5
        return float(optimize.brentq(excess, 0, limit, rtol=1e-10))

    low, high = noncentrality((1 + LEVEL) / 2), noncentrality((1 - LEVEL) / 2)
    return low / (low + n), high / (high + n)


def permutation_p_value(scores: np.ndarray, groups: np.ndarray) -> float:
    """The share of shuffles, the observed order among them, whose R² is at least as large."""
    groups, scores = groups[~np.isnan(scores)], scores[~np.isnan(scores)]
    centred = ((scores - scores.mean()) / np.ptp(scores))[np.argsort(groups, kind="stable")]
    sizes = np.unique(groups, return_counts=True)[1]
    sums = np.add.reduceat(centred[_shuffles(len(scores))], np.cumsum(sizes) - sizes, axis=1)
    between = (np.square(sums) / sizes).sum(axis=1)
    return float(np.mean(between >= between[0] - 1e-10 * np.square(centred).sum()))


@functools.lru_cache(maxsize=1)
def _shuffles(n: int) -> np.ndarray:
    """[orders, n]: the identity, then 999 shuffles, or 199 of more than 2,000 runs."""
    orders = np.tile(np.arange(n), (1000 if n <= 2000 else 200, 1))
    np.random.default_rng(0).permuted(orders[1:], axis=1, out=orders[1:])
    return orders


def rank_correlations(scores: pd.DataFrame) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Spearman's ρ between columns, over the runs that have both, and the count of those runs."""
    present = scores.notna().astype(int)
    constant = [name for name in scores if is_constant(scores[name])]
    rho = scores.corr(method="spearman", min_periods=MIN_CORRELATED_RUNS)
    rho.loc[constant, :] = math.nan
    rho.loc[:, constant] = math.nan
    return rho, present.T @ present


class RankedScores:
    """Spearman's ρ over many subsets of the same runs, with one sort.

    pandas gives the same numbers, but sorts again for each subset, and for each pair with a gap.
    """

    def __init__(self, scores: np.ndarray) -> None:
        """From [runs, k], with NaN where a score is missing."""
        self._present = np.ascontiguousarray(~np.isnan(scores.T))
        self._levels = [np.unique(column, return_inverse=True)[1] for column in scores.T]

    def correlations(self, kept: np.ndarray) -> np.ndarray:
        """[k, k]: each pair's ρ, over the kept runs that have both."""
        present = self._present & kept
        own = [self._ranks(column, rows) for column, rows in enumerate(present)]
        rho = np.full((len(own), len(own)), math.nan)
        for a, b in combinations_with_replacement(range(len(own)), 2):
            both = present[a] & present[b]
            runs = np.count_nonzero(both)
            if runs < MIN_CORRELATED_RUNS:
                continue
            x, y = (own[c] if len(own[c]) == runs else self._ranks(c, both) for c in (a, b))
            if spread := math.sqrt(np.einsum("i,i", x, x) * np.einsum("i,i", y, y)):
                rho[a, b] = rho[b, a] = np.einsum("i,i", x, y) / spread
        return rho

    def _ranks(self, column: int, rows: np.ndarray) -> np.ndarray:
        """Centred on 0. Ties share their mean rank."""
        levels = self._levels[column][rows]
        counts = np.bincount(levels)
        return np.asarray((counts.cumsum() - (counts + len(levels)) / 2)[levels])
