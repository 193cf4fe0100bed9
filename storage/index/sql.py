"""A user's own query, which can read and nothing else."""

import re
import sqlite3
import statistics
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

from sqlalchemy import Connection

from disbench.lazy import lazy_import
from disbench.storage.errors import StorageError
from disbench.storage.index.collector import reading
from disbench.storage.index.study_view import StudyView, study_names
from disbench.storage.workspace.folder import Workspace

if TYPE_CHECKING:
    from disbench.storage.index import sqlite_names
else:  # most queries need no SQL parser
    sqlite_names = lazy_import("disbench.storage.index.sqlite_names")

_psycopg_numeric = lazy_import("psycopg.types.numeric")
_psycopg_string = lazy_import("psycopg.types.string")

_READ_ACTIONS = (
    sqlite3.SQLITE_SELECT,
    sqlite3.SQLITE_READ,
    sqlite3.SQLITE_FUNCTION,
    sqlite3.SQLITE_RECURSIVE,
)
_MAIN_RELATIONS = (
    "results, results_wide, evaluations, runs, scores, matrices, attempts, jobs and failures"
)
_UNKNOWN_COLUMN = re.compile(r'no such column: (.*)|column "(.*)" does not exist')


@dataclass(frozen=True)
class Answer:
    columns: list[str]
    rows: list[tuple[Any, ...]]  # JSON columns hold text, on both databases
    warnings: list[str] = field(default_factory=list)


class _StandardDeviation(list[float]):
    def step(self, value: float | None) -> None:
        if value is not None:
            self.append(value)

    def finalize(self) -> float | None:
        return statistics.stdev(self) if len(self) > 1 else None


def run_query(workspace: Workspace, query: str) -> Answer:
    with reading(workspace) as db:
        try:
            return _on_sqlite(db, query) if db.dialect.name == "sqlite" else _on_postgres(db, query)
        except (db.dialect.loaded_dbapi.Error, ValueError) as error:
            cause = str(error).strip().splitlines()[0].rstrip(".")
            raise StorageError(f"the query failed: {cause}. {_advice(db, query, cause)}") from None


def _advice(db: Connection, query: str, cause: str) -> str:
    if "\u00a0" in query:
        return "It holds no-break spaces, as text from a web page may. Type ordinary ones."
    if re.search("[‘’“”]", cause):
        return "It holds curly quotation marks. Type straight ones."
    if not (unknown := _UNKNOWN_COLUMN.fullmatch(cause)):
        return f"Give one read-only SELECT over {_MAIN_RELATIONS}."
    name = unknown[1] or unknown[2] or ""
    if any(name in StudyView.of(db, study).definition.axes for study in study_names(db)):
        return f"That is a further axis, so write: axes ->> '{name}'"
    listing = "To see the columns of a view, try: SELECT * FROM results_wide LIMIT 0"
    if f'"{name}"' in query:
        return f"Double quotes name a column, and text needs single quotes. {listing}"
    return listing


def _on_sqlite(db: Connection, query: str) -> Answer:
    def authorize(action: int, table: str | None, *_: str | None) -> int:
        # Read-only mode alone would still let ATTACH and VACUUM INTO write other files.
        # Table-valued functions such as json_each ask to update sqlite_master, but never do.
        allowed = action in _READ_ACTIONS or (action, table) in (
            (sqlite3.SQLITE_UPDATE, "sqlite_master"),
            (sqlite3.SQLITE_PRAGMA, "table_info"),
        )
        return sqlite3.SQLITE_OK if allowed else sqlite3.SQLITE_DENY

    connection = db.connection.driver_connection
    assert connection is not None
    for name in ("stddev", "stddev_samp"):  # as in PostgreSQL
        connection.create_aggregate(name, 1, _StandardDeviation)
    connection.set_authorizer(authorize)
    connection.set_progress_handler(lambda: 0, 100_000)  # lets Ctrl-C through
    try:
        if '"' not in query and "->" not in query:
            return _answer(connection.execute(query))
        exact = sqlite_names.with_whole_keys(query)
        warnings = sqlite_names.check_quoted_names(connection, exact)
        answer = _answer(connection.execute(exact))
        titles = [sqlite_names.as_typed(title, query) for title in answer.columns]
        return Answer(titles, answer.rows, warnings)
    finally:
        connection.set_authorizer(None)


def _on_postgres(db: Connection, query: str) -> Answer:
    connection = db.connection.driver_connection
    assert connection is not None
    # A named cursor takes exactly one query, so nothing can end the read-only transaction.
    with connection.transaction(), connection.cursor(name="answer") as cursor:
        for kind in ("json", "jsonb"):
            cursor.adapters.register_loader(kind, _psycopg_string.TextLoader)
        cursor.adapters.register_loader("numeric", _psycopg_numeric.FloatLoader)
        return _answer(cursor.execute(query))


def _answer(cursor: Any) -> Answer:
    if cursor.description is None:
        raise ValueError("it is empty")
    return Answer([column[0] for column in cursor.description], cursor.fetchall())
