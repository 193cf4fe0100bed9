"""Where a study, its runs and its jobs have files, beside the runs' results."""

from collections import defaultdict
from collections.abc import Collection
from contextlib import suppress
from pathlib import Path

import sqlalchemy as sa
from sqlalchemy import Connection

from disbench.storage.errors import DamagedFile, StorageError
from disbench.storage.index import schema as t
from disbench.storage.workspace import records
from disbench.storage.workspace.files import read_header, visible_names
from disbench.storage.workspace.folder import Workspace
from disbench.storage.workspace.last_launch import last_launch_path
from disbench.storage.workspace.pending import is_within
from disbench.storage.workspace.progress_mark import progress_mark_path
from disbench.storage.workspace.received import pack_folder, pack_keys, pack_runs
from disbench.studies.dispatch.slurm.driver_jobs import DriverJobs
from disbench.studies.dispatch.slurm.sweep import sweep_path


def named_after(workspace: Workspace, study: str) -> list[Path]:
    """All that holds the study's name in its path, but for its report."""
    return [
        last_launch_path(workspace, study),
        progress_mark_path(workspace, study),
        sweep_path(workspace, study),
        DriverJobs(workspace, study).folder,
    ]


def spent_decisions(
    workspace: Workspace, removal: records.Removal, with_revisions: bool
) -> list[Path]:
    """The records that say nothing of what outlives a study's deletion.

    Its revisions may bear its former names, and a study that was deleted before may have had its.
    """
    folder, runs, jobs = records.decisions_folder(workspace), {*removal.run_ids}, {*removal.job_ids}
    spent, revisions = [], defaultdict[str | None, list[Path]](list)
    for name in sorted(filter(records.is_record, visible_names(folder))):
        with suppress(DamagedFile):
            if name.split(".")[1] in (records.Revision.kind, records.Import.kind):
                revisions[read_header(folder / name)["study"]].append(folder / name)
                continue
            match records.read_record(folder / name):
                case records.Removal(study=deleted):
                    revisions.pop(deleted, None)
                case records.Rename(study=old, new_name=new):
                    revisions[new] = revisions.pop(old, [])
                case records.Receipt(rows=rows) if all(each.run_id in runs for each in rows):
                    spent.append(folder / name)
                case records.Acceptance(scheduler_ids=ids) if jobs.issuperset(ids):
                    spent.append(folder / name)
                case records.Submission(jobs=its) | records.Closure(jobs=its):
                    if all(each.job_id in jobs for each in its):
                        spent.append(folder / name)
    return spent + (revisions[removal.study] if with_revisions else [])


def pack_folders(workspace: Workspace, db: Connection, run_ids: set[str]) -> list[Path]:
    """What bundles brought for these runs, and for no other that is still there."""
    packs = {key: pack_runs(workspace, key) for key in pack_keys(workspace)}
    staying = set(db.scalars(sa.select(t.runs.c.run_id))) - run_ids if packs else set()
    return [
        pack_folder(workspace, key)
        for key, held in packs.items()
        if held & run_ids and staying.isdisjoint(held)
    ]


def job_folders(workspace: Workspace, db: Connection, job_ids: Collection[str]) -> list[Path]:
    """Those of the submissions that have no other job. They hold the logs."""
    jobs = db.execute(sa.select(t.jobs.c.submission_id, t.jobs.c.job_id)).all()
    needed = {submission for submission, job_id in jobs if job_id not in job_ids}
    return [workspace.submission(each) for each in sorted({job[0] for job in jobs} - needed)]


def refuse_links(workspace: Workspace, run_ids: Collection[str]) -> None:
    """A result or a score that stayed behind a link would be collected again."""
    folders = {workspace.run(run_id).parent for run_id in run_ids}
    for folder in sorted(folders | {records.work_folder(workspace)} if run_ids else ()):
        if not is_within(workspace, folder):
            raise StorageError(
                f"a link leads from {folder} to {folder.resolve()}, and disbench removes nothing "
                "behind a link. Move that folder into the workspace first."
            )
