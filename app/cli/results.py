"""collect, report and show: the commands that give results."""

import json
from pathlib import Path
from typing import Annotated

import typer

from disbench import api
from disbench.api.messages import count, say
from disbench.cli.options import JsonOption, RunArgument, WorkspaceOption
from disbench.cli.terminal import print_table


def collect(
    rebuild: Annotated[
        bool, typer.Option("--rebuild", help="Recreate the database from the files alone.")
    ] = False,
    workspace: WorkspaceOption = None,
) -> None:
    """Read finished work into the database.

    The other commands do this by themselves, so you seldom need it.
    """
    collected = api.collect(api.Workspace.locate(workspace), rebuild)
    say(f"Collected {count(collected, 'new file')}.")


def report(
    studies: Annotated[
        list[str],
        typer.Argument(
            metavar="STUDY...",
            help="A study file, or a study's name. Give several to compare them.",
        ),
    ],
    out: Annotated[
        Path | None,
        typer.Option(
            metavar="DIR", help="Where to write. Default: reports/<study> in the workspace."
        ),
    ] = None,
    overrides: Annotated[
        list[str] | None,
        typer.Option(
            "--set",
            metavar="KEY=VALUE",
            help="Replace a value under `report` or `compare`, such as report.width=page. You can "
            "repeat it.",
        ),
    ] = None,
    workspace: WorkspaceOption = None,
) -> None:
    """Write a study's HTML and PDF report from what is stored so far.

    With several studies, it sets them side by side, and says where their metric settings differ.
    """
    print(api.write_report(*studies, out=out, workspace=workspace, overrides=overrides or ()))


def show(
    run: RunArgument,
    as_json: JsonOption = False,
    out: Annotated[
        Path | None,
        typer.Option(
            metavar="DIR", help="Where to write. Default: reports/_runs/<run id> in the workspace."
        ),
    ] = None,
    workspace: WorkspaceOption = None,
) -> None:
    """Print one run's settings and scores, also while it trains.

    It also writes a page with the run's curves and pictures, and prints the page's path.
    """
    details, curves, missing, page = api.show_run(api.Workspace.locate(workspace), run, out)
    if as_json:
        print(json.dumps(details.as_json() | {"missing": missing, "page": page and str(page)}))
        return
    print(f"Run {details.run_id}: {api.headline(details)}")
    print(f"Studies: {', '.join(details.studies) or 'none'}")
    for remark in api.remarks(details):
        print(remark)
    if details.snapshots:
        print(f"Snapshots are kept at the steps {', '.join(map(str, details.snapshots))}.")
    if missing and not details.step:  # the remarks say what a run in training has yet to get
        print(f"Not stored: {', '.join(missing)}.")
    for title, rows in (
        ("Settings (any others are at their defaults)", [*api.setting_rows(details.settings)]),
        ("Scores", [*api.score_rows(details)]),
        (
            "Scores along training (the page has every step)",
            api.step_rows(api.scores_by_step(details)),
        ),
        ("Loss terms so far", api.step_rows(curves if details.step else None)),
    ):
        if rows:
            print(f"\n{title}")
            print_table(rows, indent=2)
    if page:
        print(f"\n{page}")
