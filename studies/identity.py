"""A run's stored settings, the id that they hash to, and the way back to components."""

import dataclasses
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any, cast

import torch

from disbench.benchmark.components import SHIPPED, C, Registry, is_shipped
from disbench.benchmark.datasets.base import Dataset, ImageSet, ImageShape
from disbench.benchmark.datasets.catalog import find_dataset
from disbench.benchmark.datasets.distribution import Distribution
from disbench.benchmark.encoders.base import ENCODERS, Encoder
from disbench.benchmark.encoders.baselines import RandomNetwork
from disbench.benchmark.errors import InputError
from disbench.benchmark.methods.base import METHODS, Method, declared_grouping
from disbench.benchmark.metrics.information.mig import MigGroups
from disbench.benchmark.networks.base import ARCHITECTURES, Architecture
from disbench.benchmark.priors.base import PRIORS
from disbench.benchmark.run import ENGINE_VERSION, STANDARD_NORMAL, RunSpec, Training
from disbench.benchmark.scoring.metric import METRICS, Metric, OnOtherData
from disbench.benchmark.scoring.representation import Representation
from disbench.storage.workspace.definition import EvaluationData, MetricVariant
from disbench.storage.workspace.files import digest
from disbench.storage.workspace.frozen import FROZEN
from disbench.storage.workspace.results import DISTRIBUTION, run_id_of

run_id = run_id_of


def describe(data: dict[str, Any], run: RunSpec, shape: ImageShape) -> dict[str, Any]:
    """Everything but the seed. The standard normal prior goes without saying."""
    method, model, prior = run.method, run.architecture, run.prior
    own_prior = {"prior": {"name": prior.name, "version": prior.version, **PRIORS.stored(prior)}}
    frozen = {FROZEN: True} if _has_frozen_weights(run, shape) else {}
    return ({} if prior == STANDARD_NORMAL else own_prior) | {
        **frozen,
        "dataset": data,
        "method": {"name": method.name, "version": method.version, **METHODS.stored(method)},
        "model": _describe_model(model),
        "training": run.training.identity(),
        "engine": ENGINE_VERSION,
    }


def describe_encoder(
    data: dict[str, Any], encoder: Encoder, weights: Mapping[str, str]
) -> dict[str, Any]:
    """Everything but the seed. `weights` has a hash for each setting that names weights."""
    stored: dict[str, Any] = {
        "dataset": data,
        "encoder": {"name": encoder.name, "version": encoder.version, **ENCODERS.stored(encoder)},
    }
    if isinstance(encoder, RandomNetwork):
        stored["model"] = _describe_model(encoder.architecture)
    return stored | ({"weights": dict(weights)} if weights else {})


def describe_data(dataset: Dataset, distribution: Distribution, folder: Path) -> dict[str, Any]:
    """Of all this, a run's id hashes only the fingerprint."""
    fingerprint, weighting = dataset.fingerprint(folder), distribution.settings()
    fingerprint += f"{DISTRIBUTION}{digest(weighting)}" if weighting else ""
    own = {"name": dataset.name, "version": dataset.version, "fingerprint": fingerprint}
    return own | dataset.identity() | weighting


def _describe_model(model: Architecture) -> dict[str, Any]:
    return {"architecture": model.name, "version": model.version, **ARCHITECTURES.stored(model)}


def _has_frozen_weights(run: RunSpec, shape: ImageShape) -> bool:
    if all(map(is_shipped, run.parts)):
        return False
    try:
        run.check(shape)
    except InputError:
        return False  # the planner refuses the run, unless the study excludes it
    return run.has_frozen_weights(shape)


def stack_key(settings: Mapping[str, Any], strength: str) -> str:
    return run_id({**settings, "seed": None, "method": {**settings["method"], strength: None}})


