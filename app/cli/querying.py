"""collect, sql and report."""

import sys
from pathlib import Path
from typing import Annotated

import typer

from disbench.benchmark.errors import InputError
from disbench.cli.answers import Format, write_answer
from disbench.cli.options import StudyArgument, WorkspaceOption
from disbench.cli.terminal import count, say


def collect(
    rebuild: Annotated[
        bool, typer.Option("--rebuild", help="Recreate the database from the files alone.")
    ] = False,
    workspace: WorkspaceOption = None,
) -> None:
    """Index finished work. The other commands do this too."""
    from disbench.storage.index.collector import open_index
    from disbench.storage.workspace.folder import Workspace

    with open_index(Workspace.locate(workspace), rebuild) as index:
        index.spot_check()
        say(f"Collected {count(index.collected, 'new file')}.")


def sql(
    query: Annotated[str, typer.Argument(metavar="QUERY", help="One SELECT statement.")],
    output: Annotated[Format, typer.Option("--format", case_sensitive=False)] = Format.table,
    workspace: WorkspaceOption = None,
) -> None:
    """Query the results, read-only. Try: SELECT * FROM results LIMIT 5"""
    from disbench.storage.index.sql import run_query
    from disbench.storage.workspace.folder import Workspace

    if output is Format.parquet and sys.stdout.isatty():
        raise InputError("Parquet is binary. Send it to a file: disbench sql … > answer.parquet")
    write_answer(run_query(Workspace.locate(workspace), query), output)


def report(
    study: StudyArgument,
    out: Annotated[
        Path | None, typer.Option(metavar="DIR", help="Default: reports/<study> in the workspace.")
    ] = None,
    workspace: WorkspaceOption = None,
) -> None:
    """Write a study's HTML and PDF report from what is stored so far."""
    from disbench.api.stored import stored_name, write_study_report
    from disbench.storage.workspace.folder import Workspace

    print(write_study_report(Workspace.locate(workspace), stored_name(study), out))
