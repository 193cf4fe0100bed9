"""Scores over several tasks, as in Agarwal et al. 2021. Each task weighs the same."""

from collections.abc import Sequence
from functools import lru_cache

import numpy as np
import pandas as pd

from disbench.reports.statistics.intervals import LEVEL, MIN_SHOWN_SEEDS, Estimate

RESAMPLES = 2000
FEW_SEEDS = "too few seeds for an interval"


class Tasks:
    """From a table [seeds, tasks] for each dataset, with NaN where a task lacks a seed."""

    def __init__(self, tables: Sequence[pd.DataFrame]) -> None:
        self._tables = [table.to_numpy(float) for table in tables]
        self.fewest_seeds = int(min(table.count().min() for table in tables))
        self.values = np.concatenate([table[~np.isnan(table)] for table in self._tables])

    def _weights(self) -> np.ndarray:
        """[samples, values]: the runs as they are, then the stratified bootstrap's samples.

        The tasks of one dataset share their seeds' luck, so they share each draw of seeds.
        """
        samples, parts = 1 + RESAMPLES * (self.fewest_seeds >= MIN_SHOWN_SEEDS), []
        for number, table in enumerate(self._tables):
            present = ~np.isnan(table)
            counts = _draws(len(table), number)[:samples, :, None] * present
            parts.append((counts / np.maximum(1, counts.sum(axis=1, keepdims=True)))[:, present])
        weights = np.hstack(parts)
        return np.asarray(weights / weights.sum(axis=1, keepdims=True))

    def interquartile_mean(self) -> Estimate:
        """The mean of the middle half of the runs. One on a quartile counts in part."""
        order = np.argsort(self.values)
        middle = self._weights()[:, order].cumsum(axis=1).clip(0.25, 0.75)
        value, low, high = _with_ends(2 * np.diff(middle, prepend=0.25) @ self.values[order])
        return Estimate(float(value), float(low), float(high), FEW_SEEDS * bool(np.isnan(low)))

    def profile(self, thresholds: np.ndarray, sign: int = 1) -> np.ndarray:
        """[3, thresholds]: the share of runs that beat each, and its interval's ends."""
        return _with_ends(self._weights() @ (sign * self.values[:, None] > sign * thresholds))


@lru_cache(maxsize=64)
def _draws(seeds: int, dataset: int) -> np.ndarray:
    """[samples, seeds]: how often each is drawn. The first sample has each once."""
    drawn = np.random.default_rng(dataset).multinomial(seeds, np.full(seeds, 1 / seeds), RESAMPLES)
    return np.vstack([np.ones(seeds), drawn]).astype(np.int32)


def _with_ends(statistics: np.ndarray) -> np.ndarray:
    ends = np.full((2, *statistics.shape[1:]), np.nan)
    if len(statistics) > 1:
        ends = np.quantile(statistics[1:], [(1 - LEVEL) / 2, (1 + LEVEL) / 2], axis=0)
    return np.concatenate([statistics[:1], ends])
