"""One number per seed: differences between runs that share it, and means over its settings."""

import math
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from disbench.reports import labels
from disbench.reports.content import Note, Source
from disbench.reports.statistics.intervals import (
    Estimate,
    Range,
    over_seeds,
    over_seeds_by,
    seeds_of,
    standard_error,
)
from disbench.reports.statistics.sequential import critical_values
from disbench.reports.statistics.verdicts import Finding, Verdict
from disbench.reports.study import Study

_UNRECORDED_SEED = -1  # imported runs without a seed count as one seed
MAX_PARTS = 24  # drawn in one section


@dataclass(frozen=True)
class Part:
    """The runs of one dataset that agree in every axis but those under comparison."""

    dataset: str
    settings: str  # what sets it apart from the dataset's other parts
    runs: pd.DataFrame

    @property
    def title(self) -> str:
        return ", ".join(filter(None, [self.dataset, self.settings]))

    def finding(
        self,
        scope: str,
        effect: str,
        estimate: Estimate,
        verdict: Verdict,
        scores: Sequence[str],
    ) -> Finding:
        gaps = lacking_text(self.runs[list(scores)].isna().any(axis=1))
        scope = "; ".join(filter(None, [self.settings, scope, gaps]))
        return Finding(
            self.dataset, scope, effect, estimate, verdict, tuple(scores), self.runs.index
        )


def source_of(study: Study, parts: Sequence[Part], scores: Sequence[str]) -> Source:
    methods = {method for part in parts for method in part.runs["method"].unique()}
    datasets = tuple(dict.fromkeys(part.dataset for part in parts))
    return Source(datasets, tuple(scores), tuple(study.declarations.ordered_methods(methods)))


def left_out(count: int, data: str) -> Iterator[Note]:
    if count > MAX_PARTS:
        yield Note(
            f"Only the first {MAX_PARTS} of {count:,} combinations of dataset and further "
            f"settings are drawn. All of them are in tables/{data}.csv."
        )


def scored_runs(study: Study, scores: Sequence[str]) -> pd.DataFrame:
    """Every planned run, with a column for each score."""
    runs = study.runs[["dataset", "method", "strength", "status"]]
    seeds = pd.to_numeric(study.runs["seed"]).fillna(_UNRECORDED_SEED).astype(int)
    return runs.assign(seed=seeds, **{name: study.score(name) for name in scores})


def numbers(study: Study, key: str, default: float = math.nan) -> pd.Series:
    return pd.to_numeric(study.setting(key, default), errors="coerce").astype(float)


def split(
    study: Study,
    runs: pd.DataFrame,
    compared: Sequence[str],
    namesakes: Mapping[str, pd.Series] | None = None,
) -> Iterator[Part]:
    """Parts by dataset and by every axis, "method" included, that is not in `compared`.

    `namesakes` marks, for a compared axis, the runs where it is another component's setting of
    the same name. Those runs are split by it all the same.
    """
    namesakes = namesakes or {}
    axes = [axis for axis in ["method", *study.axes] if axis not in compared or axis in namesakes]
    table = study.runs[axes].assign(
        **{axis: study.runs[axis].where(namesakes[axis], "") for axis in axes if axis in namesakes}
    )
    for dataset, own in runs.groupby("dataset"):
        values = table.loc[own.index]
        free = [axis for axis in axes if values[axis].nunique() > 1]
        groups = dict(iter(own.groupby([values[axis] for axis in free]))) if free else {(): own}
        for key in sorted(groups, key=lambda key: [labels.setting_order(value) for value in key]):
            named = labels.place_words(dict(zip(free, key, strict=True)), with_absent=False)
            yield Part(dataset, ", ".join(named), groups[key])


def differences(
    first: pd.DataFrame, second: pd.DataFrame, score: str, same: Sequence[str]
) -> pd.Series:
    """First minus second for each planned pair, indexed by seed and `same`; NaN if unscored."""
    keys = ["seed", *same]
    left, right = (_whole_means(runs, score, same) for runs in (first, second))
    pairs = left.merge(right, on=keys, suffixes=("", "_second")).set_index(keys)
    return pairs[score] - pairs[f"{score}_second"]


def _whole_means(runs: pd.DataFrame, score: str, same: Sequence[str]) -> pd.DataFrame:
    """NaN where a seed lacks one of the settings, or the gap would pass for a difference."""
    cells = runs.groupby(["seed", *same], dropna=False)[score].agg(["mean", "count", "size"])
    sizes = cells["size"]
    whole = sizes.groupby(level=list(same), dropna=False).transform("max") if same else sizes.max()
    return cells["mean"].where(cells["count"] == whole).rename(score).reset_index()


def end_to_end(runs: pd.DataFrame, score: str, along: str, same: Sequence[str]) -> pd.Series:
    """`differences` from the smallest to the largest planned value of `along`."""
    levels = runs.groupby(list(same), dropna=False)[along]
    least, most = levels.transform("min"), levels.transform("max")
    ends = [runs[(runs[along] == end) & (most > least)] for end in (most, least)]
    return differences(ends[0], ends[1], score, same)


def by_seed(pairs: pd.Series) -> pd.Series:
    """Each seed's mean. A seed that only some of the pairs plan is left out."""
    seeds = pairs.groupby(level="seed")
    return seeds.mean()[seeds.size() == seeds.size().max()]


