"""The page that `disbench show` writes."""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from pathlib import Path

from disbench.reports import run_facts
from disbench.reports.content import Block, Data, Document, Drawing, Note, Source, Table
from disbench.reports.figures import run_figures
from disbench.reports.report import compose, write_document
from disbench.storage.index.run_details import RunDetails, RunFiles


def write_run_page(run: RunDetails, files: RunFiles, out: Path) -> Path:
    return write_document(run_document(run, files), out)


def run_document(run: RunDetails, files: RunFiles) -> Document:
    source = Source(run_ids=[run.run_id])
    settings = list(run_facts.setting_rows(run.settings))
    table = Table(
        "The run's stored settings.", ["Setting", "Value"], settings, 2, "settings", source
    )
    sections: list[tuple[str, list[Block | Drawing]]] = [
        ("Scores", list(_scores(run, source))),
        ("Scores along training", list(_evaluations(run, source))),
        ("Training", list(_curves(files, run.run_id, source))),
        ("Pictures", list(_pictures(files, run.run_id, source))),
        ("Latents and factors", list(_matrices(files, run.run_id, source))),
        ("Settings", [table] if settings else []),
    ]
    return compose(f"Run {run.run_id}", run_facts.headline(run), sections)


def _scores(run: RunDetails, source: Source) -> Iterator[Block]:
    yield Note(f"Studies whose latest revision holds this run: {', '.join(run.studies) or 'none'}.")
    yield from (Note(remark, warning=True) for remark in run_facts.remarks(run))
    if run.scores:
        rows = [
            [run.declarations.score(score).label, representation, remark, value]
            for score, representation, value, remark in run_facts.score_rows(run)
        ]
        header = ["Score", "Representation", "Remark", "Value"]
        yield Table("Every score that is stored for this run.", header, rows, 3, "scores", source)


def _evaluations(run: RunDetails, source: Source) -> Iterator[Block | Drawing]:
    if not (scores := run_facts.scores_by_step(run)).empty:
        source = replace(source, rows="evaluations")
        named = scores.rename(columns=lambda name: run.declarations.score(name).label)
        yield partial(run_figures.evaluations_figure, named, source)
        yield Data("evaluations", scores, source)


def _curves(files: RunFiles, run_id: str, source: Source) -> Iterator[Block | Drawing]:
    curves = files.curves(run_id)
    if curves is None:
        yield Note("No curves are stored. Encoders and imported tables have none.")
    elif curves.empty or len(curves.columns) < 2:
        yield Note("The run has not reached the first point of its curves.")
    else:
        yield partial(run_figures.curves_figure, curves, source)
        yield Data("curves", curves, source)


def _pictures(files: RunFiles, run_id: str, source: Source) -> Iterator[Block | Drawing]:
    if not (sheets := files.pictures(run_id)):
        yield Note(
            "No pictures are stored. A run has pictures once it is done, if it was trained on grey "
            "or colour images. A bundle brings only those of the runs that its report shows."
        )
    for name, sheet in sheets.items():
        yield partial(run_figures.sheet_figure, name, sheet, source)


def _matrices(files: RunFiles, run_id: str, source: Source) -> Iterator[Block | Drawing]:
    if matrices := {name: each for name, each in files.matrices(run_id).items() if each.size}:
        table = files.excerpt(run_id)
        factors = [] if table is None else table.attrs.get("factor_names", [])
        yield partial(run_figures.matrices_figure, matrices, factors, source)
    else:
        yield Note(
            "No matrix of latents against factors is stored. To get one, score the run with the "
            "metric mig, sap_continuous or dci."
        )
