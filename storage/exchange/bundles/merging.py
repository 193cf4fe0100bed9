"""Two studies that differ only in their seeds or methods, as one. The order does not matter."""

import json
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any, NamedTuple, TypeVar

from disbench.storage.workspace.definition import Definition, Member, Presentation
from disbench.storage.workspace.files import digest
from disbench.storage.workspace.headings import HEADINGS, Cell, under_headings
from disbench.storage.workspace.results import is_encoder_run, run_id_of

T = TypeVar("T")
_SHIPPED = "_shipped"  # see Registry.stored
_OF_THE_METHOD = ("method.", "encoder.")


class Revised(NamedTuple):
    definition: Definition
    members: list[Member]

    def run_ids(self) -> set[str]:
        return {each.run_id for each in self.members}


def differences(ours: Revised, theirs: Revised) -> list[str]:
    """What keeps two studies from merging, in the words of a study file."""
    one, other = ours.definition, theirs.definition
    if one.imported != other.imported:
        return ["its kind"]
    asked: dict[str, Callable[[Definition], object]] = {
        "metrics": lambda d: {each.variant for each in d.metrics},
        "evaluate": lambda d: d.evaluate,
        "evaluate.data": lambda d: d.data,
        "keep": lambda d: set(d.keep),
        "claims": lambda d: {(each.name, each.margin) for each in d.claims if each.named},
    }
    if one.compare and other.compare:
        asked["compare"] = lambda d: d.compare
    found = [key for key, of in asked.items() if of(one) != of(other)]
    if one.search and other.search and one.search.basis == other.search.basis:
        return found
    if one.imported:  # its other settings become axes
        data = [{run.dataset for run in side.members} for side in (ours, theirs)]
        return found + ["datasets"] * (data[0] != data[1])
    return found + run_differences(ours, theirs)


def run_differences(ours: Revised, theirs: Revised) -> list[str]:
    """Those of the `differences` that make the runs unlike."""
    if ours.definition.search or theirs.definition.search:
        return ["search"]
    both = ours, theirs
    data = [{(m.dataset, m.settings["dataset"]["fingerprint"]) for m in s.members} for s in both]
    if data[0] != data[1]:
        return ["datasets"]
    one, other = (_contexts(side.members) for side in both)
    pairs = [(one[method], other[method]) for method in one.keys() & other.keys()]
    if one and other and not pairs:  # a method may have settings of its own, so one match will do
        unlike = (set(_differing(a, b)) for a in one.values() for b in other.values())
        fewest: set[str] = min((keys - {"method.version"} for keys in unlike), key=len)
        return sorted(fewest)
    return sorted({key for pair in pairs for key in _differing(*pair)})


Context = dict[str, set[str]]  # a dotted key → its values among a method's runs


def _contexts(members: Iterable[Member]) -> dict[str, Context]:
    """By method: what its runs are trained with, less the method's own settings."""
    found: dict[str, Context] = defaultdict(lambda: defaultdict(set))
    for run in {each.stack_key: each for each in members}.values():
        if not is_encoder_run(run.settings):
            context = found[run.method]
            context["method.version"].add(f"{run.settings['method'].get('version')}")
            context["method.version"].update(run.settings["method"].keys() & {_SHIPPED})
            context["the version of disbench's training"].add(f"{run.settings.get('engine')}")
            context["priors"].add(json.dumps(run.settings.get("prior"), sort_keys=True))
            for section in ("model", "training"):
                for key, value in run.settings[section].items():
                    context[f"{section}.{key}"].add(json.dumps(value))
    return found


def _differing(one: Context, other: Context) -> Iterator[str]:
    return (key for key in one.keys() | other.keys() if one.get(key) != other.get(key))


