"""From a study's results to the files of its report."""

import re
from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from functools import partial
from itertools import takewhile
from pathlib import Path
from types import ModuleType

import pandas as pd

from disbench.reports.content import Block, Data, Document, Drawing, Figure, Note, Section, Table
from disbench.reports.entries import labelled
from disbench.reports.facets import earlier_slugs, slug_of
from disbench.reports.figures.drawing_pool import draw_all
from disbench.reports.figures.plotting import report_style
from disbench.reports.footnotes import with_footnotes
from disbench.reports.joined import joined
from disbench.reports.papers import PAPERS, claims
from disbench.reports.papers.locatello2019 import downstream, transfer, variance_explained
from disbench.reports.render.csv_file import render_csv
from disbench.reports.render.file_names import with_earlier_names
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
from disbench.reports.sections.leaders import answer, tables
from disbench.reports.sections.search import outcome
from disbench.reports.sections.shifts import correlation, held_out, other_data
from disbench.reports.sections.training import over_steps
from disbench.reports.statistics.leaderboard import Leaderboard, leaderboard
from disbench.reports.study import Study
from disbench.storage.index.study_results import StudyResults

# Each has a TITLE and a function `blocks(study)`.
SECTIONS = (
    answer,
    tables,
    reference,
    other_data,
    correlation,
    held_out,
    *(module for paper in PAPERS.values() for module in paper.opening_sections),
    distributions,
    over_steps,
    *(module for paper in PAPERS.values() for module in paper.sections),
    example_runs,
    claims,
    stopping,
    run_table,
    comparison,
    summary,
    overview,
    provenance,
)
# The others assume a designed grid. A search's points are adaptive, and only its winners are rerun.
SEARCH_SECTIONS = (outcome, overview, example_runs, run_table, provenance)
# Those of a report that compares studies, after `answer` and `differences`.
COMPARISON_SECTIONS = (
    tables,
    distributions,
    run_table,
    comparison,
    summary,
    overview,
    provenance,
)
# These show encoders beside the methods. The others see the trained runs alone.
_WITH_ENCODERS = (*COMPARISON_SECTIONS, answer, reference, other_data, correlation, held_out)
# These take long and open no database, so they are computed beside the drawing of figures.
_DEFERRED = (claims, comparison, variance_explained, transfer, downstream, summary, run_table)

Part = Block | Drawing | Callable[[], list[Block]]


def write_report(results: StudyResults, out: Path) -> Path:
    """Writes a study's report under `out`, as `write_document` does."""
    study = Study(labelled(results))
    modules: Sequence[ModuleType] = SECTIONS if results.search is None else SEARCH_SECTIONS
    # A study that names a paper's claims is about that paper, so its figures come first.
    named = [PAPERS[c.paper] for c in results.claims if c.named and c.paper in PAPERS]
    first = {answer, tables, reference, other_data, correlation, held_out}
    first |= {module for paper in named for module in (*paper.opening_sections, *paper.sections)}
    modules = sorted(modules, key=lambda module: module not in first)
    if study.runs.empty and study.with_encoders.encoders:
        modules = [module for module in modules if module in _WITH_ENCODERS]
    sections = ((module.TITLE, _blocks(module, study)) for module in modules)
    subtitle = f"disbench report, revision {results.revision}"
    document = compose(results.name, subtitle, sections, results.report.width)
    return write_document(_about(document, study.with_encoders, [results.name]), out)


def write_comparison(studies: Sequence[StudyResults], out: Path) -> Path:
    """Writes one report of several studies under `out`."""
    study = Study(joined(list(map(labelled, studies))), encoders=True)
    sections = [
        (answer.TITLE, _blocks(answer, study)),
        (differences.TITLE, differences.blocks(study, studies)),
        *((module.TITLE, _blocks(module, study)) for module in COMPARISON_SECTIONS),
    ]
    subtitle = "disbench report, comparing studies"
    document = compose(study.results.name, subtitle, sections, study.results.report.width)
    return write_document(_about(document, study, [each.name for each in studies]), out)


def _blocks(module: ModuleType, study: Study) -> Iterable[Part]:
    study = study.with_encoders if module in _WITH_ENCODERS else study
    blocks: Iterable[Block | Drawing] = module.blocks(study)
    if module not in (over_steps, other_data):  # which explain their own scores
        blocks = with_footnotes(study, blocks)
    # The explorer reads many files. But a large study's takes too much memory beside the workers.
    if module is run_table and len(study.runs) > run_table.MAX_RUNS_WITH_CURVES:
        return [_Late(_finished, blocks)]
    return [partial(_finished, blocks)] if module in _DEFERRED else blocks


