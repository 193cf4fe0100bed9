"""The SQL that selects the stored rows behind a figure or table, on SQLite and PostgreSQL."""

from collections.abc import Sequence
from dataclasses import replace

from disbench.reports.content import Document, Figure, Source, Table

_SCORES = """SELECT run_id, dataset, method, strength, seed, axes, representation, metric, value
FROM results"""
_EVALUATIONS = """SELECT run_id, dataset, method, strength, seed, axes, step, data,
  representation, metric, value
FROM evaluations"""
# `results` lacks the runs that have no score yet.
_RUNS = """SELECT m.run_id, m.dataset, r.method, r.strength, r.seed, m.axes, r.status
FROM study_heads h
JOIN study_runs m ON m.study = h.study AND m.revision = h.revision
JOIN runs r ON r.run_id = m.run_id"""


def query(studies: Sequence[str], source: Source) -> str:
    """Empty where no rows lie behind the block, or nothing says whose they are."""
    if source.rows is None or not (studies or source.run_ids):
        return ""
    if source.rows == "runs":
        select = _RUNS
        allowed = {"h.study": studies, "m.dataset": source.datasets, "r.method": source.methods}
        allowed |= {"m.run_id": source.run_ids}
    else:
        select = _EVALUATIONS if source.rows == "evaluations" or source.data else _SCORES
        allowed = {"study": studies, "dataset": source.datasets, "method": source.methods}
        allowed |= {"metric": source.scores, "run_id": source.run_ids, "data": source.data}
    if len(studies) > 1:
        select = select.replace(
            "SELECT ", "SELECT h.study, " if select is _RUNS else "SELECT study, "
        )
    if not studies:  # a run has its rows once for each study that shares it
        select = select.replace("SELECT", "SELECT DISTINCT").replace(" axes,", "")
        select = select.replace(" m.axes,", "")
    conditions = [_one_of(column, values) for column, values in allowed.items() if len(values)]
    if source.data and source.rows == "scores":
        conditions.append("step = (SELECT steps FROM runs WHERE run_id = evaluations.run_id)")
    return f"{select}\nWHERE " + "\n  AND ".join(conditions)


def query_in(document: Document, source: Source) -> str:
    def stored(names: Sequence[str]) -> list[str]:
        return [document.stored_names.get(name, name) for name in names]

    source = replace(source, datasets=stored(source.datasets), methods=stored(source.methods))
    return query(document.studies, source)


def render_queries(document: Document) -> bytes:
    """Every query of a document, each under the label and file name of its block."""
    blocks: list[Figure | Table] = [*document.blocks(Figure), *document.blocks(Table)]
    statements = [
        f"-- {document.label(block)}: {block.name}\n{sql};\n"
        for block in blocks
        if (sql := query_in(document, block.source))
    ]
    return "\n".join(statements).encode(errors="backslashreplace")


def _one_of(column: str, values: Sequence[str]) -> str:
    quoted = ["'" + value.replace("'", "''") + "'" for value in dict.fromkeys(values)]
    return f"{column} = {quoted[0]}" if len(quoted) == 1 else f"{column} IN ({', '.join(quoted)})"
