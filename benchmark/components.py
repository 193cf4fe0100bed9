"""Typed settings, and the registries in which datasets, networks, methods and metrics are found."""

import importlib
import logging
import pkgutil
import re
import sys
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any, ClassVar, Generic, Self, TypeVar

from pydantic import BaseModel, ConfigDict, ValidationError, ValidationInfo, field_validator

from disbench.benchmark.errors import InputError, unknown_name
from disbench.benchmark.first_names import FIRST_NAMES
from disbench.benchmark.spelling import as_meant, may_be_none

SHIPPED = "_shipped"  # no setting can have this name
_log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Neutral:
    """Marks a setting added after a release: `Annotated[float, Neutral(0.0)]`.

    While the setting has this value it stays out of identities, so older ids still hold.
    """

    value: object


@dataclass(frozen=True)
class NoEffect:
    """Marks when a setting does nothing, so that a study which gives it then gets a warning.

    For example: `Annotated[float, NoEffect("while gamma is 0", lambda own: own.gamma == 0)]`.
    The function gets the component. Run ids stay as they are.
    """

    when: str  # it follows "has no effect"
    applies: Callable[[Any], bool]


class Settings(BaseModel):
    """Immutable, validated settings that refuse unknown keys."""

    model_config = ConfigDict(
        frozen=True, extra="forbid", allow_inf_nan=False, validate_default=True
    )

    @field_validator("*", mode="before")
    @classmethod
    def _refuse_truth_value_as_number(cls, value: Any, info: ValidationInfo) -> Any:
        annotation = cls.model_fields[str(info.field_name)].annotation
        if isinstance(value, bool) and annotation in (int, float, int | None, float | None):
            raise ValueError("should be a number")
        return value

    @classmethod
    def parse(cls, values: Mapping[str, Any], where: str) -> Self:
        """Validate a user's values. Errors name each key as `where`.key.

        A key without a value gets its default, unless None is one of the setting's values.
        """
        given = dict(values)
        for key, field in cls.model_fields.items():
            if given.get(key) is not None:
                given[key] = as_meant(given[key], field, f"{where}.{key}".removeprefix("."))
            elif not may_be_none(field):
                given.pop(key, None)
        try:
            return cls.model_validate(given)
        except ValidationError as error:
            problems = [cls._explain(problem, where) for problem in error.errors()]
            raise InputError("\n".join(dict.fromkeys(problems))) from None

    @classmethod
    def _explain(cls, problem: Mapping[str, Any], where: str) -> str:
        key = ".".join(str(part) for part in (where, *problem["loc"]) if part != "")
        if problem["type"] in ("extra_forbidden", "invalid_key"):
            message = unknown_name("key", problem["loc"][-1], cls.model_fields)
            return f"{where}: {message}" if where else message
        if problem["type"] == "missing":
            return f"{key} is required: add it."
        reason = problem["msg"].removeprefix("Value error, ").removeprefix("Input ").rstrip(".")
        if not problem["loc"]:
            return f"{key}: {reason}." if key else f"{reason}."
        given = "empty" if problem["input"] is None else f"{problem['input']!r:.80}"
        hint = ""
        if problem["type"].endswith("_parsing") and "," in given:
            hint = " Write several values as [1, 2], and one as 1000 or 0.9."
        return f"{key} is {given}, but {reason[0].lower()}{reason[1:]}.{hint}"

    def identity(self) -> dict[str, Any]:
        """The settings as JSON values, in one spelling and without those that are neutral."""
        values = self.model_dump(mode="json")
        return {
            key: value + 0.0 if isinstance(value, float) else value  # -0.0 becomes 0.0
            for key, value in values.items()
            if Neutral(value) not in type(self).model_fields[key].metadata
        }


class Component(Settings):
    """A dataset, network, prior, method, encoder or metric. Its fields are its settings.

    Raise `version` whenever the same settings would give other numbers.
    """

    name: ClassVar[str]
    version: ClassVar[int] = 1
    citation: ClassVar[str] = ""
    # For a plug-in: whether its Python makes the same PyTorch calls at every step of training.
    replayable: ClassVar[bool] = False


