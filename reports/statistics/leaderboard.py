"""Methods by scores. Settings are chosen as for the tests of `compare`, on seeds of their own."""

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from weakref import WeakKeyDictionary

import numpy as np
import pandas as pd

from disbench.reports import labels
from disbench.reports.facets import MAX_FACETS, axes_that_fit, slug_of
from disbench.reports.statistics import reference
from disbench.reports.statistics.intervals import Estimate, over_seeds, seeds_of
from disbench.reports.study import Study

MAX_SCORES = 6
MAX_SETTINGS = 16  # of a lone method, each with its own row
ALL_SETTINGS = "all settings"


@dataclass(frozen=True)
class Cell:
    method: str
    runs: pd.DataFrame  # of all the entry's settings, as `reference.scored_runs` gives them
    chosen: str  # the setting, if there was a choice
    chosen_runs: pd.Index
    values: np.ndarray  # one for each scored seed, in the seeds' order
    estimate: Estimate
    is_testable: bool  # not if its values are means over different runs


@dataclass(frozen=True)
class Board:
    """The entries that meet on one dataset, at one value of the axes that methods share."""

    dataset: str
    title: str
    slug: str
    split: Sequence[str]  # the shared axes of which it has one value
    pooled: Sequence[str]  # the others
    entries: Mapping[str, str]  # label → method
    cells: Mapping[tuple[str, str], Cell]  # by label and score

    def ranked(self, study: Study, score: str) -> list[str]:
        """The entries that have the score, best first. The true factors do not compete."""
        means = {
            label: study.sign(score) * self.cells[label, score].estimate.value
            for label, method in self.entries.items()
            if len(self.cells[label, score].values) and not study.is_oracle(method)
        }
        return sorted(means, key=lambda label: -means[label])

    def best(self, study: Study, score: str) -> list[str]:
        """Several if they tie, and none if there is no contest or all tie."""
        ranked = self.ranked(study, score)
        means = [self.cells[label, score].estimate.value for label in ranked]
        tied = ranked[: sum(math.isclose(mean, means[0], rel_tol=1e-9) for mean in means)]
        return tied if len(tied) < len(ranked) else []


@dataclass(frozen=True)
class Leaderboard:
    scores: Sequence[str]
    boards: Sequence[Board]

    @property
    def tasks(self) -> str:
        """What the boards stand for, such as "7 datasets"."""
        axes = dict.fromkeys(axis for board in self.boards for axis in board.split)
        names = ["the dataset"] * (len({board.dataset for board in self.boards}) > 1) + list(axes)
        return f"{len(self.boards)} " + (
            f"values of {labels.listing(names)}" if axes else "datasets"
        )

    def lead_holds(self, study: Study, board: Board, score: str) -> bool:
        """Whether the best entry beats each other one. It was picked by its mean, so the
        correction covers every pair of entries, for all boards and scores."""
        tests = len(self.scores) * sum(math.comb(len(each.entries), 2) for each in self.boards)
        first, *others = (board.cells[label, score] for label in board.ranked(study, score))
        return all(
            first.is_testable
            and other.is_testable
            and reference.compare(study, "", [first.runs, other.runs], score, tests).outcome
            == "better"
            for other in others
        )


_known: WeakKeyDictionary[Study, Leaderboard] = WeakKeyDictionary()


def leaderboard(study: Study) -> Leaderboard:
    if study not in _known:
        scored = {score: reference.scored_runs(study, score) for score in _scores(study)}
        boards = (_board(study, scored, *place) for place in (_places(study) if scored else ()))
        kept = [each for each in boards if any(len(cell.values) for cell in each.cells.values())]
        _known[study] = Leaderboard(list(scored), kept)
    return _known[study]


def _scores(study: Study) -> list[str]:
    """Those of `compare`, or else the leading ones of those that can rank methods."""
    if compare := study.results.compare:
        return compare.scores
    table = study.score_table("mean")
    defined = [name for name in table if table[name].notna().any()]
    wanted = [name for name in defined if name in study.metrics or study.is_own(name)]
    directed = [name for name in defined if study.higher_is_better(name) is not None]
    # Values that compare seeds with each other are not independent, and so give no interval.
    independent = [name for name in wanted or directed if name not in study.results.peer_metrics]
    return study.leading(independent, MAX_SCORES)


