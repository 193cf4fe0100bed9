"""The tests of `compare`: a reference against each other method, on the seeds that they share."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import product
from typing import Literal
from weakref import WeakKeyDictionary

import numpy as np
import pandas as pd

from disbench.reports import labels
from disbench.reports.statistics.contrasts import mean_difference
from disbench.reports.statistics.intervals import Estimate
from disbench.reports.study import Study

Outcome = Literal["better", "worse", "undecided", "not tested"]
NO_CHOICE = "no seed that chooses the settings has the score"
NO_TEST = "no seed is left to test the chosen settings"


@dataclass(frozen=True)
class Comparison:
    dataset: str
    place: str  # the values of the axes that both methods share
    methods: tuple[str, str]  # the reference comes first
    score: str
    chosen: tuple[str, str]  # each method's best setting, if it has several
    runs: pd.Index  # of those two settings
    estimate: Estimate  # the reference minus the other
    outcome: Outcome  # for the reference
    seeds: int = 0  # that were tested
    spoiled: int = 0  # tested runs that diverged, or whose score is undefined

    @property
    def title(self) -> str:
        return ", ".join(filter(None, [self.dataset, self.place]))


_known: WeakKeyDictionary[Study, list[Comparison]] = WeakKeyDictionary()


def comparisons(study: Study) -> list[Comparison]:
    """The planned runs fix how many there are, and so the correction that each takes."""
    asked = study.results.compare
    if asked is None:
        return []
    study = study.with_encoders
    if study not in _known:
        _known[study] = _comparisons(study, asked.scores)
    return _known[study]


def _comparisons(study: Study, scores: list[str]) -> list[Comparison]:
    pairs = list(_pairs(study))
    tests = len(pairs) * len(scores)
    scored = {score: scored_runs(study, score) for score in scores}
    return [
        compare(study, place, [runs.loc[side] for side in sides], score, tests)
        for place, sides in pairs
        for score, runs in scored.items()
    ]


def _pairs(study: Study) -> Iterator[tuple[str, list[pd.Index]]]:
    """The runs of the reference and of another method, at each value of the axes they share."""
    is_ours = study.runs["method"].isin(list(filter(study.is_reference, study.methods)))
    for runs in (study.runs[study.runs["dataset"] == name] for name in study.datasets):
        ours, others = (
            [own[own["method"] == name] for name in study.in_order(own["method"])]
            for own in (runs[is_ours[runs.index]], runs[~is_ours[runs.index]])
        )
        for both in product(ours, others):
            shared = [axis for axis in study.axes if _is_shared(axis, *both)]
            first, second = (_by_values(side, shared) for side in both)
            common = first.keys() & second.keys()
            for key in sorted(common, key=lambda key: list(map(labels.setting_order, key))):
                named = labels.place_words(dict(zip(shared, key, strict=True)), with_absent=False)
                yield ", ".join(named), [first[key], second[key]]


def _is_shared(axis: str, first: pd.DataFrame, second: pd.DataFrame) -> bool:
    """Otherwise each method has its own values of the axis, and gets the best of them."""
    fewer, more = sorted((set(runs[axis]) for runs in (first, second)), key=len)
    is_own = axis.startswith("method.")
    return not is_own and len(more) > 1 and (axis.startswith("dataset.") or fewer <= more)


def _by_values(runs: pd.DataFrame, axes: list[str]) -> dict[tuple[str, ...], pd.Index]:
    return {key: own.index for key, own in runs.groupby(axes)} if axes else {(): runs.index}


def scored_runs(study: Study, score: str) -> pd.DataFrame:
    """Every run with its `value`, signed so that more is better, and whether it is `spoiled`."""
    scores = study.scores
    is_undefined = (scores["metric"] == score) & scores["value"].isna()
    undefined = scores.loc[is_undefined & (scores["representation"] == "mean"), "run_id"]
    values = study.sign(score) * study.score(score)
    spoiled = (study.runs["status"] == "diverged") | study.runs.index.isin(list(undefined))
    return study.runs.assign(value=values, spoiled=spoiled & values.isna())


def compare(
    study: Study, place: str, sides: list[pd.DataFrame], score: str, tests: int
) -> Comparison:
    worst = pd.concat(sides)["value"].min()
    sides = [runs.assign(filled=runs["value"].mask(runs["spoiled"], worst)) for runs in sides]
    (first, first_name, first_used), (second, second_name, second_used) = (
        best_setting(study, runs) for runs in sides
    )
    found = Comparison(
        dataset=sides[0]["dataset"].iloc[0],
        place=place,
        methods=(sides[0]["method"].iloc[0], sides[1]["method"].iloc[0]),
        score=score,
        chosen=(first_name, second_name),
        runs=(first if len(first) else sides[0]).index.append(
            (second if len(second) else sides[1]).index
        ),
        estimate=Estimate(reason=NO_CHOICE),
        outcome="not tested",
    )
    if first.empty or second.empty:
        return found
    used = first_used | second_used
    pairs = _paired(study, first, second, used)
    if pairs.empty:
        return replace(found, estimate=Estimate(reason=NO_TEST), outcome="undecided")
    gains, filled = (pairs[name] - pairs[f"{name}_other"] for name in ("value", "filled"))
    lead = mean_difference(study, gains, tests, len(used))
    # Leaving out spoiled runs would favour the method that has them. So the interval must also
    # hold when each of them counts as the worst run.
    if not lead.reason:
        harsh = mean_difference(study, filled, tests, len(used))
        lead = replace(lead, low=np.fmin(lead.low, harsh.low), high=np.fmax(lead.high, harsh.high))
    least, most = study.range(score)
    if least is not None and most is not None:
        lead = lead.within((least - most, most - least))
    return replace(
        found,
        estimate=lead if study.sign(score) > 0 else -lead,
        outcome=_outcome(lead),
        seeds=int(gains.count()),
        spoiled=int(pairs["spoiled"].sum() + pairs["spoiled_other"].sum()),
    )


def _outcome(lead: Estimate) -> Outcome:
    if np.isnan(lead.value):
        return "not tested"
    return "better" if lead.low > 0 else "worse" if lead.high < 0 else "undecided"


def best_setting(
    study: Study, runs: pd.DataFrame, by_waves: bool = True
) -> tuple[pd.DataFrame, str, set[int]]:
    """Its runs, its name, and the seeds that chose it, which must not be tested.

    Under a stopping rule the first wave chooses, so that the other settings need no more seeds.
    """
    axes = study.varying_axes(runs)
    if not axes:
        return runs, "", set()
    seeds, stopping = sorted(set(runs["seed"])), study.results.stopping
    used = set(range(stopping.min) if stopping and by_waves else seeds[1::2])
    chooses = runs[runs["seed"].isin(used)]
    setting = runs.groupby(axes, dropna=False).ngroup()
    means = chooses["filled"].groupby(setting[chooses.index]).mean().dropna()
    if means.empty:
        return runs[:0], "", used
    best = runs[setting == means.idxmax()]
    label = study.method_label(best["method"].iloc[0])
    return best, study.describe(best.iloc[0], axes).removeprefix(label).removeprefix(", "), used


def _paired(
    study: Study, first: pd.DataFrame, second: pd.DataFrame, used: set[int]
) -> pd.DataFrame:
    """A row per tested seed. The one run of an encoder that ignores the seed meets every seed."""
    seeded = [study.declarations.method(runs["method"].iloc[0]).seeded for runs in (first, second)]
    left, right = (
        (runs[~runs["seed"].isin(used)] if has_seeds else runs)[
            ["seed", "value", "filled", "spoiled"]
        ]
        for runs, has_seeds in zip((first, second), seeded, strict=True)
    )
    if all(seeded):
        return left.merge(right, on="seed", suffixes=("", "_other"))
    return left.merge(right, how="cross", suffixes=("", "_other"))
