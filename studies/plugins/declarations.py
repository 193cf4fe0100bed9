"""Reads what methods and metrics declare about themselves, in the form that a revision stores.

A declaration is a class attribute without a type. The first release refused such attributes, so an
older plug-in that uses one of these names has given it a type, or made it a method. A setting or a
method declares nothing. A ClassVar does, if its value is valid and the plug-in never reads it.
"""

import inspect
import math
import sys
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import Any, TypeVar, get_args

from disbench.benchmark.components import Component, is_shipped
from disbench.benchmark.encoders.base import Encoder
from disbench.benchmark.methods.base import Method
from disbench.benchmark.scoring.metric import Metric, ScoreKind
from disbench.storage.workspace.declarations import (
    Declarations,
    MethodDeclaration,
    ScoreDeclaration,
)
from disbench.studies.plugins.fingerprints import Attributes, attributes_read
from disbench.studies.plugins.tracebacks import source_of
from disbench.suggestions import closest

D = TypeVar("D", ScoreDeclaration, MethodDeclaration)
_OF_METHODS = ("label", "supervision")
_OF_METRICS = ("label", "kind", "higher_is_better", "range")
_KEYS = (*_OF_METRICS, "supervision")
_ABSENT = object()


def _bounds(value: Any) -> tuple[float | None, float | None]:
    low, high = (None if each is None or math.isinf(each) else float(each) for each in value)
    return low, high


def _is_range(value: Any) -> bool:
    if not (isinstance(value, tuple | list) and len(value) == 2):
        return False
    if any(isinstance(each, bool) or not isinstance(each, int | float | None) for each in value):
        return False
    low, high = value
    return bool((-math.inf if low is None else low) < (math.inf if high is None else high))


def _one_of(*choices: str) -> tuple[Callable[[Any], bool], str]:
    listed = ", ".join(f'"{choice}"' for choice in choices)
    return lambda value: isinstance(value, str) and value in choices, f"one of {listed}"


# Each declaration's test of a value, and what the message asks for.
_VALID: dict[str, tuple[Callable[[Any], bool], str]] = {
    "label": (
        lambda text: isinstance(text, str) and text.isprintable() and 0 < len(text.strip()) <= 60,
        "one line of text, of up to 60 characters",
    ),
    "kind": _one_of(*get_args(ScoreKind)),
    "higher_is_better": (lambda value: isinstance(value, bool), "True or False"),
    "range": (_is_range, "the lowest and then the highest value, as in (0, 1) or (0, None)"),
    "supervision": _one_of("none", "pairs", "labels"),
}


def declarations_of(components: Iterable[type[Component]]) -> Declarations:
    """Of the methods, encoders and metrics among them."""
    scores, methods, undeclared = {}, {}, Declarations()
    for component in components:
        declared = _declared(component)
        if issubclass(component, Encoder):
            declared |= {"is_encoder": True, "seeded": component.seeded}
        if issubclass(component, Method | Encoder):
            methods[component.name] = MethodDeclaration(**{"label": component.name} | declared)
        if issubclass(component, Metric):
            for name in component.scores:
                own = _of_score(component, name, declared)
                base = ScoreDeclaration(label=name) if "place" in own else undeclared.score(name)
                scores[name] = base.model_copy(update=own)
    return Declarations(scores=_distinct(scores), methods=_distinct(methods))


def _of_score(metric: type[Metric], name: str, declared: dict[str, Any]) -> dict[str, Any]:
    own = {
        key: value[name] if isinstance(value, Mapping) else value
        for key, value in declared.items()
        if not isinstance(value, Mapping) or name in value
    }
    if "range" in own:
        own["range"] = _bounds(own["range"])
    if isinstance(labels := declared.get("label"), str) and len(metric.scores) > 1:
        own["label"] = f"{labels} ({name})"
    if "place" in own and isinstance(labels, Mapping):
        own["place"] += list(labels).index(name)
    return own


def _distinct(by_name: dict[str, D]) -> dict[str, D]:
    """A plug-in's label gets its name added if a report could not otherwise tell two apart."""
    counts = Counter(each.label for each in by_name.values())
    return {
        name: each.model_copy(update={"label": f"{each.label} ({name})"})
        if counts[each.label] > 1 and each.place is None and each.label != name
        else each
        for name, each in by_name.items()
    }


def declaration_problems(component: type[Component]) -> Iterator[str]:
    """What is wrong with its declarations, in words that follow the component's name."""
    for key in _keys_of(component):
        if (value := _value(component, key)) is not _ABSENT and _is_plain(component, key):
            yield from _problems(component, key, value)


