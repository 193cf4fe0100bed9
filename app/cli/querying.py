"""sql: the command that queries the results."""

import sys
from collections.abc import Mapping
from typing import TYPE_CHECKING, Annotated

import typer

from disbench import api
from disbench.api.messages import say
from disbench.benchmark.errors import InputError, unknown_name
from disbench.cli.answers import Format, write_answer
from disbench.cli.options import WorkspaceOption
from disbench.cli.query_text import read_query, refuse_option
from disbench.cli.terminal import print_table
from disbench.storage.index.answer import Answer

if TYPE_CHECKING:
    from disbench.storage.index.descriptions import Relation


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
    schema: Annotated[
        bool,
        typer.Option(
            "--schema",
            help="List the views, tables, columns and functions. QUERY may name one view.",
        ),
    ] = False,
    workspace: WorkspaceOption = None,
) -> None:
    """Query the results with SQL. Nothing is changed.

    Try: disbench sql "SELECT * FROM results LIMIT 5"
    """
    if output is Format.parquet and sys.stdout.isatty():
        raise InputError("Parquet is binary. Send it to a file: disbench sql … > answer.parquet")
    if schema:
        _print_schema(api.read_schema(api.Workspace.locate(workspace)), query, output)
        return
    with api.answering(api.Workspace.locate(workspace), read_query(query)) as answer:
        for warning in answer.warnings:
            say(f"Warning: {warning}")
        write_answer(answer, output)


def _print_schema(relations: Mapping[str, "Relation"], only: str | None, output: Format) -> None:
    if only and only not in relations:
        raise InputError(unknown_name("view or table", only, relations))
    chosen = {only: relations[only]} if only else relations
    if output is not Format.table:
        rows = [(name, *column) for name, each in chosen.items() for column in each.columns.items()]
        write_answer(Answer(["relation", "column", "description"], rows), output)
        return
    for number, (name, relation) in enumerate(chosen.items()):
        print("\n" if number else "", f"{name}: {relation.about}", sep="")
        print_table(list(relation.columns.items()), indent=2)
