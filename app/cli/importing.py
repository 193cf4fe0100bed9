"""import dlib and import table: results that were computed elsewhere."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from disbench.cli.options import WorkspaceOption
from disbench.cli.terminal import count, say

if TYPE_CHECKING:
    from disbench.storage.exchange.importers.findings import Findings

app = typer.Typer(
    no_args_is_help=True, rich_markup_mode=None, help="Import results computed elsewhere."
)


def _study_name(name: str) -> str:
    from disbench.storage.exchange.importers.storing import check_study_name

    check_study_name(name)  # before a large folder is read
    return name


StudyOption = Annotated[
    str,
    typer.Option(
        "--study", metavar="NAME", callback=_study_name, help="A new or an imported study."
    ),
]
ReplaceOption = Annotated[
    bool, typer.Option("--replace", help="Overwrite stored scores that have another value.")
]


@app.command()
def dlib(
    path: Annotated[
        Path, typer.Argument(metavar="PATH", help="A result folder, a zip or a JSON file.")
    ],
    study: StudyOption,
    replace: ReplaceOption = False,
    workspace: WorkspaceOption = None,
) -> None:
    """Import disentanglement_lib's results. Importing twice adds nothing."""
    from disbench.storage.exchange.importers.dlib.results import read_dlib

    _store(read_dlib(path), study, replace, workspace)


@app.command()
def table(
    file: Annotated[Path, typer.Argument(metavar="FILE", help="A CSV, TSV or Parquet file.")],
    study: StudyOption,
    axes: Annotated[
        str, typer.Option(metavar="A,B", help="Further columns that are settings, not scores.")
    ] = "",
    ignore: Annotated[str, typer.Option(metavar="A,B", help="Columns to leave out.")] = "",
    replace: ReplaceOption = False,
    workspace: WorkspaceOption = None,
) -> None:
    """Import a table of scores. Importing twice adds nothing.

    Its columns are dataset, method, strength, seed, and either metric and value, or one column
    for each score.
    """
    from disbench.storage.exchange.importers.table import read_score_table

    _store(read_score_table(file, axes.split(","), ignore.split(",")), study, replace, workspace)


def _store(findings: "Findings", study: str, replace: bool, workspace: Path | None) -> None:
    from disbench.storage.exchange.importers.storing import store
    from disbench.storage.workspace.folder import Workspace
    from disbench.studies.planning.claims import resolve_claims

    change = store(Workspace.locate(workspace), study, findings, resolve_claims(None), replace)
    for note in (*findings.notes, *change.notes):
        say(f"Note: {note}")
    done = f"Added {count(change.new_runs, 'run')} and {count(change.new_scores, 'score')}"
    if change.replaced:
        done += f", and replaced {count(change.replaced, 'score')}"
    elif not (change.new_runs or change.new_scores):
        done = "Nothing is new"
    axes = f" Further axes: {', '.join(change.axes)}." if change.axes else ""
    say(f"{done}. {study} has {count(change.runs, 'run')}.{axes}\nNext: disbench report {study}")
