"""A study file that plans exactly a revision's runs. A merged study never had one."""

import io
import itertools
import math
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

from ruamel.yaml import YAML

from disbench.storage.workspace.definition import Definition, Member, MetricVariant
from disbench.storage.workspace.results import is_encoder_run, run_id_of

Point = dict[str, Any]  # one setting, by dotted key
Grid = dict[str, list[Any]]
_NAMES = ("dataset", "method", "prior")
_SECTIONS = ("dataset", "method", "encoder", "prior", "model", "training")
_NOT_SETTINGS = ("name", "version", "fingerprint", "_shipped")
_MAX_POINTS = 100_000  # of one dataset and method, before the exclusions


def study_text(name: str, definition: Definition, members: Sequence[Member]) -> str | None:
    """None for a search or an imported table, whose runs no grid describes."""
    if definition.search or definition.imported:
        return None
    groups = defaultdict(list)
    for run in members:
        groups[run.peer_group].append(run)
    settings = [(_point(runs[0]), _seeds(runs, definition)) for runs in groups.values()]
    encoders = {run.method for run in members if is_encoder_run(run.settings)}
    points = [point for point, _ in settings]
    grids = _grids(points)
    content: dict[str, Any] = {"name": name, "description": definition.description}
    for kind in _NAMES:
        entries = {own: _nested(grid, kind) for (k, own), grid in grids.items() if k == kind}
        content[f"{kind}s"] = {own: each for own, each in entries.items() if own not in encoders}
        if kind == "method":
            content["encoders"] = {own: each for own, each in entries.items() if own in encoders}
    if content["priors"] == {"normal": {}}:
        del content["priors"]
    content |= _nested(grids["", ""], "")

    exclude = []
    names = ([own for k, own in grids if k == kind] for kind in _NAMES)
    for dataset, method, prior in itertools.product(*(each or [None] for each in names)):
        cell = {"dataset": dataset, "method": method} | (
            {} if method in encoders else {"prior": prior}
        )
        own = [point for point in points if cell.items() <= point.items()]
        grid = grids["", ""].copy()
        for kind in ("dataset", "prior", "method"):
            grid |= grids.get((kind, cell.get(kind)), {})
        axes = {k: v for k, v in grid.items() if len(v) > 1 and any(k in point for point in own)}
        if math.prod(map(len, axes.values())) > _MAX_POINTS:
            return None
        exclude += [cell | rule for rule in _gaps(axes, own) if cell | rule not in exclude]

    seeded = [each for each in settings if definition.declarations.method(each[0]["method"]).seeded]
    seeds = sorted({seed for _, own in seeded for seed in own}) or [0]
    if rule := definition.stopping:
        seeds = list(range(rule.max))
        content["seeds"] = {"min": rule.min, "max": rule.max, "until": "decided"}
    else:
        content["seeds"] = len(seeds) if seeds == list(range(len(seeds))) else seeds
    exclude += _missing_seeds(seeded, seeds)
    content |= _wishes(definition) | {"exclude": exclude}
    kept = ("metrics", "claims")  # an empty list is not their default
    return _as_yaml(definition, {k: v for k, v in content.items() if v or k in kept})


def _seeds(peers: list[Member], definition: Definition) -> list[int]:
    """Under a stopping rule, all that the setting may get."""
    if (rule := definition.stopping) is None:
        return [run.seed for run in peers]
    excluded = rule.excluded.get(run_id_of(peers[0].settings | {"seed": 0}), ())
    return sorted(set(range(rule.max)).difference(excluded))


def _point(run: Member) -> Point:
    stored = {
        f"{section}.{key}": value
        for section in _SECTIONS
        for key, value in run.settings.get(section, {}).items()
        if key not in _NOT_SETTINGS
    }
    names = {"dataset": run.dataset, "method": run.method, "prior": run.prior}
    return stored | run.axes | {kind: own for kind, own in names.items() if own}


def _values(points: Iterable[Point], key: str) -> list[Any]:
    return list({repr(point[key]): point[key] for point in points if key in point}.values())


