"""A study's scores along training, with each course of training counted once."""

import json
from dataclasses import replace

import numpy as np
import pandas as pd

from disbench.reports.statistics.intervals import Range, over_seeds_by, seeds_of
from disbench.reports.study import Study
from disbench.storage.workspace.stopping import Stopping

STEPS = "training.steps"
_KEY = ["run_id", "representation", "metric"]


class Histories(Study):
    """A study whose runs include the shorter ones that are their beginnings.

    Its facets hold each run's latest scores, so an unfinished run has its place in them.
    """

    def __init__(self, study: Study) -> None:
        results = study.results
        lengths = pd.to_numeric(study.setting(STEPS))
        longest = _longest(study, lengths)
        rows = results.evaluations
        owners = study.runs.index.get_indexer(rows["run_id"])
        rows, owners = rows[owners >= 0], owners[owners >= 0]
        # Where two runs have a score at one step, that of the longer one is kept.
        rows = rows.assign(run_id=longest.array[owners], length=lengths.to_numpy()[owners])
        rows = rows.sort_values(["step", "length"], kind="stable")
        rows = rows.drop_duplicates([*_KEY, "step"], keep="last")
        self._rows = rows.assign(value=rows["value"].where(np.isfinite(rows["value"])))
        self._by_score = self._rows.groupby(["metric", "representation"]).indices

        runs = results.runs[results.runs["run_id"].isin(set(longest))]
        latest = self._rows.drop_duplicates(_KEY, keep="last")
        super().__init__(replace(results, runs=runs, scores=latest))
        self.lengths = lengths.loc[self.runs.index]
        self.merged = len(self.runs) < len(study.runs)

    def stored_values(self) -> pd.DataFrame:
        return self._rows

    def names(self) -> list[str]:
        return self.declarations.ordered_scores(name for name, _ in self._by_score)

    def representation(self, score: str) -> str:
        return "mean" if (score, "mean") in self._by_score else "sampled"

    def by_step(self, score: str) -> pd.DataFrame:
        """[run, step], with NaN where a run has no defined value."""
        rows = self._rows.iloc[self._by_score[score, self.representation(score)]]
        return rows.pivot(index="run_id", columns="step", values="value").reindex(self.runs.index)


def mean_curves(
    runs: pd.DataFrame,
    values: pd.DataFrame,
    stopping: Stopping | None = None,
    bounds: Range = (None, None),
) -> pd.DataFrame:
    """A row per method, strength and step of `values`, which is [run, step] for the `runs`.

    `runs` counts the runs in the mean, and `planned` those of the setting. `stretch` changes
    whenever the runs in the mean change: only within a stretch may the means be joined.
    """
    rows, columns = np.nonzero(values.notna().to_numpy())
    runs = runs.assign(seed=seeds_of(runs))
    setting = runs.groupby(["method", "strength"], dropna=False).ngroup().to_numpy()
    points = pd.DataFrame(
        {
            "setting": setting[rows],
            "step": values.columns.to_numpy()[columns],
            "seed": runs["seed"].to_numpy()[rows],
            "value": values.to_numpy()[rows, columns],
            # The sum of these tells one set of runs from another.
            "tag": np.random.default_rng(0).integers(2**40, size=len(runs))[rows],
        }
    )
    keys = [points["setting"], points["step"]]
    tags = points["tag"].groupby(keys)
    curves = over_seeds_by(points["value"], keys, points["seed"], stopping, bounds)
    curves = curves.assign(runs=tags.size(), tag=tags.sum()).reset_index()
    example = np.unique(setting, return_index=True)[1][curves["setting"]]
    return curves.assign(
        method=runs["method"].to_numpy()[example],
        strength=runs["strength"].to_numpy()[example],
        planned=np.bincount(setting)[curves["setting"]],
        stretch=curves["tag"].ne(curves["tag"].shift(fill_value=-1)).cumsum(),
    ).drop(columns=["setting", "tag"])


def _longest(study: Study, lengths: pd.Series) -> pd.Series:
    """For each run, the id of the longest run that it is the beginning of, which may be itself."""
    runs = study.runs.assign(run_id=study.runs.index, length=lengths)
    if STEPS not in study.axes:
        return runs["run_id"]
    # Under a schedule, the learning rate depends on the length from the first step on.
    scheduled = study.setting("training.schedule", "constant") != "constant"
    runs = runs.assign(own=lengths.where(scheduled), rest=_other_settings(study))
    axes = [axis for axis in study.axes if axis != STEPS]
    same = ["dataset", "method", "strength", "seed", "own", "rest", *axes]
    groups = runs.sort_values("length", kind="stable").groupby(same, dropna=False)
    return groups["run_id"].transform("last").loc[runs.index]


def _other_settings(study: Study) -> pd.Series | str:
    """Each run's stored settings as text, without its length, strength and seed."""
    texts = {}
    for stack, settings in study.results.stack_settings.items():
        method, training = settings.get("method", {}), settings.get("training", {})
        blanks = {
            "seed": None,
            "method": method | {study.strength_name(method.get("name", "")): None},
            "training": training | {"steps": None},
        }
        texts[stack] = json.dumps(settings | blanks, sort_keys=True)
    return study.results.runs.set_index("run_id")["stack_key"].map(texts) if texts else ""
