"""Spearman's ρ over many subsets of the same runs, with one sort.

pandas gives the same numbers, but sorts again for each subset, and for each pair with a gap.
"""

import math
from itertools import combinations_with_replacement

import numpy as np

from disbench.reports.statistics.descriptive import MIN_CORRELATED_RUNS


class RankedScores:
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
            if spread := math.sqrt((x * x).sum() * (y * y).sum()):
                rho[a, b] = rho[b, a] = (x * y).sum() / spread
        return rho

    def _ranks(self, column: int, rows: np.ndarray) -> np.ndarray:
        """Centred on 0. Ties share their mean rank."""
        levels = self._levels[column][rows]
        counts = np.bincount(levels)
        return np.asarray((counts.cumsum() - (counts + len(levels)) / 2)[levels])
