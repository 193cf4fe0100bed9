"""Reads a study file and applies `--set`. Components check their own settings, in the planner."""

import logging
import os
import re
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Annotated, Any, Literal, NamedTuple, Self, TypeVar

from pydantic import BeforeValidator, Field, PrivateAttr, field_validator, model_validator

from disbench.benchmark.components import Settings
from disbench.benchmark.errors import InputError, unknown_name
from disbench.benchmark.spelling import AS_TYPED, as_text
from disbench.storage.text import STUDY_NAME, study_name
from disbench.storage.workspace.definition import Kept
from disbench.storage.workspace.stopping import MAX_SEEDS
from disbench.studies.yaml_file import parse, read_mapping

MAX_RUNS = 1_000_000
_MAX_SEED = 2**31 - 1
_SECTION_OF = dict.fromkeys(("steps", "batch_size", "learning_rate"), "training") | dict.fromkeys(
    ("architecture", "latent_dim", "noise_correlation", "likelihood"), "model"
)
_SHIPPED = Path(__file__).parents[1] / "shipped"
_LISTS = ("datasets", "methods", "encoders", "priors", "metrics", "claims")
_log = logging.getLogger(__name__)
T = TypeVar("T")


class Entry(NamedTuple):
    """One dataset, method, encoder, prior or metric of a study."""

    name: str
    settings: dict[str, Any]


def _name_or_mapping(item: Any) -> Any:
    return item if isinstance(item, dict) else as_text(item)


def _entries(given: Any) -> list[Entry]:
    """From a name, a mapping of names to settings, or a list of either."""
    entries = []
    for item in map(_name_or_mapping, given if isinstance(given, list) else [given]):
        if not isinstance(item, str | dict):
            raise ValueError("should hold names, or `name: {setting: value}`")
        for name, settings in ({item: None} if isinstance(item, str) else item).items():
            if not isinstance(settings, dict | None):
                raise ValueError(
                    f"should give {name} its settings as `{name}: {{key: value}}`. If {name} "
                    "is itself a setting, indent it further"
                )
            entries.append(Entry(str(name), {str(k): v for k, v in (settings or {}).items()}))
    return entries


def _section(given: Any) -> dict[str, Any]:
    if not isinstance(given, dict | None):
        raise ValueError(
            "should hold keys, as in `training: {steps: 1000}` or `evaluate: {every: 100}`"
        )
    return given or {}


def _listed(given: Any) -> Any:
    return given if isinstance(given, list | tuple) else [] if given is None else [given]


OneOrSeveral = Annotated[Sequence[T], BeforeValidator(_listed)]
Entries = Annotated[list[Entry], BeforeValidator(_entries), AS_TYPED]
Section = Annotated[dict[str, Any], BeforeValidator(_section), AS_TYPED]


class SeedRule(Settings):
    min: int = Field(5, ge=2)
    max: int = Field(le=MAX_SEEDS)
    until: Literal["decided"] = "decided"

    @model_validator(mode="after")
    def _leaves_room(self) -> "SeedRule":
        if self.max <= self.min:
            raise ValueError(
                f"max is {self.max}, but should be above min, which is {self.min}. For a fixed "
                f"number of seeds, write `seeds: {self.max}`"
            )
        return self


