"""The effects behind the claims of Locatello et al., on arrays with one row per run."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from disbench.reports.doubts import is_constant
from disbench.reports.statistics import jackknife
from disbench.reports.statistics.descriptive import (
    RankedScores,
    VarianceExplained,
    variance_explained,
)
from disbench.reports.statistics.intervals import Estimate


@dataclass(frozen=True)
class Grouped:
    """One metric's scores in one facet."""

    scores: np.ndarray
    groups: np.ndarray
    seeds: np.ndarray

    def fit(self, omitted: np.ndarray) -> VarianceExplained:
        kept = ~np.isin(self.seeds, omitted)
        return variance_explained(self.scores[kept], self.groups[kept], interval=not len(omitted))


def relative_trends(
    scores: np.ndarray, strengths: np.ndarray, curves: np.ndarray, seeds: np.ndarray
) -> pd.Series:
    """For each seed, a line's change from the weakest to the strongest strength, over its mean.

    One line is fitted to each curve and seed, against the strength's rank. Dividing by the mean
    keeps the method with the largest scores from deciding alone.
    """
    runs = pd.DataFrame({"y": scores, "x": strengths, "curve": curves, "seed": seeds}).dropna()
    line = runs.groupby(["curve", "seed"]).ngroup().to_numpy()
    rank = runs["x"].groupby(line).rank(method="dense")
    x, y, span = rank.to_numpy(), runs["y"].to_numpy(), rank.groupby(line).max().to_numpy() - 1
    size = np.bincount(line)
    x = x - (np.bincount(line, x) / size)[line]
    denominator = np.bincount(line, x * x) * np.bincount(line, np.abs(y)) / size
    change = np.bincount(line, x * y) * span / np.where(denominator > 0, denominator, np.nan)
    change = change.round(12)  # of a constant score, only rounding is left
    return pd.Series(change[line]).groupby(runs["seed"].to_numpy()).mean()


def mean_r2(parts: Sequence[Grouped]) -> Estimate:
    """Adjusted R², averaged over the parts where it is defined.

    The interval spans two others. The mean of the noncentral-F intervals allows for parts that
    err together, and the jackknife's for a seed that moves all of its runs together.
    """
    fits = [part.fit(np.empty(0)) for part in parts]
    defined = [part for part, fit in zip(parts, fits, strict=True) if not fit.reason]
    if not defined:
        return Estimate(reason=fits[0].reason)
    low, high = np.mean([(fit.low, fit.high) for fit in fits if not fit.reason], axis=0)
    replicates = jackknife.leave_out(
        lambda omitted: np.mean([part.fit(omitted).r2_adjusted for part in defined]),
        np.concatenate([part.seeds[~np.isnan(part.scores)] for part in defined]),
    )
    found = jackknife.interval(replicates)
    if found.reason:
        return found
    spanning = Estimate(found.value, min(found.low, float(low)), max(found.high, float(high)))
    return jackknife.clipped(spanning, 0, 1)


def correlations(scores: np.ndarray, seeds: np.ndarray, all_seeds: np.ndarray) -> np.ndarray:
    """[1 + folds, k, k]: `leave_out` of Spearman's ρ between the columns of [runs, k]."""
    scores = scores.copy()
    for column in scores.T:
        present = column[~np.isnan(column)]
        if len(present) and is_constant(present):
            column[:] = math.nan
    ranked = RankedScores(scores)
    return jackknife.leave_out(
        lambda omitted: ranked.correlations(~np.isin(seeds, omitted)), all_seeds
    )


def weakest_pair(rho: np.ndarray) -> tuple[tuple[int, int], Estimate] | None:
    """The least correlated two columns, from `correlations`; None if no pair is defined."""
    first, second = np.nonzero(np.triu(~np.isnan(rho[0]), k=1))
    if not len(first):
        return None
    index, negated = jackknife.largest(-rho[:, first, second])
    return (int(first[index]), int(second[index])), jackknife.clipped(-negated, -1, 1)


def strongest_row(rho: np.ndarray, *, either_sign: bool) -> tuple[int, Estimate] | None:
    """The row of [1 + folds, rows, columns] whose defined correlations have the largest mean."""
    defined = ~np.isnan(rho[0])
    rows = np.flatnonzero(defined.any(axis=1))
    if not len(rows):
        return None
    means = np.stack([rho[:, row, defined[row]].mean(axis=1) for row in rows], axis=1)
    index, estimate = jackknife.largest(np.hstack([means, -means]) if either_sign else means)
    return int(rows[index % len(rows)]), jackknife.clipped(estimate, 0 if either_sign else -1, 1)
