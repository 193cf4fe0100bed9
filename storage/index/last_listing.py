"""Spares the commands the listing of a large workspace in which nothing has happened."""

import time
from contextlib import suppress

import sqlalchemy as sa
from sqlalchemy import Connection

from disbench.storage.index import schema as t
from disbench.storage.workspace import records
from disbench.storage.workspace.files import digest, visible_names
from disbench.storage.workspace.folder import Workspace

QUIET_SECONDS = 60  # far more than the step of any file system's clock


class LastListing:
    """Make it before listing. lease/.listed holds the state in which a listing found nothing."""

    def __init__(self, workspace: Workspace, db: Connection, decisions: int) -> None:
        self._path = workspace.root / "lease" / ".listed"
        self._state = _quiet_state(workspace, db, decisions)

    def still_holds(self) -> bool:
        with suppress(OSError):
            return self._state is not None and self._path.read_bytes() == self._state
        return False

    def found_nothing(self) -> None:
        if self._state:
            with suppress(OSError):
                self._path.write_bytes(self._state)


def _quiet_state(workspace: Workspace, db: Connection, decisions: int) -> bytes | None:
    """None while a job is open, so that no job's work depends on the times of folders."""
    if db.scalar(sa.select(sa.exists().where(t.jobs.c.closed_at.is_(None)))):
        return None
    folders = [records.work_folder(workspace), workspace.runs]
    folders += [workspace.runs / prefix for prefix in sorted(visible_names(workspace.runs))]
    try:
        changed = [folder.stat().st_ctime for folder in folders]  # a copy can keep the mtime
    except OSError:
        return None
    if max(changed) > time.time() - QUIET_SECONDS:
        return None
    columns = t.collected_records.c.name, t.runs.c.attempt_id
    indexed = [db.scalar(sa.select(sa.func.count(column))) for column in columns]
    return digest([decisions, changed, indexed]).encode()
