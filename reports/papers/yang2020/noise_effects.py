"""What correlated posterior noise changes, between runs that differ in nothing else."""

import math

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from scipy import stats

from disbench.reports.statistics.contrasts import by_seed_and_setting, complete
from disbench.reports.statistics.intervals import LEVEL, Estimate, over_seeds
from disbench.reports.study import Study

AXIS = "model.noise_correlation"


def with_rho(study: Study) -> pd.DataFrame:
    """The study's runs, with their noise correlation as `rho`."""
    return study.runs.assign(rho=pd.to_numeric(study.setting(AXIS, 0.0), errors="coerce"))


def paired(
    study: Study, runs: pd.DataFrame, values: pd.Series, rho: float
) -> tuple[pd.Series, pd.Series]:
    """Each seed's mean at ρ = 0 and at `rho`, over the settings of one method that have both."""
    before, after = (
        by_seed_and_setting(study, runs[runs["rho"] == level], values, but=[AXIS])
        for level in (0, rho)
    )
    both = complete(after - before)
    before, after = (each.reindex_like(both).mean(axis="columns") for each in (before, after))
    return before, after


def relative_change(before: ArrayLike, after: ArrayLike) -> Estimate:
    """The mean change over the size of the mean before, from a pair of values per seed.

    Fieller's interval holds each θ for which Student's test accepts that change − θ·before has
    mean 0. Unlike a mean of ratios, it bears single values near or below zero.
    """
    base = np.asarray(before, dtype=float)
    change = np.asarray(after, dtype=float) - base
    plain = over_seeds(change)
    if math.isnan(plain.value):
        return plain
    if base.mean() == 0:
        return Estimate(reason="the value at ρ = 0 is zero")
    base = base * np.sign(base.mean())
    value = float(change.mean() / base.mean())
    if plain.reason:
        return Estimate(value, reason=plain.reason)
    means = np.array([base.mean(), change.mean()])
    t = stats.t.ppf((1 + LEVEL) / 2, len(base) - 1)
    # The ends are the roots of a·θ² − 2b·θ + c.
    (a, b), (_, c) = np.outer(means, means) - t**2 * np.cov(base, change) / len(base)
    if a <= 0:
        return Estimate(value, reason="the value at ρ = 0 cannot be told from zero")
    half = math.sqrt(max(0.0, b**2 - a * c))
    return Estimate(value, float((b - half) / a), float((b + half) / a))
