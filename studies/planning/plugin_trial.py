"""Tries each plug-in and pretrained model at a study's own settings, before anything is queued."""

import dataclasses
import logging
import math
from collections import Counter, defaultdict
from collections.abc import Callable, Hashable, Iterator
from functools import partial
from pathlib import Path
from typing import NamedTuple

import torch

from disbench.benchmark.components import Component
from disbench.benchmark.datasets.base import ImageSet
from disbench.benchmark.errors import InputError
from disbench.benchmark.registries import registry_of
from disbench.benchmark.run import RunSpec, auxiliary_weights, model_weights
from disbench.benchmark.scoring.metric import Metric, TableMetric
from disbench.studies.identity import restore_metric
from disbench.studies.planning.encodings import Encoding, warn_if_wide
from disbench.studies.planning.planner import Plan
from disbench.studies.planning.resolver import Configuration, Setting
from disbench.studies.plugins.contracts import declared, encoders, forward, metrics
from disbench.studies.plugins.contracts.suite import suspects
from disbench.studies.plugins.declarations import missing_directions, misspelt_hooks
from disbench.studies.plugins.loading import origin
from disbench.studies.plugins.tracebacks import explain

# A login node has little time and memory to give.
_MAX_TRIALS = 12  # of one plug-in, in one launch
_MAX_WEIGHTS = 30_000_000
_MAX_BATCH_PIXELS = 2**22
_CPU = torch.device("cpu")
_passed: set[Hashable] = set()
_log = logging.getLogger(__name__)


class _Trial(NamedTuple):
    plugins: list[Component]
    setting: Setting
    test: Callable[[], None]


def try_plugins(plan: Plan, folder: Path) -> None:
    """Raises an InputError that names the plug-in's line. The data must be prepared."""
    parts = [part for setting in plan.settings for part in setting.parts]
    for kind in dict.fromkeys(map(type, (*parts, *_scorers(plan)))):
        for warning in (*misspelt_hooks(kind), *missing_directions(kind)):
            _log.warning("%s", warning)
    trials = dict(_trials(plan, folder))
    tried = Counter[type[Component]]()
    for key in _varied_first(trials):
        plugins, setting, test = trials[key]
        kinds = [type(each) for each in plugins]
        if key in _passed or all(tried[kind] >= _MAX_TRIALS for kind in kinds):
            continue
        tried.update(kinds)
        try:
            test()
        except Exception as error:
            names = " with ".join(f"the {registry_of(k).kind} {k.name}" for k in kinds)
            reason = explain(error, *(each for kind in kinds for each in suspects(kind)))
            if any(map(origin, kinds)):
                reason += "\nTo test the plug-in further, run `disbench check FILE`."
            raise InputError(
                f"{names} failed a trial on {setting.dataset.name}, so nothing was queued.\n"
                f"{reason}"
            ) from None
        _passed.add(key)


def _scorers(plan: Plan) -> list[Metric]:
    along = plan.definition.evaluate.metrics if plan.definition.evaluate else []
    variants = (*plan.definition.metrics, *along)
    return [restore_metric(each.model_copy(update={"data": "full"})) for each in variants]


def _varied_first(trials: dict[Hashable, _Trial]) -> list[Hashable]:
    """Each pairing of datasets and components comes once before any comes twice."""
    seen, rank = Counter[Hashable](), {}
    for key, (plugins, setting, _) in trials.items():
        pairing = (setting.shape, *map(type, plugins), *map(type, setting.parts))
        rank[key] = seen[pairing]
        seen[pairing] += 1
    return sorted(trials, key=rank.__getitem__)


def _trials(plan: Plan, folder: Path) -> Iterator[tuple[Hashable, _Trial]]:
    strengths = defaultdict(set)
    for member in (each for each in plan.runs if not each.pruned):
        strengths[member.stack_key].add(member.strength or 0.0)
    scorers = _scorers(plan)
    for stack_key, setting in ((key, plan.stacks[key]) for key in strengths if key in plan.stacks):
        run = setting.run
        parts: list[Component] = list(run.parts)
        if plugins := [part for part in parts if origin(type(part))]:
            ends = (min(strengths[stack_key]), max(strengths[stack_key]))
            unset = run.method.model_copy(update={run.method.strength: 0})
            key = (unset, *parts[1:], run.training.batch_size, setting.dataset, len(set(ends)))
            yield key, _Trial(plugins, setting, partial(_step, setting, ends, folder))
        for metric in scorers:
            if origin(type(metric)) and isinstance(metric, TableMetric):
                yield (
                    (type(metric), repr(metric), setting.dataset, run.architecture.latent_dim),
                    _Trial([metric], setting, partial(_score, metric, setting, folder)),
                )
    for stack_key, encoding in plan.encodings.items():
        if encoding.weights or any(origin(type(part)) for part in encoding.parts):
            test = partial(_encode, encoding, folder)
            yield (stack_key, type(encoding.encoder)), _Trial([*encoding.parts], encoding, test)


def _encode(encoding: Encoding, folder: Path) -> None:
    encoder, data = encoding.located, encoding.dataset.open(folder, _CPU)
    latents = encoders.codes_of(encoder, data).shape[1]
    if encoding.latent_dim is None:  # else the planner has warned
        warn_if_wide(encoder.name, latents)
    for test in encoders.TESTS.values() if origin(type(encoder)) else ():
        test(encoder, data)


def _step(setting: Configuration, strengths: tuple[float, float], folder: Path) -> None:
    run, data = setting.run, setting.dataset.open(folder, _CPU)
    fits = max(run.method.min_batch_size, 2, _MAX_BATCH_PIXELS // math.prod(data.shape))
    batch_size = min(run.training.batch_size, fits, max(1024, run.method.min_batch_size))
    run = dataclasses.replace(
        run, training=run.training.model_copy(update={"batch_size": batch_size})
    )
    parts = (run.method, run.architecture, data.shape)
    if origin(type(run.architecture)):
        forward.networks_have_their_shapes(run, data)
    if origin(type(run.prior)):
        forward.prior_has_its_shapes(run, data)
    forward.terms_are_scalars(run, data)
    declared.nothing_is_ignored(run, data)
    if model_weights(*parts) + auxiliary_weights(*parts) <= _MAX_WEIGHTS:
        forward.draws_only_from_streams(run, data)
        methods = [run.method.model_copy(update={run.method.strength: s}) for s in strengths]
        runs = [dataclasses.replace(run, method=m, seed=seed) for seed, m in enumerate(methods)]
        _stacked_step(runs, data)
    forward.model_encodes_and_decodes(run.initial_model(data.shape).eval(), run, data)


def _stacked_step(runs: list[RunSpec], data: ImageSet) -> None:
    """What follows the rules of stacking, and still cannot be stacked, is trained run by run."""
    try:
        forward.one_step_is_the_same_stacked(runs, data, "batched")
    except Exception:
        if forward.stacking_of(runs[0], data) == "batched":
            raise
        forward.one_step_is_the_same_stacked(runs, data, "sequential")


def _score(metric: TableMetric, setting: Configuration, folder: Path) -> None:
    factors = setting.dataset.open(folder, _CPU).factors
    codes = metrics.sample_codes(metric, factors, setting.run.architecture.latent_dim)
    metrics.gives_its_scores(metric, codes)
