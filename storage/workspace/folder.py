"""The workspace folder. No file in it holds its path, so it can be moved."""

import errno
import os
import secrets
import shutil
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from disbench.storage.errors import DamagedFile, StorageError
from disbench.storage.workspace.files import read_json, token, write_json

DRIVER_JOB_FILE = "disbench/steward.py"  # in each code/<hash>/: what its driver jobs import first
_MARKER = "disbench.json"


@dataclass(frozen=True)
class Workspace:
    root: Path

    @classmethod
    def locate(cls, given: str | os.PathLike[str] | None = None) -> "Workspace":
        """Touches nothing, but refuses a workspace of a newer format."""
        root = Path(given or os.environ.get("DISBENCH_WORKSPACE") or "workspace")
        workspace = cls(root.expanduser().resolve())
        if workspace.exists():
            workspace.id()
        return workspace

    def exists(self) -> bool:
        return os.path.isfile(self.root / _MARKER)  # noqa: PTH113  (False if unreadable)

    def require(self) -> None:
        if not self.exists():
            raise StorageError(
                f"there is no workspace at {self.root}. Start one with `disbench run STUDY`, "
                "or name another with --workspace or DISBENCH_WORKSPACE."
            )

    def create(self) -> None:
        """Make the workspace if it is new, and prove that it can be written to."""
        draft = self.root / f".{token()}.json"
        try:
            write_json(draft, {"id": secrets.token_hex(8)})
            if not self.exists():
                self._claim(draft)
            draft.unlink(missing_ok=True)
        except OSError as error:
            reason = "it is a file" if self.root.is_file() else error.strerror
            step = "Choose a writable folder with --workspace or DISBENCH_WORKSPACE."
            if error.errno in (errno.ENOSPC, errno.EDQUOT):
                step = "Free some space, and repeat the command."
            raise StorageError(
                f"cannot write to the workspace {self.root} ({reason}). {step}"
            ) from None

    def _claim(self, draft: Path) -> None:
        with suppress(FileExistsError):  # of two commands at once, the first decides the id
            try:
                (self.root / _MARKER).hardlink_to(draft)
            except PermissionError:  # a file system without hard links
                draft.replace(self.root / _MARKER)

    def writable(self) -> bool:
        """Tries to write a file, so that a full disk or quota is found too."""
        probe = self.root / f".{token()}.json"
        try:
            write_json(probe, {}, durable=False)
            probe.unlink()
        except OSError:
            return False
        return True

    def id(self) -> str:
        """Ties a database to this workspace, wherever the folder moves."""
        try:
            return str(read_json(self.root / _MARKER)["id"])
        except (DamagedFile, KeyError):
            raise StorageError(
                f"{self.root / _MARKER} is damaged. Replace its content with "
                '{"format_version": 1, "id": "mended"} and run `disbench collect --rebuild`.'
            ) from None

    @property
    def runs(self) -> Path:
        return self.root / "runs"

    def run(self, run_id: str) -> Path:
        return self.runs / run_id[:2] / run_id

    def checkpoints(self, run_id: str) -> Path:
        return self.root / "checkpoints" / run_id

    def submission(self, submission_id: str) -> Path:
        return self.root / "jobs" / submission_id

    def code(self, code_hash: str) -> Path:
        return self.root / "code" / code_hash

    def plugin_source(self, digest: str) -> Path:
        return self.root / "plugins" / f"{digest}.py"

    def plugin_entry(self, kind: str, name: str, version: int) -> Path:
        return self.root / "plugins" / f"{kind}-{name}-v{version}.json"

    @property
    def plugin_contents(self) -> Path:
        return self.root / "plugins" / "contents.json"

    def report(self, study: str) -> Path:
        return self.root / "reports" / study

    def set_aside(self, path: Path, under: str = "damaged") -> Path:
        """Move a file or folder out of the way. Nothing is deleted."""
        target = self.root / under / f"{token()}-{path.name}"
        target.parent.mkdir(exist_ok=True)
        return Path(shutil.move(path, target))
