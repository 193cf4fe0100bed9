"""Whether the setting that wins on one seed does well on another seed, dataset or metric.

A setting is what runs share if they differ only in dataset and seed.
A trial picks the best setting for one dataset, metric and seed. It succeeds if, with another
seed, that setting scores at least as well as a setting drawn at random. All trials are counted.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import product

import numpy as np
import pandas as pd
from scipy import stats

from disbench.reports.statistics import jackknife
from disbench.reports.statistics.intervals import Estimate
from disbench.reports.study import Study


def varied_axes(study: Study) -> list[str]:
    """The axes that vary within a dataset. The others are part of what the dataset is."""
    by_dataset = study.runs.groupby("dataset")
    return [axis for axis in study.axes if (by_dataset[axis].nunique() > 1).any()]


def setting_numbers(study: Study) -> pd.Series:
    """Every run's setting (method, strength and varied axes) as an integer from 0."""
    return study.runs.groupby(["method", "strength", *varied_axes(study)], dropna=False).ngroup()


def setting_words(study: Study) -> str:
    """A sentence for captions."""
    *first, last = ["method", "strength", *varied_axes(study)]
    return f"A setting is a choice of {', '.join(first)} and {last}."


@dataclass(frozen=True)
class Transfer:
    probability: Estimate
    baseline: float  # the mean over all permutations of the settings between the two stages
    gain: Estimate  # probability − baseline


def score_grid(study: Study, metrics: Sequence[str]) -> np.ndarray:
    """[dataset, metric, setting, seed], NaN where there is no score. Higher is better in it."""
    runs = study.runs.assign(setting=setting_numbers(study)).dropna(subset="seed")
    # Nothing can be selected on a seed that one setting has to itself.
    runs = runs[runs.groupby(["dataset", "seed"])["setting"].transform("nunique") > 1]
    # Imported runs that nothing tells apart would share a cell.
    runs = runs[~runs.duplicated(["dataset", "setting", "seed"], keep=False)]
    dataset, setting, seed = (
        runs.groupby(column).ngroup().to_numpy() for column in ("dataset", "setting", "seed")
    )
    datasets, settings, seeds = (runs[name].nunique() for name in ("dataset", "setting", "seed"))
    grid = np.full((datasets, len(metrics), settings, seeds), np.nan)
    for number, metric in enumerate(metrics):
        grid[dataset, number, setting, seed] = (
            study.sign(metric) * study.score(metric).loc[runs.index]
        )
    return grid


def transfers(grid: np.ndarray) -> dict[str, Transfer]:
    """By what changes besides the seed: "seed" (nothing), "dataset" or "dataset_metric".

    A kind without any trial is left out.
    """
    datasets, _, _, seeds = grid.shape
    has_setting = ~np.isnan(grid).all(axis=(1, 3))
    tallies = {kind: np.zeros((3, seeds, seeds)) for kind in ("seed", "dataset", "dataset_metric")}
    for source, target in product(range(datasets), repeat=2):
        shared = has_setting[source] & has_setting[target]
        if shared.sum() < 2:
            continue
        winners = _winners(grid[source][:, shared])
        outcomes = _outcomes(grid[target][:, shared])
        # [quantity, selection seed, evaluation seed], summed over metrics and settings
        same = winners.reshape(-1, seeds).T @ outcomes.reshape(3, -1, seeds)
        if source == target:
            tallies["seed"] += same
            continue
        tallies["dataset"] += same
        for metric, own in enumerate(winners):
            tallies["dataset_metric"] += own.T @ np.delete(outcomes, metric, axis=1).sum(axis=1)
    for tally in tallies.values():
        tally *= 1 - np.eye(seeds)  # a seed never evaluates its own selection
    return {kind: _summarise(tally) for kind, tally in tallies.items() if tally[2].any()}


def _winners(scores: np.ndarray) -> np.ndarray:
    """[metric, setting, seed]: the chance of being selected. Tied winners share it."""
    present = ~np.isnan(scores)
    best = scores == np.where(present, scores, -np.inf).max(axis=1, keepdims=True)
    best &= present.sum(axis=1, keepdims=True) > 1
    return np.asarray(best / np.maximum(best.sum(axis=1, keepdims=True), 1))


def _outcomes(scores: np.ndarray) -> np.ndarray:
    """[3, metric, setting, seed]: a setting's chance of success, the mean setting's, and 1.

    All three are 0 where the setting has no score, or no rival.
    """
    present = ~np.isnan(scores)
    count = present.sum(axis=1, keepdims=True)
    present &= count > 1
    rank = stats.rankdata(np.where(present, scores, np.inf), method="max", axis=1)
    success = present * rank / np.maximum(count, 1)
    chance = success.sum(axis=1, keepdims=True) / np.maximum(count, 1)
    return np.stack([success, present * chance, present])


def _summarise(tally: np.ndarray) -> Transfer:
    used = np.flatnonzero(tally[2].any(axis=0) | tally[2].any(axis=1))

    def rates(omitted: np.ndarray) -> np.ndarray:
        kept = used[~np.isin(used, omitted)]
        sums = tally[:, kept][:, :, kept].sum(axis=(1, 2))
        return np.asarray(sums[:2] / sums[2]) if sums[2] else np.full(2, np.nan)

    probability, baseline = jackknife.leave_out(rates, used).T
    return Transfer(
        jackknife.clipped(jackknife.interval(probability), 0, 1),
        float(baseline[0]),
        jackknife.clipped(jackknife.interval(probability - baseline), -1, 1),
    )