def merge(ours: Revised, theirs: Revised) -> Revised:
    """The runs of both. What is asked of them, such as the metrics, is taken from `ours`."""
    one, other = ours.definition, theirs.definition
    sides = [(side, _values_by_cell(side)) for side in (theirs, ours)]
    values: dict[str, dict[Cell, list[Any]]] = defaultdict(dict)
    for _, own in sides:
        for key, by_cell in own.items():
            for cell, listed in by_cell.items():
                values[key][cell] = _union(values[key].get(cell, listed), listed, _value_order)
    strength_names = other.strength_names | one.strength_names
    varying = [_varying(each, strength_names) for each in (values, *(own for _, own in sides))]
    new_axes = {key for _, _, key in varying[0] - varying[1] - varying[2]}
    axes = sorted({*one.axes, *other.axes, *new_axes})

    members = {}
    for side, own in sides:
        added = [axis for axis in axes if axis not in side.definition.axes]
        for run in side.members:
            fixed = {key: own[key].get((run.dataset, run.method)) for key in added}
            fixed.pop(f"method.{strength_names.get(run.method)}", None)
            further = {key: listed[0] for key, listed in fixed.items() if listed}
            members[run.run_id] = run.model_copy(update={"axes": run.axes | further})
    peers = defaultdict(list)
    for run in members.values():
        peers[run_id_of(run.settings | {"seed": None})].append(run)
    for group in peers.values():
        key = digest(sorted(run.run_id for run in group))
        for run in group:
            run.peer_group = key

    claims = {each.name: each for each in (*other.claims, *one.claims)}
    names = [[each.name for each in side.claims] for side in (one, other)]
    plugins = {(use.kind, use.name): use for use in (*other.plugins, *one.plugins)}
    encoded = {(r.dataset, r.method) for r in members.values() if is_encoder_run(r.settings)}
    merged = {
        "description": max(one.description, other.description),
        "axes": axes,
        "strength_names": strength_names,
        "citations": other.citations | one.citations,
        "settings": under_headings(dict(sorted(values.items())), encoded),
        "caveats": _union(one.caveats, other.caveats, repr),
        "declarations": other.declarations | one.declarations,
        "claims": [claims[n] for n in _union(names[0], names[1])],
        "compare": one.compare or other.compare,
        "report": other.report if one.report == Presentation() else one.report,
        "stopping": one.stopping or other.stopping,  # intervals stay valid for either's rule
        "plugins": [plugins[key] for key in sorted(plugins)],
        "stack_sizes": other.stack_sizes | one.stack_sizes,
    }
    return Revised(one.model_copy(update=merged), sorted(members.values(), key=_run_order))


def _run_order(run: Member) -> tuple[Any, ...]:
    return run.dataset, run.method, run.stack_key, run.strength or 0, run.seed, run.run_id


def _value_order(value: Any) -> tuple[float, str]:
    return (value, "") if isinstance(value, int | float) else (float("inf"), repr(value))


def _union(one: Sequence[T], other: Sequence[T], order: Callable[[T], Any] = str) -> list[T]:
    """In the order of a list that holds it all, and else sorted."""
    both = [*one, *(each for each in other if each not in one)]
    whole = [list(each) for each in (one, other) if len(each) == len(both)]
    return min(whole, key=lambda each: list(map(order, each)), default=sorted(both, key=order))


def _values_by_cell(study: Revised) -> dict[str, dict[Cell, list[Any]]]:
    """Definition.settings, by key and then by dataset and method."""
    found: dict[str, dict[Cell, list[Any]]] = defaultdict(dict)
    used: dict[Cell, dict[str, set[Any]]] = defaultdict(lambda: defaultdict(set))
    for run in study.members:  # which may be only some of the definition's
        strength = f"method.{study.definition.strength_names.get(run.method)}"
        for key, value in (run.axes | {strength: run.strength}).items():
            used[run.dataset, run.method][key].add(value)
    for cell, own in used.items():
        for heading in HEADINGS:
            for key, listed in study.definition.settings.get(heading.format(*cell), {}).items():
                found[key][cell] = [each for each in listed if key not in own or each in own[key]]
    return found


def _varying(
    values: dict[str, dict[Cell, list[Any]]], strength_names: dict[str, str]
) -> set[tuple[str, str, str]]:
    """(dataset, method, key) where a key has several values. Only its own keys name a method."""
    seen: dict[tuple[str, str, str], set[Any]] = defaultdict(set)
    for key, by_cell in values.items():
        for (dataset, method), listed in by_cell.items():
            if key != f"method.{strength_names.get(method)}":
                owner = method if key.startswith(_OF_THE_METHOD) else ""
                seen[dataset, owner, key].update(map(_value_order, listed))
    return {place for place, distinct in seen.items() if len(distinct) > 1}
