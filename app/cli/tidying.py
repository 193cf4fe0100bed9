"""delete, rename and clean: the commands that list what they would do, and then ask."""

import sys
from typing import Annotated

import typer
from rich.filesize import decimal

from disbench import api
from disbench.api.messages import say
from disbench.benchmark.errors import InputError
from disbench.cli.options import StudyArgument, WorkspaceOption
from disbench.cli.terminal import print_table

YesOption = Annotated[bool, typer.Option("--yes", "-y", help="Do not ask.")]


def delete(study: StudyArgument, yes: YesOption = False, workspace: WorkspaceOption = None) -> None:
    """Remove a study, and the runs that no other study uses.

    Their scores go too. It first lists what would go, and asks.
    """
    place, name = api.Workspace.locate(workspace), api.stored_name(study)
    if not api.finish_interrupted(place, name):
        tidying = api.deletion(place, name)
        _confirm(f"Deleting {name} removes:", tidying, yes)
        tidying.carry_out()
    say(f"Deleted {name}.")


def rename(
    old: Annotated[str, typer.Argument(metavar="OLD", help="A study's name, or its file.")],
    new: Annotated[str, typer.Argument(metavar="NEW", help="Its new name.")],
    yes: YesOption = False,
    workspace: WorkspaceOption = None,
) -> None:
    """Give a study another name.

    It keeps its runs, scores and revisions.
    """
    place, name = api.Workspace.locate(workspace), api.stored_name(old)
    if not api.finish_interrupted(place, name, new):
        tidying = api.renaming(place, name, new)
        _confirm(f"{name} would be renamed to {new}.", tidying, yes)
        tidying.carry_out()
    say(f"Renamed {name} to {new}.")


def clean(
    study: Annotated[
        str | None, typer.Argument(metavar="[STUDY]", help="Default: the whole workspace.")
    ] = None,
    drop: Annotated[
        list[str] | None,
        typer.Option(
            metavar="PARTS",
            help="Also remove these files of finished runs: any of weights, representations and "
            "snapshots, with commas between them.",
        ),
    ] = None,
    yes: YesOption = False,
    workspace: WorkspaceOption = None,
) -> None:
    """Free disk space, and keep all scores.

    It removes old logs, old copies of the code, and the large files of runs that no study has any
    more. It first lists what would go, and asks.
    """
    name = None if study is None else api.stored_name(study)
    tidying = api.cleaning(api.Workspace.locate(workspace), name, drop or [])
    if not tidying.proposal.items:
        print("\n".join(["There is nothing to remove.", *tidying.proposal.notes]))
        return
    _confirm(f"Cleaning {name or 'the workspace'} removes:", tidying, yes)
    tidying.carry_out()
    say(f"Freed {decimal(tidying.proposal.size)}.")


def _confirm(heading: str, tidying: "api.Tidying", yes: bool) -> None:
    proposal = tidying.proposal
    print(heading, flush=True)
    if proposal.items:
        print_table([(decimal(size), what) for what, size in proposal.items], indent=2)
        print(f"This frees {decimal(proposal.size)}.", flush=True)
    for note in proposal.notes:
        print(note, flush=True)
    if yes:
        return
    if not (sys.stdin and sys.stdin.isatty()):
        raise InputError("there is no terminal to ask on, so nothing was changed. Add --yes.")
    if not typer.confirm("Go on?", err=True):
        say("Nothing was changed.")
        raise typer.Exit(1)
