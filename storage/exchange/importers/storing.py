"""Adds findings to an imported study, as one record: the runs' ids, settings, axes and scores."""

import itertools
from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal

import sqlalchemy as sa

from disbench.storage.errors import StorageError
from disbench.storage.exchange.importers.doubts import doubtful_names, doubtful_scores
from disbench.storage.exchange.importers.findings import (
    LATENT_DIM,
    Findings,
    ImportedRun,
    Setting,
    Variant,
    as_setting,
    listing,
    value_text,
)
from disbench.storage.index import schema as t
from disbench.storage.index.collector import Index, open_index
from disbench.storage.index.members import stored_members
from disbench.storage.index.study_view import StudyView, study_names
from disbench.storage.text import STUDY_NAME, study_name
from disbench.storage.workspace.declarations import Declarations, MethodDeclaration
from disbench.storage.workspace.definition import Claim, Definition, MetricVariant
from disbench.storage.workspace.files import digest
from disbench.storage.workspace.folder import Workspace
from disbench.storage.workspace.records import Import, ImportedMember
from disbench.storage.workspace.results import RunRow

OnClash = Literal["refuse", "replace", "keep"]  # where a stored score has another value
_SECTIONS = ("dataset", "method", "model", "prior", "training")  # as a trained run has them

_EMPTY = Definition(
    description="Results that were computed elsewhere, and imported.",
    axes=[],
    strength_names={},
    citations={},
    settings={},
    metrics=[],
    stack_sizes={},
    imported=True,
)


@dataclass
class Change:
    runs: int  # that the study now has
    axes: list[str]
    added: set[str]  # run ids
    new_scores: int = 0
    replaced: int = 0
    notes: list[str] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)
    # (run id, score, the stored value, the other value) of the scores that are kept
    compared: list[tuple[str, str, float | None, float | None]] = field(default_factory=list)

    @property
    def new_runs(self) -> int:
        return len(self.added)


def check_study_name(name: str) -> str:
    """Returns it as it is stored."""
    name = study_name(name)
    if not STUDY_NAME.fullmatch(name):
        raise StorageError(
            f"{name!r:.80} cannot name a study. Use up to 64 letters, digits and the signs _ . - "
            "and begin with a letter or digit."
        )
    return name


def store(
    workspace: Workspace,
    study: str,
    findings: Findings,
    claims: Sequence[Claim],
    replace: bool = False,
) -> Change:
    """All of the findings are stored, or none. If nothing is new, nothing is written."""
    study = check_study_name(study)
    workspace.create()
    with open_index(workspace) as index:
        return add_findings(index, study, findings, claims, "replace" if replace else "refuse")


def add_findings(
    index: Index, study: str, findings: Findings, claims: Sequence[Claim], on_clash: OnClash
) -> Change:
    view = _existing(index, study)
    earlier = view.definition if view else _EMPTY
    known = _stored_runs(view) if view else {}
    ids = _run_ids(index, findings.study or study, findings.runs, known)
    runs = known | {id_: run for run, id_ in ids.items()}
    axes = _further_axes(runs.values())
    change = Change(len(runs), axes, added=runs.keys() - known.keys())

    strength_names = findings.strength_names | earlier.strength_names
    rows = {
        id_: _member(id_, run, axes, strength_names.get(run.method)) for id_, run in runs.items()
    }
    metrics, of_variant = _name_variants(earlier.metrics, findings, change.notes)
    stored = _stored_values(view) if view else {}
    for run, id_ in ids.items():
        rows[id_].origin = None if id_ in known else findings.origins.get(run)
        _add_scores(rows[id_], run, findings, of_variant, stored, on_clash, change)
    names = {
        "dataset": {run.dataset for run in runs.values()},
        "method": {run.method for run in runs.values()},
        "score": {metric.name for metric in metrics},
    }
    change.notes += doubtful_names(names)
    change.warnings += doubtful_scores(findings)

    if change.new_runs or change.new_scores or change.replaced:
        current = {
            "axes": axes,
            "strength_names": strength_names,
            "citations": earlier.citations | findings.citations,
            "settings": dict(_settings_in_use(runs.values())),
            "metrics": metrics,
            "declarations": earlier.declarations | _declarations(findings),
            "claims": list(claims),
        }
        definition = earlier.model_copy(update=current)
        said = definition.model_dump(mode="json", exclude={"declarations"})
        content = digest([said, list(rows)])
        index.decide(
            Import(study=study, digest=content, definition=definition, rows=[*rows.values()])
        )
    return change


def _declarations(findings: Findings) -> Declarations:
    methods = {
        name: MethodDeclaration(label=name, supervision=supervision)
        for name, supervision in findings.supervision.items()
    }
    return Declarations(methods=methods)


def _existing(index: Index, study: str) -> StudyView | None:
    if study not in study_names(index.db):
        return None
    view = StudyView.of(index.db, study)
    if not view.definition.imported:
        raise StorageError(
            f"{study} is a study that is trained in this workspace, and imported results are "
            "kept apart from those. Choose another name with --study."
        )
    return view


