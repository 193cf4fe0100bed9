"""export: the command that writes results for use elsewhere."""

import shlex
from enum import StrEnum
from pathlib import Path
from typing import Annotated

import typer

from disbench import api
from disbench.api.messages import count, say
from disbench.cli.options import StudyArgument, WorkspaceOption


class ExportFormat(StrEnum):
    bundle = "bundle"
    tensorboard = "tensorboard"


def export(
    study: StudyArgument,
    out: Annotated[
        Path, typer.Option(metavar="PATH", help="A folder to write. A bundle may also be a .zip.")
    ],
    output: Annotated[
        ExportFormat, typer.Option("--format", case_sensitive=False, help="What to write.")
    ] = ExportFormat.bundle,
    extras: Annotated[
        list[str] | None,
        typer.Option("--with", metavar="A,B", help="Add weights or representations to a bundle."),
    ] = None,
    no_pictures: Annotated[
        bool,
        typer.Option("--no-pictures", help="Leave the example runs' pictures out of a bundle."),
    ] = False,
    workspace: WorkspaceOption = None,
) -> None:
    """Write a study as a bundle, which other workspaces can import.

    With --format tensorboard, write its curves and scores so far for TensorBoard. Repeat the
    command to bring either up to date.
    """
    place, name = api.Workspace.locate(workspace), api.stored_name(study)
    api.warn_if_edited(place, study, name)
    if output is ExportFormat.bundle:
        named = ",".join(extras or ())
        print(
            api.export_bundle(
                study, out, include=named, pictures=not no_pictures, workspace=workspace
            )
        )
        return
    if extras or no_pictures:
        raise typer.BadParameter("--with and --no-pictures apply only to a bundle.")
    out = out.expanduser().absolute()
    written, runs = api.export_to_tensorboard(place, name, out)
    say(f"Exported {written:,} of {count(runs, 'run')}.")
    if written < runs:
        say("A run is left out while it has no curves or scores.")
    if written:
        say(f"To see them: tensorboard --logdir {shlex.quote(str(out))}")
        print(out)
