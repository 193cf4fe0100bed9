"""Turns a grid's points into validated components, and leaves out the excluded runs."""

import logging
from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TypeVar, cast

from disbench.benchmark.components import C, Component, Registry, is_shipped
from disbench.benchmark.datasets.distribution import as_written
from disbench.benchmark.encoders.base import ENCODERS, Encoder
from disbench.benchmark.encoders.baselines import RandomNetwork
from disbench.benchmark.errors import InputError, unknown_name
from disbench.benchmark.methods.base import METHODS, Method
from disbench.benchmark.networks.base import ARCHITECTURES, Architecture
from disbench.benchmark.priors.base import PRIORS
from disbench.benchmark.run import RunSpec, Training
from disbench.benchmark.spelling import as_text, plain
from disbench.studies.identity import describe, describe_encoder
from disbench.studies.planning.data import Data, OnData
from disbench.studies.planning.encodings import Encoding, Weights, find_weights
from disbench.studies.planning.grid import DEFAULT_ARCHITECTURE, Grid

T = TypeVar("T")
_SIGMA = "dataset.correlation_sigma"
_log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Configuration(OnData):
    """What the seeds of one point share."""

    run: RunSpec  # with seed 0
    stored: dict[str, Any]

    @property
    def name(self) -> str:
        return self.run.method.name

    @property
    def parts(self) -> tuple[Component, ...]:
        return self.run.parts

    @property
    def strength(self) -> float:
        return float(getattr(self.run.method, self.run.method.strength)) + 0.0

    def dotted(self) -> dict[str, Any]:
        """Every setting, defaults included, by the key that ties and exclusions use."""
        run = self.run
        parts = {
            "method": run.method,
            "prior": run.prior,
            "model": run.architecture,
            "training": run.training,
        }
        names = {"model.architecture": run.architecture.name, "prior": run.prior.name}
        return (
            names
            | self.data.dotted()
            | {
                f"{prefix}.{key}": value
                for prefix, part in parts.items()
                for key, value in part.model_dump(mode="json").items()
            }
        )

    def check(self) -> None:
        """Whether the parts go together. Asked only of settings that no rule excludes."""
        if self.run.architecture.likelihood == "bernoulli" and not self.dataset.in_unit_range:
            raise InputError(
                f"the dataset {self.dataset.name} has values outside [0, 1]. For those the "
                "bernoulli likelihood has no meaning. Set model.likelihood to gaussian or laplace."
            )
        self.run.check(self.shape)

    def check_data(self, folder: Path) -> None:
        """Whether the method can train on the prepared data, which is opened only if it asks."""
        method = self.run.method
        if type(method).check_data is Method.check_data:
            return
        data, latent_dim = self.data.open(folder), self.run.architecture.latent_dim
        try:
            method.check_data(data)
            if is_shipped(method) and latent_dim < (fewest := method.fewest_latents(data)):
                raise InputError(f"model.latent_dim is {latent_dim}. Give it {fewest} or more.")
        except InputError as error:
            raise InputError(f"{method.name} on {self.dataset.name}: {error}") from None


Setting = Configuration | Encoding
S = TypeVar("S", bound=Setting)


