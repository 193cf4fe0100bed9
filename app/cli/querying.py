"""sql: the command that queries the results."""

import sys
from typing import Annotated

import typer

from disbench import api
from disbench.api.messages import say
from disbench.benchmark.errors import InputError
from disbench.cli.answers import Format, write_answer
from disbench.cli.options import WorkspaceOption
from disbench.cli.query_text import read_query, refuse_option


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
    with api.answering(api.Workspace.locate(workspace), read_query(query)) as answer:
        for warning in answer.warnings:
            say(f"Warning: {warning}")
        write_answer(answer, output)
