"""Connections to the index: SQLite in the workspace, or whatever DISBENCH_DB names."""

import errno
import fcntl
import os
import shutil
import sqlite3
import tempfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, Literal
from urllib.parse import quote

import sqlalchemy as sa
from sqlalchemy import URL, Connection

from disbench.lazy import lazy_import
from disbench.storage.errors import DatabaseUnavailable, StorageError
from disbench.storage.index.schema import VERSION_TABLE
from disbench.storage.index.views import create_views
from disbench.storage.workspace.files import writing
from disbench.storage.workspace.folder import DRIVER_JOB_FILE, Workspace

_alembic_command = lazy_import("alembic.command")
_alembic_config = lazy_import("alembic.config")

SCHEMA_VERSION = 2
# nolock=1 would still ask for a lock when a killed writer has left a journal, and unix-dotfile
# would keep that writer's lock for ever.
UNLOCKED_VFS = "unix-none"
_MIGRATIONS = Path(__file__).with_name("migrations")  # each is versions/v<number>_<name>.py
_OWN_INDEX = b"""
import os
os.environ["DISBENCH_DB"] = "sqlite:///" + os.path.dirname(__file__) + "/../index.sqlite"
"""
_LOCK_WAIT_SECONDS = 60
CACHE_KIB = 64_000  # run ids are random, so a large index is read and written all over
_PAGE_BYTES = 16_384  # one run's scores fit in a page, so adding them splits few
_NO_LOCKS = (errno.ENOSYS, errno.ENOLCK, errno.EOPNOTSUPP)
_refuses_locks: dict[Path, bool] = {}


def database_url(workspace: Workspace) -> URL:
    given = os.environ.get("DISBENCH_DB")
    if not given:
        return URL.create("sqlite", database=str(workspace.root / "disbench.sqlite"))
    examples = "Give a URL such as postgresql://user@host/name or sqlite:////path/to/file.sqlite."
    try:
        url = sa.make_url("postgresql:" + given[9:] if given.startswith("postgres:") else given)
    except (sa.exc.ArgumentError, ValueError):
        raise StorageError(f"DISBENCH_DB is not a database URL. {examples}") from None
    if url.get_backend_name() == "postgresql":
        return url.set(drivername="postgresql+psycopg")
    if url.get_backend_name() != "sqlite" or url.database in (None, "", ":memory:"):
        raise StorageError(f"DISBENCH_DB is {url}, which disbench cannot use. {examples}")
    return URL.create("sqlite", database=str(Path(str(url.database)).expanduser().resolve()))


def sqlite_file(url: URL) -> Path | None:
    return Path(str(url.database)) if url.get_backend_name() == "sqlite" else None


@contextmanager
def connect(url: URL, read_only: bool = False, dry: bool = False) -> Iterator[Connection]:
    """One unpooled connection. What is not committed is rolled back; a `dry` one never commits."""
    path = sqlite_file(url)
    engine = _sqlite_engine(path, read_only, dry) if path else _postgres_engine(url, read_only)
    try:
        with engine.connect() as connection:
            connection.info["dry"] = dry
            yield connection
    except sa.exc.DBAPIError as error:
        cause = str(error.orig).strip().splitlines()[0]
        code = getattr(error.orig, "sqlite_errorcode", 0) & 0xFF
        if code in (sqlite3.SQLITE_CORRUPT, sqlite3.SQLITE_NOTADB):
            raise StorageError(
                f"the database {path} is damaged ({cause}). No result is lost: "
                "`disbench collect --rebuild` recreates it from the files."
            ) from error
        if code in (sqlite3.SQLITE_FULL, sqlite3.SQLITE_IOERR):
            cause += ". Check the free space and the quota there, and in the temporary folder"
        if isinstance(error, sa.exc.OperationalError) or error.connection_invalidated:
            raise DatabaseUnavailable(f"cannot use the database {path or url}: {cause}") from error
        if getattr(error.orig, "sqlstate", None) == "42501":
            raise StorageError(f"the database {url} refused: {cause}") from error
        raise


def refuses_locks(path: Path) -> bool:
    """Whether a SQLite file lies where fcntl locks fail, as on Lustre without `flock`.

    SQLite cannot tell us: it takes ENOLCK for a busy file. A file is tried only before its first
    connection, since closing it drops all of this process's locks on it.
    """
    if path not in _refuses_locks:
        try:
            with path.open("rb") as file:
                fcntl.lockf(file, fcntl.LOCK_SH | fcntl.LOCK_NB, 1)  # a byte that SQLite leaves
        except OSError as error:
            if error.errno not in _NO_LOCKS:
                return False  # SQLite will say what is wrong with the file
            _refuses_locks[path] = True
    return _refuses_locks.setdefault(path, False)


def sqlite_address(path: Path, options: str) -> str:
    return f"file:{quote(os.fsencode(path))}?{options}"


