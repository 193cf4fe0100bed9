"""A study file's axes, as grids of unvalidated values that can be counted before they are made."""

import itertools
import math
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from disbench.benchmark.components import Settings
from disbench.benchmark.encoders.base import ENCODERS
from disbench.benchmark.encoders.baselines import RandomNetwork
from disbench.benchmark.errors import InputError, unknown_name
from disbench.benchmark.networks.base import ARCHITECTURES
from disbench.benchmark.run import Training
from disbench.benchmark.spelling import may_be_none
from disbench.studies.planning.study_file import MAX_RUNS, Entry, StudyFile

# Some keys and their rows of values. Tied axes share a dimension.
Dimension = tuple[list[str], list[tuple[Any, ...]]]
DEFAULT_ARCHITECTURE = "locatello"
_OVERRIDABLE: tuple[str, ...] = ("model", "training")


@dataclass(frozen=True)
class Grid:
    """A dataset with a method and prior, or an encoder. Keys are dotted, such as "method.beta"."""

    dataset: str
    method: str  # or the encoder
    prior: str | None  # None for an encoder
    dimensions: list[Dimension]
    places: dict[str, list[str]]  # where the file gives each key. The last place wins

    def size(self) -> int:
        return math.prod(len(rows) for _, rows in self.dimensions)

    def points(self) -> Iterator[dict[str, Any]]:
        keys = [key for keys, _ in self.dimensions for key in keys]
        for rows in itertools.product(*(rows for _, rows in self.dimensions)):
            yield dict(zip(keys, itertools.chain(*rows), strict=True))

    def values(self, key: str) -> list[Any]:
        return [
            row[keys.index(key)] for keys, rows in self.dimensions if key in keys for row in rows
        ]

    def architectures(self) -> list[str]:
        if self.prior is None and self.method != RandomNetwork.name:
            return []
        return [str(name) for name in self.values("model.architecture")] or [DEFAULT_ARCHITECTURE]


def study_grids(study: StudyFile) -> list[Grid]:
    tied = [key for keys in study.tie for key in keys]
    if len(set(tied)) < len(tied):
        raise InputError("`tie` names a key twice. Put all axes that advance together in one list.")
    for name in {each.name for each in study.methods} & {each.name for each in study.encoders}:
        raise InputError(
            f"{name} is under both `methods` and `encoders`, so its results could not be told "
            "apart. Keep one of them, or rename your plug-in."
        )
    rows: list[tuple[Entry, Entry | None]] = [*itertools.product(study.methods, study.priors)]
    rows += [(encoder, None) for encoder in study.encoders]
    grids, axes, runs = [], set(), 0
    for dataset, (method, prior) in itertools.product(study.datasets, rows):
        values, places = _values(study, dataset, method, prior)
        axes |= {key for key, value in values.items() if isinstance(value, list)}
        dimensions = _dimensions(values, study)
        grids.append(Grid(dataset.name, method.name, prior and prior.name, dimensions, places))
        is_seeded = prior is not None or ENCODERS.get(method.name).seeded
        runs += grids[-1].size() * (len(study.all_seeds) if is_seeded else 1)
        if runs > MAX_RUNS:
            raise InputError(
                f"the study has {runs:,} runs or more, over the limit of {MAX_RUNS:,}. "
                "Shorten an axis, or split the study."
            )
    for key in tied:
        if key not in axes:
            raise InputError(f"tie: {unknown_name('axis', key, axes)}")
    return grids


def _values(
    study: StudyFile, dataset: Entry, method: Entry, prior: Entry | None
) -> tuple[dict[str, Any], dict[str, list[str]]]:
    """The study's values, then the dataset's own, the prior's and the method's. Also `places`."""
    if prior:
        entries, used = {"prior": prior, "method": method}, _OVERRIDABLE
    else:
        entries, used = {"encoder": method}, ("model",) if method.name == RandomNetwork.name else ()
    sections: list[tuple[str, Any, str]] = [(s, getattr(study, s), s) for s in used]
    for kind, entry in ({"dataset": dataset} | entries).items():
        where, overrides = f"{kind}s.{entry.name}", used if kind == "encoder" else _OVERRIDABLE
        own = {key: value for key, value in entry.settings.items() if key not in overrides}
        sections.append((kind, own, where))
        sections += [(s, entry.settings.get(s), f"{where}.{s}") for s in used]
    values, places = {}, defaultdict(list)
    for prefix, section, where in sections:
        for key, value in _checked(section, where).items():
            if value is not None or not _is_left_empty(prefix, key):
                values[f"{prefix}.{key}"] = value
                places[f"{prefix}.{key}"].append(f"{where}.{key}")
    return values, places


def _checked(section: Any, where: str) -> dict[str, Any]:
    if section is None:
        return {}
    if not isinstance(section, dict):
        raise InputError(f"{where} is {section!r}, but should hold `key: value` pairs.")
    for key, value in section.items():
        if key in ("prior", "priors"):
            raise InputError(f"{where}: unknown key {key!r}. Write `priors:` at the top level.")
        if value == []:
            raise InputError(f"{where}.{key} is an empty axis. Give it a value, or remove it.")
    return section


def _is_left_empty(prefix: str, key: str) -> bool:
    """Whether None is no value of this setting, and so must not replace the study's value."""
    owners: dict[str, list[type[Settings]]] = {
        "model": [*ARCHITECTURES.all().values()],
        "training": [Training],
    }
    fields = [own.model_fields[key] for own in owners.get(prefix, ()) if key in own.model_fields]
    is_architecture = (prefix, key) == ("model", "architecture")
    return is_architecture or (bool(fields) and not any(map(may_be_none, fields)))


def _dimensions(values: dict[str, Any], study: StudyFile) -> list[Dimension]:
    tie_of = {key: tuple(keys) for keys in study.tie for key in keys}
    groups: dict[object, dict[str, list[Any]]] = {}
    for key, value in values.items():
        is_axis = isinstance(value, list)
        tie = tie_of.get(key, key) if is_axis else key
        groups.setdefault(tie, {})[key] = value if is_axis else [value]
    for group in groups.values():
        if len({len(axis) for axis in group.values()}) > 1:
            lengths = ", ".join(f"{key} has {len(axis)}" for key, axis in group.items())
            raise InputError(f"tied axes need equally many values, but {lengths}.")
    return [(list(group), list(zip(*group.values(), strict=True))) for group in groups.values()]