def _places(study: Study) -> Iterator[tuple[str, dict[str, str], list[str], pd.DataFrame]]:
    """Each board's dataset, values of the axes, pooled axes and runs."""
    limit = max(1, MAX_FACETS // len(study.datasets))
    for dataset in study.datasets:
        runs = study.runs[study.runs["dataset"] == dataset]
        sharers = {axis: _sharing(study, runs, axis) for axis in study.axes}
        shared = [axis for axis, marks in sharers.items() if marks.any()]
        split = axes_that_fit(runs, shared, limit)
        in_all = runs[np.all([np.ones(len(runs), bool), *(sharers[a] for a in split)], axis=0)]
        keys = (in_all if len(in_all) else runs)[["dataset", *split]].drop_duplicates().to_numpy()
        for _, *values in sorted(keys.tolist(), key=lambda key: [*map(labels.setting_order, key)]):
            place = dict(zip(split, values, strict=True))
            here = [(runs[axis] == value) | ~sharers[axis] for axis, value in place.items()]
            own = runs[np.all([np.ones(len(runs), bool), *here], axis=0)]
            pooled = [a for a in shared if own.loc[sharers[a][own.index], a].nunique() > 1]
            yield dataset, place, pooled, own


def _sharing(study: Study, runs: pd.DataFrame, axis: str) -> pd.Series:
    """Marks the runs of the methods that meet at each value of the axis.

    For any other method the axis is a setting of its own, whose best value is chosen.
    """
    if axis.startswith("dataset."):
        return pd.Series(runs[axis].nunique() > 1, runs.index)
    values = study.trained(runs).groupby("method")[axis].unique().map(set)
    most: set[str] = max(values, key=len, default=set())
    methods = [method for method, own in values.items() if own <= most]
    is_shared = len(most) > 1 and not axis.startswith("method.")
    return runs["method"].isin(methods if is_shared and len(methods) >= min(2, len(values)) else [])


def _board(
    study: Study,
    scored: Mapping[str, pd.DataFrame],
    dataset: str,
    place: Mapping[str, str],
    pooled: list[str],
    runs: pd.DataFrame,
) -> Board:
    entries = dict(_entries(study, runs, pooled))
    cells = {}
    for score, everything in scored.items():
        own = everything.loc[runs.index]
        worst = own["value"].min()
        for label, members in entries.items():
            cells[label, score] = _cell(study, own.loc[members.index], score, pooled, worst)
    settings = [f"{axis} = {value}" if value else f"no {axis}" for axis, value in place.items()]
    methods = {label: members["method"].iloc[0] for label, members in entries.items()}
    title = ", ".join([study.dataset_label(dataset), *settings])
    slug = slug_of(", ".join([dataset, *settings]))
    return Board(dataset, title, slug, list(place), pooled, methods, cells)


def _entries(
    study: Study, runs: pd.DataFrame, pooled: Sequence[str]
) -> Iterator[tuple[str, pd.DataFrame]]:
    """One for each method. A lone method has nothing to stand beside, so its settings do."""
    is_lone = study.trained(study.runs)["method"].nunique() == 1 and not study.results.compare
    for method in study.in_order(runs["method"]):
        own = runs[runs["method"] == method]
        axes = study.varying_axes(own, but=pooled) if is_lone else []
        settings = [each for _, each in own.groupby(axes, dropna=False)] if axes else []
        if 0 < len(settings) <= MAX_SETTINGS:
            label = study.method_label(method)
            texts = (study.describe(each.iloc[0], axes).removeprefix(label) for each in settings)
            names = (
                f"{label} ({text.replace(', method.', ', ')[2:] or 'default'})" for text in texts
            )
            named = dict(zip(names, settings, strict=True))
            yield from ((name, named[name]) for name in labels.in_setting_order(named))
        else:
            yield study.method_label(method), own


def _cell(study: Study, runs: pd.DataFrame, score: str, pooled: list[str], worst: float) -> Cell:
    is_testable = not (pooled and runs["value"].isna().any())
    if pooled:  # a row for each setting and seed
        keys = ["strength", *(axis for axis in study.axes if axis not in pooled), "seed"]
        means = runs.groupby(keys, dropna=False)["value"].transform("mean")
        runs = runs.assign(value=means, spoiled=runs["spoiled"] & means.isna())
        runs = runs.assign(**dict.fromkeys(pooled, "")).drop_duplicates(keys)
    filled = runs.assign(filled=runs["value"].mask(runs["spoiled"], worst))
    best, chosen, used = reference.best_setting(study, filled)
    if best.empty:  # no seed can choose
        best, chosen, used, is_testable = runs, ALL_SETTINGS, set(), False
    held_out = best[~best["seed"].isin(used)]
    values = study.sign(score) * held_out["value"].groupby(seeds_of(held_out)).mean().dropna()
    estimate = over_seeds(values, study.results.stopping).within(study.range(score))
    method = runs["method"].iloc[0]
    return Cell(method, runs, chosen, best.index, values.to_numpy(), estimate, is_testable)
