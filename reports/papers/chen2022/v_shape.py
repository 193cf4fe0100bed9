"""Whether the best grouping first falls and then rises with capacity."""

from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from disbench.reports.papers.chen2022 import groupings
from disbench.reports.papers.chen2022.groupings import SERIES
from disbench.reports.statistics.contrasts import smallest
from disbench.reports.statistics.intervals import NO_SPREAD, Estimate, over_seeds
from disbench.reports.study import Study

MIN_WIDTHS = 3


@dataclass(frozen=True)
class Shape:
    depth: Estimate
    valley: float | None = None  # the width at which the choosing seeds put the minimum
    low_ends: tuple[float, ...] = ()  # the widths of the ends that clearly lie below the valley


def shape_of(study: Study, runs: pd.DataFrame) -> Shape:
    won = groupings.winners(runs)
    cell = [won.groupby(keys, dropna=False).ngroup() for keys in ("seed", SERIES, "capacity")]
    best = np.full([index.max() + 1 for index in cell], np.nan)
    best[tuple(cell)] = won["coefficient"]
    choosing = np.isin(np.sort(won["seed"].unique()), groupings.choosing_seeds(study, won["seed"]))
    depth, lowest = v_depth(best, choosing, study)
    if lowest is None:
        return Shape(depth)
    widths = np.sort(runs["width"].unique())
    ends = zip(widths[[0, -1]], _heights(best, lowest), strict=True)
    return Shape(depth, widths[lowest], tuple(w for w, up in ends if over_seeds(up).high < 0))


def v_depth(
    best: np.ndarray, choosing: np.ndarray, study: Study | None = None
) -> tuple[Estimate, int | None]:
    """How far the lower end lies above the interior minimum, and that minimum's position.

    `best` is [seeds, series, capacities], with NaN for gaps. The seeds that `choosing` marks
    locate the minimum, and the others measure the depth. Differences stay within a series.
    """
    dips = best[choosing, :, 1:-1] - (best[choosing, :, :1] + best[choosing, :, -1:]) / 2
    depths = _mean_of_known(dips.reshape(-1, dips.shape[-1]), axis=0)
    if np.isnan(depths).all():
        return Estimate(reason="no held-out seed has the runs that locate the minimum"), None
    lowest = 1 + int(np.nanargmin(depths))
    depth = smallest(_heights(best[~choosing], lowest), study)
    if not depth.high < 0:
        return depth, lowest
    # The choosing seeds may have missed the minimum, so a contradiction must hold at every other.
    others = [smallest(_heights(best, each), study) for each in range(1, best.shape[2] - 1)]
    highs = [each.value if each.reason == NO_SPREAD else each.high for each in others]
    return replace(depth, high=float(np.nan_to_num([depth.high, *highs], nan=1).max())), lowest


def _heights(best: np.ndarray, inner: int) -> list[np.ndarray]:
    """For each end, [seeds]: how far it lies above the capacity `inner`."""
    return [_mean_of_known(best[..., end] - best[..., inner], axis=1) for end in (0, -1)]


def _mean_of_known(values: np.ndarray, axis: int) -> np.ndarray:
    known = np.isfinite(values).sum(axis)
    return np.asarray(np.nansum(values, axis) / np.where(known, known, np.nan))


def lead_over_valley(runs: pd.DataFrame, end: float, valley: float) -> Estimate:
    """At the width `end`: the ELBO of the grouping that is best there, minus that of the valley's.

    Noise alone pulls the winners towards the chance level, which can look like an arm of a V.
    """
    keys = [*SERIES, "group_size"]
    at_end = runs[runs["width"] == end]

    def elbo_of_best(width: float) -> pd.Series:
        means = runs[runs["width"] == width].groupby(keys, dropna=False)["elbo"].mean()
        ranked = means.reset_index().sort_values("elbo", ascending=False, kind="stable")
        own = at_end.merge(ranked.drop_duplicates(SERIES)[keys], on=keys)
        return own.groupby(["seed", *SERIES], dropna=False)["elbo"].mean()

    return over_seeds((elbo_of_best(end) - elbo_of_best(valley)).groupby("seed").mean())