def sqlite_connection(
    path: Path, read_only: bool = False, isolation_level: Literal["DEFERRED"] | None = "DEFERRED"
) -> sqlite3.Connection:
    """Where locks are refused, only the lease keeps two processes apart."""
    address = sqlite_address(path, "mode=ro" if read_only else "mode=rwc")
    if not (read_only or path.exists()):
        sqlite3.connect(address, uri=True).close()  # makes the file, and takes no lock
    if unlocked := refuses_locks(path):
        address += f"&vfs={UNLOCKED_VFS}"
    # The default rollback journal stays: WAL needs all processes on one host.
    file = sqlite3.connect(
        address, uri=True, timeout=_LOCK_WAIT_SECONDS, isolation_level=isolation_level
    )
    if unlocked:  # write only on commit, which a process that has lost the lease never reaches
        file.execute("PRAGMA cache_spill = OFF")
    return file


def _sqlite_engine(path: Path, read_only: bool, dry: bool) -> sa.Engine:
    def open_file() -> sqlite3.Connection:
        file = sqlite_connection(path, read_only, isolation_level=None)
        file.execute(f"PRAGMA page_size = {_PAGE_BYTES}")  # only a new file takes it
        file.execute(f"PRAGMA cache_size = -{CACHE_KIB}")
        if dry:  # changes stay in memory until they are committed
            file.executescript("PRAGMA cache_spill = OFF; PRAGMA journal_mode = MEMORY")
        return file

    engine = sa.create_engine("sqlite://", creator=open_file, poolclass=sa.NullPool)
    # sqlite3 would begin no transaction for a schema change or a read.
    sa.event.listen(engine, "begin", lambda connection: connection.exec_driver_sql("BEGIN"))
    return engine


def _postgres_engine(url: URL, read_only: bool) -> sa.Engine:
    options: dict[str, Any] = {}
    if read_only:
        options = {"postgresql_readonly": True, "isolation_level": "REPEATABLE READ"}
    try:
        return sa.create_engine(
            url,
            poolclass=sa.NullPool,
            execution_options=options,
            connect_args={"connect_timeout": url.query.get("connect_timeout", 10)},
        )
    except ImportError:
        raise StorageError(
            "DISBENCH_DB names PostgreSQL, which needs psycopg: pip install 'psycopg[binary]'"
        ) from None


def without_waiting(connection: Connection, change: Callable[[], None]) -> bool:
    """Change the schema, unless a query on PostgreSQL is in the way. Returns whether it did."""
    if connection.dialect.name == "sqlite":
        change()
        return True
    try:
        with connection.begin_nested():
            connection.exec_driver_sql("SET LOCAL lock_timeout = '100ms'")
            change()
            connection.exec_driver_sql("SET LOCAL lock_timeout = DEFAULT")
    except sa.exc.OperationalError as error:
        if getattr(error.orig, "sqlstate", None) != "55P03":
            raise
        return False
    return True


def schema_version(connection: Connection) -> int:
    """0 for an empty database. Refuses one that a newer disbench wrote."""
    if not sa.inspect(connection).has_table(VERSION_TABLE):
        return 0
    version = connection.scalar(sa.text(f"SELECT version_num FROM {VERSION_TABLE}")) or "0"
    if not version.isdigit() or int(version) > SCHEMA_VERSION:
        raise StorageError(
            f"the database has format version {version}, but this disbench reads up to "
            f"{SCHEMA_VERSION}. Upgrade disbench to open it."
        )
    return int(version)


@contextmanager
def temporary_copy(path: Path) -> Iterator[URL]:
    """Of a SQLite file, which need not exist."""
    with tempfile.TemporaryDirectory() as folder:
        copy = Path(folder, path.name)
        if path.exists():
            shutil.copyfile(path, copy)
        yield URL.create("sqlite", database=str(copy))


def migrate(connection: Connection) -> None:
    """Bring the database to this version's schema. Call it under the lease."""
    version = schema_version(connection)
    if version == SCHEMA_VERSION:
        return
    if version == 0 and sa.inspect(connection).has_table("runs"):
        raise StorageError(
            "the database already has a table `runs` that disbench did not make. "
            "Point DISBENCH_DB at an empty database."
        )
    config = _alembic_config.Config(attributes={"connection": connection})
    config.set_main_option("script_location", str(_MIGRATIONS).replace("%", "%%"))
    _alembic_command.upgrade(config, "head")
    create_views(connection)


def give_older_code_its_own_index(workspace: Workspace) -> None:
    """Let the driver jobs of older sweeps go on, although their code refuses a newer database.

    Their frozen copy is told to keep an index of its own, which it builds from the same files.
    """
    for path in workspace.root.glob(f"code/*/{DRIVER_JOB_FILE}"):
        source = path.read_bytes()
        if _OWN_INDEX not in source and not any(path.parent.rglob(f"v{SCHEMA_VERSION}_*.py")):
            with writing(path) as file:
                file.write(source + _OWN_INDEX)
