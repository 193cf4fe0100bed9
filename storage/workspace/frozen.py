"""Earlier versions of disbench trained the weights that a plug-in had frozen.

A run with such weights now has the key FROZEN in its settings, and so a new id.
"""

import re
from collections.abc import Iterable, Mapping
from typing import Any

from disbench.storage.workspace.definition import Definition
from disbench.storage.workspace.folder import Workspace
from disbench.storage.workspace.last_launch import LastLaunch

FROZEN = "frozen_weights"
_FREEZES = re.compile(r"^[^#\n]*requires_grad_?\s*[(=]\s*(False|0)", re.MULTILINE)


def doubt_of_frozen_weights(
    workspace: Workspace, study: str, definition: Definition, settings: Iterable[Mapping[str, Any]]
) -> str | None:
    """For a study that has not been run since. Without torch, only its plug-ins' text can tell."""
    if LastLaunch.read(workspace, study) or any(FROZEN in each for each in settings):
        return None
    for use in definition.plugins:
        source = workspace.plugin_source(use.source)
        trains = use.kind in ("method", "prior", "architecture")
        if trains and source.is_file() and _FREEZES.search(source.read_text("latin-1")):
            return (
                f"The file of the {use.kind} {use.name} seems to freeze weights. If a gradient "
                "reached them, the version of disbench that made these runs trained them all the "
                "same. Run the study again. Only runs that have frozen weights are trained anew."
            )
    return None