def metric_variant(
    metric: Metric, methods: Iterable[type[Method]] = (), data: EvaluationData = "full"
) -> MetricVariant:
    """`methods` are those of the study whose runs it scores."""
    key = {"name": metric.name, "version": metric.version, "settings": METRICS.stored(metric)}
    key |= {} if data == "full" else {"data": data}
    rescore = isinstance(metric, MigGroups) and not metric.group_size
    rescore = rescore and any(map(_was_taken_for_grouped, methods))
    variant = digest(key | {"grouping": "declared"} if rescore else key)
    needs = {"needs_model": _on(metric, data).needs_model, "needs_peers": metric.needs_peers}
    return MetricVariant.model_validate(key | needs | {"variant": variant})


def _on(metric: Metric, data: EvaluationData) -> Metric:
    return metric if data == "full" else cast(Metric, OnOtherData(metric, data))


def _was_taken_for_grouped(method: type[Method]) -> bool:
    """The first release took any `group_size` for a grouping, so its mig_groups may be wrong."""
    has_the_name = "group_size" in method.model_fields or hasattr(method, "group_size")
    return has_the_name and method.latent_grouping is Method.latent_grouping


def with_declared_grouping(table: Representation, settings: Mapping[str, Any]) -> Representation:
    """A run's stored table, whose own group size may be a guess or older than the declaration."""
    if "method" not in settings:
        return table
    own = dict(settings["method"])
    kind = METHODS.all().get(own.pop("name"))
    is_same = kind and METHODS.is_new(kind) == own.pop(SHIPPED, False)
    if not (kind and is_same) or kind.version != own.pop("version", None):
        return table
    return dataclasses.replace(table, group_size=declared_grouping(kind.parse(own, kind.name)) or 1)


def restore_run(settings: Mapping[str, Any]) -> RunSpec:
    _check_version("the training engine", settings["engine"], ENGINE_VERSION)
    return RunSpec(
        _restore(METHODS, settings["method"], "name"),
        _restore(ARCHITECTURES, settings["model"], "architecture"),
        Training.parse(settings["training"], "training"),
        settings["seed"],
        _restore(PRIORS, settings["prior"], "name") if "prior" in settings else STANDARD_NORMAL,
    )


def restore_encoder(settings: Mapping[str, Any], paths: Mapping[str, Path]) -> Encoder:
    """`paths` says, for each setting that names weights, where they lie here."""
    encoder = _restore(ENCODERS, {**settings["encoder"], **paths}, "name")
    if isinstance(encoder, RandomNetwork):
        return encoder.with_architecture(_restore(ARCHITECTURES, settings["model"], "architecture"))
    return encoder


def restore_metric(variant: MetricVariant) -> Metric:
    stored = {"name": variant.name, "version": variant.version, **variant.settings}
    return _on(_restore(METRICS, stored, "name"), variant.data)


def restore_dataset(settings: Mapping[str, Any], folder: Path) -> Dataset:
    return _restore_data(settings, folder)[0]


def open_data(settings: Mapping[str, Any], folder: Path, device: torch.device) -> ImageSet:
    """The images that the run trains on."""
    dataset, distribution = _restore_data(settings, folder)
    return distribution.of(dataset.open(folder, device))


def _restore_data(settings: Mapping[str, Any], folder: Path) -> tuple[Dataset, Distribution]:
    own = dict(settings["dataset"])
    name, fingerprint = own.pop("name"), own.pop("fingerprint")
    own.pop("version", None)  # the fingerprint holds it
    kind = find_dataset(name, folder)
    distribution, own = Distribution.split(own, name, kind.model_fields)
    dataset = kind.parse(own, name)
    if describe_data(dataset, distribution, folder)["fingerprint"] != fingerprint:
        raise InputError(
            f"the dataset {name} in {folder} is not the one that was planned. "
            "Restore it, or run the study again to plan for the new one."
        )
    return dataset, distribution


def _restore(registry: Registry[C], stored: Mapping[str, Any], name_key: str) -> C:
    own = dict(stored)
    component = registry.get_stored(own.pop(name_key), own.pop(SHIPPED, False))
    _check_version(component.name, own.pop("version"), component.version)
    return component.parse(own, component.name)


def _check_version(what: str, planned: int, found: int) -> None:
    if planned != found:
        raise InputError(
            f"{what} was planned at version {planned}, but the code here has version {found}. "
            "Run the study again to plan for this code."
        )
