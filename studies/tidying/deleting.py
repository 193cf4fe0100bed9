"""What `delete` and `rename` would do."""

import os
from collections.abc import Callable
from pathlib import Path

import sqlalchemy as sa
from sqlalchemy import Connection

from disbench.storage.errors import StorageError
from disbench.storage.index import schema as t
from disbench.storage.index.study_view import StudyView, study_names
from disbench.storage.workspace.files import size_of, visible_names
from disbench.storage.workspace.folder import Workspace
from disbench.storage.workspace.records import Removal, Rename
from disbench.storage.workspace.results import published_ids
from disbench.storage.workspace.steps import training_files
from disbench.studies.tidying import needs, places
from disbench.studies.tidying.proposal import Proposal, some


def propose_deletion(
    workspace: Workspace, db: Connection, name: str, written_files: Callable[[Path], list[Path]]
) -> Proposal:
    """`written_files` gives the files in a folder that a report wrote, and not the user."""
    study, member = StudyView.of(db, name), t.study_runs.c
    own = needs.members(db, member.study == name)
    shared = own & needs.members(db, member.study != name)
    continued = (own - shared) & needs.predecessors(workspace, db, but_of=name)
    going = own - shared - continued
    needs.refuse_if_needed(workspace, [study], needs.live_jobs(workspace, db), going)
    places.refuse_links(workspace, going)

    held = db.execute(sa.select(t.job_runs.c.job_id, t.job_runs.c.run_id)).all()
    jobs = {job for job, _ in held} - {job for job, run_id in held if run_id not in going}
    record = Removal(study=name, run_ids=sorted(going), job_ids=sorted(jobs))
    proposal = Proposal.about(workspace, record, [study])
    proposal.is_search = study.definition.search is not None
    if going:
        size = sum(size_of(workspace.run(each)) for each in going & published_ids(workspace))
        proposal.items.append((f"{some(len(going), 'run')}, with all scores", size))
    proposal.add("Checkpoints of unfinished runs", training_files(workspace, going))
    proposal.add("Imported curves and pictures", places.pack_folders(workspace, db, going))
    replaced = (workspace.root / "replaced" / n for n in visible_names(workspace.root / "replaced"))
    proposal.add("Replaced results", (p for p in replaced if p.name.partition("-")[2] in going))
    proposal.add("Logs", places.job_folders(workspace, db, jobs))
    _add_reports(proposal, name, going, written_files)
    # A run that stays may be known to a rebuild only through one of these revisions.
    decisions = places.spent_decisions(workspace, record, with_revisions=going == own)
    proposal.add("The study's records", [*decisions, *places.named_after(workspace, name)])

    if earlier := len(going.difference(study.run_ids())):
        proposal.notes.append(f"That includes {some(earlier, 'run')} of earlier revisions.")
    if shared:
        sharing = sa.select(member.run_id).where(member.study == name).correlate(None)
        others = sa.select(member.study).where(member.study != name, member.run_id.in_(sharing))
        users = ", ".join(sorted(db.scalars(others.distinct())))
        proposal.notes.append(f"Kept: {some(len(shared), 'run')}, also used by {users}.")
    if continued:
        proposal.notes.append(
            f"Kept: {some(len(continued), 'run')}, which another study will train further."
        )
    return proposal


def _add_reports(
    proposal: Proposal, name: str, run_ids: set[str], written_files: Callable[[Path], list[Path]]
) -> None:
    report, pages = proposal.workspace.report(name), proposal.workspace.report("_runs")
    folders = [
        report,
        *(pages / each for each in sorted(run_ids.intersection(visible_names(pages)))),
    ]
    paths = []
    for folder in filter(Path.is_dir, folders):
        written = written_files(folder)
        files = {path for path in folder.rglob("*") if path.is_symlink() or not path.is_dir()}
        if theirs := files.difference(written):
            proposal.notes.append(f"Kept: {some(len(theirs), 'file')} of your own in {folder}.")
        paths += written if theirs else [folder]
    proposal.add("Reports", paths)


def propose_rename(workspace: Workspace, db: Connection, name: str, new_name: str) -> Proposal:
    study = StudyView.of(db, name)
    if new_name == name:
        raise StorageError(f"{name} has that name already.")
    for other in study_names(db):
        # Where the file system ignores case, the two would share their files.
        if other != name and other.casefold() == new_name.casefold():
            raise StorageError(
                f"the workspace already has a study {other}. Choose another name, or remove that "
                f"study with `disbench delete {other}`."
            )
    needs.refuse_if_needed(workspace, [study], needs.live_jobs(workspace, db))

    pairs = [*zip(*(places.named_after(workspace, n) for n in (name, new_name)), strict=True)]
    report, new_report = workspace.report(name), workspace.report(new_name)
    notes = [
        "No run changes, and no space is freed.",
        f"Use the name {new_name} in the study file too. Else it would start {name} again.",
    ][: 1 if study.definition.imported else 2]
    if report.exists() and os.path.lexists(new_report) and not _are_one(report, new_report):
        notes.append(f"The report stays in {report}, since {new_report} exists.")
    elif report.exists():
        pairs.append((report, new_report))
        notes.append(f"The report moves to {new_report}. `disbench report` renews its title.")
    root = workspace.root
    moves = {str(old.relative_to(root)): str(new.relative_to(root)) for old, new in pairs}
    proposal = Proposal.about(
        workspace, Rename(study=name, new_name=new_name, moves=moves), [study]
    )
    proposal.is_search, proposal.notes = study.definition.search is not None, notes
    return proposal


def _are_one(first: Path, second: Path) -> bool:
    return os.path.samestat(first.lstat(), second.lstat())
