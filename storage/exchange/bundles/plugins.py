"""A bundle names its plug-ins, but holds none of their code.

An import notes their fingerprints where a launch does (see studies/plugins/versions.py), so that
other code under the same name and version is refused, whichever of the two comes first.
"""

from pathlib import Path

from disbench.storage.errors import StorageError
from disbench.storage.workspace.definition import PluginUse
from disbench.storage.workspace.files import read_json, write_json
from disbench.storage.workspace.folder import Workspace


def recorded_data(workspace: Workspace) -> dict[str, str]:
    """A plug-in dataset's fingerprint → the hash of its content."""
    path = _data_path(workspace)
    return read_json(path)["contents"] if path.is_file() else {}


def note_plugins(
    workspace: Workspace, draft: Workspace, uses: list[PluginUse], data: dict[str, str]
) -> None:
    for use in uses:
        name = f"plugins/{use.kind}-{use.name}-v{use.version}.json"
        if not (workspace.root / name).is_file():
            write_json(draft.root / name, use.model_dump())
            continue
        entry = read_json(workspace.root / name)
        if use.fingerprint not in (entry["fingerprint"], *entry.get("same_results", ())):
            raise StorageError(
                f"the bundle's {use.kind} {use.name} has other code than this workspace knows as "
                f"its version {use.version}, so their results cannot be pooled. Nothing was "
                "changed. Import it into another --workspace. Or, if the difference alters no "
                "number, run `disbench check --same-results` on the sender's file first."
            )
    known = recorded_data(workspace)
    for fingerprint in (key for key in data if known.get(key, data[key]) != data[key]):
        raise StorageError(
            f"the bundle's dataset {fingerprint!r:.80} has other images or factors than this "
            "workspace has trained on. Nothing was changed. Import it into another --workspace."
        )
    if data.keys() - known.keys():
        write_json(_data_path(draft), {"contents": known | data})


def _data_path(workspace: Workspace) -> Path:
    return workspace.root / "plugins" / "contents.json"
