"""A private index of a workspace, for a reader that must never make another command wait.

It is built from the files, like the workspace's own. It takes no lease, and writes nothing there.
"""

import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import sqlalchemy as sa
from sqlalchemy import URL, Connection

from disbench.storage.errors import StorageError
from disbench.storage.index import schema as t
from disbench.storage.index import wide
from disbench.storage.index.collector import private_index
from disbench.storage.index.database import (
    SCHEMA_VERSION,
    connect,
    database_url,
    migrate,
    schema_version,
    sqlite_file,
)
from disbench.storage.index.file_reader import FileReader
from disbench.storage.index.refresh import refresh_scored, refresh_statuses
from disbench.storage.workspace.folder import Workspace


class _Onlooker(FileReader):
    leaves_notes = False

    def _list_decisions(self) -> set[str]:
        """A listing may show a new file, yet miss the one before it. The next listing has both."""
        last = max(super()._list_decisions(), default="")
        return {name for name in super()._list_decisions() if name <= last}


class Mirror:
    def __init__(self, workspace: Workspace, folder: Path) -> None:
        workspace.require()
        self.workspace, path = workspace, folder / "index.sqlite"
        self.version = 0  # it rises whenever new files are read
        self._url = URL.create("sqlite", database=str(path))
        if not self._start_from_copy(path):
            path.unlink(missing_ok=True)
        with connect(self._url) as db:
            migrate(db)
            db.commit()

    def _start_from_copy(self, path: Path) -> bool:
        """That saves minutes in a large workspace. It counts only if nobody wrote meanwhile."""
        if (original := sqlite_file(database_url(self.workspace))) is None:
            return False
        with suppress(OSError, StorageError):
            before = _state(original)
            shutil.copyfile(original, path)
            if before and before == _state(original):
                with connect(self._url) as db:
                    is_current = schema_version(db) == SCHEMA_VERSION
                    owner = is_current and db.scalar(sa.select(t.indexed_workspace.c.id))
                    return owner == self.workspace.id()
        return False

    def update(self) -> None:
        # Another command may remove a file once it is listed. The next update then catches up.
        with suppress(FileNotFoundError), connect(self._url) as db:
            wide.catch_up(db)
            if _Onlooker(self.workspace, db).read_new_files():
                refresh_statuses(db)
                refresh_scored(db)
                self.version += 1
            db.commit()

    @contextmanager
    def reading(self) -> Iterator[Connection]:
        """Within the block, whatever reads the index as it was collected reads this one."""
        before = private_index.set(self._url)
        try:
            with connect(self._url, read_only=True) as db:
                yield db
        finally:
            private_index.reset(before)


def _state(database: Path) -> bytes | None:
    """The header, which counts the commits. None while a journal shows that one is under way."""
    if Path(f"{database}-journal").exists():
        return None
    with database.open("rb") as file:
        return file.read(100)
