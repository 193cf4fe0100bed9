"""Where encoders' weights lie. A run names them only by their hash, so they may be moved."""

from collections.abc import Mapping
from pathlib import Path

from disbench.storage.workspace.files import read_json, write_json
from disbench.storage.workspace.folder import Workspace


def recorded_weights(workspace: Workspace) -> dict[str, Path]:
    """A hash → where the latest launch found those weights."""
    paths = read_json(_file(workspace))["paths"] if _file(workspace).is_file() else {}
    return {sha256: Path(path) for sha256, path in paths.items()}


def record_weights(workspace: Workspace, found: Mapping[str, Path]) -> None:
    """Call it under the lease."""
    recorded = recorded_weights(workspace)
    if (paths := {**recorded, **found}) != recorded:
        write_json(_file(workspace), {"paths": {key: str(path) for key, path in paths.items()}})


def _file(workspace: Workspace) -> Path:
    return workspace.root / "plugins" / "weights.json"
