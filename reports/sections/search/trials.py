"""A search's trials as numbers: their values, the best among them, and values on fresh seeds."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from disbench.reports.statistics.intervals import Estimate, over_seeds
from disbench.reports.study import Study
from disbench.storage.workspace.searches import Objective, SearchSummary, Trial

_COMPARES_SEEDS = (
    "the score compares the seeds with each other, so their values are not independent"
)


@dataclass(frozen=True)
class Fresh:
    """A winner's score on the seeds that had no part in choosing it."""

    estimate: Estimate
    seeds: int  # that have the score
    planned: int


class Trials:
    def __init__(self, study: Study, search: SearchSummary) -> None:
        self.search, self.declarations, self._study = search, study.declarations, study
        self.rows = sorted(search.trials, key=lambda trial: trial.number)
        self.numbers = np.array([trial.number for trial in self.rows], dtype=np.int64)
        self.columns = [  # of the objectives, named as in runs.csv
            o.score + ("_sampled" if o.representation == "sampled" else "")
            for o in search.objectives
        ]
        # Times these, more is better.
        self.signs = np.array([1.0 if o.direction == "maximize" else -1 for o in search.objectives])
        # [trials, objectives]; NaN unless the trial is complete
        self.values = np.full((len(self.rows), len(search.objectives)), np.nan)
        self.fresh: dict[int, list[Fresh]] = {}  # a winner's row → its value for each objective
        for row, trial in enumerate(self.rows):
            if trial.state == "complete" and trial.values and np.isfinite(trial.values).all():
                self.values[row] = trial.values
            if trial.number in search.winners:
                self.fresh[row] = [
                    on_fresh_seeds(study, trial, each.score, each.representation)
                    for each in search.objectives
                ]

    def label(self, objective: Objective) -> str:
        sampled = ", sampled" if objective.representation == "sampled" else ""
        return self.declarations.score(objective.score).label + sampled

    def heading(self, objective: Objective) -> str:
        return f"{self.label(objective)} {self._study.marks(objective.score)}".strip()

    def in_state(self, state: str) -> NDArray[np.bool_]:
        return np.array([trial.state == state for trial in self.rows], dtype=bool)

    def best_so_far(self) -> np.ndarray:
        """[trials, objectives], each objective by itself."""
        return np.asarray(np.fmax.accumulate(self.values * self.signs) * self.signs)

    def front(self) -> list[int]:
        """The rows that no other matches in every objective and beats in one."""
        gains = self.values * self.signs
        return [
            row
            for row, own in enumerate(gains)
            if not (np.isnan(own).any() or ((gains >= own).all(1) & (gains > own).any(1)).any())
        ]

    def last_intermediate(self) -> pd.DataFrame:
        """`step` and `value` of each trial; NaN where it has reported none."""
        last = [max(trial.intermediate.items(), default=(np.nan, np.nan)) for trial in self.rows]
        frame = pd.DataFrame(last, columns=["step", "value"], dtype=float)
        return frame.where(np.isfinite(frame))


def on_fresh_seeds(study: Study, trial: Trial, score: str, representation: str) -> Fresh:
    """A seed's runs, one for each dataset, are averaged. It counts only if all have the score."""
    runs = study.runs.reindex(sorted(trial.fresh_run_ids))
    by_seed = study.score(score, representation).reindex(runs.index).groupby(runs["seed"])
    means = by_seed.mean()[by_seed.count() == by_seed.size()]
    estimate = over_seeds(means).within(study.range(score))
    if score == "udr" and len(means):
        estimate = Estimate(estimate.value, reason=_COMPARES_SEEDS)
    return Fresh(estimate, len(means), by_seed.ngroups)
