"""The one writer of the database: it collects new files, and records decisions.

It moves and deletes nothing. A run keeps its scores until a decision discards its result.
"""

import logging
import os
import random
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from contextvars import ContextVar
from itertools import chain
from pathlib import Path

import sqlalchemy as sa
from sqlalchemy import Connection

from disbench.storage.errors import DatabaseUnavailable, StorageError
from disbench.storage.index import schema as t
from disbench.storage.index import wide
from disbench.storage.index.database import (
    SCHEMA_VERSION,
    connect,
    database_url,
    give_older_code_its_own_index,
    migrate,
    schema_version,
    sqlite_file,
    temporary_copy,
)
from disbench.storage.index.file_reader import FINISHED, FileReader, warn_once
from disbench.storage.index.ingest import chunks
from disbench.storage.index.refresh import refresh_scored, refresh_statuses
from disbench.storage.index.study_view import refuse_if_imported, refuse_other_kind
from disbench.storage.index.views import create_views
from disbench.storage.workspace import records
from disbench.storage.workspace.folder import Workspace
from disbench.storage.workspace.lease import Lease, lease
from disbench.storage.workspace.pending import finish_pending
from disbench.storage.workspace.received import finish_import
from disbench.storage.workspace.results import find_damage

_SPOT_CHECKS = 1000
private_index: ContextVar[sa.URL | None] = ContextVar(
    "private_index", default=None
)  # see mirror.py
_log = logging.getLogger(__name__)


class Index(FileReader):
    """The database, while this process holds the lease."""

    def __init__(self, workspace: Workspace, db: Connection, held: Lease) -> None:
        super().__init__(workspace, db)
        self.lease = held

    def collect(self) -> None:
        wide.catch_up(self.db)
        self._commit(changed=self.read_new_files())

    def decide(self, record: records.Decision) -> None:
        """Write the decision to a file first. If the database fails, collecting catches up."""
        if isinstance(record, records.Revision | records.Cancellation | records.Retry):
            refuse_if_imported(self.db, record.study)
        if isinstance(record, records.Revision):
            refuse_other_kind(self.db, record.study, record.definition.search is not None)
        self.lease.check()
        self._last_decision += 1
        name = records.write_decision(self.workspace, record, self._last_decision)
        self._apply(name, record)
        self._commit(changed=True)

    def next_decision(self) -> int:
        """The number for a decision that the caller writes itself, before it collects."""
        return self._last_decision + 1

    def verify(self, run_ids: Iterable[str]) -> None:
        """Warn of the files that finished runs have lost, and index results that were replaced."""
        damaged, replaced = self._examine(run_ids)
        for name, paths in sorted(damaged.items()):
            runs = "run has" if len(paths) == 1 else "runs have"
            warn_once(
                f"{len(paths):,} finished {runs} a missing or damaged {name}, such as {paths[0]}. "
                "The scores are kept."
            )
        self._read_again(replaced)
        self._commit(changed=bool(replaced))

    def verify_if_suspect(self, run_ids: Sequence[str]) -> None:
        """Of a large study, read all manifests only if a sample shows that something is wrong."""
        is_small = len(run_ids) <= _SPOT_CHECKS
        if is_small or any(self._examine(random.sample(run_ids, _SPOT_CHECKS))):
            self.verify(run_ids)

    def _examine(self, run_ids: Iterable[str]) -> tuple[dict[str, list[Path]], list[str]]:
        """The damaged files by their name, and the runs whose result is not the indexed one."""
        damaged, replaced = defaultdict(list), []
        run = t.runs.c
        query = sa.select(run.run_id, run.attempt_id, run.origin).where(FINISHED)
        found = (self.db.execute(query.where(run.run_id.in_(ids))) for ids in chunks([*run_ids]))
        for run_id, attempt_id, origin in chain.from_iterable(found):
            if not origin or self.workspace.run(run_id).exists():  # a bundle may bring no folder
                result, damage = find_damage(self.workspace, run_id)
                for each in damage:
                    damaged[each.path.name].append(each.path)
                if result and result.attempt_id != attempt_id:
                    replaced.append(run_id)
        return damaged, replaced

    def spot_check(self) -> None:
        """Verify some finished runs, chosen at random: all of a small workspace's."""
        finished = sa.select(t.runs.c.run_id).where(FINISHED)
        self.verify(self.db.scalars(finished.order_by(sa.func.random()).limit(_SPOT_CHECKS)))

    def _commit(self, changed: bool) -> None:
        if changed:
            refresh_statuses(self.db)
            refresh_scored(self.db)
        self.lease.check()
        self.db.commit()


