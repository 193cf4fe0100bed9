"""The shape of a study file. Components check their own settings, in the planner."""

import os
import re
from collections.abc import Sequence
from pathlib import Path
from typing import Annotated, Any, NamedTuple

from pydantic import BeforeValidator, field_validator

from disbench.benchmark.components import Settings
from disbench.benchmark.errors import InputError, unknown_name
from disbench.storage.text import STUDY_NAME
from disbench.studies.planning.overrides import apply_override
from disbench.studies.yaml_file import read_mapping

MAX_RUNS = 1_000_000
_MAX_SEED = 2**31 - 1
_SECTION_OF = dict.fromkeys(("steps", "batch_size", "learning_rate"), "training") | dict.fromkeys(
    ("architecture", "latent_dim", "noise_correlation", "likelihood"), "model"
)
_SHIPPED = Path(__file__).parents[1] / "shipped"


class Entry(NamedTuple):
    """One dataset, method, prior or metric of a study."""

    name: str
    settings: dict[str, Any]


def _entries(given: Any) -> list[Entry]:
    """From a name, a mapping of names to settings, or a list of either."""
    entries = []
    for item in given if isinstance(given, list) else [given]:
        if not isinstance(item, str | dict):
            raise ValueError("should hold names, or `name: {setting: value}`")
        for name, settings in ({item: None} if isinstance(item, str) else item).items():
            if not isinstance(settings, dict | None):
                raise ValueError(
                    f"should give {name} its settings as `{name}: {{key: value}}`, or, if {name} "
                    "is itself a setting, indent it further"
                )
            entries.append(Entry(str(name), {str(k): v for k, v in (settings or {}).items()}))
    return entries


def _section(given: Any) -> dict[str, Any]:
    if not isinstance(given, dict | None):
        raise ValueError(
            "should hold keys, as in `model: {architecture: mlp}` or `training: {steps: 1000}`"
        )
    return given or {}


Entries = Annotated[list[Entry], BeforeValidator(_entries)]
Section = Annotated[dict[str, Any], BeforeValidator(_section)]


class StudyFile(Settings):
    name: str
    description: str = ""
    plugins: Sequence[Path] = ()
    datasets: Entries
    methods: Entries
    priors: Entries = ["normal"]  # type: ignore[list-item]  # noqa: RUF012
    seeds: Sequence[int] = (0,)
    model: Section = {}  # noqa: RUF012
    training: Section = {}  # noqa: RUF012
    metrics: Entries | None = None
    claims: Entries | None = None
    tie: Sequence[Sequence[str]] = ()
    exclude: Sequence[dict[str, Any]] = ()
    search: dict[str, Any] | None = None  # checked in studies/search/

    @field_validator("name", mode="before")
    @classmethod
    def _safe_as_a_folder_name(cls, name: Any) -> str:
        name = str(name) if type(name) is int else name
        if not isinstance(name, str) or not STUDY_NAME.fullmatch(name):
            raise ValueError(
                "should be up to 64 letters, digits, '-', '_' and '.', and start with a letter "
                "or digit"
            )
        return name

    @field_validator("plugins", mode="before")
    @classmethod
    def _one_or_several(cls, files: Any) -> Any:
        return [files] if isinstance(files, str) else files or ()

    @field_validator("datasets", "methods", "priors")
    @classmethod
    def _not_empty(cls, entries: list[Entry]) -> list[Entry]:
        if not entries:
            raise ValueError("should name at least one; `disbench list` shows them")
        return entries

    @field_validator("seeds", mode="before")
    @classmethod
    def _count_or_list(cls, seeds: Any) -> list[int]:
        seeds = _unquoted(seeds)
        if _is_whole(seeds) and 1 <= seeds <= MAX_RUNS:
            return list(range(int(seeds)))
        listed = [_unquoted(seed) for seed in seeds] if isinstance(seeds, list | tuple) else []
        if listed and all(_is_whole(seed) and 0 <= seed <= _MAX_SEED for seed in listed):
            return [int(seed) for seed in listed]
        raise ValueError(
            f"should be a count from 1 to {MAX_RUNS:,}, or a list of one or more whole numbers "
            f"from 0 to {_MAX_SEED:,}"
        )


def _unquoted(value: Any) -> Any:
    return int(value) if isinstance(value, str) and re.fullmatch("[0-9]{1,12}", value) else value


def _is_whole(value: Any) -> bool:
    return type(value) is int or (type(value) is float and value.is_integer())


def shipped_studies() -> dict[str, Path]:
    paths = sorted(_SHIPPED.rglob("*.yaml"), key=lambda path: path.name)
    return {p.stem: p for p in paths if p.stem != "claims" and p.parent.name != "starter"}


def load_study(study: str, overrides: Sequence[str] = ()) -> StudyFile:
    """`study` is a file or a shipped study's name; each override is KEY=VALUE."""
    path, shipped = Path(study), shipped_studies()
    if study in shipped and not path.is_file():
        path = shipped[study]
    elif not os.path.exists(path):  # noqa: PTH110  (False for a name that is too long)
        raise InputError(
            f"there is no file {study}, and {unknown_name('shipped study', study, shipped)}"
        )
    content = read_mapping(path)
    for override in overrides:
        content = apply_override(content, override)
    for key in content.keys() & _SECTION_OF.keys():
        raise InputError(
            f"unknown key {key!r} at the top level. Did you mean {_SECTION_OF[key]}.{key}?"
        )
    parsed = StudyFile.parse(content, "")
    plugins = [path.absolute().parent / os.path.expanduser(file) for file in parsed.plugins]  # noqa: PTH111
    return parsed.model_copy(update={"plugins": plugins})
