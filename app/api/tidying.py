"""Deleting, renaming and cleaning. Each gives a proposal, which changes nothing by itself."""

from collections.abc import Iterable

from disbench.benchmark.errors import InputError
from disbench.reports.render.folder import written_files
from disbench.storage.exchange.importers.storing import check_study_name
from disbench.storage.index.collector import open_index
from disbench.storage.workspace.folder import Workspace
from disbench.storage.workspace.pending import pending_records
from disbench.studies.tidying.cleaning import DROPPABLE, propose_cleaning
from disbench.studies.tidying.command import Tidying
from disbench.studies.tidying.deleting import propose_deletion, propose_rename


def deletion(workspace: Workspace, study: str) -> Tidying:
    return Tidying(workspace, lambda db: propose_deletion(workspace, db, study, written_files))


def renaming(workspace: Workspace, study: str, new_name: str) -> Tidying:
    new_name = check_study_name(new_name)
    return Tidying(workspace, lambda db: propose_rename(workspace, db, study, new_name))


def cleaning(workspace: Workspace, study: str | None, drop: Iterable[str]) -> Tidying:
    """Each of `drop` may name several parts, with commas between them."""
    named = [part.strip() for each in drop for part in each.split(",")]
    if unknown := [part for part in named if part not in DROPPABLE]:
        raise InputError(
            f"--drop cannot take {unknown[0]!r:.80}. Name one or more of {', '.join(DROPPABLE)}, "
            "with commas between them."
        )
    parts = [part for part in DROPPABLE if part in named]
    return Tidying(workspace, lambda db: propose_cleaning(workspace, db, study, parts))


def finish_interrupted(workspace: Workspace, study: str, new_name: str | None = None) -> bool:
    """If a command that was killed had begun this deletion, or this rename, finish it."""
    begun = [
        (each.study, getattr(each, "new_name", None)) for _, each in pending_records(workspace)
    ]
    if (study, new_name) not in begun:
        return False
    with open_index(workspace):
        return True
