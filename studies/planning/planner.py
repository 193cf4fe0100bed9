"""A study file, resolved into the runs that it stands for."""

import logging
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from disbench.benchmark.datasets.base import Dataset
from disbench.benchmark.datasets.distribution import UNIFORM
from disbench.benchmark.errors import InputError
from disbench.benchmark.methods.base import Method
from disbench.benchmark.run import auxiliary_weights, model_weights
from disbench.benchmark.scoring.metric import Metric, resolve_metrics
from disbench.storage.workspace.declarations import Declarations
from disbench.storage.workspace.definition import (
    Caveat,
    Definition,
    Evaluate,
    EvaluationData,
    Member,
    MetricVariant,
)
from disbench.storage.workspace.files import digest
from disbench.storage.workspace.headings import under_headings
from disbench.storage.workspace.last_launch import LastLaunch
from disbench.studies.identity import metric_variant, run_id, stack_key
from disbench.studies.planning.claims import resolve_claims
from disbench.studies.planning.edits import digests_by_key
from disbench.studies.planning.encodings import Encoding, warn_of_wide_codes, with_own_labels
from disbench.studies.planning.evaluation import (
    check_steps,
    evaluated_metrics,
    evaluation_data,
    read_evaluation,
)
from disbench.studies.planning.grid import study_grids
from disbench.studies.planning.idle_settings import warn_of_idle, warn_of_unreached
from disbench.studies.planning.presentation import presentation
from disbench.studies.planning.resolver import Configuration, Resolver, Setting, without_excluded
from disbench.studies.planning.seeds import first_wave
from disbench.studies.planning.study_file import StudyFile
from disbench.studies.plugins.declarations import declarations_of
from disbench.studies.plugins.loading import PluginFile, activate, describe_use, origin
from disbench.studies.plugins.tracebacks import explaining_plugin_errors

# Each weight takes 16 bytes, with its gradient and Adam's two averages.
_MAX_STACK_WEIGHTS = {"cpu": 8_000_000, "cuda": 200_000_000}
_ENCODED_TOGETHER = {"cpu": 8, "cuda": 8}  # the seeds of an encoder that one job takes in turn
_LATER_SETTINGS = {
    "training.schedule": "constant",
    "training.warmup_steps": 0,
    "training.weight_decay": 0,
    "model.activation": "relu",
}
_log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Plan:
    name: str
    definition: Definition
    runs: list[Member]
    stacks: dict[str, Configuration]  # by stack key: one setting of those that share it
    encodings: dict[str, Encoding]  # likewise, for the runs that are not trained
    plugin_files: dict[str, PluginFile]  # by digest
    file: dict[str, str]  # a digest of each key of the study file

    def digest(self) -> str:
        return self.definition.digest(self.runs)

    @property
    def settings(self) -> list[Setting]:
        return [*self.stacks.values(), *self.encodings.values()]

    @property
    def datasets(self) -> list[Dataset]:
        return list(dict.fromkeys(setting.dataset for setting in self.settings))

    @property
    def weights(self) -> dict[str, Path]:
        """The hash of each encoder's weights → where they lie."""
        return {w.sha256: w.path for each in self.encodings.values() for w in each.weights.values()}

    def last_launch(self) -> LastLaunch:
        return LastLaunch(
            file=self.file, caveats=self.definition.caveats, report=self.definition.report
        )

    def warn_of_caveats(self) -> None:
        found = ((", ".join(c.scores), c.dataset, c.text) for c in self.definition.caveats)
        for parts in dict.fromkeys(found):
            _log.warning("%s on %s: %s", *parts)

    def missing_data(self, folder: Path) -> list[str]:
        """For each dataset that is not at hand, a sentence that says how to get it."""
        sentences = (dataset.describe_missing(folder) for dataset in self.datasets)
        return list(dict.fromkeys(filter(None, sentences)))

    def prepare_data(self, folder: Path) -> None:
        """Raises one InputError that names every dataset that is missing."""
        problems = []
        for dataset in self.datasets:
            try:
                dataset.prepare(folder)
            except InputError as error:
                problems.append(str(error))
        if problems:
            raise InputError("\n".join(dict.fromkeys(problems)))
        for data in {each.data for each in self.settings if each.data.distribution != UNIFORM}:
            data.open(folder)  # only the images tell whether a rule leaves some on each side
        for setting in self.stacks.values():
            setting.check_data(folder)
        for encoding in self.encodings.values():
            encoding.check_data(folder)


