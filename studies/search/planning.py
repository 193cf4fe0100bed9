"""A search file, checked and resolved: the settings it may try, and the study of its trials."""

import dataclasses
import itertools
import math
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from disbench.benchmark.errors import InputError
from disbench.benchmark.scoring.metric import find_metric
from disbench.benchmark.spelling import as_text, plain
from disbench.storage.workspace.files import digest
from disbench.storage.workspace.searches import Objective, Range, SearchSummary, Trial
from disbench.studies.identity import run_id
from disbench.studies.planning.edits import digests_by_key
from disbench.studies.planning.evaluation import check_steps
from disbench.studies.planning.grid import study_grids
from disbench.studies.planning.idle_settings import warn_of_idle, warn_of_unreached
from disbench.studies.planning.planner import Plan, plan_settings
from disbench.studies.planning.resolver import Configuration, Resolver
from disbench.studies.planning.study_file import SeedRule, StudyFile
from disbench.studies.plugins.loading import PluginFile, activate
from disbench.studies.search.sampling import random_points
from disbench.studies.search.search_file import (
    MAX_SEEDS,
    SearchFile,
    refuse_unobtainable,
    resolve_objectives,
)

_MAX_RUNS = 2500
_POINTS_PROBED = 200
_POINTS_WANTED = 30  # a setting that is idle in so many, and at the ends, gets a warning
Point = Mapping[str, Any]  # a value for each searched key


class Space:
    """The study file's settings, with the searched keys replaced. It refuses invalid ends."""

    def __init__(self, study: StudyFile, ranges: dict[str, Range], data_folder: Path) -> None:
        self.ranges = ranges
        _refuse_several(study)
        (grid,) = study_grids(study)
        fixed = [(keys, rows) for keys, rows in grid.dimensions if keys[0] not in ranges]
        for (key,), rows in fixed:
            if len(rows) > 1:
                raise InputError(
                    f"{key} has {len(rows)} values, but a trial has one setting. Give it one "
                    "value, or move it to search.space."
                )
        self._fixed = {key: rows[0][0] for (key,), rows in fixed}
        searched = [([key], [(end,) for end in _ends(each)]) for key, each in ranges.items()]
        places = grid.places | {k: [*grid.places.get(k, ()), f"search.space.{k}"] for k in ranges}
        self._grid = dataclasses.replace(grid, dimensions=fixed + searched, places=places)
        self._resolver = Resolver([self._grid], data_folder)
        self.at_ends = [self._with(key, end) for key in ranges for end in _ends(ranges[key])]
        for key, each in ranges.items():
            if each.kind == "float":
                self._refuse_whole_numbers(key, each)
            each.choices = [self._as_meant(key, choice) for choice in each.choices]
        self._fixed = {key: self._as_meant(key, value) for key, value in self._fixed.items()}
        warn_of_unreached([self._grid])

    def _as_meant(self, key: str, value: Any) -> Any:
        """A trial's values are stored and printed, so they must be plain text or numbers."""
        is_text = isinstance(self._with(key, value).dotted().get(key), str)
        return as_text(value) if is_text else plain(value)

    def values(self, point: Point) -> dict[str, Any]:
        """All that the study file and the point say, by dotted key."""
        return self._fixed | dict(point)

    def setting(self, point: Point) -> Configuration:
        """Raises an InputError if the values do not go together."""
        setting = self._resolver.resolve(self._grid, self.values(point))
        setting.check()
        return setting

    def _with(self, key: str, value: Any) -> Configuration:
        """The other keys are tried at both ends, since one setting may limit another."""
        errors = []
        for side in (0, -1):
            point = {other: _ends(each)[side] for other, each in self.ranges.items()}
            try:
                return self._resolver.resolve(self._grid, self.values(point | {key: value}))
            except InputError as error:
                errors.append(error)
        raise InputError(f"with the values of search.space, {errors[0]}")

    def _refuse_whole_numbers(self, key: str, interval: Range) -> None:
        low, high = _ends(interval)
        try:
            self._with(key, low + min(high - low, 1) / math.pi)
        except InputError:
            raise InputError(
                f"search.space.{key} is a range, but the setting takes only some of its values. "
                "Add `integer: true`, or list its choices."
            ) from None


