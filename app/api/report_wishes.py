"""What a study file and `--set` may change in a report, with no new revision."""

import os
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

from disbench.benchmark.errors import InputError
from disbench.storage.workspace.folder import Workspace
from disbench.studies.planning import edits
from disbench.studies.planning.presentation import comparison, presentation
from disbench.studies.planning.study_file import apply_override
from disbench.studies.yaml_file import read_mapping

if TYPE_CHECKING:
    from disbench.storage.index.study_results import StudyResults

_KEYS = ("report", "compare")


@dataclass(frozen=True)
class Wishes:
    written: Mapping[str, Any] = field(default_factory=dict)  # in the file, if one was given
    overrides: Sequence[str] = ()

    def applied_to(
        self, results: "StudyResults", beside: Sequence["StudyResults"] = ()
    ) -> "StudyResults":
        """A label may also be for a name in one of the studies `beside` it."""
        stored: dict[str, Any] = {"report": results.report.model_dump(exclude_defaults=True)}
        if compare := results.compare:
            stored["compare"] = {"reference": compare.reference, "metrics": compare.scores}
        if beside and any(each.strip().startswith("compare") for each in self.overrides):
            raise InputError(
                "--set compare: a report of several studies has no reference. Report on one study."
            )
        wanted = stored | dict(self.written)
        for override in self.overrides:
            wanted = apply_override(wanted, override)
        for key in (key for key in _KEYS if not isinstance(wanted.get(key), dict | None)):
            raise InputError(f"{key} should hold keys, as in `--set report.width=page`.")
        if wanted.get("report") != stored["report"]:
            names = {name for each in (results, *beside) for name in _names(each)}
            given = presentation(wanted.get("report") or {}, names, results.declarations)
            results = replace(results, report=given)
        if wanted.get("compare") != stored.get("compare") and not beside:
            results = _compared(results, wanted.get("compare"))
        return results


NO_WISHES = Wishes()


def read_wishes(workspace: Workspace, study: str, name: str, overrides: Sequence[str]) -> Wishes:
    """`study` is what the user gave for the stored study `name`."""
    for override in overrides:
        if re.split("[.=]", override)[0].strip() not in _KEYS:
            raise InputError(
                f"--set {override:.80}: a report can change only `report` and `compare`, as in "
                "--set report.width=page. For any other key, use `disbench run --set`."
            )
    written = {}
    if os.path.isfile(study):  # noqa: PTH113  (False for a name that is too long)
        content = read_mapping(Path(study))
        written = {"report": None} | {key: content[key] for key in _KEYS if key in content}
    edits.warn_if_edited(workspace, study, name, but=written)
    return Wishes(written, overrides)


def _names(results: "StudyResults") -> set[str]:
    columns = results.runs["method"], results.runs["dataset"], results.scores["metric"]
    return {name for column in columns for name in column.unique()}


def _compared(results: "StudyResults", section: Mapping[str, Any] | None) -> "StudyResults":
    compare, declared = None, results.declarations
    if section is not None:
        scores = declared.ordered_scores([*results.scores["metric"].unique(), *declared.scores])
        known = {name: name in results.peer_metrics for name in scores}
        compare = comparison(section, set(results.runs["method"]), known, declared)
    if compare and results.search:
        raise InputError(f"{results.name} is a search, whose trials `compare` cannot test.")
    if compare != results.compare and results.stopping:
        raise InputError(
            f"{results.name} adds seeds until its contrasts are decided, so a report cannot change "
            "`compare`. Change it with `disbench run`."
        )
    return replace(results, compare=compare)