@explaining_plugin_errors()
def plan_study(study: StudyFile, data_folder: Path) -> Plan:
    if study.search is not None:
        raise InputError(
            f"{study.name} has a `search:` block. Start it with `disbench search`. "
            "To train it as a plain study, add --set search=null --set name=NEW."
        )
    activate([PluginFile.read(path) for path in study.plugins])
    seeds_of = _seeds_by_setting(study, data_folder)
    check_steps(study, (each for each, _ in seeds_of if isinstance(each, Configuration)))
    plan = plan_settings(study, seeds_of, data_folder)
    definition, runs = first_wave(study, plan.definition, plan.runs, resolve_metrics(study.metrics))
    plan = replace(plan, definition=definition, runs=runs)
    warn_of_wide_codes(plan.encodings.values())
    warn_of_idle(study, (setting for setting, _ in seeds_of))
    plan.warn_of_caveats()
    return plan


@explaining_plugin_errors()
def plan_settings(
    study: StudyFile,
    seeds_of: Sequence[tuple[Setting, list[int]]],
    data_folder: Path,
    searched: Iterable[str] = (),
) -> Plan:
    """The seeds of each pair are peers. `searched` keys are axes even before they have varied."""
    metrics, claims = resolve_metrics(study.metrics), resolve_claims(study.claims)
    evaluation = read_evaluation(study)
    along = evaluated_metrics(evaluation, study, metrics) if evaluation else []
    settings = [setting for setting, _ in seeds_of]
    axes = sorted({*_further_axes(settings), *(_axis_candidates(settings[0]).keys() & searched)})

    runs, by_stack = [], {}
    for setting, seeds in seeds_of:
        values = _axis_candidates(setting) if axes else {}
        shared = _columns(setting)
        shared["axes"] = {axis: values[axis] for axis in axes if axis in values}
        by_stack[shared["stack_key"]] = setting
        stored = {seed: setting.stored | {"seed": seed} for seed in seeds}
        ids = {seed: run_id(stored[seed]) for seed in seeds}
        shared["peer_group"] = digest(sorted(ids.values()))
        runs += [Member(run_id=ids[s], seed=s, settings=stored[s], **shared) for s in seeds]

    stacks = {key: each for key, each in by_stack.items() if isinstance(each, Configuration)}
    encodings = {key: each for key, each in by_stack.items() if isinstance(each, Encoding)}
    parts = [part for setting in by_stack.values() for part in setting.parts]
    datasets = {setting.dataset.name: setting.dataset for setting in by_stack.values()}
    citations = {name: dataset.credit(data_folder) for name, dataset in datasets.items()}
    citations |= {part.name: part.citation for part in (*parts, *metrics, *along)}
    kinds = dict.fromkeys(type(part) for part in (*datasets.values(), *parts, *metrics, *along))
    methods = [kind for kind in kinds if issubclass(kind, Method)]
    data = evaluation_data(study, settings)

    def variants(chosen: list[Metric], on: Sequence[EvaluationData]) -> list[MetricVariant]:
        return [metric_variant(metric, methods, each) for each in on for metric in chosen]

    evaluate = None
    if evaluation:
        steps = {"every": evaluation.every, "at": sorted(set(evaluation.at))}
        evaluate = Evaluate.model_validate(steps | {"metrics": variants(along, data)})
    declared = with_own_labels(declarations_of(kinds), encodings.values())
    definition = Definition(
        description=study.description.strip(),
        axes=axes,
        strength_names={s.run.method.name: s.run.method.strength for s in stacks.values()},
        citations={name: source for name, source in citations.items() if source},
        settings=_settings_in_use(settings),
        metrics=variants(metrics, data[:1]),
        on_other_data=variants(metrics, data[1:]),
        evaluate=evaluate,
        keep=sorted(set(study.keep)),
        caveats=_caveats([*metrics, *along], settings, data, data_folder),
        declarations=declared | _dataset_declarations(by_stack.values(), data_folder),
        claims=claims,
        plugins=[use for kind in kinds if (use := describe_use(kind))],
        stack_sizes={key: _stack_sizes(setting) for key, setting in by_stack.items()},
    )
    names = {name for run in runs for name in (run.dataset, run.method)}
    definition.report = presentation(study.report, names, definition.declarations)
    files = {file.digest: file for kind in kinds if (file := origin(kind))}
    return Plan(study.name, definition, runs, stacks, encodings, files, digests_by_key(study))