def _grids(points: list[Point]) -> dict[tuple[str, Any], Grid]:
    """Each key's values, under the (kind, name) that they depend on. ("", "") is the top level."""
    owners = {("", ""): points}
    for kind in _NAMES:
        owners |= {
            (kind, n): [p for p in points if p.get(kind) == n] for n in _values(points, kind)
        }
    cells = defaultdict(list)
    for point in points:
        cells[point["dataset"], point["method"], point.get("prior")].append(point)
    grids: dict[tuple[str, Any], Grid] = {owner: {} for owner in owners}
    for key in dict.fromkeys(key for point in points for key in point if key not in _NAMES):
        section = key.partition(".")[0].replace("encoder", "method")
        for kind in (section,) if section in _NAMES else ("", "dataset", "prior", "method"):
            listed = {own: _values(mine, key) for (k, own), mine in owners.items() if k == kind}
            # An encoder has no prior, and lacks most keys.
            trained = (cell for cell in cells.values() if "prior" in cell[0] or key in cell[0])
            if all(_values(cell, key) == listed.get(cell[0].get(kind, "")) for cell in trained):
                break
        for own in filter(listed.get, listed):
            grids[kind, own][key] = listed[own]
    return grids


def _nested(grid: Grid, kind: str) -> dict[str, Any]:
    nested: dict[str, Any] = {}
    for key, values in grid.items():
        section, _, name = key.partition(".")
        is_own = section.replace("encoder", "method") == kind
        target = nested if is_own else nested.setdefault(section, {})
        target[name] = values[0] if len(values) == 1 else values
    return nested


def _gaps(axes: Grid, points: list[Point]) -> Iterator[Point]:
    """Rules, each with as few keys as will do, that leave only `points` of the axes' product."""
    left = [dict(zip(axes, row, strict=True)) for row in itertools.product(*axes.values())]
    subsets = (itertools.combinations(axes, size) for size in range(len(axes) + 1))
    if len(left) == len(points):
        return
    for keys in itertools.chain(*subsets):
        # A point that lacks a key stands for all of its values.
        taken = {
            row
            for point in points
            for row in itertools.product(*([point[k]] if k in point else axes[k] for k in keys))
        }
        rows = [tuple(each[key] for key in keys) for each in left]
        gaps = dict.fromkeys(row for row in rows if row not in taken)
        yield from (dict(zip(keys, row, strict=True)) for row in gaps)
        left = [each for each, row in zip(left, rows, strict=True) if row in taken]


def _missing_seeds(settings: list[tuple[Point, list[int]]], seeds: list[int]) -> Iterator[Point]:
    for method in _values((point for point, _ in settings), "method"):
        own = [(point, sorted({*seeds} - {*has})) for point, has in settings]
        own = [(point, lacks) for point, lacks in own if point["method"] == method]
        if all(lacks == own[0][1] for _, lacks in own):
            own = [({}, own[0][1])]
        points = [point for point, _ in own]
        varying = {key for key in set().union(*points) if len(_values(points, key)) > 1}
        for point, lacks in (each for each in own if each[1]):
            rule = {key: value for key, value in point.items() if key in varying}
            yield {"method": method, **rule, "seed": lacks}


def _wishes(definition: Definition) -> dict[str, Any]:
    def listed(metrics: list[MetricVariant]) -> list[Any]:
        own = {
            each.name: {key: value for key, value in each.settings.items() if key != "_shipped"}
            for each in metrics
        }
        return [{name: settings} if settings else name for name, settings in own.items()]

    wishes: dict[str, Any] = {"metrics": listed(definition.metrics), "keep": definition.keep}
    if evaluate := definition.evaluate:
        steps = evaluate.model_dump(include={"every", "at"}, exclude_defaults=True)
        wishes["evaluate"] = steps | {"metrics": listed(evaluate.metrics)}
    if definition.data != ["full"]:
        wishes["evaluate"] = wishes.get("evaluate", {}) | {"data": definition.data}
    if compare := definition.compare:
        wishes["compare"] = {"reference": compare.reference, "metrics": compare.scores}
    if report := definition.report.model_dump(exclude_defaults=True):
        wishes["report"] = report
    if all(claim.named for claim in definition.claims):
        wishes["claims"] = [
            {each.name: {"margin": each.margin}} if each.margin else each.name
            for each in definition.claims
        ]
    return wishes


def _as_yaml(definition: Definition, content: dict[str, Any]) -> str:
    text, yaml = io.StringIO(), YAML(typ="safe", pure=True)
    if own := [f"{use.kind} {use.name}" for use in definition.plugins if not use.installed]:
        text.write(f"# Add `plugins: [FILE]`, with the file that defines: {', '.join(own)}.\n")
    yaml.sort_base_mapping_type_on_output = False  # type: ignore[assignment]
    yaml.representer.ignore_aliases = lambda _: True
    yaml.width = 100
    yaml.dump(content, text)
    return text.getvalue()
