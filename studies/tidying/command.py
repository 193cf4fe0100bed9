"""One tidying command: it proposes, and after the user's answer it carries the proposal out."""

import errno
import logging
import sqlite3
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import TYPE_CHECKING

from sqlalchemy import Connection

from disbench.lazy import lazy_import
from disbench.storage.errors import DatabaseUnavailable, StorageError
from disbench.storage.index.collector import Index, open_index, previewing
from disbench.storage.index.removal import compact
from disbench.storage.index.study_view import StudyView
from disbench.storage.workspace.folder import Workspace
from disbench.storage.workspace.pending import finish_pending, remove
from disbench.storage.workspace.records import Removal, Rename, write_pending
from disbench.studies.dispatch.closing import close_ended_jobs
from disbench.studies.tidying import needs
from disbench.studies.tidying.proposal import Proposal

if TYPE_CHECKING:
    from disbench.studies.search import optuna_storage
else:  # only a search needs Optuna
    optuna_storage = lazy_import("disbench.studies.search.optuna_storage")

# A study stays whole without what is in these, so it can go before anything is recorded.
_DISPENSABLE = ("checkpoints", "evaluating", "live", "jobs", "code", "replaced", "damaged")
_log = logging.getLogger(__name__)


class Tidying:
    """No lease is held between the two steps."""

    def __init__(self, workspace: Workspace, propose: Callable[[Connection], Proposal]) -> None:
        workspace.require()
        self.workspace, self._propose = workspace, propose
        with previewing(workspace) as db:
            self.proposal, stopping = self._look(db), needs.stopping_jobs(db)
        if stopping:
            needs.wait_for(workspace, stopping)
            with previewing(workspace) as db:
                self.proposal = self._look(db)

    def carry_out(self) -> None:
        with ExitStack() as held:
            try:
                index = held.enter_context(self._committed())
            except (OSError, DatabaseUnavailable) as error:
                if not _is_out_of_space(error):
                    raise
                self._make_room()
                index = held.enter_context(self._committed())
            finish_pending(self.workspace)
            index.collect()
            try:
                compact(index.db)
            except sqlite3.OperationalError as error:
                _log.warning("The database file keeps its size for now (%s).", error)

    def _look(self, db: Connection) -> Proposal:
        needs.refuse_if_unread(self.workspace, db)
        return self._propose(db)

    def _look_again(self, db: Connection) -> Proposal:
        if not self.proposal.covers(present := self._look(db)):
            raise StorageError(
                "the workspace has changed since the list was made, so nothing was changed. "
                "Repeat the command to see the new list."
            )
        return present

    @contextmanager
    def _committed(self) -> Iterator[Index]:
        with open_index(self.workspace) as index:
            present = self._look_again(index.db)
            close_ended_jobs(index)  # no job may stay open under a name that is gone
            if present.is_search:  # first, since `search` would mend the copy after a kill
                self._tell_optuna(index.db, present.record)
            index.lease.check()
            write_pending(self.workspace, present.record)
            yield index

    def _tell_optuna(self, db: Connection, record: Removal | Rename) -> None:
        assert record.study
        try:
            summary = StudyView.of(db, record.study).definition.search
            if summary and isinstance(record, Rename):
                optuna_storage.copy_to_optuna(self.workspace, record.new_name, summary)
            optuna_storage.remove_from_optuna(self.workspace, record.study)
        except StorageError as error:
            _log.warning("%s. No result depends on that copy.", error)

    def _make_room(self) -> None:
        """On a full disk, not even the lease can be taken before something has gone."""
        with previewing(self.workspace) as db:
            record = self._look_again(db).record
        if isinstance(record, Rename):
            return
        root, run = self.workspace.root, self.workspace.run
        for path in (
            *(root / path for path in record.paths if Path(path).parts[0] in _DISPENSABLE),
            *(path for run_id in record.run_ids for path in run(run_id).glob("*.parquet")),
            *(run(run_id) / name for run_id, names in record.dropped.items() for name in names),
        ):
            remove(self.workspace, path)
        if not self.workspace.writable():
            raise StorageError(
                f"the large files on the list are gone, but {root} is still full, so the command "
                "could not finish. No score is lost. Free more space, and repeat it."
            )


def _is_out_of_space(error: OSError | DatabaseUnavailable) -> bool:
    if isinstance(error, OSError):
        return error.errno in (errno.ENOSPC, errno.EDQUOT)
    code = getattr(getattr(error.__cause__, "orig", None), "sqlite_errorcode", 0) & 0xFF
    return code in (sqlite3.SQLITE_FULL, sqlite3.SQLITE_IOERR)  # a quota gives the second
