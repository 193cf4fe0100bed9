"""The key `seeds: {until: decided}`, and the runs of a wave. This needs no torch."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

from disbench.benchmark.errors import InputError
from disbench.storage.workspace.definition import Definition, Member
from disbench.storage.workspace.files import digest
from disbench.storage.workspace.results import run_id_of
from disbench.storage.workspace.stopping import Stopping
from disbench.studies.planning.presentation import comparison
from disbench.studies.planning.study_file import SeedRule, StudyFile

if TYPE_CHECKING:
    from disbench.benchmark.scoring.metric import Metric


@dataclass
class Setting:
    """Runs that differ only in their seed."""

    example: Member
    seeds: set[int]

    def runs(self) -> list[Member]:
        stored = {seed: self.example.settings | {"seed": seed} for seed in sorted(self.seeds)}
        ids = {seed: run_id_of(each) for seed, each in stored.items()}
        peers = {"peer_group": digest(sorted(ids.values()))}
        return [
            self.example.model_copy(
                update={"run_id": ids[seed], "seed": seed, "settings": stored[seed], **peers}
            )
            for seed in stored
        ]


def setting_key(run: Member) -> str:
    """The id that the run would have with seed 0."""
    return run_id_of(run.settings | {"seed": 0})


def settings_of(runs: Iterable[Member]) -> dict[str, Setting]:
    settings: dict[str, Setting] = {}
    for run in runs:
        settings.setdefault(setting_key(run), Setting(run, set())).seeds.add(run.seed)
    return settings


def runs_of(settings: Mapping[str, Setting]) -> list[Member]:
    return [run for setting in settings.values() for run in setting.runs()]


def allowed_seeds(stopping: Stopping, setting: str, count: int) -> set[int]:
    """The first `count` seeds, less those that the study excludes for this setting."""
    return set(range(count)).difference(stopping.excluded.get(setting, ()))


def first_wave(
    study: StudyFile, definition: Definition, runs: list[Member], metrics: Sequence["Metric"]
) -> tuple[Definition, list[Member]]:
    """Adds `compare` and the stopping rule to a plan that has every seed that may be needed."""
    compare = None
    if study.compare is not None:
        scores = {name: metric.needs_peers for metric in metrics for name in metric.scores}
        methods = {run.method for run in runs}
        compare = comparison(study.compare, methods, scores, definition.declarations)
    definition = definition.model_copy(update={"compare": compare})
    if not isinstance(rule := study.seeds, SeedRule):
        return definition, runs
    if not (compare or definition.claims):
        raise InputError(
            "seeds: the study has nothing to decide. Name `claims`, or add a comparison such as "
            "`compare: {reference: beta_vae, metrics: [mig]}`."
        )
    settings, stopping = (
        settings_of(runs),
        Stopping(min=rule.min, max=rule.max, most_runs=len(runs)),
    )
    for key, setting in settings.items():
        if excluded := set(range(rule.max)) - setting.seeds:
            stopping.excluded[key] = sorted(excluded)
        setting.seeds = allowed_seeds(stopping, key, rule.min)
        if not setting.seeds:
            raise InputError(
                f"exclude leaves a setting of {setting.example.method} none of the first "
                f"{rule.min} seeds. Exclude the whole setting, or raise seeds.min."
            )
    runs = runs_of(settings)
    definition.stopping = stopping
    stopping.basis, stopping.waves = definition.digest(runs), [len(runs)]
    return definition, runs
