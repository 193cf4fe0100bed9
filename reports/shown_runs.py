"""The runs of which a report shows pictures or codes. A bundle carries those, and no others."""

from collections import deque
from dataclasses import replace

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from disbench.reports.papers import PAPERS
from disbench.reports.sections import example_runs
from disbench.reports.sections.shifts import held_out
from disbench.reports.study import Study
from disbench.storage.index.run_details import RunFiles
from disbench.storage.index.study_results import StudyResults
from disbench.storage.workspace.arrays import Sheet


class ShownRuns(RunFiles):
    """Notes which runs' files the sections ask for."""

    def __init__(self, files: RunFiles) -> None:
        self._files = files
        self.pictured: set[str] = set()
        self.excerpted: set[str] = set()

    def curves(self, run_id: str) -> pd.DataFrame | None:
        return self._files.curves(run_id)

    def matrices(self, run_id: str) -> dict[str, NDArray[np.float64]]:
        return self._files.matrices(run_id)

    def pictures(self, run_id: str) -> dict[str, Sheet]:
        self.pictured.add(run_id)
        return self._files.pictures(run_id)

    def excerpt(self, run_id: str) -> pd.DataFrame | None:
        self.excerpted.add(run_id)
        return self._files.excerpt(run_id)


def shown_runs(results: StudyResults) -> ShownRuns:
    """Also those of each origin's runs alone, among which a later merge chooses. Draws nothing."""
    shown = ShownRuns(results.files)
    papers = PAPERS.values() if results.search is None else ()
    sections = [
        example_runs,
        held_out,
        *(each for p in papers for each in (*p.opening_sections, *p.sections)),
    ]
    finished = results.runs[results.runs["status"] == "done"]
    parts = [runs for _, runs in finished.groupby("origin", dropna=False)]
    for runs in (results.runs, *(parts if len(parts) > 1 else ())):
        study = Study(replace(results, runs=runs, files=shown))
        for section in sections:
            deque(section.blocks(study), maxlen=0)
    return shown
