"""The report as one HTML file that loads nothing else."""

import base64
import hashlib
from functools import cache
from importlib.resources import files
from typing import Any

import jinja2

from disbench.reports.content import VERDICT_MARKS, Document, RunTable
from disbench.reports.render.queries import query_in
from disbench.reports.render.run_data import run_data
from disbench.storage.text import name_order

EXPLORER_SCRIPTS = ("vega.min.js", "runs.js", "charts.js", "surface.js", "explorer.js")


def render_html(document: Document) -> bytes:
    blocks = [block for section in document.sections for block in section.blocks]
    sources = [block.source for block in blocks]
    scores = document.declarations.ordered_scores(
        name for source in sources for name in source.scores
    )
    datasets = sorted({name for source in sources for name in source.datasets}, key=name_order)
    has_runs = any(isinstance(block, RunTable) for block in blocks)
    return render_template(
        "report.html",
        [*(EXPLORER_SCRIPTS if has_runs else ()), "report.js"],
        document=document,
        datasets={name: document.dataset_labels.get(name, name) for name in datasets},
        scores={name: document.declarations.score(name).label for name in scores},
        verdicts=VERDICT_MARKS,
        query=lambda block: query_in(document, block.source),
        live=False,
    )


def render_template(name: str, scripts: list[str], **values: Any) -> bytes:
    """The page's policy allows these scripts, by their digests, and no others."""
    folder = files("disbench.reports.render") / "templates"
    texts = {each: (folder / each).read_text("utf-8") for each in scripts}
    digests = [hashlib.sha256(text.encode()).digest() for text in texts.values()]
    parts = _environment().get_template(name).generate(scripts=texts, digests=digests, **values)
    return b"".join(part.encode(errors="backslashreplace") for part in parts)


@cache
def _environment() -> jinja2.Environment:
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
    environment.filters["run_data"] = run_data
    return environment
