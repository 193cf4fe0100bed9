"""bundles/ in the workspace: what imported bundles have brought, beside their records.

An import writes all of its files into a hidden draft, each at the path that it will have in the
workspace. Renaming the draft to incoming/ commits it. Whoever holds the lease then moves the files
to their places, so a command that is killed has imported everything or nothing.
"""

import os
import shutil
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Literal

from pydantic import AwareDatetime, BaseModel

from disbench.storage.text import FreeText
from disbench.storage.workspace.definition import PluginUse
from disbench.storage.workspace.files import read_json, visible_names, write_json
from disbench.storage.workspace.folder import Workspace

_DRAFT, _INCOMING = ".import", "incoming"


class Provenance(BaseModel):
    """Where some runs were trained. It names no path, host or user."""

    exported_at: AwareDatetime
    disbench: FreeText  # the version that exported them
    libraries: dict[FreeText, list[FreeText]]  # library → the versions that the jobs used
    hardware: list[FreeText]
    commands: list[FreeText]

    def as_text(self) -> dict[str, str]:
        return {
            "Exported": f"{self.exported_at:%Y-%m-%d}, by disbench {self.disbench}",
            "Hardware": ", ".join(self.hardware),
            "Commands": "; ".join(self.commands),
        }


class ReceivedRun(BaseModel):
    """A result that came in a bundle. It has a folder only if its weights or table came too."""

    run_id: str
    status: Literal["done", "diverged"]
    diverged_step: int | None
    attempt_id: str
    origin: str
    latent_dim: int | None
    factor_names: list[str]
    terms: dict[str, float]  # the last value of each term of the loss


def read_origins(workspace: Workspace) -> dict[str, Provenance]:
    """By the text of `runs.origin`."""
    path = _origins_path(workspace)
    stored = read_json(path)["origins"] if path.is_file() else {}
    return {origin: Provenance.model_validate(each) for origin, each in stored.items()}


def write_origins(workspace: Workspace, origins: dict[str, Provenance]) -> None:
    content = {origin: each.model_dump(mode="json") for origin, each in origins.items()}
    write_json(_origins_path(workspace), {"origins": content})


def _origins_path(workspace: Workspace) -> Path:
    return workspace.root / "bundles" / "origins.json"


def pack_folder(workspace: Workspace, key: str) -> Path:
    """One import's curves and pictures, in a few files however many runs it has."""
    return workspace.root / "bundles" / key


def pack_keys(workspace: Workspace) -> list[str]:
    """The newest first."""
    names = visible_names(workspace.root / "bundles")
    return sorted((name for name in names if pack_folder(workspace, name).is_dir()), reverse=True)


def write_pack_runs(workspace: Workspace, key: str, run_ids: Iterable[str]) -> None:
    write_json(pack_folder(workspace, key) / "runs.json", {"run_ids": sorted(run_ids)})


def pack_runs(workspace: Workspace, key: str) -> set[str]:
    """The runs to which that import added anything. Once all are deleted, its folder may go."""
    path = pack_folder(workspace, key) / "runs.json"
    return set(read_json(path)["run_ids"]) if path.is_file() else set()


def lacks_code(workspace: Workspace, use: PluginUse) -> bool:
    """Whether only a bundle has named this plug-in, so that no job can load it."""
    is_kept = workspace.plugin_source(use.source).exists()
    return not is_kept and bool(pack_keys(workspace))


@contextmanager
def drafting(workspace: Workspace) -> Iterator[Workspace]:
    """An empty workspace to write into, under the lease. Without `commit`, it is thrown away."""
    draft = Workspace(workspace.root / _DRAFT)
    shutil.rmtree(draft.root, ignore_errors=True)  # of an import that was killed
    try:
        draft.root.mkdir()
        yield draft
    finally:
        shutil.rmtree(draft.root, ignore_errors=True)


def commit(workspace: Workspace, draft: Workspace) -> None:
    draft.root.rename(workspace.root / _INCOMING)


def finish_import(workspace: Workspace) -> None:
    """Move the files of a committed import to their places. Call it under the lease."""
    incoming = workspace.root / _INCOMING
    if not incoming.is_dir():
        return
    for folder, _, names in os.walk(incoming):
        target = workspace.root / Path(folder).relative_to(incoming)
        target.mkdir(exist_ok=True)
        for name in names:
            Path(folder, name).replace(target / name)
    shutil.rmtree(incoming)
