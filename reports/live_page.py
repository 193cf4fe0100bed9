"""The pages that `disbench watch` serves."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import pandas as pd

from disbench.reports.content import Document, Note, RunTable
from disbench.reports.entries import labelled
from disbench.reports.render.html_page import EXPLORER_SCRIPTS, render_template
from disbench.reports.render.run_data import run_data
from disbench.reports.report import render_files
from disbench.reports.sections import run_table
from disbench.reports.study import Study
from disbench.storage.index.run_details import RunFiles
from disbench.storage.index.study_results import StudyResults

KeptCurves = dict[str, pd.DataFrame | None]  # by run id


@dataclass(frozen=True)
class Failure:
    cause: str
    runs: int
    examples: Sequence[str]  # run ids
    log: str  # the end of the first one's


@dataclass(frozen=True)
class Progress:
    counts: str
    share: float  # of the work that is done
    notes: Sequence[str]
    queue: Sequence[Sequence[str]]  # the first of the open jobs
    jobs: int
    failures: Sequence[Failure]


@dataclass(frozen=True)
class Explorer:
    table: RunTable
    notes: Sequence[Note]

    @cached_property
    def json(self) -> bytes:
        return json.dumps(run_data(self.table), separators=(",", ":")).encode()


class _Remembering(RunFiles):
    """The curves of a run that is done are read once, for as long as it stays done."""

    def __init__(self, results: StudyResults, kept: KeptCurves) -> None:
        self._files, self._kept = results.files, kept
        self._done = set(results.runs.loc[results.runs["status"] == "done", "run_id"])
        for run_id in kept.keys() - self._done:
            del kept[run_id]

    def curves(self, run_id: str) -> pd.DataFrame | None:
        if run_id not in self._done:
            return self._files.curves(run_id)
        if run_id not in self._kept:
            self._kept[run_id] = self._files.curves(run_id)
        return self._kept[run_id]


def explorer(results: StudyResults, kept: KeptCurves) -> Explorer:
    results = replace(labelled(results), files=_Remembering(results, kept))
    blocks = list(run_table.live_explorer(Study(results, encoders=True)))
    (table,) = (block for block in blocks if isinstance(block, RunTable))
    return Explorer(table, [block for block in blocks if isinstance(block, Note)])


def study_page(name: str, progress: Progress, runs: Explorer) -> bytes:
    scripts = [*EXPLORER_SCRIPTS, "watch.js"]
    values = {"progress": progress, "block": runs.table, "notes": runs.notes}
    return render_template("watch.html", scripts, study=name, live=True, **values)


def progress_part(progress: Progress) -> bytes:
    return render_template("progress.html", [], progress=progress)


def studies_page(studies: Mapping[str, tuple[str, float]]) -> bytes:
    """Of each study's runs by state, and its share of work done."""
    return render_template("studies.html", [], studies=studies, live=True)


def log_page(text: str) -> bytes:
    return render_template("log.html", [], text=text, live=True)


def run_files(document: Document) -> dict[str, bytes]:
    return render_files(replace(document, links={"The run's logs": "log", "The study": "../../"}))
