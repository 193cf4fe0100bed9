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
    tensorboard = "tensorboard"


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