class Resolver:
    """Validates each distinct component once, however many runs share it."""

    def __init__(self, grids: Sequence[Grid], data_folder: Path) -> None:
        self._folder = data_folder
        self._known: dict[str, Any] = {}
        names = {name for grid in grids for name in grid.architectures()}
        self._model_keys = {key for name in names for key in ARCHITECTURES.get(name).model_fields}

    def resolve(self, grid: Grid, point: Mapping[str, Any]) -> Configuration:
        given = _by_section(point)
        data = self._data(grid, given["dataset"])
        method = self._once(_component, METHODS, grid.method, given["method"])
        prior = self._once(_component, PRIORS, str(grid.prior), given["prior"])
        model = self._once(self._model, given["model"])
        training = self._once(Training.parse, given["training"], "training")
        run = RunSpec(method, model, training, 0, prior)
        setting = Configuration(data, run, describe(data.stored, run, data.shape))
        return _without_empty_values(setting, grid, point)

    def resolve_encoder(self, grid: Grid, point: Mapping[str, Any], folder: Path) -> Encoding:
        """`folder` is the study file's."""
        given = _by_section(point)
        data = self._data(grid, given["dataset"])
        encoder, weights = self._once(_encoder, grid.method, given["encoder"], folder)
        if isinstance(encoder, RandomNetwork):
            encoder = encoder.with_architecture(self._once(self._model, given["model"]))
        hashes = {key: each.sha256 for key, each in weights.items()}
        stored = describe_encoder(data.stored, encoder, hashes)
        return _without_empty_values(Encoding(data, encoder, weights, stored), grid, point)

    def _once(self, make: Callable[..., T], *arguments: object) -> T:
        key = f"{make.__name__}{arguments!r}"
        if key not in self._known:
            self._known[key] = make(*arguments)
        return cast(T, self._known[key])

    def _data(self, grid: Grid, values: dict[str, Any]) -> Data:
        if values.get("correlation_sigma", 0) is None and grid.values(_SIGMA)[1:]:
            values = values | {"correlation_sigma": "inf"}  # as a bundle's study file writes it
        return self._once(Data.parse, grid.dataset, values, self._folder)

    def _model(self, values: dict[str, Any]) -> Architecture:
        values = dict(values)
        architecture = ARCHITECTURES.get(str(values.pop("architecture", DEFAULT_ARCHITECTURE)))
        for key in values.keys() - self._model_keys:
            problem = unknown_name("key", key, ["architecture", *self._model_keys])
            problem += " The setting for ρ is noise_correlation." if key in ("rho", "ρ") else ""
            raise InputError(f"model ({architecture.name}): {problem}")
        # What is left belongs to another architecture of the study, such as mlp's depth.
        own = {key: value for key, value in values.items() if key in architecture.model_fields}
        return architecture.parse(own, "model")


def _by_section(point: Mapping[str, Any]) -> dict[str, dict[str, Any]]:
    given: dict[str, dict[str, Any]] = defaultdict(dict)
    for key, value in point.items():
        section, _, name = key.partition(".")
        given[section][name] = value
    return given


def _without_empty_values(setting: S, grid: Grid, point: Mapping[str, Any]) -> S:
    for key in (key for key, value in point.items() if value is None):
        if len(grid.values(key)) > 1 and setting.dotted().get(key) is not None:
            raise InputError(f"the axis {key} has an empty value. Fill it in, or remove it.")
    return setting


def _encoder(name: str, values: dict[str, Any], folder: Path) -> tuple[Encoder, dict[str, Weights]]:
    encoder = _component(ENCODERS, name, values)
    return encoder, find_weights(encoder, folder)


def _component(registry: Registry[C], name: str, values: dict[str, Any]) -> C:
    return registry.get(name).parse(values, f"{registry.kind}s.{name}")


def is_seeded(setting: Setting) -> bool:
    """If not, it has one run, with seed 0. Further runs would be copies of that."""
    return isinstance(setting, Configuration) or setting.encoder.seeded


def without_excluded(
    settings: Iterable[S], seeds: list[int], exclude: Sequence[Mapping[str, Any]]
) -> list[tuple[S, list[int]]]:
    """Each setting with the seeds that it keeps. A run is excluded if it matches a whole rule."""
    if not exclude:
        return [(setting, seeds if is_seeded(setting) else [0]) for setting in settings]
    if not all(exclude):
        raise InputError("exclude holds an empty rule, which would match every run. Remove it.")
    rules = [{key: _choices(key, given) for key, given in rule.items()} for rule in exclude]
    kept, known_keys, used = [], {"seed"}, set()
    for setting in settings:
        names = {"dataset": setting.dataset.name, "method": setting.name}
        names |= {"encoder": setting.name} if isinstance(setting, Encoding) else {}
        values = setting.dotted() | names | {"strength": setting.strength}
        known_keys |= values.keys()
        excluded: set[int] = set()
        own = seeds if is_seeded(setting) else [0]
        for index, rule in enumerate(rules):
            if "seed" in rule and not is_seeded(setting):
                continue
            matches = all(
                _is_among(values.get(key, ...), rule[key]) for key in rule if key != "seed"
            )
            if matches and (matched := [s for s in own if s in rule.get("seed", [s])]):
                excluded.update(matched)
                used.add(index)
        if left := [seed for seed in own if seed not in excluded]:
            kept.append((setting, left))
    for key in (key for rule in rules for key in rule if key not in known_keys):
        raise InputError(f"exclude: {unknown_name('key', key, known_keys)}")
    for rule in (rule for index, rule in enumerate(rules) if index not in used):
        _log.warning("The exclusion %s matches no run.", rule)
    return kept


def _choices(key: str, given: Any) -> list[Any]:
    return [as_written(key, each) for each in (given if isinstance(given, list) else [given])]


def _is_among(value: Any, typed: list[Any]) -> bool:
    return value in (as_text(typed) if isinstance(value, str) else plain(typed))