def _columns(setting: Setting) -> dict[str, Any]:
    """What a setting's runs have in the tables."""
    named = {"dataset": setting.dataset.name, "method": setting.name, "strength": setting.strength}
    if isinstance(setting, Encoding):
        return named | {"latent_dim": setting.latent_dim, "stack_key": run_id(setting.stored)}
    method, latent_dim = setting.run.method, setting.run.architecture.latent_dim
    return named | {
        "latent_dim": latent_dim,
        "prior": setting.run.prior.name,
        "grouping_coefficient": method.grouping_coefficient(latent_dim),
        "stack_key": stack_key(setting.stored, method.strength),
    }


def _seeds_by_setting(study: StudyFile, data_folder: Path) -> list[tuple[Setting, list[int]]]:
    """Equal settings, however they were spelled, count once."""
    grids = study_grids(study)
    resolver = Resolver(grids, data_folder)
    seeds = list(dict.fromkeys(study.all_seeds))
    if len(seeds) < len(study.all_seeds):
        _log.warning("`seeds` lists a seed twice. That seed is run once.")
    distinct: dict[str, Setting] = {}
    for grid in grids:
        for point in grid.points():
            setting = (
                resolver.resolve(grid, point)
                if grid.prior
                else resolver.resolve_encoder(grid, point, study.folder)
            )
            first = distinct.setdefault(run_id(setting.stored), setting)
            if first.dataset.name != setting.dataset.name:
                raise InputError(
                    f"the datasets {first.dataset.name} and {setting.dataset.name} have the same "
                    "content. Keep one of them."
                )
    if not (kept := without_excluded(distinct.values(), seeds, study.exclude)):
        raise InputError("exclude leaves no run. Narrow its rules.")
    for setting, _ in kept:
        setting.check()
    warn_of_unreached(grids)
    return kept


def _dataset_declarations(settings: Iterable[Setting], folder: Path) -> Declarations:
    distinct = {setting.data.stored["fingerprint"]: setting.data for setting in settings}
    return Declarations(datasets={key: data.declaration(folder) for key, data in distinct.items()})


def _caveats(
    metrics: list[Metric], settings: list[Setting], scored: list[EvaluationData], folder: Path
) -> list[Caveat]:
    distinct = list({metric.name: metric for metric in metrics}.values())
    sources = {setting.data.stored["fingerprint"]: setting.data for setting in settings}
    found = dict.fromkeys(
        (source.dataset.name, tuple(scores), text, data)
        for source in sources.values()
        for data in scored
        for scores, text in source.caveats(distinct, data, folder)
    )
    return [
        Caveat(dataset=name, scores=list(scores), text=text, data=data)
        for name, scores, text, data in found
    ]


def _stack_sizes(setting: Setting) -> dict[str, int]:
    if isinstance(setting, Encoding):
        return _ENCODED_TOGETHER
    parts = (setting.run.method, setting.run.architecture, setting.shape)
    weights = model_weights(*parts) + auxiliary_weights(*parts)
    return {
        device: max(1, min(size, _MAX_STACK_WEIGHTS[device] // weights))
        for device, size in setting.run.architecture.stack_sizes.items()
    }


def _axis_candidates(setting: Setting) -> dict[str, Any]:
    values = setting.dotted()
    if isinstance(setting, Configuration):
        del values[f"method.{setting.run.method.strength}"]
    return values


def _further_axes(settings: Iterable[Setting]) -> list[str]:
    """Keys that vary between the runs of a dataset. A part's own count within that part."""
    seen: dict[tuple[str, str, str], set[Any]] = defaultdict(set)
    for setting in settings:
        owners = {"method.": setting.name, "encoder.": setting.name}
        if isinstance(setting, Configuration):
            owners["prior."] = setting.run.prior.name
        for key, value in _axis_candidates(setting).items():
            owner = next((name for start, name in owners.items() if key.startswith(start)), "")
            seen[setting.dataset.name, owner, key].add(value)
    return sorted({key for (_, _, key), values in seen.items() if len(values) > 1})


def _settings_in_use(settings: Sequence[Setting]) -> dict[str, dict[str, list[Any]]]:
    """Each key's values, under the widest heading that is true of them."""
    used: dict[str, dict[tuple[str, str], dict[Any, None]]] = defaultdict(lambda: defaultdict(dict))
    for setting in settings:
        for key, value in setting.dotted().items():
            if value is not None:
                used[key][setting.dataset.name, setting.name][value] = None
    # Listed only where a study uses them, so that an older study keeps its digest.
    for key, neutral in _LATER_SETTINGS.items():
        if all(list(values) == [neutral] for values in used[key].values()):
            del used[key]
    encoded = {(each.dataset.name, each.name) for each in settings if isinstance(each, Encoding)}
    return under_headings(used, encoded)
