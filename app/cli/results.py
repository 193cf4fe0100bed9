"""collect, sql, report, show and export: the commands that give results."""

import json
import shlex
import sys
from enum import StrEnum
from pathlib import Path
from typing import Annotated

import typer

from disbench import api
from disbench.api.messages import count, say
from disbench.benchmark.errors import InputError
from disbench.cli.answers import Format, write_answer
from disbench.cli.options import JsonOption, RunArgument, StudyArgument, WorkspaceOption
from disbench.cli.query_text import read_query, refuse_option
from disbench.cli.terminal import print_table


class ExportFormat(StrEnum):
    tensorboard = "tensorboard"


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


def sql(
    query: Annotated[
        str | None,
        typer.Argument(
            metavar="QUERY",
            callback=refuse_option,
            help="One SELECT statement, or a file that holds one. "
            "Leave it out, or give -, to read standard input.",
        ),
    ] = None,
    output: Annotated[
        Format, typer.Option("--format", case_sensitive=False, help="How to print the answer.")
    ] = Format.table,
    workspace: WorkspaceOption = None,
) -> None:
    """Query the results with SQL. Nothing is changed.

    Try: disbench sql "SELECT * FROM results LIMIT 5"
    """
    if output is Format.parquet and sys.stdout.isatty():
        raise InputError("Parquet is binary. Send it to a file: disbench sql … > answer.parquet")
    answer = api.run_query(api.Workspace.locate(workspace), read_query(query))
    for warning in answer.warnings:
        say(f"Warning: {warning}")
    write_answer(answer, output)


def report(
    study: StudyArgument,
    out: Annotated[
        Path | None,
        typer.Option(
            metavar="DIR", help="Where to write. Default: reports/<study> in the workspace."
        ),
    ] = None,
    workspace: WorkspaceOption = None,
) -> None:
    """Write a study's HTML and PDF report from what is stored so far."""
    place, name = api.Workspace.locate(workspace), api.stored_name(study)
    api.warn_if_edited(place, study, name)
    print(api.write_study_report(place, name, out))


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


def export(
    study: StudyArgument,
    output: Annotated[
        ExportFormat, typer.Option("--format", case_sensitive=False, help="What to write.")
    ],
    out: Annotated[Path, typer.Option(metavar="DIR", help="Where to write.")],
    workspace: WorkspaceOption = None,
) -> None:
    """Write a study's curves and scores so far, for TensorBoard.

    Repeat the command to bring them up to date.
    """
    place, name = api.Workspace.locate(workspace), api.stored_name(study)
    api.warn_if_edited(place, study, name)
    out = out.expanduser().absolute()
    written, runs = api.export_to_tensorboard(place, name, out)
    say(f"Exported {written:,} of {count(runs, 'run')}.")
    if written < runs:
        say("A run is left out while it has no curves or scores.")
    if written:
        say(f"To see them: tensorboard --logdir {shlex.quote(str(out))}")
        print(out)