def is_shipped(component: object) -> bool:
    """Whether a class, or an object's class, is disbench's own and not a plug-in's."""
    return component.__module__.startswith("disbench.")


C = TypeVar("C", bound=Component)
T = TypeVar("T", bound=type[Component])


class Registry(Generic[C]):
    """The components of one kind. Those in `package` are imported at the first look-up."""

    def __init__(self, kind: str, package: str) -> None:
        self.kind = kind
        self._unimported: str | None = package
        self._classes: dict[str, Any] = {}
        self._displaced: dict[str, Any] = {}  # shipped ones whose name a plug-in has
        self._withdrawn: dict[str, str] = {}  # name → why it may not be used

    def register(self, component: T) -> T:
        """Class decorator that makes a component available under its `name`."""
        name, version = getattr(component, "name", None), component.version
        if not (isinstance(name, str) and re.fullmatch(r"[a-z][a-z0-9_]{0,63}", name)):
            raise InputError(
                f"the {self.kind} {component.__name__} has the name {name!r}. Give it up to 64 "
                'lower-case letters, digits and underscores, as in: name = "my_idea"'
            )
        if type(version) is not int or version < 1:
            raise InputError(f"the {self.kind} {name} has version {version!r}. Count from 1.")
        taken = self._classes.get(name)
        if taken and self.is_new(taken) and not is_shipped(component):
            self._displaced[name] = taken
            self.warn_of_namesake(name, "plug-in")
        elif taken:
            owner = taken.__module__
            if not is_shipped(taken):
                owner = getattr(sys.modules.get(owner), "__file__", owner)
            raise InputError(f"the {self.kind} name {name!r} is taken by {owner}: choose another.")
        self._classes[name] = component
        self._withdrawn.pop(name, None)
        return component

    def remove(self, component: type[Component]) -> None:
        del self._classes[component.name]
        self._withdrawn.pop(component.name, None)
        if component.name in self._displaced:
            self._classes[component.name] = self._displaced.pop(component.name)

    def is_new(self, component: type[Component]) -> bool:
        """Whether it came after the first release, so that a user's own may have its name."""
        return is_shipped(component) and component.name not in FIRST_NAMES[self.kind]

    def warn_of_namesake(self, name: str, own: str) -> None:
        _log.warning(
            f"disbench now has its own {self.kind} with the name {name}. Your {own} keeps that "
            "name, and their results stay apart. To use both, rename yours."
        )

    def stored(self, component: C) -> dict[str, Any]:
        """Its settings as ids hash them. A new one is marked, to differ from any plug-in's."""
        return component.identity() | ({SHIPPED: True} if self.is_new(type(component)) else {})

    def get_stored(self, name: str, is_marked: bool) -> type[C]:
        """The component that `stored` described, whichever has its name now."""
        self.all()
        component: type[C] = (is_marked and self._displaced.get(name)) or self.get(name)
        if self.is_new(component) != is_marked:
            raise InputError(
                f"the {self.kind} {name} here is not the one that was planned: one is disbench's "
                "own, and the other a plug-in. Run a study file that names the right one."
            )
        return component

    def withdraw(self, name: str, reason: str) -> None:
        """`get` refuses the component from now on, until it is registered anew."""
        self._withdrawn[name] = reason

    def all(self) -> dict[str, type[C]]:
        if self._unimported:
            package = importlib.import_module(self._unimported)
            for module in pkgutil.walk_packages(package.__path__, f"{package.__name__}."):
                importlib.import_module(module.name)
            self._unimported = None
        return dict(sorted(self._classes.items()))

    def get(self, name: str) -> type[C]:
        classes = self.all()
        if name not in classes:
            raise InputError(unknown_name(self.kind, name, classes))
        if name in self._withdrawn:
            raise InputError(self._withdrawn[name])
        return classes[name]