class _Late(partial[list[Block]]):
    """Made in this process, once the figures are drawn."""


def _finished(blocks: Iterable[Block | Drawing]) -> list[Block]:
    return [block() if callable(block) else block for block in blocks]


def _about(document: Document, study: Study, names: Sequence[str]) -> Document:
    runs = study.results.runs
    stored: dict[str, str] = {}
    for column in ("dataset", "method"):
        stored |= dict(zip(runs[column], runs.get(f"stored_{column}", ()), strict=False))
    slugs = {
        facet.slug: earlier_slugs(facet, study.runs[study.runs["dataset"] == facet.dataset])
        for facet in study.facets
    }
    found = leaderboard(study) if study.results.search is None else Leaderboard([], [])
    for dataset in dict.fromkeys(board.dataset for board in found.boards):
        slugs.setdefault(found.fullest(dataset).slug, []).append(slug_of(dataset))
    return replace(
        document,
        studies=names,
        stored_names=stored,
        declarations=study.declarations,
        dataset_labels={name: study.dataset_label(name) for name in runs["dataset"].unique()},
        earlier_slugs=slugs,
    )


def compose(
    title: str,
    subtitle: str,
    sections: Iterable[tuple[str, Iterable[Part]]],
    width: float | None = None,
) -> Document:
    """Draws the figures, and leaves out the sections that yield nothing."""
    with report_style(width):
        listed = [(heading, list(parts)) for heading, parts in sections]
        tasks: list[Callable[[], Figure | list[Block]]] = [
            part for _, parts in listed for part in parts if callable(part)
        ]
        early = iter(draw_all([task for task in tasks if not isinstance(task, _Late)]))
        outcomes = iter([task() if isinstance(task, _Late) else next(early) for task in tasks])
    taken: set[tuple[type, str]] = set()
    drawn: list[tuple[str, list[Block]]] = []
    unshown = []
    for heading, parts in listed:
        done = (next(outcomes) if callable(part) else part for part in parts)
        drawn.append((heading, []))
        for block in (b for each in done for b in (each if isinstance(each, list) else [each])):
            block = _named(block, taken)
            if isinstance(block, Table) and not block.is_shown:
                unshown.append(block)
            elif isinstance(block, Note) and block.leads:
                first = drawn[0][1]
                first.insert(len(list(takewhile(_is_plain_note, first))), block)
            else:
                drawn[-1][1].append(block)
    kept = [Section(heading, blocks) for heading, blocks in drawn if blocks]
    return Document(title, subtitle, kept, width=width, unshown=unshown)


def _is_plain_note(block: Block) -> bool:
    return isinstance(block, Note) and not block.warning


def write_document(document: Document, out: Path) -> Path:
    """Writes index.html, report.pdf, queries.sql, figures/ and tables/; returns the first's path.

    Raises FileExistsError, with nothing written, rather than replace a file of the user's.
    """
    write_files(out, render_files(document))
    (out / "figures").mkdir(exist_ok=True)
    return out / "index.html"


def render_files(document: Document) -> dict[str, bytes]:
    files = {data.path: render_csv(data.frame) for data in document.blocks(Data)}
    tables = {table.name: table for table in (*document.blocks(Table), *document.unshown)}
    for name, own in with_earlier_names(tables, document.earlier_slugs).items():
        table = replace(tables[own], name=name)
        files[f"tables/{name}.tex"] = render_latex(table, document.width)
        if (path := f"tables/{name}.csv") not in files:
            files[path] = render_csv(pd.DataFrame(list(table.rows), columns=list(table.header)))
    figures = {figure.name: figure for figure in document.blocks(Figure)}
    for name, own in with_earlier_names(figures, document.earlier_slugs).items():
        formats = {"pdf": figures[own].pdf, "png": figures[own].png, "gif": figures[own].gif}
        files |= {f"figures/{name}.{kind}": each for kind, each in formats.items() if each}
    files["queries.sql"] = render_queries(document)
    files["report.pdf"] = render_pdf(document)
    files["index.html"] = render_html(document)  # last, since it links to the others
    return files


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
