"""A bundle names its plug-ins, but holds none of their code.

An import notes their fingerprints where a launch does (see studies/plugins/versions.py), so that
other code under the same name and version is refused, whichever of the two comes first.
"""

from disbench.storage.errors import StorageError
from disbench.storage.workspace.definition import PluginUse
from disbench.storage.workspace.files import read_json, write_json
from disbench.storage.workspace.folder import Workspace


def recorded_data(workspace: Workspace) -> dict[str, str]:
    """A plug-in dataset's fingerprint → the hash of its content."""
    path = workspace.plugin_contents
    return read_json(path)["contents"] if path.is_file() else {}


def note_plugins(
    workspace: Workspace, draft: Workspace, uses: list[PluginUse], data: dict[str, str]
) -> None:
    for use in uses:
        key = use.kind, use.name, use.version
        if not workspace.plugin_entry(*key).is_file():
            write_json(draft.plugin_entry(*key), use.model_dump())
            continue
        entry = read_json(workspace.plugin_entry(*key))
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
        write_json(draft.plugin_contents, {"contents": known | data})
