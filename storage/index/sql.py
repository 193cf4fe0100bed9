"""A user's own query, which can read and nothing else. Its rows come as they are found."""

import os
import re
from collections.abc import Generator, Iterator
from contextlib import closing, contextmanager
from dataclasses import replace
from itertools import chain
from typing import TYPE_CHECKING, Any

from sqlalchemy import Connection

from disbench.lazy import lazy_import
from disbench.storage.errors import StorageError
from disbench.storage.index.answer import Answer, parts_of
from disbench.storage.index.collector import open_index, reading
from disbench.storage.index.database import database_url, sqlite_file
from disbench.storage.index.descriptions import RELATIONS, Relation, describe
from disbench.storage.index.sql_functions import FUNCTIONS, USAGE
from disbench.storage.index.sqlite_query import answer_and_make_way, answer_on_sqlite
from disbench.storage.index.study_view import StudyView, study_names
from disbench.storage.workspace.folder import Workspace

if TYPE_CHECKING:
    from disbench.storage.index import postgres_functions
else:  # most queries need no SQL parser
    postgres_functions = lazy_import("disbench.storage.index.postgres_functions")

_psycopg_numeric = lazy_import("psycopg.types.numeric")
_psycopg_string = lazy_import("psycopg.types.string")

_LISTING = "`disbench sql --schema` lists the columns of a view, and the functions."
_UNKNOWN_COLUMN = re.compile(r'no such column: (.*)|column "(.*)" does not exist')


@contextmanager
def answering(workspace: Workspace, query: str) -> Iterator[Answer]:
    """The rows can be read once, within the block."""
    with closing(_parts(workspace, query)) as parts:
        first = next(parts)
        yield replace(first, rows=chain(first.rows, chain.from_iterable(p.rows for p in parts)))


def run_query(workspace: Workspace, query: str) -> Answer:
    with answering(workspace, query) as answer:
        return replace(answer, rows=list(answer.rows))


def read_schema(workspace: Workspace) -> dict[str, Relation]:
    """Without a database, `results_wide` is listed without its scores."""
    functions = {"functions": Relation("Statistics that work on both databases", FUNCTIONS)}
    if not (workspace.exists() or os.environ.get("DISBENCH_DB")):
        return RELATIONS | functions
    with reading(workspace) as db:
        return describe(db) | functions


def _parts(workspace: Workspace, query: str) -> Generator[Answer, None, None]:
    """At least one."""
    path = sqlite_file(database_url(workspace))
    if path and workspace.exists() and workspace.writable():
        with open_index(workspace) as index, _advising(index.db, query):
            yield from answer_and_make_way(path, index.lease, query)
        return
    with reading(workspace) as db, _advising(db, query):
        connection = db.connection.driver_connection
        assert connection is not None
        yield from (answer_on_sqlite if path else _on_postgres)(connection, query)


@contextmanager
def _advising(db: Connection, query: str) -> Iterator[None]:
    try:
        yield
    except (db.dialect.loaded_dbapi.Error, ValueError) as error:
        cause = str(error).strip().splitlines()[0].rstrip(".")
        raise StorageError(f"the query failed: {cause}. {_advice(db, query, cause)}") from None


def _advice(db: Connection, query: str, cause: str) -> str:
    if "\u00a0" in query:
        return "It holds no-break spaces, as text from a web page may. Type ordinary ones."
    if re.search("[‘’“”]", cause):
        return "It holds curly quotation marks. Type straight ones."
    if re.search("disk is full|disk I/O error", cause):
        return "A query may need room in the temporary folder. Set TMPDIR to one that has it."
    if re.search(
        r"aggregate's|percentile|window function|function (median|quantile|corr|stddev)", cause
    ):
        return USAGE
    if not (unknown := _UNKNOWN_COLUMN.fullmatch(cause)):
        return f"Give one read-only SELECT. {_LISTING}"
    name = unknown[1] or unknown[2] or ""
    if any(name in StudyView.of(db, study).definition.axes for study in study_names(db)):
        return f"That is a further axis, so write: axes ->> '{name}'"
    if f'"{name}"' in query:
        return f"Double quotes name a column, and text needs single quotes. {_LISTING}"
    return _LISTING


def _on_postgres(connection: Any, query: str) -> Iterator[Answer]:
    if re.search("median|quantile|corr|stddev|round", query, re.IGNORECASE):
        query = postgres_functions.rewritten(query)
    # A named cursor takes exactly one query, so nothing can end the read-only transaction.
    with connection.transaction(), connection.cursor(name="answer") as cursor:
        connection.execute("SET LOCAL cursor_tuple_fraction = 1")  # plan for all of the rows
        for kind in ("json", "jsonb"):
            cursor.adapters.register_loader(kind, _psycopg_string.TextLoader)
        cursor.adapters.register_loader("numeric", _psycopg_numeric.FloatLoader)
        yield from parts_of(cursor.execute(query))
