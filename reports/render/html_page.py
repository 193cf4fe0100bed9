"""The report as one HTML file that loads nothing else."""

import base64
import hashlib
import math
from importlib.resources import files

import jinja2
import pandas as pd

from disbench.reports import labels
from disbench.reports.content import VERDICT_MARKS, Document, RunTable
from disbench.reports.render.queries import query_in

DIGITS = 5  # of the run table's scores


def render_html(document: Document) -> bytes:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("disbench.reports.render"),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.policies["json.dumps_kwargs"] = {"separators": (",", ":"), "allow_nan": False}
    environment.filters["base64"] = lambda content: base64.b64encode(content).decode()
    environment.filters["kind"] = lambda block: type(block).__name__
    environment.filters["query"] = lambda block: query_in(document, block.source)
    environment.filters["columns"] = _columns
    script = (files("disbench.reports.render") / "templates" / "report.js").read_text("utf-8")
    sources = [block.source for section in document.sections for block in section.blocks]
    scores = document.declarations.ordered_scores(
        name for source in sources for name in source.scores
    )
    page = environment.get_template("report.html").render(
        document=document,
        script=script,
        script_digest=hashlib.sha256(script.encode()).digest(),
        datasets=sorted({name for source in sources for name in source.datasets}),
        scores={name: document.declarations.score(name).label for name in scores},
        verdicts=VERDICT_MARKS,
    )
    return page.encode(errors="backslashreplace")


def _columns(table: RunTable) -> list[dict[str, object]]:
    """A column of words is its distinct `levels` in sorted order, and each run's index in them."""
    columns: list[dict[str, object]] = []
    for column in table.columns:
        entry: dict[str, object] = {"label": column.label, "role": column.role, "key": column.key}
        if column.role == "score":
            entry["sign"] = column.sign
            entry["values"] = [
                float(f"{value:.{DIGITS}g}") if math.isfinite(value) else None
                for value in column.values.to_numpy(float).tolist()
            ]
        elif column.role == "id":
            entry["values"] = column.values.tolist()
        else:
            levels = sorted(column.values.unique(), key=labels.setting_order)
            entry["levels"] = levels
            entry["values"] = pd.Index(levels).get_indexer(column.values).tolist()
        columns.append(entry)
    return columns
