"""The studies that a report compares, what they share, and where they differ."""

import json
from collections.abc import Iterator, Mapping, Sequence
from itertools import combinations

from disbench.reports.content import Block, Note, Source, Table
from disbench.reports.joined import recipes, unlike_scores
from disbench.reports.labels import UNDEFINED, count, listing, setting_order
from disbench.reports.study import Study
from disbench.storage.index.study_results import StudyResults

TITLE = "The studies"

_NO_ROWS = Source(rows=None)
_NOT_RECORDED = "not recorded"
_MAX_VALUES = 8  # of one setting, in a cell
_VERSIONED = {"method": "name", "encoder": "name", "model": "architecture", "prior": "name"}


def blocks(whole: Study, studies: Sequence[StudyResults]) -> Iterator[Block]:
    """`whole` is made of the `joined` studies."""
    yield Note(
        "This report sets studies side by side, and pools no runs of different studies. Each "
        "method has its study's name in brackets. For the papers' claims and the example runs, see "
        "each study's own report."
    )
    rows = [
        [
            each.name,
            "imported table" if each.imported else "disbench",
            each.description,
            str(each.revision),
            f"{each.runs['status'].eq('done').sum():,} of {len(each.runs):,}",
        ]
        for each in studies
    ]
    header = ["Study", "Results from", "Description", "Revision", "Runs done"]
    yield Table("The studies that are compared.", header, rows, 3, "studies", _NO_ROWS)
    yield from _shared_runs(studies)
    yield from _datasets(whole, studies)
    yield from _metric_differences(studies)
    yield from _other_differences(studies)
    if stopping := whole.results.stopping:
        yield Note(
            "A study added seeds until its contrasts were decided. The intervals of all means are "
            f"widened for that, by the rule for {stopping.rule}."
        )


def _shared_runs(studies: Sequence[StudyResults]) -> Iterator[Note]:
    ids = {each.name: set(each.runs["run_id"].tolist()) for each in studies}
    pairs = [
        f"{a} and {b} share {count(len(shared), 'run')}."
        for a, b in combinations(ids, 2)
        if (shared := ids[a] & ids[b])
    ]
    if pairs:
        yield Note(
            f"{' '.join(pairs)} A method is shown once, with both names, if both studies have the "
            "very same runs of it and scored them alike. Otherwise it is shown for each study, and "
            "the shared runs count in both. Those two are then not independent, and are not "
            "tested against each other.",
            warning=True,
        )


def _datasets(whole: Study, studies: Sequence[StudyResults]) -> Iterator[Note]:
    runs = whole.results.runs
    for name, shown in runs.groupby("stored_dataset")["dataset"].unique().items():
        if len(shown) > 1:
            yield Note(
                f"The name {name} stands for data of different content. These are kept apart: "
                f"{'; '.join(sorted(shown))}.",
                warning=True,
            )
    holders = runs.groupby("dataset")["study"].unique()
    if not any(len(names) > 1 or ", " in names[0] for names in holders):
        yield Note("The studies have no dataset in common, so no figure shows two.", warning=True)
    elif imported := [each.name for each in studies if each.imported]:
        yield Note(
            f"Imported results ({listing(imported)}) are matched with a dataset by its name. "
            "Nothing shows that the images were the same.",
            warning=True,
        )


def _metric_differences(studies: Sequence[StudyResults]) -> Iterator[Block]:
    found = [recipes(each) for each in studies]
    unlike = unlike_scores(studies)
    scores: dict[tuple[str, ...], list[str]] = {}  # by the rest of their row
    for score in sorted(set().union(*found)):
        own = [each.get(score) for each in found]
        keys = sorted(set().union(*filter(None, own))) if score in unlike else []
        for key in keys:
            cells = [_cell(*pair, key) for pair in zip(studies, own, strict=True)]
            if len(set(cells) - {UNDEFINED}) > 1:
                scores.setdefault((key, *cells), []).append(score)
        if None in own:
            cells = ["no" if each is None else "yes" for each in own]
            scores.setdefault(("(computed)", *cells), []).append(score)
    if unlike:
        doubt = ", or were not recorded" * any(each.imported for each in studies)
        yield Note(
            f"The metric settings or versions differ for {', '.join(unlike)}{doubt}. A difference "
            "between the studies in these scores may come from that alone.",
            warning=True,
        )
    elif not any(a.keys() & b.keys() for a, b in combinations(found, 2)):
        yield Note("The studies have no score in common.", warning=True)
    elif any(each.imported for each in studies):
        yield Note(
            "No recorded metric setting differs. Imported results may come from other code, or "
            "from settings that were not recorded.",
            warning=True,
        )
    else:
        yield Note("The scores that the studies share have the same metric settings and versions.")
    if scores:
        yield Table(
            "Where the metrics' settings and versions differ, and which scores a study lacks.",
            ["Scores", "Setting", *(each.name for each in studies)],
            sorted([", ".join(names), *rest] for rest, names in scores.items()),
            text_columns=2 + len(studies),
            name="metric_differences",
            source=_NO_ROWS,
        )


def _cell(study: StudyResults, recipe: Mapping[str, object] | None, key: str) -> str:
    if recipe is None:
        return UNDEFINED
    if study.imported and (key == "version" or key not in recipe):
        return _NOT_RECORDED
    if key not in recipe:
        return "not set"
    return json.dumps(recipe[key], ensure_ascii=False, sort_keys=True, default=str)


def _other_differences(studies: Sequence[StudyResults]) -> Iterator[Table]:
    found = [_settings(each) for each in studies]
    rows = []
    for key in sorted(set().union(*found)):
        cells = [_values(each.get(key, set())) for each in found]
        # A method's setting, a version, and whatever an import lacks: among those that have it.
        is_general = key.startswith(("model.", "prior", "training."))
        said = [
            frozenset(own.get(key, ()))
            for study, own in zip(studies, found, strict=True)
            if key in own or (is_general and not study.imported)
        ]
        if len(set(said)) > 1:
            rows.append([key, *cells])
    if rows:
        caption = (
            "Where the studies differ in how their runs were made. A dash means that a study does "
            "not have the setting, or does not record it."
        )
        header = ["Setting", *(each.name for each in studies)]
        yield Table(caption, header, rows, len(header), "setting_differences", _NO_ROWS)


def _settings(study: StudyResults) -> dict[str, set[str]]:
    """The values of the runs' settings, and the versions of their components and libraries."""
    found = {f"version of {name}": set(used) for name, used in study.libraries.items()}
    for scope, keys in study.settings.items():
        for key, values in keys.items():
            is_own = key.startswith(("dataset.", "method.", "encoder.")) and scope != "all runs"
            found.setdefault(f"{key} of {scope}" if is_own else key, set()).update(map(str, values))
    for stored in study.stack_settings.values():
        versions = {"the training engine": stored.get("engine")}
        for section, name in _VERSIONED.items():
            versions[stored.get(section, {}).get(name)] = stored.get(section, {}).get("version")
        for name, version in versions.items():
            if version is not None:
                found.setdefault(f"version of {name}", set()).add(str(version))
    return found


def _values(values: set[str]) -> str:
    listed = sorted(values, key=setting_order)
    more = f", and {len(listed) - _MAX_VALUES:,} more" * (len(listed) > _MAX_VALUES)
    return ", ".join(listed[:_MAX_VALUES]) + more or UNDEFINED
