"""check: the contracts, on the components of a plug-in file."""

from pathlib import Path
from typing import Annotated

import typer

from disbench.cli.options import WorkspaceOption
from disbench.cli.terminal import count, say


def check(
    file: Annotated[Path, typer.Argument(metavar="FILE", help="A plug-in's Python file.")],
    same_results: Annotated[
        bool,
        typer.Option(
            "--same-results",
            help="Declare that the code's changes alter no number, so that stored runs are kept.",
        ),
    ] = False,
    workspace: WorkspaceOption = None,
) -> None:
    """Test the components of a plug-in file, and explain each failure."""
    from disbench.storage.workspace.folder import Workspace
    from disbench.studies.plugins.contracts.suite import check_component
    from disbench.studies.plugins.loading import PluginFile, activate, describe_use
    from disbench.studies.plugins.versions import accept_changes, conflicts

    plugin, place = PluginFile.read(file.expanduser()), Workspace.locate(workspace)
    components = activate([plugin])
    uses = [use for component in components if (use := describe_use(component))]
    failed = 0
    for component, use in zip(components, uses, strict=True):
        print(f"{use.kind} {use.name}, version {use.version}", flush=True)
        for title, problem in check_component(component):
            print(f"  {'FAILED' if problem else 'ok':<6}  {title}", flush=True)
            if problem:
                failed += 1
                print("\n".join(f"{'':10}{line}" for line in problem.splitlines()))
    if failed:
        say(f"{count(failed, 'contract')} failed. Mend that first: it may hide further failures.")
        raise typer.Exit(1)
    say("All contracts hold.")
    if not same_results:
        for conflict in conflicts(place, uses):
            say(f"Warning: {conflict}")
    elif accepted := accept_changes(place, uses, plugin):
        for use in accepted:
            say(f"In {place.root}, this code is now version {use.version} of {use.name}.")
    else:
        say(f"Nothing to record: {place.root} holds no other code at these versions.")