class StudyFile(Settings):
    name: str
    description: str = ""
    plugins: OneOrSeveral[Path] = ()
    datasets: Entries
    methods: Entries = []  # noqa: RUF012
    encoders: Entries = []  # noqa: RUF012
    priors: Entries = ["normal"]  # type: ignore[list-item]  # noqa: RUF012
    seeds: Sequence[int] | SeedRule = (0,)
    model: Section = {}  # noqa: RUF012
    training: Section = {}  # noqa: RUF012
    metrics: Entries | None = None
    evaluate: Section = {}  # noqa: RUF012
    keep: OneOrSeveral[Kept] = ()
    claims: Entries | None = None
    compare: Annotated[dict[str, Any] | None, AS_TYPED] = None  # checked in seeds.py
    report: Section = {}  # noqa: RUF012
    tie: Sequence[Sequence[str]] = ()
    exclude: OneOrSeveral[Section] = ()
    search: Annotated[dict[str, Any] | None, AS_TYPED] = None  # checked in studies/search/

    _folder: Path = PrivateAttr(default_factory=Path.cwd)

    @classmethod
    def parse(cls, values: Mapping[str, Any], where: str) -> Self:
        if isinstance(seeds := values.get("seeds"), dict):
            values = {**values, "seeds": SeedRule.parse(seeds, "seeds")}
        return super().parse(values, where)

    @property
    def folder(self) -> Path:
        """Where the file's relative paths start."""
        return self._folder

    @property
    def all_seeds(self) -> Sequence[int]:
        """Every seed that a setting may get."""
        return range(self.seeds.max) if isinstance(self.seeds, SeedRule) else self.seeds

    @field_validator("name", mode="before")
    @classmethod
    def _safe_as_a_folder_name(cls, name: Any) -> str:
        if not isinstance(name, str) or not STUDY_NAME.fullmatch(name := study_name(name)):
            raise ValueError(
                "should be up to 64 letters, digits, '-', '_' and '.', and start with a letter "
                "or digit"
            )
        return name

    @model_validator(mode="after")
    def _something_to_score(self) -> "StudyFile":
        if not self.methods and not self.encoders:
            raise ValueError(
                "methods is required, unless the study has encoders: name at least one. "
                "`disbench list` shows the choices"
            )
        return self

    @field_validator("datasets", "priors")
    @classmethod
    def _not_empty(cls, entries: list[Entry]) -> list[Entry]:
        if not entries:
            raise ValueError("should name at least one. `disbench list` shows the choices")
        return entries

    @field_validator("compare", mode="before")
    @classmethod
    def _holds_keys(cls, compare: Any) -> Any:
        if not isinstance(compare, dict | None):
            raise ValueError("should hold keys, as in `compare: {reference: mine, metrics: [mig]}`")
        return compare

    @field_validator("seeds", mode="before")
    @classmethod
    def _count_or_list(cls, seeds: Any) -> list[int] | SeedRule:
        if isinstance(seeds, SeedRule):
            return seeds
        seeds = _unquoted(seeds)
        if _is_whole(seeds) and 1 <= seeds <= MAX_RUNS:
            return list(range(int(seeds)))
        listed = [_unquoted(seed) for seed in seeds] if isinstance(seeds, list | tuple) else []
        if listed and all(_is_whole(seed) and 0 <= seed <= _MAX_SEED for seed in listed):
            return [int(seed) for seed in listed]
        raise ValueError(
            f"should be a count from 1 to {MAX_RUNS:,}, or a list of one or more whole numbers "
            f"from 0 to {_MAX_SEED:,}, or a rule such as {{min: 5, max: 50, until: decided}}"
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
    parsed._folder = path.absolute().parent
    plugins = [parsed.folder / os.path.expanduser(file) for file in parsed.plugins]  # noqa: PTH111
    return parsed.model_copy(update={"plugins": plugins})


def name_in(path: Path) -> str | None:
    """The name that a study file gives, whatever may be wrong with the rest of it."""
    name = read_mapping(path).get("name")
    return None if name is None else study_name(str(as_text(name)))


def apply_override(content: dict[str, Any], override: str) -> dict[str, Any]:
    """A copy, changed by `--set KEY=VALUE`. The value is YAML, and `null` removes the key."""
    key, equals, text = override.partition("=")
    path = key.strip().split(".")
    if not (equals and text.strip() and all(path)):
        raise InputError(f"--set {override!r} is not KEY=VALUE. Example: --set training.steps=1000")
    value = text if path in (["name"], ["description"]) else parse(text, f"--set {key}")
    if path[0] in _LISTS and len(path) > 1:
        entries = content.get(path[0], "normal" if path[0] == "priors" else None)
        return content | {path[0]: _set_in_entries(entries, path, value)}
    if path[:2] == ["evaluate", "metrics"] and len(path) > 2:
        block = content.get("evaluate")
        own = block.get("metrics") if isinstance(block, dict) else None
        path, value = path[:2], _set_in_entries(own, path[1:], value, "evaluate.")
    if path[:2] == ["search", "space"] and len(path) > 3:  # its keys hold a dot themselves
        path[2:4] = [".".join(path[2:4])]
    if path[0] in ("model", "training"):
        content = _without_own_values(content, path, value)
    return dict(_set(content, path, value))


def _set(mapping: Any, path: list[str], value: Any) -> dict[str, Any]:
    """Copies along the path, so that a YAML alias of it is left alone."""
    changed = dict(mapping) if isinstance(mapping, dict) else {}
    if len(path) > 1:
        changed[path[0]] = _set(changed.get(path[0]), path[1:], value)
    elif value is None:
        changed.pop(path[0], None)
    else:
        changed[path[0]] = value
    return changed


def _as_mappings(entries: Any) -> list[Any]:
    items = map(_name_or_mapping, _listed(entries))
    return [{item: None} if isinstance(item, str) else item for item in items]


def _set_in_entries(entries: Any, path: list[str], value: Any, within: str = "") -> list[Any]:
    items, name, key = _as_mappings(entries), path[1], within + path[0]
    has_name = [isinstance(item, dict) and name in item for item in items]
    if any(has_name):
        pairs = zip(items, has_name, strict=True)
        return [_set(item, path[1:], value) if named else item for item, named in pairs]
    if value is None or not items:
        raise InputError(
            f"--set {within}{'.'.join(path)}: the study file lists no {name} under {key}. "
            f"Give the whole list instead: --set '{key}=[...]'"
        )
    _log.info("--set adds %s to the study's %s.", name, key)
    return [*items, _set({}, path[1:], value)]


def _without_own_values(content: dict[str, Any], path: list[str], value: Any) -> dict[str, Any]:
    """A value on the command line also beats a dataset's, prior's or method's own."""
    section, keys = path[0], path[1:2] or (list(value) if isinstance(value, dict) else [])
    for kind in ("datasets", "priors", "methods"):
        for item in _as_mappings(content.get(kind)):
            for name, settings in item.items() if isinstance(item, dict) else ():
                own = settings.get(section) if isinstance(settings, dict) else None
                for key in (key for key in keys if isinstance(own, dict) and key in own):
                    _log.info("--set also replaces %s's own %s.%s.", name, section, key)
                    where = [kind, name, section, key]
                    content = content | {kind: _set_in_entries(content[kind], where, None)}
    return content


def write_starter_files(folder: Path) -> list[Path]:
    """Writes the example study and profile unless the folder has them. Returns the new files."""
    starters = sorted((_SHIPPED / "starter").iterdir())
    missing = [starter for starter in starters if not (folder / starter.name).exists()]
    if not missing:
        names = " and ".join(str(folder / starter.name) for starter in starters)
        raise InputError(f"{names} are already there. Name another folder: disbench init DIR")
    try:
        folder.mkdir(parents=True, exist_ok=True)
        for starter in missing:
            (folder / starter.name).write_bytes(starter.read_bytes())
    except OSError as error:
        raise InputError(
            f"cannot write to {folder} ({error.strerror}). Name another folder."
        ) from None
    return [folder / starter.name for starter in missing]
