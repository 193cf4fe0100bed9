"""How early in training the runs stand in their final order."""

import math
from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy import stats

from disbench.reports.doubts import is_constant
from disbench.reports.statistics.descriptive import MIN_CORRELATED_RUNS
from disbench.reports.statistics.intervals import LEVEL

SETTLED = 0.8  # the rank correlation from which an order counts as the final one
_Z = float(stats.norm.ppf((1 + LEVEL) / 2))


@dataclass(frozen=True)
class EarlyRanking:
    correlations: pd.DataFrame  # indexed by step: spearman, low, high
    runs: int  # behind every correlation
    length: int = 0  # of the longest among them
    reason: str = ""  # why there is none

    @property
    def settled_step(self) -> int | None:
        """The first step from which the correlation never falls below SETTLED again."""
        stays = (self.correlations["spearman"] >= SETTLED - 1e-12)[::-1].cummin()
        return int(stays.index[stays].min()) if stays.any() else None


def early_ranking(values: pd.DataFrame, lengths: pd.Series) -> EarlyRanking:
    """Spearman's ρ of the scores at each earlier step with the last ones. `values` is [run, step].

    Every step uses the same runs, so that ρ changes only because their order does. To keep that
    set large, a step is left out unless most finished runs have a score there.
    """
    steps, ends = values.columns.to_numpy(), lengths.to_numpy(float)[:, None]
    final = values.where(steps == ends).max(axis="columns").dropna()
    early = values.where(steps < ends).loc[final.index]
    early = early.loc[:, 2 * early.count() > len(early)].dropna()
    final, runs = final.loc[early.index], len(early)

    none = pd.DataFrame(columns=["spearman", "low", "high"], dtype=float)
    if runs < MIN_CORRELATED_RUNS:
        reason = f"fewer than {MIN_CORRELATED_RUNS} runs have both final and earlier scores"
        return EarlyRanking(none, runs, reason=reason)
    if early.columns.empty:
        return EarlyRanking(
            none, runs, reason="the finished runs share no earlier step with scores"
        )
    if is_constant(final):
        return EarlyRanking(none, runs, reason="all runs have the same final score")
    varied = early.loc[:, [not is_constant(early[step]) for step in early]]
    rho = varied.rank().corrwith(final.rank()).reindex(early.columns).astype(float)
    low, high = _interval(rho, runs)
    correlations = pd.DataFrame({"spearman": rho, "low": low, "high": high})
    return EarlyRanking(correlations, runs, int(lengths.loc[final.index].max()))


def _interval(rho: pd.Series, runs: int) -> tuple[pd.Series, pd.Series]:
    """Fisher's z, with the variance (1 + ρ²/2) / (n − 3) of Bonett and Wright (2000)."""
    if runs <= 3:
        return rho * math.nan, rho * math.nan
    # A perfect order would have an interval of no width, so it gets that of one swap of neighbours.
    one_swap = 1 - 12 / (runs * (runs**2 - 1))
    z = np.arctanh(rho.clip(-one_swap, one_swap))
    half = _Z * np.sqrt((1 + rho**2 / 2) / (runs - 3))
    return np.minimum(np.tanh(z - half), rho), np.maximum(np.tanh(z + half), rho)
