"""Each method at its best strength, chosen on some seeds and scored on the others."""

import math
from dataclasses import dataclass

import numpy as np
import pandas as pd

from disbench.reports.statistics.contests import Floats, seed_means
from disbench.reports.statistics.intervals import Estimate, over_seeds, seeds_of


@dataclass(frozen=True)
class Entry:
    """Some of a method's runs that have a score."""

    values: Floats
    seeds: Floats
    strength: float = math.nan  # if one was chosen
    reason: str = ""  # why there are none

    def estimate(self) -> Estimate:
        if self.reason:
            return Estimate(reason=self.reason)
        return over_seeds(seed_means(self.values, self.seeds))


def with_roles(runs: pd.DataFrame) -> pd.DataFrame:
    """Adds `chooses`: true for the second, fourth, … of the seeds that a setting plans.

    One fixed split keeps the scored seeds independent, which leaving out each in turn would not.
    Alternating gives both halves runs while a sweep goes on, and further seeds change no role.
    """
    seeds = seeds_of(runs)
    settings = [runs["dataset"], runs["method"], runs["strength"]]
    rank = seeds.groupby(settings, dropna=False).rank(method="dense")
    return runs.assign(seed=seeds, chooses=rank % 2 == 0)


def entries(runs: pd.DataFrame, values: Floats) -> tuple[Entry, Entry]:
    """One method's runs at all strengths, and its held-out runs at the best one."""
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
    means = [values[choosing & (level == each)].mean() for each in candidates]
    best = candidates[np.argmax(means)]
    held_out = scored & ~chooses & (level == best)
    return everything, entry(held_out, "no held-out seed has the score", levels[best])