def _ends(each: Range) -> list[Any]:
    if each.low is None or each.high is None:
        return each.choices
    return [int(each.low), int(each.high)] if each.kind == "integer" else [each.low, each.high]


def _refuse_several(study: StudyFile) -> None:
    for kind in ("datasets", "methods", "priors"):
        if len(entries := getattr(study, kind)) > 1:
            raise InputError(
                f"`{kind}` has {len(entries)} entries, but a search tunes one method with one "
                "prior on one dataset. Start a search for each, under its own name: "
                f"--set name=NEW --set '{kind}=[...]'"
            )
    if study.compare is not None or isinstance(study.seeds, SeedRule):
        raise InputError(
            "a search tunes one method on a fixed number of seeds. Put `compare` and "
            "`seeds: {until: decided}` in a study of their own."
        )
    if study.encoders:
        raise InputError("a search tunes one method. Put the encoders in a study of their own.")
    if study.tie or study.exclude:
        raise InputError("a search has no axes to `tie` or `exclude`. Narrow search.space instead.")


@dataclass(frozen=True)
class Search:
    study: StudyFile  # its metrics include the objectives'
    file: SearchFile
    space: Space
    examples: list[Configuration]  # for each architecture, one that can be trained
    objectives: list[Objective]
    seeds: list[int]
    fresh_seeds: list[int]
    stops: list[int]  # the steps at which trials are judged
    data_folder: Path
    as_written: dict[str, str]  # the digests of the study file, without the objectives' metrics

    def start(self) -> SearchSummary:
        ends = sorted({run_id(setting.stored) for setting in self.space.at_ends})
        return SearchSummary(
            objectives=self.objectives,
            space=self.space.ranges,
            budget=self.file.trials,
            sampler=self.file.sampler,
            trials=[],
            basis=digest([sorted(self.seeds), ends]),
        )

    def resume(self, stored: SearchSummary) -> SearchSummary:
        """The stored trials, under today's budget."""
        new = self.start()
        parts = {
            "space": "space",
            "objectives": "objective, or the settings of its metric",
            "basis": "seeds, its fixed settings or a component's version",
        }
        for field, words in parts.items():
            if getattr(stored, field) != getattr(new, field):
                raise InputError(
                    f"the search {self.study.name} has changed its {words}. New trials could "
                    "not be compared with the stored ones. Undo the change, or start another "
                    "search with --set name=NEW. That search reuses the runs that are the same."
                )
        today = {"budget": new.budget, "sampler": new.sampler, "gave_up": ""}
        return stored.model_copy(update=today, deep=True)

    def prepare_data(self) -> None:
        """Also refuses an objective that this data or this model cannot give."""
        example = self.examples[0]
        example.dataset.prepare(self.data_folder)
        data = example.data.open(self.data_folder)
        for objective in self.objectives:
            refuse_unobtainable(objective, example.run, data)

    def run_ids(self, setting: Configuration, seeds: list[int]) -> list[str]:
        return [run_id(setting.stored | {"seed": seed}) for seed in seeds]

    def outline(self) -> Plan:
        """A plan with every component that a trial may use."""
        return plan_settings(
            self.study, [(each, self.seeds) for each in self.examples], self.data_folder
        )

    def plan(self, summary: SearchSummary) -> Plan:
        """Trials with equal settings share their runs, which go as far as any of them wants."""
        seeds_of: dict[str, tuple[Configuration, list[int]]] = {}
        wanted: dict[str, list[Trial]] = {}
        for trial in (trial for trial in summary.trials if trial.run_ids):
            setting = self.space.setting(trial.settings)
            seeds_of[min(trial.run_ids)] = (setting, self.seeds)
            if trial.fresh_run_ids and self.fresh_seeds:
                seeds_of[min(trial.fresh_run_ids)] = (setting, self.fresh_seeds)
            for each in trial.run_ids:
                wanted.setdefault(each, [])
                wanted[each] += [trial] if trial.state in ("running", "complete") else []
        plan = plan_settings(self.study, list(seeds_of.values()), self.data_folder, summary.space)
        for member in (member for member in plan.runs if member.run_id in wanted):
            stops = [trial.stop_at for trial in wanted[member.run_id]]
            member.pruned = not stops
            member.stop_at = max(filter(None, stops)) if stops and all(stops) else None
        definition = plan.definition.model_copy(update={"search": summary})
        return dataclasses.replace(plan, definition=definition, file=self.as_written)


