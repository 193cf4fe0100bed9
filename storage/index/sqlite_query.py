"""A user's query on SQLite, which gives way to commands that need the database.

SQLite's readers block its writer, and WAL needs all processes on one host. So a query holds the
lease only while nobody waits for it. Then it releases the lease, and starts again on a copy.
"""

import logging
import sqlite3
import threading
from collections.abc import Callable, Iterator
from contextlib import ExitStack, closing
from pathlib import Path
from typing import TYPE_CHECKING

from disbench.lazy import lazy_import
from disbench.storage.errors import StorageError
from disbench.storage.index.answer import Answer, parts_of
from disbench.storage.index.database import CACHE_KIB, sqlite_address, temporary_copy
from disbench.storage.index.sql_functions import add_functions
from disbench.storage.workspace.lease import Lease, LeaseLost

if TYPE_CHECKING:
    from disbench.storage.index import sqlite_names
else:  # most queries need no SQL parser
    sqlite_names = lazy_import("disbench.storage.index.sqlite_names")

_READ_ACTIONS = (
    sqlite3.SQLITE_SELECT,
    sqlite3.SQLITE_READ,
    sqlite3.SQLITE_FUNCTION,
    sqlite3.SQLITE_RECURSIVE,
)
_LOOK_SECONDS = 0.25
_log = logging.getLogger(__name__)


def answer_on_sqlite(
    connection: sqlite3.Connection, query: str, must_stop: Callable[[], bool] = lambda: False
) -> Iterator[Answer]:
    add_functions(connection)
    connection.set_authorizer(_authorize)
    connection.set_progress_handler(must_stop, 100_000)  # also lets Ctrl-C through
    try:
        if '"' not in query and "->" not in query:
            yield from parts_of(connection.execute(query))
            return
        exact = sqlite_names.with_whole_keys(query)
        warnings = sqlite_names.check_quoted_names(connection, exact)
        for part in parts_of(connection.execute(exact)):
            titles = [sqlite_names.as_typed(title, query) for title in part.columns]
            yield Answer(titles, part.rows, warnings)
    finally:
        connection.set_authorizer(None)


def _authorize(action: int, table: str | None, *_: str | None) -> int:
    # Read-only mode alone would still let ATTACH and VACUUM INTO write other files.
    # Table-valued functions such as json_each ask to update sqlite_master, but never do.
    allowed = action in _READ_ACTIONS or (action, table) in (
        (sqlite3.SQLITE_UPDATE, "sqlite_master"),
        (sqlite3.SQLITE_PRAGMA, "table_info"),
    )
    return sqlite3.SQLITE_OK if allowed else sqlite3.SQLITE_DENY


def answer_and_make_way(path: Path, lease: Lease, query: str) -> Iterator[Answer]:
    sent: list[int] = []  # the hash of each part
    with ExitStack() as stack:
        watcher = _Watcher(path, lease, stack)
        watcher.start()
        try:
            for part in _on_unchanging_file(path, query, lambda: watcher.copy is not None):
                lease.check()  # or the file may have changed while this part was read
                if watcher.copy:
                    break
                sent.append(hash(tuple(part.rows)))
                yield part
            else:
                return
        except (sqlite3.Error, LeaseLost):
            if not watcher.copy:
                raise
        finally:
            watcher.ended.set()
            watcher.join()
        assert watcher.copy
        for number, part in enumerate(_on_unchanging_file(watcher.copy, query)):
            if number >= len(sent):
                yield part
            elif hash(tuple(part.rows)) != sent[number]:
                raise StorageError(
                    "the answer is incomplete. The query made way for another command, and gave "
                    "other rows when it started again, as one with random() does. Repeat it."
                )


def _on_unchanging_file(
    path: Path, query: str, must_stop: Callable[[], bool] = lambda: False
) -> Iterator[Answer]:
    """It takes no lock, so it blocks nobody while it waits for its rows to be read."""
    address = sqlite_address(path, "immutable=1")
    with closing(sqlite3.connect(address, uri=True, isolation_level=None)) as connection:
        connection.execute(f"PRAGMA cache_size = -{CACHE_KIB}")
        yield from answer_on_sqlite(connection, query, must_stop)


class _Watcher(threading.Thread):
    """Once the lease is awaited, it copies the database, sets `copy`, and releases the lease."""

    def __init__(self, path: Path, lease: Lease, stack: ExitStack) -> None:
        super().__init__(daemon=True)
        self.path, self.lease, self.stack = path, lease, stack
        self.copy: Path | None = None
        self.ended = threading.Event()

    def run(self) -> None:
        try:
            while not self.lease.is_awaited():
                if self.ended.wait(_LOOK_SECONDS):
                    return
            copy = self.stack.enter_context(temporary_copy(self.path))
            self.lease.check()
        except (OSError, LeaseLost) as error:
            _log.warning("Another command waits for this query, which cannot make way: %s", error)
            return
        self.copy = Path(str(copy.database))
        self.lease.release()
