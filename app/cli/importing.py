"""import bundle, import dlib and import table: results that were computed elsewhere."""

from pathlib import Path
from typing import Annotated

import typer

from disbench import api
from disbench.api.messages import count, say
from disbench.cli.options import WorkspaceOption

app = typer.Typer(
    no_args_is_help=True, rich_markup_mode=None, help="Import results computed elsewhere."
)


def _study_name(name: str) -> str:
    return api.check_study_name(name)  # before a large folder is read


StudyOption = Annotated[
    str,
    typer.Option(
        "--study",
        metavar="NAME",
        callback=_study_name,
        help="The study to add them to: a new one, or one made by an earlier import.",
    ),
]
ReplaceOption = Annotated[
    bool, typer.Option("--replace", help="Overwrite stored scores that have another value.")
]


@app.command()
def bundle(
    path: Annotated[
        str,
        typer.Argument(
            metavar="PATH",
            help="A folder or zip from `disbench export`, or a shipped bundle's name.",
        ),
    ],
    study: Annotated[
        str | None, typer.Option(metavar="NAME", help="Another name for the bundle's study.")
    ] = None,
    workspace: WorkspaceOption = None,
) -> None:
    """Import a study with its results. Importing twice adds nothing.

    A study of the same name is merged with it, if they differ only in seeds or methods.
    """
    say(f"Next: disbench report {api.import_bundle(path, study=study, workspace=workspace)}")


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
    _store(api.read_dlib(path), study, replace, workspace)


@app.command()
def table(
    file: Annotated[Path, typer.Argument(metavar="FILE", help="A CSV, TSV or Parquet file.")],
    study: StudyOption,
    axes: Annotated[
        str, typer.Option(metavar="A,B", help="Other columns that hold settings, not scores.")
    ] = "",
    ignore: Annotated[str, typer.Option(metavar="A,B", help="Columns to leave out.")] = "",
    replace: ReplaceOption = False,
    workspace: WorkspaceOption = None,
) -> None:
    """Import a table of scores. Importing twice adds nothing.

    The table needs the columns dataset, method, strength and seed. The scores are either in two
    columns called metric and value, or in one column for each score.
    """
    _store(
        api.read_score_table(file, axes.split(","), ignore.split(",")), study, replace, workspace
    )


def _store(findings: "api.Findings", study: str, replace: bool, workspace: Path | None) -> None:
    place = api.Workspace.locate(workspace)
    change = api.store_imported(place, study, findings, api.resolve_claims(None), replace)
    for note in (*findings.notes, *change.notes):
        say(f"Note: {note}")
    for warning in change.warnings:
        say(f"Warning: {warning}")
    done = f"Added {count(change.new_runs, 'run')} and {count(change.new_scores, 'score')}"
    if change.replaced:
        done += f", and replaced {count(change.replaced, 'score')}"
    elif not (change.new_runs or change.new_scores):
        done = "Nothing is new"
    axes = f" Further axes: {', '.join(change.axes)}." if change.axes else ""
    say(f"{done}. {study} has {count(change.runs, 'run')}.{axes}\nNext: disbench report {study}")