def plan_search(study: StudyFile, data_folder: Path) -> Search:
    """Refuses every mistake that can be found without training."""
    if study.search is None:
        raise InputError(
            f"{study.name} has no `search:` block. Add one with a `space` and an `objective`, "
            "or train it with `disbench run`."
        )
    file = SearchFile.parse(study.search, "search")
    ranges = file.ranges()
    activate([PluginFile.read(path) for path in study.plugins])
    objectives, metrics = resolve_objectives(file, study)
    study, written = study.model_copy(update={"metrics": metrics}), digests_by_key(study)
    seeds = list(dict.fromkeys(study.all_seeds))
    if len(seeds) > MAX_SEEDS or len(seeds) * file.trials > _MAX_RUNS:
        raise InputError(
            f"the search has {file.trials:,} trials of {len(seeds):,} seeds, but the limits are "
            f"{MAX_SEEDS} seeds and {_MAX_RUNS:,} runs. Lower seeds or search.trials."
        )
    unused = (seed for seed in itertools.count() if seed not in seeds)
    fresh = list(
        itertools.islice(unused, len(seeds) if file.fresh_seeds is None else file.fresh_seeds)
    )
    space = Space(study, ranges, data_folder)
    workable = _workable_settings(space)
    examples = _first_of_each_architecture(workable)
    check_steps(study, space.at_ends)
    for objective in objectives:
        if find_metric(objective.score).needs_peers and 1 in (len(seeds), len(fresh)):
            raise InputError(
                f"search.objective: {objective.score} compares the seeds of a trial with each "
                "other. Set `seeds` and search.fresh_seeds to 2 or more."
            )
    stops = _stops(file, objectives, examples[0].run.training.steps)
    search = Search(
        study, file, space, examples, objectives, seeds, fresh, stops, data_folder, written
    )
    warn_of_idle(study, [*space.at_ends, *workable])
    search.outline().warn_of_caveats()
    return search


def _workable_settings(space: Space) -> list[Configuration]:
    """Those of some random points that can be trained. Every architecture is among them."""
    lacking = {setting.run.architecture.name for setting in space.at_ends}
    found: list[Configuration] = []
    refusal: object = "it was never drawn"
    for point in random_points(space.ranges, 0, _POINTS_PROBED):
        try:
            found.append(space.setting(point))
            lacking.discard(found[-1].run.architecture.name)
        except InputError as error:
            refusal = error
        if not lacking and len(found) >= _POINTS_WANTED:
            break
    if lacking:
        raise InputError(
            f"none of {_POINTS_PROBED} random points of search.space can be trained with the "
            f"architecture {' or '.join(sorted(lacking))}. The last reason was: {refusal}"
        )
    return found


def _first_of_each_architecture(settings: list[Configuration]) -> list[Configuration]:
    first: dict[str, Configuration] = {}
    for setting in settings:
        first.setdefault(setting.run.architecture.name, setting)
    return list(first.values())


def _stops(file: SearchFile, objectives: list[Objective], steps: int) -> list[int]:
    shares, score = file.pruning_shares(), objectives[0].score
    obstacles = {
        "it has several objectives": len(objectives) > 1,
        f"{score} compares finished runs": find_metric(score).needs_peers,
        "its trials differ in training.steps": "training.steps" in file.ranges(),
    }
    for obstacle in (words for words, applies in obstacles.items() if applies):
        if shares and file.prune is not None:
            raise InputError(f"this search cannot prune, since {obstacle}. Remove search.prune.")
        return []
    return sorted({round(share * steps) for share in shares} - {0, steps})
