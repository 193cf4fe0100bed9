"""The keys `report` and `compare`, which change no run. This needs no torch."""

from collections.abc import Collection, Mapping
from contextlib import suppress
from typing import Any

from pydantic import field_validator

from disbench.benchmark.components import Settings
from disbench.benchmark.errors import InputError, unknown_name
from disbench.benchmark.spelling import as_text
from disbench.storage.workspace.declarations import Declarations
from disbench.storage.workspace.definition import MAX_INCHES, MIN_INCHES, Compare, Presentation
from disbench.studies.planning.study_file import OneOrSeveral, Section

WIDTHS = {"column": 3.25, "page": 6.75}  # inches, as in ICML's style
MAX_LABEL_LENGTH = 60


class _Compare(Settings):
    reference: str
    metrics: OneOrSeveral[str] = ()


class _Report(Settings):
    labels: Section = {}  # noqa: RUF012
    width: Any = None

    @field_validator("labels", mode="before")
    @classmethod
    def _holds_names(cls, labels: Any) -> Any:
        if not isinstance(labels, dict | None):
            raise ValueError("should give names their labels, as in `labels: {beta_vae: Baseline}`")
        return {str(as_text(name)): label for name, label in (labels or {}).items()}

    @field_validator("width")
    @classmethod
    def _in_inches(cls, width: Any) -> float | None:
        with suppress(TypeError, ValueError):
            inches = width and float(WIDTHS.get(width, width))
            if width is None or MIN_INCHES <= inches <= MAX_INCHES:
                return None if width is None else float(inches)
        raise ValueError(
            f"should be column, page, or a number of inches from {MIN_INCHES} to {MAX_INCHES}"
        )


def presentation(
    section: Mapping[str, Any], names: Collection[str], declarations: Declarations
) -> Presentation:
    """`names` may get a label, and so may the declared scores."""
    given, labels = _Report.parse(section, "report"), {}
    for name, label in given.labels.items():
        if name not in (known := {*names, *declarations.scores}):
            raise InputError(
                f"report.labels: {unknown_name('method, dataset or score', name, known)}"
            )
        text = as_text(label)
        if not (isinstance(text, str) and 0 < len(text.strip()) <= MAX_LABEL_LENGTH):
            raise InputError(
                f"report.labels.{name} is {label!r:.80}, but should be a text of 1 to "
                f"{MAX_LABEL_LENGTH} characters. If it holds a comma or a colon, put it in quotes."
            )
        labels[name] = " ".join(text.split())
    shown = {name: declarations.score(name).label for name in declarations.scores}
    shown |= {name: declarations.method(name).label for name in sorted(names)} | labels
    for name, label in labels.items():
        if same := [other for other in shown if other != name and shown[other] == label]:
            raise InputError(
                f"report.labels: {name} and {same[0]} would both be {label!r}. Give each its own."
            )
    return Presentation(labels=labels, width=given.width)


def comparison(
    section: Mapping[str, Any],
    methods: Collection[str],
    known: Mapping[str, bool],
    declarations: Declarations,
) -> Compare:
    """`known` says of each score whether it compares the seeds of a setting."""
    given = _Compare.parse(section, "compare")
    if given.reference not in methods:
        raise InputError(f"compare.reference: {unknown_name('method', given.reference, methods)}")
    if len(methods) == 1:
        raise InputError(f"compare: {given.reference} is the study's only method. Add another.")
    of_peers = [name for name, needs_peers in known.items() if needs_peers]
    declared = [name for name in known if name not in of_peers]
    usual = [s for s in declared if declarations.score(s).kind == "disentanglement"]
    scores = list(dict.fromkeys(given.metrics)) or usual
    for name in scores:
        if name in of_peers:
            raise InputError(
                f"compare.metrics: {name} compares the seeds of a setting with each other, so its "
                "values are not independent and cannot be tested. Leave it out of `compare`."
            )
        if name not in declared:
            raise InputError(
                f"compare.metrics: {unknown_name('score', name, declared)} For another, add its "
                "metric to the study's `metrics`."
            )
    if not scores:
        raise InputError(f"compare.metrics is required: choose from {', '.join(declared)}.")
    return Compare(reference=given.reference, scores=scores)
