"""Scores over several tasks, as in Agarwal et al. 2021. Each task weighs the same."""

from collections.abc import Iterator, Sequence
from functools import cached_property, lru_cache

import numpy as np
import pandas as pd

from disbench.reports.statistics.intervals import LEVEL, MIN_SHOWN_SEEDS, Estimate

RESAMPLES = 2000
_WEIGHTS_AT_ONCE = 50_000  # these stay in a core's cache
FEW_SEEDS = "too few seeds for an interval"


class Tasks:
    """From a table [seeds, tasks] for each dataset, with NaN where a task lacks a seed."""

    def __init__(self, tables: Sequence[pd.DataFrame]) -> None:
        self._tables = [table.to_numpy(float) for table in tables]
        self.fewest_seeds = int(min(table.count().min() for table in tables))
        self.values = np.concatenate([table[~np.isnan(table)] for table in self._tables])

    def _weights(self) -> Iterator[np.ndarray]:
        """[samples, values] in parts: the runs as they are, then the stratified bootstrap's.

        The tasks of one dataset share their seeds' luck, so they share each draw of seeds.
        """
        samples = 1 + RESAMPLES * (self.fewest_seeds >= MIN_SHOWN_SEEDS)
        parts = []
        for number, table in enumerate(self._tables):
            present, draws = ~np.isnan(table), _draws(len(table), number)[:samples]
            seeds, tasks = np.nonzero(present)
            parts.append((draws, seeds, 1 / np.maximum(1, draws @ present.astype(float)), tasks))
        step = 1 + _WEIGHTS_AT_ONCE // len(self.values)
        for some in (slice(start, start + step) for start in range(0, samples, step)):
            weights = np.hstack([d[some, s] * shares[some, t] for d, s, shares, t in parts])
            yield weights / weights.sum(axis=1, keepdims=True)

    @cached_property
    def interquartile_mean(self) -> Estimate:
        """The mean of the middle half of the runs. One on a quartile counts in part."""
        order = np.argsort(self.values)
        middles = (each[:, order].cumsum(axis=1).clip(0.25, 0.75) for each in self._weights())
        means = [2 * np.diff(each, prepend=0.25) @ self.values[order] for each in middles]
        value, low, high = _with_ends(np.concatenate(means))
        return Estimate(float(value), float(low), float(high), FEW_SEEDS * bool(np.isnan(low)))

    def profile(self, thresholds: np.ndarray, sign: int = 1) -> np.ndarray:
        """[3, thresholds]: the share of runs that beat each, and its interval's ends."""
        beats = (sign * self.values[:, None] > sign * thresholds).astype(float)
        return _with_ends(np.concatenate([each @ beats for each in self._weights()]))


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
