"""Imported runs as members of a study: their ids, stored settings and axes."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from typing import Any

from disbench.storage.exchange.importers.findings import (
    LATENT_DIM,
    ImportedRun,
    Setting,
    as_setting,
    digest,
)
from disbench.storage.index import schema as t
from disbench.storage.index.study_view import StudyView
from disbench.storage.workspace.records import ImportedMember

_SECTIONS = ("dataset", "method", "model", "prior", "training")  # as a trained run has them


def run_id(study: str, run: ImportedRun) -> str:
    """Nothing shows that equal rows of two studies are the same model, so the name counts."""
    return digest(["imported", study, *run])


def stored_runs(study: StudyView) -> dict[str, ImportedRun]:
    """By id, in the study's order."""
    run = t.runs.c
    columns = (run.run_id, run.dataset, run.method, run.strength, run.seed)
    query = study.select(*columns, run.settings, run.grouping_coefficient)
    rows = study.db.execute(query.order_by(t.study_runs.c.position)).all()
    return {
        id_: ImportedRun(dataset, method, strength, seed, _pairs(settings["imported"]), grouping)
        for id_, dataset, method, strength, seed, settings, grouping in rows
    }


def _pairs(settings: dict[str, Any]) -> tuple[tuple[str, Setting], ...]:
    """PostgreSQL reorders keys, and gives large floats back as whole numbers."""
    return tuple(
        (key, as_setting(float(value)) if type(value) is int else value)
        for key, value in sorted(settings.items())
    )


def further_axes(runs: Iterable[ImportedRun]) -> list[str]:
    """Keys that vary between the runs of a dataset. A method's own count within that method."""
    configurations: dict[tuple[str, str], set[Any]] = defaultdict(set)
    for run in runs:
        configurations[run.dataset, run.method].add(run.settings)
    seen: dict[tuple[str, str, str], set[Setting | None]] = defaultdict(set)
    for (dataset, method), distinct in configurations.items():
        each = [dict(settings) for settings in distinct]
        for key in set().union(*each):  # lacking a key that the method's other runs have counts
            owner = method if key.startswith("method.") else ""
            seen[dataset, owner, key].update(settings.get(key) for settings in each)
    return sorted({key for (_, _, key), values in seen.items() if len(values) > 1})


def settings_in_use(runs: Iterable[ImportedRun]) -> dict[str, dict[str, list[Any]]]:
    """Each key's values, under "all runs" or else under the methods that have them."""
    used: dict[str, dict[str, dict[Setting, None]]] = defaultdict(lambda: defaultdict(dict))
    distinct = dict.fromkeys((run.method, run.settings) for run in runs)
    for method, settings in distinct:
        for key, value in settings:
            used[key][method][value] = None
    methods = {method for method, _ in distinct}
    listed: dict[str, dict[str, list[Any]]] = defaultdict(dict)
    for key, by_method in used.items():
        common = by_method.keys() == methods and len(set(map(frozenset, by_method.values()))) == 1
        for method, values in by_method.items():
            in_order = sorted(values, key=lambda value: (isinstance(value, str), value))
            listed["all runs" if common else method][key] = in_order
    return listed


def member(
    id_: str, run: ImportedRun, axes: Sequence[str], strength_name: str | None
) -> ImportedMember:
    flat: dict[str, Any] = dict(run.settings)
    nested: dict[str, dict[str, Any]] = defaultdict(dict)
    for key, value in run.settings:
        section, _, name = ("prior.name" if key == "prior" else key).partition(".")
        if section in _SECTIONS and name:
            nested[section][name] = value
    nested["dataset"]["name"], nested["method"]["name"] = run.dataset, run.method
    if strength_name:
        nested["method"][strength_name] = run.strength
    return ImportedMember(
        run_id=id_,
        dataset=run.dataset,
        method=run.method,
        strength=run.strength,
        seed=run.seed,
        latent_dim=flat.get(LATENT_DIM),
        prior=str(flat["prior"]) if "prior" in flat else None,
        grouping_coefficient=run.grouping_coefficient,
        settings={**nested, "seed": run.seed, "imported": flat},
        axes={axis: flat[axis] for axis in axes if axis in flat},
        stack_key=digest(run._replace(strength=None, seed=0)),
        peer_group=digest(run._replace(seed=0)),
        scores=[],
    )
