"""The statistics that compare two methods."""

import math

import numpy as np
from numpy.typing import NDArray
from scipy import optimize, stats

from disbench.reports.statistics.intervals import LEVEL, NO_SEED, ONE_SEED, Estimate

Floats = NDArray[np.float64]

POWER = 0.8
MAX_SEEDS = 10_000
_Z = float(stats.norm.ppf((1 + LEVEL) / 2))
_Z_POWER = float(stats.norm.ppf(POWER))


def beats(a: Floats, a_seeds: Floats, b: Floats, b_seeds: Floats) -> Estimate:
    """P(a run of `a` scores above a run of `b`), ties counting half: Mann and Whitney's U / mn.

    A score interval, as Wilson's is for a proportion, so that it has a width at 0 and at 1. It
    takes Hanley and McNeil's variance with the numbers of seeds as sample sizes, and is widened
    where the seeds themselves show more variance, as they do when the two spreads differ.
    """
    if not (len(a) and len(b)):
        return Estimate(reason=NO_SEED)
    above = _share_below(a, b)
    value = float(above.mean())
    by_seed = seed_means(above, a_seeds), seed_means(_share_below(b, a), b_seeds)
    m, n = map(len, by_seed)
    if min(m, n) < 2:
        return Estimate(value, reason=ONE_SEED)

    def variance(p: float) -> float:
        pairs = ((m + n) / 2 - 1) * ((1 - p) / (2 - p) + p / (1 + p))
        return p * (1 - p) * (1 + pairs) / (m * n)

    observed = sum(float(means.var(ddof=1)) / len(means) for means in by_seed)  # DeLong's
    widening = max(1.0, observed / variance(value)) if 0 < value < 1 else 1.0

    def lower_end(p: float) -> float:
        p -= 1 / (2 * m * n)  # for continuity: U moves in steps
        if p <= 0:
            return 0.0
        return float(optimize.brentq(lambda q: p - q - _Z * (widening * variance(q)) ** 0.5, 0, p))

    return Estimate(value, lower_end(value), 1 - lower_end(1 - value))


def _share_below(values: Floats, others: Floats) -> Floats:
    others = np.sort(others)
    ranks = np.searchsorted(others, values, "left") + np.searchsorted(others, values, "right")
    return np.asarray(ranks / (2 * len(others)))


def seed_means(values: Floats, seeds: Floats) -> Floats:
    which = np.unique(seeds, return_inverse=True)[1]
    return np.bincount(which, values) / np.bincount(which)


def seeds_needed(difference: float, std: float) -> float:
    """Seeds per method for a two-sided, two-sample t test at 5% to have 80% power.

    Infinite beyond MAX_SEEDS, and NaN if the deviation is unknown or zero.
    """
    if not std > 0:
        return math.nan
    effect = min(difference / std, 10.0)  # two seeds are enough from here on
    if effect < (_Z + _Z_POWER) * math.sqrt(2 / MAX_SEEDS):
        return math.inf
    known_variance = 2 * ((_Z + _Z_POWER) / effect) ** 2  # t needs one or two seeds more
    seeds = max(2, int(known_variance)) + np.arange(5)
    freedom, shift = 2 * seeds - 2, effect * np.sqrt(seeds / 2)
    critical = stats.t.isf((1 - LEVEL) / 2, freedom)
    power = stats.nct.sf(critical, freedom, shift) + stats.nct.sf(critical, freedom, -shift)
    needed = float(seeds[power >= POWER][0])
    return needed if needed <= MAX_SEEDS else math.inf
