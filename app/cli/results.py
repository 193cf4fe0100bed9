"""collect, sql, report, show and score: the commands that give results."""

import json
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
from disbench.cli.terminal import print_table


class Representation(StrEnum):
    mean = "mean"
    sampled = "sampled"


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
    query: Annotated[str, typer.Argument(metavar="QUERY", help="One SELECT statement.")],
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
    write_answer(api.run_query(api.Workspace.locate(workspace), query), output)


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
    print(api.write_study_report(api.Workspace.locate(workspace), api.stored_name(study), out))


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
    """Print one run's settings and scores.

    It also writes a page with the run's curves and pictures, and prints the page's path.
    """
    details, missing, page = api.show_run(api.Workspace.locate(workspace), run, out)
    if as_json:
        print(json.dumps(details.as_json() | {"missing": missing, "page": page and str(page)}))
        return
    print(f"Run {details.run_id}: {api.headline(details)}")
    print(f"Studies: {', '.join(details.studies) or 'none'}")
    for remark in api.remarks(details):
        print(remark)
    if missing:
        print(f"Not stored: {', '.join(missing)}.")
    for title, rows in (
        ("Settings (any others are at their defaults)", [*api.setting_rows(details.settings)]),
        ("Scores", [*api.score_rows(details)]),
    ):
        if rows:
            print(f"\n{title}")
            print_table(rows, indent=2)
    if page:
        print(f"\n{page}")


def score(
    file: Annotated[
        Path,
        typer.Argument(
            metavar="FILE",
            help="A Parquet, CSV or npz file with the columns factor_* and mean_*. "
            "It may also have logvar_* and split.",
        ),
    ],
    metrics: Annotated[
        list[str] | None,
        typer.Option(
            metavar="A,B",
            help="The metrics to compute. Default: the usual ones that need no model.",
        ),
    ] = None,
    representation: Annotated[
        Representation,
        typer.Option(case_sensitive=False, help="What to score. `sampled` needs logvar_* columns."),
    ] = Representation.mean,
    settings: Annotated[
        list[str] | None,
        typer.Option(
            "--set",
            metavar="KEY=VALUE",
            help="A setting of one metric (irs.quantile=0.95) or of all (seed=1). "
            "You can repeat it.",
        ),
    ] = None,
    as_json: JsonOption = False,
    workspace: WorkspaceOption = None,
) -> None:
    """Score a table of factors and codes, from any model. Nothing is stored."""
    names = None if metrics is None else ",".join(metrics).replace(",", " ").lower().split()
    values = api.score_file(file, names, representation.value, settings or ())
    if as_json:
        print(json.dumps(values))
    else:
        print_table((name, "NULL" if x is None else f"{x:.6g}") for name, x in values.items())
