""".progress-<study>.json: the highest share of an unfinished study's work that has been shown.

A job that is killed repeats the steps since its checkpoint. The share waits for it meanwhile.
"""

from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from disbench.storage.errors import DamagedFile
from disbench.storage.workspace.files import read_json, write_json
from disbench.storage.workspace.folder import Workspace


def progress_mark_path(workspace: Workspace, study: str) -> Path:
    return workspace.root / f".progress-{study}.json"


@dataclass(frozen=True)
class ProgressMark:
    workspace: Workspace
    study: str
    revision: int
    finished: int = 0  # runs

    @property
    def _path(self) -> Path:
        return progress_mark_path(self.workspace, self.study)

    def raise_to(self, share: float) -> float:
        """Returns the share to show."""
        stored = self._read()
        if stored and stored["revision"] == self.revision and stored["share"] >= share:
            return float(stored["share"])
        with suppress(OSError):
            content = {"revision": self.revision, "finished": self.finished, "share": share}
            write_json(self._path, content, durable=False)
        return share

    def drop_if_work_came_back(self) -> None:
        """As after `retry`, which does lower the share."""
        if (stored := self._read()) and stored["finished"] > self.finished:
            self.drop()

    def drop(self) -> None:
        with suppress(OSError):
            self._path.unlink()

    def _read(self) -> dict[str, Any] | None:
        with suppress(OSError, DamagedFile):
            return read_json(self._path)
        return None
