"""Whether the setting that wins on one seed does well on another seed, dataset or metric.

A setting is what runs share if they differ only in dataset and seed.
A trial picks the best setting for one dataset, metric and seed. It succeeds if, with another
seed, that setting scores at least as well as a setting drawn at random. All trials are counted.
"""

import math
from collections import defaultdict
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass
from functools import cache, lru_cache

import numpy as np
import pandas as pd
from scipy import stats

from disbench.reports.content import Block, Data, Note, Source, Table
from disbench.reports.doubts import ranks_nothing
from disbench.reports.papers.locatello2019 import published
from disbench.reports.statistics import jackknife
from disbench.reports.statistics.intervals import Estimate
from disbench.reports.study import Study

TITLE = "Transfer of settings"

KINDS = {
    "seed": "Seed",
    "dataset": "Seed and dataset",
    "dataset_metric": "Seed, dataset and metric",
}
NEEDS = {
    "seed": "two seeds that each have scores for two settings",
    "dataset": "two datasets that share two scored settings",
    "dataset_metric": "two metrics, and two datasets that share two scored settings",
}


def varied_axes(study: Study) -> list[str]:
    """The axes that vary within a dataset. The others are part of what the dataset is."""
    by_dataset = study.runs.groupby("dataset")
    return [axis for axis in study.axes if (by_dataset[axis].nunique() > 1).any()]


@lru_cache(maxsize=1)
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
    """[dataset, metric, setting, seed], NaN where there is no score. Higher is better in it.

    It has all the study's datasets, in alphabetical order.
    A metric has no scores where it is constant: every trial would be a tie, and so a success.
    """
    runs = study.runs.assign(setting=setting_numbers(study)).dropna(subset="seed")
    # Nothing can be selected on a seed that one setting has to itself.
    runs = runs[runs.groupby(["dataset", "seed"])["setting"].transform("nunique") > 1]
    # Imported runs that nothing tells apart would share a cell.
    runs = runs[~runs.duplicated(["dataset", "setting", "seed"], keep=False)]
    datasets = pd.Index(sorted(study.runs["dataset"].unique()))
    dataset = datasets.get_indexer(runs["dataset"])
    setting, seed = (runs.groupby(column).ngroup().to_numpy() for column in ("setting", "seed"))
    settings, seeds = (runs[name].nunique() for name in ("setting", "seed"))
    grid = np.full((len(datasets), len(metrics), settings, seeds), np.nan)
    for number, metric in enumerate(metrics):
        values = (study.sign(metric) * study.score(metric)).loc[runs.index]
        is_constant = values.groupby(dataset).transform(ranks_nothing).astype(bool)
        grid[dataset, number, setting, seed] = values.mask(is_constant)
    return grid


def transfers(grid: np.ndarray, pairs: Collection[set[int]] = ()) -> dict[str, Transfer]:
    """By what changes besides the seed: "seed" (nothing), "dataset" or "dataset_metric".

    If `pairs` of datasets are given, settings go to another dataset only within those.
    A kind without any trial is left out.
    """
    datasets, _, _, seeds = grid.shape
    has_setting = ~np.isnan(grid).all(axis=(1, 3))

    @cache
    def outcomes(target: int, shared: tuple[int, ...]) -> np.ndarray:
        return _outcomes(grid[target].take(shared, axis=1))

    def tally_of(winners: np.ndarray, results: np.ndarray) -> np.ndarray:
        """[quantity, selection seed, evaluation seed], summed over metrics and settings."""
        return np.asarray(winners.reshape(-1, seeds).T @ results.reshape(3, -1, seeds))

    tallies = {kind: np.zeros((3, seeds, seeds)) for kind in KINDS}
    for source in range(datasets):
        targets = defaultdict(list)  # by the settings that they share with the source
        for target in range(datasets):
            if source == target or not pairs or {source, target} in pairs:
                both = has_setting[source] & has_setting[target]
                targets[tuple(np.flatnonzero(both))].append(target)
        for shared, alike in targets.items():
            if len(shared) < 2:
                continue
            winners = _winners(grid[source].take(shared, axis=1))
            if source in alike:
                tallies["seed"] += tally_of(winners, outcomes(source, shared))
            if others := [outcomes(target, shared) for target in alike if target != source]:
                summed = np.sum(others, axis=0)
                tallies["dataset"] += tally_of(winners, summed)
                other_metrics = summed.sum(axis=1, keepdims=True) - summed
                tallies["dataset_metric"] += tally_of(winners, other_metrics)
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
        kept = ~np.isin(np.arange(tally.shape[1]), omitted)
        sums = np.einsum("qst,t->qs", tally, kept.astype(float))[:, kept].sum(axis=1)
        return np.asarray(sums[:2] / sums[2]) if sums[2] else np.full(2, np.nan)

    probability, baseline = jackknife.leave_out(rates, used).T
    return Transfer(
        jackknife.clipped(jackknife.interval(probability), 0, 1),
        float(baseline[0]),
        jackknife.clipped(jackknife.interval(probability - baseline), -1, 1),
    )