@contextmanager
def open_index(workspace: Workspace, rebuild: bool = False) -> Iterator[Index]:
    """Take the lease and bring the database up to date with the files."""
    workspace.require()
    url = database_url(workspace)
    with lease(workspace) as held:
        _finish_commands(workspace)
        if rebuild:
            set_aside_if_damaged(workspace, url)
        with connect(url) as db:
            if is_older := schema_version(db) < SCHEMA_VERSION:
                give_older_code_its_own_index(workspace)
            migrate(db)
            _check_owner(db, workspace, may_change=rebuild and not os.environ.get("DISBENCH_DB"))
            if rebuild:
                _empty(db)
            elif is_older:
                FileReader(workspace, db).complete_migration()
            if db.scalar(sa.select(t.indexed_workspace.c.id)) is None:
                db.execute(t.indexed_workspace.insert().values(id=workspace.id()))
            index = Index(workspace, db, held)
            index.collect()
            yield index


@contextmanager
def reading(workspace: Workspace) -> Iterator[Connection]:
    """A read-only connection. New files are collected first, if the workspace allows writing."""
    url = database_url(workspace)
    if workspace.exists() and workspace.writable():
        with ExitStack() as held:
            held.enter_context(open_index(workspace))
            # SQLite's own locks may not work on a network file system, so there the lease stays.
            if not sqlite_file(url):
                held.close()
            with connect(url, read_only=True) as db:
                yield db
        return
    if not os.environ.get("DISBENCH_DB"):
        workspace.require()
    with _without_writing(workspace, url) as db:
        if schema_version(db) != SCHEMA_VERSION:
            raise StorageError(
                f"the database {url} is empty or of an older format. "
                "Run `disbench collect` on its workspace, with permission to write."
            )
        if workspace.exists():
            _check_owner(db, workspace, may_change=False)
            _log.warning("The workspace is read-only or full, so recent work may not show.")
        yield db


@contextmanager
def _without_writing(workspace: Workspace, url: sa.URL) -> Iterator[Connection]:
    """A read-only connection. An older SQLite file is read through a migrated, temporary copy."""
    with ExitStack() as held:
        db = held.enter_context(connect(url, read_only=True))
        if (path := sqlite_file(url)) and 0 < schema_version(db) < SCHEMA_VERSION:
            copy = held.enter_context(temporary_copy(path))
            with connect(copy) as writer:
                migrate(writer)
                FileReader(workspace, writer).complete_migration()
                writer.commit()
            db = held.enter_context(connect(copy, read_only=True))
        yield db


@contextmanager
def previewing(workspace: Workspace) -> Iterator[Connection]:
    """The runs and scores as collecting would leave them. Nothing is stored."""
    url, is_writable = database_url(workspace), workspace.writable()
    with ExitStack() as held:
        if is_writable:
            held.enter_context(lease(workspace))
            _finish_commands(workspace)
        if (path := sqlite_file(url)) and not (is_writable and path.exists()):
            url = held.enter_context(temporary_copy(path))
        db = held.enter_context(connect(url, dry=True))
        migrate(db)
        _check_owner(db, workspace, may_change=False)
        if FileReader(workspace, db).read_new_files():
            refresh_scored(db)
        yield db


@contextmanager
def reading_as_collected(workspace: Workspace) -> Iterator[Connection]:
    """A read-only connection to the database as it is, which may be of an older format."""
    url = database_url(workspace)
    if own := private_index.get():
        with connect(own, read_only=True) as db:
            yield db
    elif sqlite_file(url) and workspace.exists() and workspace.writable():
        with lease(workspace), connect(url, read_only=True) as db:
            yield db
    else:
        with _without_writing(workspace, url) as db:
            yield db


def _empty(db: Connection) -> None:
    if not {*sa.inspect(db).get_table_names()}.issuperset(t.metadata.tables):
        t.metadata.create_all(db)
        create_views(db)
    for table in t.metadata.tables.values():
        if table is not t.wide_columns:
            db.execute(table.delete())


def _finish_commands(workspace: Workspace) -> None:
    """Carry out what a killed command had already decided. Call it under the lease."""
    finish_import(workspace)
    finish_pending(workspace)


def _check_owner(db: Connection, workspace: Workspace, may_change: bool) -> None:
    owner = db.scalar(sa.select(t.indexed_workspace.c.id))
    if owner not in (None, workspace.id()) and not may_change:
        raise StorageError(
            f"the database indexes another workspace than {workspace.root}. Give each workspace "
            "its own DISBENCH_DB, or unset it and run `disbench collect --rebuild`."
        )


def set_aside_if_damaged(workspace: Workspace, url: sa.URL) -> None:
    path = sqlite_file(url)
    if path is None or not path.exists():
        return
    try:
        with connect(url) as db:
            whole = db.exec_driver_sql("PRAGMA quick_check").scalar() == "ok"
    except DatabaseUnavailable:
        raise
    except StorageError:
        whole = False
    if not whole:
        _log.warning("%s is damaged. It was moved to %s.", path, workspace.set_aside(path))
