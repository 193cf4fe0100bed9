"""What was trained, metric settings, sources to cite, and library versions."""

import json
from collections.abc import Iterable, Iterator
from importlib.metadata import version

import pandas as pd

from disbench.reports import labels
from disbench.reports.content import Block, Data, Note, Source, Table
from disbench.reports.study import Study

TITLE = "Settings and sources"

CAPTIONS = {
    "run_settings": "The settings that the runs were trained with.",
    "metric_settings": "The version and settings of each metric.",
    "citations": "The sources to cite for this study's components.",
    "library_versions": "The versions of the libraries that the jobs used.",
}
BETTER = {True: "higher", False: "lower", None: "not declared"}
REPORT_LIBRARIES = ("disbench", "matplotlib", "numpy", "pandas", "scipy", "seaborn")
_MAX_SEARCHED_VALUES = 8


def blocks(study: Study) -> Iterator[Block]:
    results = study.results
    settings = {
        metric: ", ".join(
            f"{key} = {json.dumps(value, ensure_ascii=False, sort_keys=True, default=str)}"
            for key, value in sorted(variant.items())
        )
        for metric, variant in results.metrics.items()
    }
    versions = {name: ", ".join(sorted(used)) for name, used in results.libraries.items()}
    trained = {
        scope: "; ".join(
            f"{key}: {len(values):,} values, in the table of trials"
            if results.search and len(values) > _MAX_SEARCHED_VALUES
            else f"{key} = {', '.join(sorted(map(str, values), key=labels.setting_order))}"
            for key, values in sorted(keys.items())
        )
        for scope, keys in results.settings.items()
    }
    yield from _origins(study)
    yield from _listing("run_settings", ["applies to", "settings"], trained)
    yield from _listing("metric_settings", ["metric", "settings"], settings)
    yield from _own_scores(study)
    yield from _listing("citations", ["component", "source"], results.citations)
    yield from _listing("library_versions", ["library", "versions"], versions)
    used = ", ".join(f"{name} {version(name)}" for name in REPORT_LIBRARIES)
    yield Note(f"This report was made with {used}.")


def _origins(study: Study) -> Iterator[Table]:
    origins = study.stored("origin")[study.runs["status"].isin(["done", "diverged"])]
    if not origins.ne("").any():
        return
    rows = []
    for origin, runs in origins.value_counts().sort_index().items():
        facts = {}
        if provenance := study.results.origins.get(origin):
            used = (f"{name} {', '.join(each)}" for name, each in provenance.libraries.items())
            facts = provenance.as_text() | {"Libraries": "; ".join(sorted(used))}
        told = " ".join(f"{label}: {text}." for label, text in facts.items() if text)
        rows.append([origin or labels.OWN_ORIGIN, told or labels.UNDEFINED, f"{runs:,}"])
    caption = "Where the results come from. A bundle's provenance is what its sender stated."
    yield Table(caption, ["Origin", "Provenance", "Runs"], rows, 2, "origins", Source(rows=None))


def _own_scores(study: Study) -> Iterator[Table]:
    """What the scores of plug-ins declare. The manual describes the shipped ones."""
    rows = [
        [name, score.label, score.kind, BETTER[score.higher_is_better], *_bounds(score.range)]
        for name, score in sorted(study.declarations.scores.items())
        if score.place is None
    ]
    if rows:
        caption = "The scores that plug-ins add, as the plug-ins describe them."
        header = ["Score", "Label", "Kind", "Better", "Lowest", "Highest"]
        yield Table(caption, header, rows, 4, "plugin_scores", Source(rows=None))


def _bounds(bounds: Iterable[float | None]) -> list[str]:
    return [labels.setting_text(bound) or labels.UNDEFINED for bound in bounds]


def _listing(name: str, columns: list[str], entries: dict[str, str]) -> Iterator[Block]:
    if not entries:
        return
    rows = sorted(entries.items())
    header = [column.capitalize() for column in columns]
    yield Table(CAPTIONS[name], header, rows, 2, name, Source(rows=None))
    yield Data(name, pd.DataFrame(rows, columns=columns))
