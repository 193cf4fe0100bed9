"""Comparing methods: each at its best strength, the chance of a win, and the seeds needed."""

import math
from dataclasses import dataclass

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy import optimize, stats

from disbench.reports.statistics.intervals import (
    LEVEL,
    NO_SEED,
    ONE_SEED,
    Estimate,
    over_seeds,
    seeds_of,
)
from disbench.storage.workspace.stopping import Stopping

Floats = NDArray[np.float64]

POWER = 0.8
MAX_SEEDS = 10_000
_Z = float(stats.norm.ppf((1 + LEVEL) / 2))
_Z_POWER = float(stats.norm.ppf(POWER))


@dataclass(frozen=True)
class Entry:
    """Some of a method's runs that have a score."""

    values: Floats
    seeds: Floats
    strength: float = math.nan  # if one was chosen
    reason: str = ""  # why there are none

    def by_seed(self) -> Floats:
        return _mean_by_seed(self.values, self.seeds)

    def estimate(self, stopping: Stopping | None = None) -> Estimate:
        if self.reason:
            return Estimate(reason=self.reason)
        return over_seeds(self.by_seed(), stopping)


def with_roles(runs: pd.DataFrame) -> pd.DataFrame:
    """Adds `chooses`: true for the second, fourth, … of the seeds that a setting plans.

    One fixed split keeps the scored seeds independent, which leaving out each in turn would not.
    Alternating gives both halves runs while a sweep goes on, and further seeds change no role.
    """
    seeds = seeds_of(runs)
    settings = [runs["dataset"], runs["method"], runs["strength"]]
    rank = seeds.groupby(settings, dropna=False).rank(method="dense")
    return runs.assign(seed=seeds, chooses=rank % 2 == 0)


def entries(runs: pd.DataFrame, values: Floats, sign: int = 1) -> tuple[Entry, Entry]:
    """One method's runs at all strengths, and its held-out runs at the best one.

    `sign` is -1 where lower values are better.
    """
    seeds, strengths, chooses = (runs[name].to_numpy() for name in ("seed", "strength", "chooses"))
    scored = ~np.isnan(values)

    def entry(rows: np.ndarray, gap: str, strength: float = math.nan) -> Entry:
        return Entry(values[rows], seeds[rows], strength, "" if rows.any() else gap)

    everything = entry(scored, "no run has the score")
    levels, level = np.unique(strengths, return_inverse=True)
    if len(levels) == 1 or everything.reason:  # nothing to choose, so every seed is scored
        return everything, entry(scored, everything.reason, levels[0] if scored.any() else math.nan)
    choosing = scored & chooses
    if not choosing.any():
        return everything, entry(choosing, "choosing a strength needs a second seed")
    candidates = np.unique(level[choosing])
    means = [sign * values[choosing & (level == each)].mean() for each in candidates]
    best = candidates[np.argmax(means)]
    held_out = scored & ~chooses & (level == best)
    return everything, entry(held_out, "no held-out seed has the score", levels[best])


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
    by_seed = _mean_by_seed(above, a_seeds), _mean_by_seed(_share_below(b, a), b_seeds)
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


def _mean_by_seed(values: Floats, seeds: Floats) -> Floats:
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
