"""From a study's results to the files of its report."""

import re
from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from types import ModuleType

import pandas as pd

from disbench.reports.content import Block, Data, Document, Drawing, Figure, Section, Table
from disbench.reports.figures.drawing_pool import draw_all
from disbench.reports.figures.plotting import report_style
from disbench.reports.footnotes import with_footnotes
from disbench.reports.joined import joined
from disbench.reports.papers import PAPERS, claims
from disbench.reports.papers.locatello2019 import downstream, transfer, variance_explained
from disbench.reports.render.csv_file import render_csv
from disbench.reports.render.folder import write_files
from disbench.reports.render.html_page import render_html
from disbench.reports.render.latex_file import render_latex
from disbench.reports.render.pdf_document import render_pdf
from disbench.reports.render.queries import render_queries
from disbench.reports.sections import (
    comparison,
    differences,
    distributions,
    example_runs,
    overview,
    provenance,
    reference,
    run_table,
    stopping,
    summary,
)
from disbench.reports.sections.search import outcome
from disbench.reports.sections.training import over_steps
from disbench.reports.study import Study
from disbench.storage.index.study_results import StudyResults

# Each has a TITLE and a function `blocks(study)`.
SECTIONS = (
    claims,
    reference,
    stopping,
    overview,
    *(module for paper in PAPERS.values() for module in paper.opening_sections),
    distributions,
    comparison,
    over_steps,
    *(module for paper in PAPERS.values() for module in paper.sections),
    example_runs,
    summary,
    run_table,
    provenance,
)
# The others assume a designed grid. A search's points are adaptive, and only its winners are rerun.
SEARCH_SECTIONS = (outcome, overview, example_runs, run_table, provenance)
# Those of a report that compares studies, after `differences`.
COMPARISON_SECTIONS = (overview, distributions, comparison, summary, run_table, provenance)
# These show encoders beside the methods. The others see the trained runs alone.
_WITH_ENCODERS = (*COMPARISON_SECTIONS, reference)
# These take long and read no files, so they are computed beside the drawing of figures.
_DEFERRED = (claims, comparison, variance_explained, transfer, downstream, summary)

Part = Block | Drawing | Callable[[], list[Block]]


def write_report(results: StudyResults, out: Path) -> Path:
    """Writes a study's report under `out`, as `write_document` does."""
    study = Study(results)
    modules: Sequence[ModuleType] = SECTIONS if results.search is None else SEARCH_SECTIONS
    if study.runs.empty and study.with_encoders.encoders:
        modules = [module for module in modules if module in _WITH_ENCODERS]
    sections = ((module.TITLE, _blocks(module, study)) for module in modules)
    document = compose(results.name, f"disbench report, revision {results.revision}", sections)
    return write_document(_about(document, study.with_encoders, [results.name]), out)


def write_comparison(studies: Sequence[StudyResults], out: Path) -> Path:
    """Writes one report of several studies under `out`."""
    study = Study(joined(studies), encoders=True)
    sections = [
        (differences.TITLE, differences.blocks(study, studies)),
        *((module.TITLE, _blocks(module, study)) for module in COMPARISON_SECTIONS),
    ]
    document = compose(study.results.name, "disbench report, comparing studies", sections)
    return write_document(_about(document, study, [each.name for each in studies]), out)


def _blocks(module: ModuleType, study: Study) -> Iterable[Part]:
    study = study.with_encoders if module in _WITH_ENCODERS else study
    blocks: Iterable[Block | Drawing] = module.blocks(study)
    if module is not over_steps:  # which explains its own scores
        blocks = with_footnotes(study, blocks)
    return [partial(_finished, blocks)] if module in _DEFERRED else blocks


def _finished(blocks: Iterable[Block | Drawing]) -> list[Block]:
    return [block() if callable(block) else block for block in blocks]


def _about(document: Document, study: Study, names: Sequence[str]) -> Document:
    runs = study.results.runs
    stored: dict[str, str] = {}
    for column in ("dataset", "method"):
        stored |= dict(zip(runs[column], runs.get(f"stored_{column}", ()), strict=False))
    return replace(document, studies=names, stored_names=stored, declarations=study.declarations)


def compose(title: str, subtitle: str, sections: Iterable[tuple[str, Iterable[Part]]]) -> Document:
    """Draws the figures, and leaves out the sections that yield nothing."""
    with report_style():
        listed = [(heading, list(parts)) for heading, parts in sections]
        tasks: list[Callable[[], Figure | list[Block]]] = [
            part for _, parts in listed for part in parts if callable(part)
        ]
        outcomes = iter(draw_all(tasks))
    taken: set[tuple[type, str]] = set()
    drawn = []
    for heading, parts in listed:
        done = (next(outcomes) if callable(part) else part for part in parts)
        blocks = [b for each in done for b in (each if isinstance(each, list) else [each])]
        if blocks:
            drawn.append(Section(heading, [_named(block, taken) for block in blocks]))
    return Document(title, subtitle, drawn)


def write_document(document: Document, out: Path) -> Path:
    """Writes index.html, report.pdf, queries.sql, figures/ and tables/; returns the first's path.

    Raises FileExistsError, with nothing written, rather than replace a file of the user's.
    """
    files = {data.path: render_csv(data.frame) for data in document.blocks(Data)}
    for table in document.blocks(Table):
        files[f"tables/{table.name}.tex"] = render_latex(table)
        if (path := f"tables/{table.name}.csv") not in files:
            files[path] = render_csv(pd.DataFrame(list(table.rows), columns=list(table.header)))
    for figure in document.blocks(Figure):
        files[f"figures/{figure.name}.pdf"] = figure.pdf
        files[f"figures/{figure.name}.png"] = figure.png
        if figure.gif:
            files[f"figures/{figure.name}.gif"] = figure.gif
    files["queries.sql"] = render_queries(document)
    files["report.pdf"] = render_pdf(document)
    files["index.html"] = render_html(document)  # last, since it links to the others
    write_files(out, files)
    (out / "figures").mkdir(exist_ok=True)
    return out / "index.html"


def _named(block: Block, taken: set[tuple[type, str]]) -> Block:
    """The block under a name that is safe for a file, and that no other of its kind has."""
    if not isinstance(block, Figure | Table | Data):
        return block
    stem = re.sub(r"[^\w.-]+", "-", block.name, flags=re.ASCII)[:200].strip(".-") or "unnamed"
    name, number = stem, 1
    while (type(block), name.lower()) in taken:
        number += 1
        name = f"{stem}--{number}"
    taken.add((type(block), name.lower()))
    return replace(block, name=name)
