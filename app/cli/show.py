"""show: one run."""

import json
from collections.abc import Iterable
from pathlib import Path
from typing import Annotated

import typer

from disbench.cli.options import JsonOption, WorkspaceOption


def show(
    run: Annotated[str, typer.Argument(metavar="RUN", help="A run id, or its first characters.")],
    as_json: JsonOption = False,
    out: Annotated[
        Path | None,
        typer.Option(metavar="DIR", help="Default: reports/_runs/<run id> in the workspace."),
    ] = None,
    workspace: WorkspaceOption = None,
) -> None:
    """Print a run's settings and scores, and write a page with its curves and pictures."""
    from disbench.api.stored import show_run
    from disbench.reports import run_facts
    from disbench.storage.workspace.folder import Workspace

    details, missing, page = show_run(Workspace.locate(workspace), run, out)
    if as_json:
        print(json.dumps(details.as_json() | {"missing": missing, "page": page and str(page)}))
        return
    print(f"Run {details.run_id}: {run_facts.headline(details)}")
    print(f"Studies: {', '.join(details.studies) or 'none'}")
    for remark in run_facts.remarks(details):
        print(remark)
    if missing:
        print(f"Not stored: {', '.join(missing)}.")
    _print_rows(
        "Settings (any others are at their defaults)", run_facts.setting_rows(details.settings)
    )
    _print_rows("Scores", run_facts.score_rows(details))
    if page:
        print(f"\n{page}")


def _print_rows(title: str, rows: Iterable[list[str]]) -> None:
    if rows := list(rows):
        print(f"\n{title}")
        widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
        for row in rows:
            print("  " + "  ".join(map(str.ljust, row, widths)).rstrip())