def _settings(study: Study, runs: pd.DataFrame) -> pd.Series:
    """A number for each run, which the runs of one setting share."""
    keys = ["dataset", "method", "strength", *study.axes]
    return study.runs.loc[runs.index].groupby(keys, dropna=False, observed=True).ngroup()


def shared_seeds(study: Study, runs: pd.DataFrame) -> pd.DataFrame:
    """The runs of those seeds that all their settings plan."""
    settings = _settings(study, runs)
    return runs[settings.groupby(seeds_of(runs)).transform("nunique") == settings.nunique()]


def stopping_may_affect(study: Study, runs: pd.DataFrame) -> bool:
    """Whether results had a say in how many seeds the settings of these runs have."""
    stopping = study.results.stopping
    if stopping is None:
        return False
    settings = _settings(study, study.runs)
    own = study.runs[settings.isin(settings[runs.index])]
    # Even a setting that never got more seeds might have, had its contrast stayed open.
    stopped_at_once = any(
        c.state == "decided" and c.seeds <= stopping.min for c in stopping.contrasts
    )
    return stopped_at_once or bool((seeds_of(own) >= stopping.min).any())


def mean_difference(
    study: Study | None, values: ArrayLike, tests: int = 1, set_aside: int = 0
) -> Estimate:
    """The mean of one difference per seed. Its interval holds for the way that seeds were added.

    It takes Bonferroni's correction for a family of `tests`. `set_aside` counts the seeds of
    the first wave that made a choice, and so are not among the values. Without a study, the seeds
    count as fixed.
    """
    plain = over_seeds(values)
    if plain.reason:
        return plain
    values = _finite(values)
    stopping = study.results.stopping if study else None
    widths = critical_values(values, stopping, tests, set_aside)
    below, above = standard_error(values) * widths
    return Estimate(plain.value, plain.value - float(below), plain.value + float(above))


def critical_value(study: Study, values: ArrayLike) -> float:
    """What takes the place of Student's quantile in another interval for these differences."""
    return float(critical_values(_finite(values), study.results.stopping).max())


def _finite(values: ArrayLike) -> np.ndarray:
    values = np.asarray(values, dtype=float)
    return np.asarray(values[np.isfinite(values)])


def smallest(samples: Sequence[ArrayLike], study: Study | None) -> Estimate:
    """The least of several means over seeds, for a claim that all exceed a threshold.

    The claim needs every lower limit to pass, so these take no correction. One upper limit can
    refute it, so those take Bonferroni's.
    """
    estimates = [mean_difference(study, sample) for sample in samples]
    value = float(np.min([estimate.value for estimate in estimates]))
    if reasons := [estimate.reason for estimate in estimates if estimate.reason]:
        return Estimate(value, reason=reasons[0])
    high = min(mean_difference(study, sample, len(samples)).high for sample in samples)
    return Estimate(value, min(estimate.low for estimate in estimates), high)


def summarise(
    runs: pd.DataFrame, score: str, by: Sequence[str], bounds: Range = (None, None)
) -> pd.DataFrame:
    """The columns `by`, then the score's mean and interval over seeds, and the count of seeds."""
    table = over_seeds_by(runs[score], [runs[name] for name in by], runs["seed"], bounds=bounds)
    return table[["mean", "low", "high", "seeds", "least", "most"]].reset_index()


def stacked(parts: Sequence[Part], frames: Sequence[pd.DataFrame]) -> pd.DataFrame:
    """A frame per part, as one table that starts with `dataset` and `settings`."""
    keys = [(part.dataset, part.settings) for part in parts]
    names = ["dataset", "settings"]
    return pd.concat(frames, keys=keys, names=names).reset_index(names).reset_index(drop=True)


def by_seed_and_setting(
    study: Study, runs: pd.DataFrame, values: pd.Series, but: Collection[str] = ()
) -> pd.DataFrame:
    """[seeds, settings] of one method's runs. Frames from subsets of them align with each other."""
    axes = [name for name in ("strength", *study.axes) if name not in but]
    settings = pd.Series("", runs.index)
    for axis in axes:
        settings += "\n" + runs[axis].map(labels.setting_text).astype(str)
    return values[runs.index].groupby([seeds_of(runs), settings]).mean().unstack()


def complete(table: pd.DataFrame) -> pd.DataFrame:
    """The settings that have a value, and the seeds that have all of those.

    A seed that lacked the strongest setting would otherwise pass that off as an effect.
    """
    table = table.dropna(axis="columns", how="all")
    return table.dropna() if len(table.columns) else table.iloc[:0]


def seed_means(study: Study, runs: pd.DataFrame, values: pd.Series) -> pd.Series:
    """Each complete seed's mean over the settings of one method's runs."""
    return complete(by_seed_and_setting(study, runs, values)).mean(axis="columns")


def pooled_text(study: Study, runs: pd.DataFrame, but: Collection[str] = ()) -> str:
    axes = study.varying_axes(runs, but)
    return f"pooled over {', '.join(axes)}" if axes else ""


def lacking_text(lacks: pd.Series) -> str:
    return f"{lacks.sum():,} of {len(lacks):,} runs lack a score" if lacks.any() else ""