def blocks(study: Study) -> Iterator[Block]:
    if not study.metrics or setting_numbers(study).nunique() < 2:
        return
    grid = score_grid(study, study.metrics)
    own = [name for at, name in enumerate(study.metrics) if not np.isnan(grid[:, at]).all()]
    # Variants of one metric would pass for a change of metric, so the paper's six come first.
    papers = [name for name in own if name in published.METRICS]
    metrics = papers or own
    found = transfers(grid[:, np.isin(study.metrics, metrics)]) if metrics else {}
    if not found:
        yield Note(f"Not shown: measuring transfer needs {NEEDS['seed']}, and scores that vary.")
        return
    yield Note(
        "Does a setting that wins once do well elsewhere? The best setting is first selected with "
        "one seed, one dataset and one metric. It is then scored with another seed. It succeeds "
        "if it scores at least as well as a setting drawn at random. A tie counts as a success, "
        "and so does drawing the same setting. Chance therefore lies above 50%. The baseline is "
        "the rate of success when the settings are shuffled between selection and evaluation."
    )
    rows = [
        [
            KINDS[kind],
            _text(each.probability, ".1f", "%"),
            f"{each.baseline:.1%}",
            _text(each.gain, "+z.1f", ""),
            f"{published.TRANSFER[kind]:.1%}",
        ]
        for kind, each in found.items()
    ]
    reasons = sorted({e.reason for each in found.values() for e in (each.probability, each.gain)})
    sentences = [
        "How often the selected setting succeeds. Brackets give 95% jackknife intervals over "
        "seeds. The rates are pooled over datasets, and over these scores of the mean "
        f"representation: {', '.join(map(study.heading, metrics))}.",
        "As in the paper, every pair of datasets counts here, however alike they are.",
        "A score is left out on a dataset where it is constant.",
        setting_words(study),
        "The published rates are those of Locatello et al. (2019), for their 36 settings, seven "
        "datasets and six metrics.",
        *(f"Some intervals are missing: {reason}." for reason in reasons if reason),
        *(
            f"The row “{KINDS[kind]}” is left out, because it needs {NEEDS[kind]}."
            for kind in KINDS
            if kind not in found
        ),
    ]
    source = Source(scores=metrics)
    header = ["What changes", "Success", "Baseline", "Gain (points)", "Published"]
    yield Table(" ".join(sentences), header, rows, 1, "transfer", source)
    records = [
        {
            "changed": kind,
            **_columns("probability", each.probability),
            "baseline": each.baseline,
            **_columns("gain", each.gain),
            "probability_published": published.TRANSFER[kind],
        }
        for kind, each in found.items()
    ]
    yield Data("transfer", pd.DataFrame(records), source)


def _text(estimate: Estimate, style: str, unit: str) -> str:
    value, low, high = (f"{100 * x:{style}}" for x in (estimate.value, estimate.low, estimate.high))
    return f"{value}{unit}" + ("" if math.isnan(estimate.low) else f" [{low}, {high}]")


def _columns(name: str, estimate: Estimate) -> dict[str, float]:
    return {name: estimate.value, f"{name}_low": estimate.low, f"{name}_high": estimate.high}