def _stored_values(study: StudyView) -> dict[tuple[str, str, str], float | None]:
    score = t.scores.c
    query = study.select(score.run_id, score.variant, score.representation, score.value)
    rows = study.db.execute(query.join(t.scores, score.run_id == t.runs.c.run_id))
    return {(run_id, variant, kind): value for run_id, variant, kind, value in rows}


def _add_scores(
    row: ImportedMember,
    run: ImportedRun,
    findings: Findings,
    of_variant: Mapping[Variant, MetricVariant],
    stored: Mapping[tuple[str, str, str], float | None],
    on_clash: OnClash,
    change: Change,
) -> None:
    for (variant, representation), score in findings.runs[run].items():
        metric = of_variant[variant]
        key = (row.run_id, metric.variant, representation)
        if key not in stored:
            change.new_scores += 1
        elif on_clash == "keep":
            change.compared.append((row.run_id, metric.name, stored[key], score.value))
            continue
        elif score.agrees_with(stored[key]):
            continue
        elif on_clash == "replace":
            change.replaced += 1
        else:
            raise StorageError(
                f"{run} (run {row.run_id}) already has {metric.name} ({representation}) = "
                f"{value_text(stored[key])}, but it is {value_text(score.value)} in {score.place}. "
                "Nothing was imported. Add --replace to overwrite, or choose another --study."
            )
        row.scores.append((metric.variant, representation, score.value, score.reason))


def _name_variants(
    earlier: Sequence[MetricVariant], findings: Findings, notes: list[str]
) -> tuple[list[MetricVariant], dict[Variant, MetricVariant]]:
    """The first variant of a score keeps its name; of several at once, the commonest is first."""
    by_id = {metric.variant: metric for metric in earlier}
    by_name = {metric.name: metric for metric in earlier}
    counts = Counter(variant for scores in findings.runs.values() for variant, _ in scores)
    of_variant, renamed = {}, defaultdict(list)
    ranks = findings.ranks or {each: -count for each, count in counts.items()}
    for variant in sorted(counts, key=lambda each: (ranks[each], each.name, digest(each))):
        id_, settings = _variant_id(variant), dict(variant.settings)
        if id_ not in by_id:
            numbered = (f"{variant.name}_variant_{number}" for number in itertools.count(2))
            name = next(n for n in itertools.chain([variant.name], numbered) if n not in by_name)
            by_id[id_] = by_name[name] = MetricVariant(
                variant=id_,
                name=name,
                version=0,
                settings=settings,
                needs_model=False,
                needs_peers=False,
            )
        of_variant[variant] = metric = by_id[id_]
        if metric.name != variant.name:
            renamed[_difference(settings, by_name[variant.name].settings)].append(metric.name)
    notes += [
        f"{listing(names)}: kept under a name apart, since evaluated with {difference}."
        for difference, names in renamed.items()
    ]
    return list(by_id.values()), of_variant


def _variant_id(variant: Variant) -> str:
    return digest(["imported", *variant])


def variant_of(metric: MetricVariant) -> Variant:
    """As it was found, without the number that sets it apart."""
    plain = Variant(metric.name.rpartition("_variant_")[0], _pairs(metric.settings))
    return plain if _variant_id(plain) == metric.variant else plain._replace(name=metric.name)


def _difference(ours: Mapping[str, object], theirs: Mapping[str, object]) -> str:
    return listing(
        f"{key} = {ours.get(key, 'unstated')} instead of {theirs.get(key, 'unstated')}"
        for key in sorted({*ours, *theirs})
        if ours.get(key) != theirs.get(key)
    )


def _run_ids(
    index: Index, study: str, runs: Iterable[ImportedRun], known: Mapping[str, ImportedRun]
) -> dict[ImportedRun, str]:
    """A renamed study keeps its ids, and a later study of its old name gets others."""
    stored = {run: id_ for id_, run in known.items()}
    taken = set(index.db.scalars(sa.select(t.runs.c.run_id)))

    def new_id(run: ImportedRun) -> str:
        names = (study + "/" * number for number in itertools.count())
        return next(id_ for name in names if (id_ := _run_id(name, run)) not in taken)

    return {run: stored.get(run) or new_id(run) for run in runs}


def _run_id(study: str, run: ImportedRun) -> str:
    """Nothing shows that equal rows of two studies are the same model, so the name counts."""
    return digest(["imported", study, *run])


def _stored_runs(study: StudyView) -> dict[str, ImportedRun]:
    """By id, in the study's order."""
    return {each.run_id: run_of(each) for each in stored_members(study)}


def run_of(row: RunRow) -> ImportedRun:
    settings = _pairs(row.settings["imported"])
    return ImportedRun(
        row.dataset, row.method, row.strength, row.seed, settings, row.grouping_coefficient
    )


def _pairs(settings: dict[str, Any]) -> tuple[tuple[str, Setting], ...]:
    """PostgreSQL reorders keys, and gives large floats back as whole numbers."""
    return tuple(
        (key, as_setting(float(value)) if type(value) is int else value)
        for key, value in sorted(settings.items())
    )


def _further_axes(runs: Iterable[ImportedRun]) -> list[str]:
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


def _settings_in_use(runs: Iterable[ImportedRun]) -> dict[str, dict[str, list[Any]]]:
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


def _member(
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
