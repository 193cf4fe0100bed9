"""What can be told from a plug-in's class alone, before it joins a registry."""

import inspect
import re
from collections.abc import Iterator
from types import UnionType
from typing import Annotated, Any, Union, get_args, get_origin

from pydantic import BaseModel

from disbench.benchmark.components import Component
from disbench.benchmark.encoders.base import Encoder
from disbench.benchmark.errors import InputError
from disbench.benchmark.methods.base import Method
from disbench.benchmark.networks.base import Architecture
from disbench.benchmark.registries import registry_of
from disbench.benchmark.scoring.metric import METRICS, PROTOCOL, Metric
from disbench.studies.plugins.declarations import declaration_problems

# Names that disbench took after its first release. An older plug-in may have such a setting.
_ADDED_LATER = {
    *("replayable", "label", "place", "supervision", "kind", "higher_is_better", "range"),
    *("reads_factors", "needs_decoder", "numeric_factors", "skipped_factors", "latent_grouping"),
    *("reads_posterior", "is_smooth", "smooth_activations", "fewest_latents", "known_sizes"),
}


def admit(component: type[Component]) -> None:
    """Register a component that disbench does not ship, or say what is wrong with it."""
    registry = registry_of(component)
    registry.all()  # the shipped names are taken first
    for problem in _problems(component):
        raise InputError(f"the {registry.kind} {component.__name__} {problem}")
    registry.register(component)


def _problems(component: type[Component]) -> Iterator[str]:
    facts = {name for base in component.__mro__[1:] for name in getattr(base, "__class_vars__", ())}
    for key, field in component.model_fields.items():
        if key in facts - _ADDED_LATER:
            yield (
                f"gives `{key}` a type, which makes it a setting. "
                f"Leave the type out: {key} = {'…' if field.is_required() else repr(field.default)}"
            )
        is_hook = any(callable(vars(base).get(key)) for base in component.__mro__[1:])
        if (is_hook and key not in _ADDED_LATER) or key == "architecture":
            yield f"has a setting named `{key}`, which disbench itself uses. Rename it."
        if not issubclass(component, Metric) and _holds_several(field.annotation):
            yield (
                f"has the setting `{key}`, which holds several values. In a study a list is an "
                "axis, so make each setting one number, text or truth value."
            )
    if inspect.isabstract(component):
        missing = " and ".join(f"`{name}`" for name in sorted(component.__abstractmethods__))
        yield f"lacks {missing}. Define that, or leave @register off a base class."
    if not isinstance(component.citation, str):
        yield "has a `citation` that is no text. Make it one string."
    if not isinstance(getattr(component, "replayable", False), bool):
        yield "has a `replayable` that is neither True nor False. Write `replayable = True`."
    if issubclass(component, Method):
        yield from _strength_problems(component)
    if issubclass(component, Encoder) and not isinstance(getattr(component, "seeded", None), bool):
        yield "has a `seeded` that is neither True nor False. Write `seeded = True`."
    if issubclass(component, Metric):
        yield from _score_problems(component)
    if issubclass(component, Architecture):
        sizes = component.stack_sizes
        if not (isinstance(sizes, dict) and sizes.keys() == {"cpu", "cuda"}):
            yield 'needs `stack_sizes` for both devices, as in {"cpu": 8, "cuda": 32}.'
    yield from declaration_problems(component)


def _holds_several(annotation: Any) -> bool:
    origin = get_origin(annotation) or annotation
    if origin in (Union, UnionType, Annotated):
        return any(map(_holds_several, get_args(annotation)))
    if not isinstance(origin, type) or issubclass(origin, str):
        return False
    return issubclass(origin, BaseModel) or hasattr(origin, "__iter__")


def _strength_problems(method: type[Method]) -> Iterator[str]:
    floats = [key for key, field in method.model_fields.items() if field.annotation is float]
    strength = getattr(method, "strength", None)
    if isinstance(strength, str) and strength in floats:
        return
    if isinstance(strength, str) and strength in method.model_fields:
        yield f"has the strength `{strength}`, which must be a float. Write `{strength}: float`."
    fault = "names no strength" if strength is None else f"has no setting {strength!r:.40}"
    example = f'`strength = "{floats[0]}"`' if floats else '`strength = "beta"`, `beta: float = 4`'
    yield f"{fault}. Name the float setting that studies vary and reports plot, as in {example}."


def _score_problems(metric: type[Metric]) -> Iterator[str]:
    scores: Any = getattr(metric, "scores", None)
    if not (
        isinstance(scores, tuple | list)
        and scores
        and all(isinstance(s, str) and re.fullmatch(r"[a-z][a-z0-9_]{0,62}", s) for s in scores)
        and len(set(scores)) == len(scores)
    ):
        yield (
            f"has scores = {scores!r:.80}. Give a tuple of distinct lower-case names, as in "
            '`scores = ("my_score",)`.'
        )
        return
    if metric.in_protocol:
        yield "may not join the protocol's set. Remove `in_protocol`, and list it in the study."
    # A study may ask for a metric by any of these names.
    name = getattr(metric, "name", "")
    if PROTOCOL in (name, *scores):
        yield f"uses the name {PROTOCOL!r}, which belongs to the default set. Choose another."
    for other in (each for each in METRICS.all().values() if each.name != name):
        for word in sorted({name, *scores} & {other.name, *other.scores}):
            if METRICS.is_new(other):
                METRICS.warn_of_namesake(word, "plug-in")
            else:
                yield (
                    f"uses the name {word!r}, which belongs to the metric {other.name}. "
                    "Choose another."
                )