def idle_declarations(component: type[Component]) -> Iterator[str]:
    """Warnings about settings and attributes that look like declarations, but are none."""
    declared = _declared(component)
    for key in (key for key in _keys_of(component) if key not in declared):
        value = _value(component, key)
        if key in component.model_fields:
            what = f"has a setting `{key}`"
        elif value is not _ABSENT and not (callable(value) or inspect.isdatadescriptor(value)):
            what = f"gives `{key}` a type"
        else:
            continue
        yield (
            f"{component.name} {what}, so reports do not read it. If it is meant as a declaration, "
            f"write it without a type, as {_VALID[key][1]}."
        )
    if issubclass(component, Method) and (
        "latent_grouping" in component.model_fields or not callable(component.latent_grouping)
    ):
        yield (
            f"The `latent_grouping` of {component.name} is no Python method, so it groups no "
            "latents. If it is meant to, write `def latent_grouping(self):` and return the size."
        )


def misspelt_hooks(component: type[Component]) -> Iterator[str]:
    """Warnings about a plug-in's Python methods that nothing calls, and that resemble a hook."""
    own: set[str] = set()
    hooks: set[str] = set()
    for owner in component.__mro__:
        names = {name for name, value in vars(owner).items() if inspect.isfunction(value)}
        if issubclass(owner, Component):
            (hooks if is_shipped(owner) else own).update(n for n in names if not n.startswith("_"))
    for name in sorted(own - hooks):
        if (hook := closest(name, hooks - own)) and not _is_read(component, name):
            yield f"Nothing calls `{name}` of {component.name}. Did you mean the hook `{hook}`?"


def missing_directions(component: type[Component]) -> Iterator[str]:
    """A warning for each score of a plug-in's metric that does not say which way is better."""
    if is_shipped(component):
        return
    for name, score in declarations_of([component]).scores.items():
        if score.higher_is_better is None:
            yield (
                f"The score {name} declares no direction, so reports assume that higher is better. "
                f"Write `higher_is_better = True` or `False` in the class {component.__name__}."
            )


def plain_declarations(component: type[Component]) -> Attributes:
    """The declarations in its file that have no type. They are no part of a fingerprint."""
    module = sys.modules.get(component.__module__)
    return frozenset(
        (each.__name__, key)
        for each in (component, *(vars(module).values() if module else ()))
        if isinstance(each, type) and issubclass(each, Component)
        for key in _KEYS
        if key in vars(each) and _is_plain(each, key)
    )


def _keys_of(component: type[Component]) -> tuple[str, ...]:
    if issubclass(component, Method | Encoder):
        return _OF_METHODS
    return _OF_METRICS if issubclass(component, Metric) else ()


def _owners(component: type[Component]) -> list[type]:
    """The classes that speak for it. A plug-in inherits no declaration from a shipped class."""
    return [each for each in component.__mro__ if is_shipped(each) == is_shipped(component)]


def _value(component: type[Component], key: str) -> Any:
    owner = next((each for each in _owners(component) if key in vars(each)), None)
    if owner is None or key in component.model_fields or vars(owner)[key] is None:
        return _ABSENT
    value, name = vars(owner)[key], getattr(component, "name", None)
    if key == "label" and isinstance(value, str) and getattr(owner, "name", name) != name:
        return _ABSENT  # it names the other component
    return value


def _is_plain(component: type[Component], key: str) -> bool:
    """Whether it is written in a way that can only be meant as a declaration."""
    if is_shipped(component):
        return True
    for owner in _owners(component):
        value = vars(owner).get(key, _ABSENT)
        if key in inspect.get_annotations(owner) or callable(value) or hasattr(value, "__get__"):
            return False
        if value is not _ABSENT and not issubclass(owner, Component):
            return False
    return True


def _declared(component: type[Component]) -> dict[str, Any]:
    found = {key: _value(component, key) for key in _keys_of(component)}
    declared = {
        key: value
        for key, value in found.items()
        if value is not _ABSENT
        and not any(_problems(component, key, value))
        and (_is_plain(component, key) or not _is_read(component, key))
    }
    if is_shipped(component) and hasattr(component, "place"):
        declared["place"] = component.place
    return declared


def _is_read(component: type[Component], key: str) -> bool:
    source = source_of(component.__module__)
    return source is not None and key in attributes_read(source, component.__name__)


def _problems(component: type[Component], key: str, value: Any) -> Iterator[str]:
    is_valid, wanted = _VALID[key]
    if isinstance(value, Mapping) and issubclass(component, Metric):
        for name, each in value.items():
            if name not in component.scores and key in vars(component):
                scores = ", ".join(component.scores)
                yield f"declares `{key}` for {name!r:.70}, which is none of its scores: {scores}."
            if not is_valid(each):
                yield f"has the `{key}` {each!r:.80} for {name}. Make it {wanted}."
    elif not is_valid(value):
        yield f"has `{key} = {value!r:.80}`. Make it {wanted}."
