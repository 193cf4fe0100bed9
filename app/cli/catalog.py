"""list, init and check: what a study can be made of."""

import textwrap
from pathlib import Path
from typing import Annotated

import typer

from disbench import api
from disbench.api.messages import count, say
from disbench.cli.options import WorkspaceOption
from disbench.cli.terminal import print_table


def list_components(workspace: WorkspaceOption = None) -> None:
    """List the shipped studies, all components and their defaults."""
    for number, (heading, entries) in enumerate(api.components_by_kind().items()):
        print(f"\n{heading}" if number else heading)
        print_table([(e.name, _describe(e.summary, e.settings)) for e in entries], indent=2)


def _describe(summary: str, settings: "type[api.Settings] | None") -> str:
    defaults = ", ".join(
        f"{key}={'(required)' if field.is_required() else field.default}"
        for key, field in (settings.model_fields if settings else {}).items()
    )
    return "\n".join([*textwrap.wrap(summary, 72), *textwrap.wrap(defaults, 72)])


def init(
    folder: Annotated[Path, typer.Argument(metavar="[DIR]", help="Where to write.")] = Path(),
    workspace: WorkspaceOption = None,
) -> None:
    """Write an example study and an example cluster profile.

    Existing files are never replaced.
    """
    for path in api.write_starter_files(folder):
        print(path)
    say(f"Next: disbench run {folder / 'study.yaml'}")


def check(
    file: Annotated[Path, typer.Argument(metavar="FILE", help="A plug-in's Python file.")],
    same_results: Annotated[
        bool,
        typer.Option(
            "--same-results",
            help="Declare that your changes to the code alter no number. Stored runs stay valid.",
        ),
    ] = False,
    workspace: WorkspaceOption = None,
) -> None:
    """Test the components of a plug-in file, and explain each failure."""
    place, plugin = api.Workspace.locate(workspace), api.Plugin(file)
    failed = 0
    for use, contracts in plugin.check():
        print(f"{use.kind} {use.name}, version {use.version}", flush=True)
        for title, problem in contracts:
            print(f"  {'FAILED' if problem else 'ok':<6}  {title}", flush=True)
            if problem:
                failed += 1
                print(textwrap.indent(problem, " " * 10))
    if failed:
        say(f"{count(failed, 'contract')} failed. Fix that and check again: more may fail then.")
        raise typer.Exit(1)
    say("All contracts hold.")
    if not same_results:
        for conflict in plugin.conflicts(place):
            say(f"Warning: {conflict}")
    elif accepted := plugin.accept_changes(place):
        for use in accepted:
            say(f"In {place.root}, this code is now version {use.version} of {use.name}.")
    else:
        say(f"Nothing to record: {place.root} holds no other code at these versions.")
