"""The space that a study's runs take. The index knows the size of each result, so this is quick."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Any

import sqlalchemy as sa

from disbench.storage.index import schema as t
from disbench.storage.index.ingest import chunks
from disbench.storage.index.study_view import IN_INDEX, StudyView, study_names
from disbench.storage.workspace.files import size_of
from disbench.storage.workspace.folder import Workspace
from disbench.storage.workspace.received import pack_folder, pack_keys, pack_runs
from disbench.storage.workspace.steps import training_files, training_ids


@dataclass(frozen=True)
class DiskUse:
    """In bytes. The parts are those of the total, and do not overlap."""

    total: int
    shared: int  # results of the latest revision that another study's latest revision has too
    orphans: int  # results that only earlier revisions have
    checkpoints: int  # with the other files of unfinished runs


def disk_use(workspace: Workspace, study: StudyView) -> DiskUse:
    member, head, run = t.study_runs.c, t.study_heads.c, t.runs.c
    ours = sa.select(member.run_id).where(member.study == study.name)
    latest = ours.where(member.revision == study.revision)
    is_shared = sa.exists().where(
        member.run_id == run.run_id,
        member.study == head.study,
        member.revision == head.revision,
        head.study != study.name,
    )

    def size(run_ids: Any, *conditions: sa.ColumnElement[bool]) -> int:
        total = sa.select(sa.func.sum(run.bytes)).where(run.run_id.in_(run_ids), IN_INDEX)
        return int(study.db.scalar(total.where(*conditions)) or 0)

    def own(run_ids: Iterable[str]) -> Iterator[str]:
        for chunk in chunks(sorted(run_ids)):  # given the study, SQLite would scan all its runs
            pairs = sa.select(member.run_id, member.study).where(member.run_id.in_(chunk))
            yield from {run_id for run_id, name in study.db.execute(pairs) if name == study.name}

    current = size(latest)
    shared = size(latest, is_shared) if len(study_names(study.db)) > 1 else 0
    earlier = ours.where(member.revision < study.revision)
    orphans = size(earlier.except_(latest), ~is_shared) if study.revision > 1 else 0
    checkpoints = sum(map(size_of, training_files(workspace, own(training_ids(workspace)))))
    packs = [
        pack_folder(workspace, k) for k in pack_keys(workspace) if any(own(pack_runs(workspace, k)))
    ]
    others = sum(map(size_of, [*packs, workspace.report(study.name)]))
    return DiskUse(current + orphans + checkpoints + others, shared, orphans, checkpoints)
