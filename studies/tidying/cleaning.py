"""What `clean` would remove. It never removes a score."""

import re
import time
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from pathlib import Path

import sqlalchemy as sa
from sqlalchemy import Connection

from disbench.storage.index import schema as t
from disbench.storage.index.study_view import StudyView, study_names
from disbench.storage.workspace.files import size_of, visible_names
from disbench.storage.workspace.folder import Workspace
from disbench.storage.workspace.pending import is_within
from disbench.storage.workspace.records import Removal
from disbench.storage.workspace.results import (
    OPTIMIZER,
    REPRESENTATION,
    SNAPSHOTS,
    WEIGHTS,
    checkpointed_ids,
    find_damage,
    published_ids,
)
from disbench.storage.workspace.steps import training_files, training_ids
from disbench.studies.dispatch.slurm.driver_jobs import DriverJobs
from disbench.studies.dispatch.slurm.sweep import load_sweep
from disbench.studies.dispatch.status import study_status
from disbench.studies.dispatch.target import LOCAL, OpenJob
from disbench.studies.tidying import needs, places
from disbench.studies.tidying.proposal import Proposal, some

DROPPABLE = {
    "weights": (WEIGHTS, OPTIMIZER),
    "representations": (REPRESENTATION,),
    "snapshots": (SNAPSHOTS,),
}
_RUN_ID = re.compile(r"[0-9a-f]{20}")
_CODE = re.compile(r"[0-9a-f]{12}|\.[0-9a-f]{8}")  # a copy, or half of one
_SUBMISSION = re.compile(r"(\w+-)?\d{8}T\d{6}-[0-9a-f]{8}")
_PART = f".{'[0-9a-f]' * 8}.part"
_DRAFTS = (_PART, f"records/*/{_PART}", f"live/{_PART}", ".import")
_ABANDONED_SECONDS = 24 * 3600
_MEMBER, _RUN = t.study_runs.c, t.runs.c


def propose_cleaning(
    workspace: Workspace, db: Connection, name: str | None, drop: Collection[str]
) -> Proposal:
    """Of one study, or else of all, and of what belongs to none."""
    everyone = [StudyView.of(db, each) for each in study_names(db)]
    studies = [StudyView.of(db, name)] if name is not None else everyone
    proposal = Proposal.about(workspace, record := Removal(), studies)
    jobs = needs.live_jobs(workspace, db)
    needs.refuse_if_needed(workspace, studies, jobs)

    published, continued = published_ids(workspace), needs.predecessors(workspace, db)
    finished = set(db.scalars(sa.select(_RUN.run_id).where(_RUN.attempt_id.is_not(None))))
    latest, wanted = (needs.members(db, needs.IN_LATEST, *c) for c in ([], [~_MEMBER.pruned]))
    if name:
        scope = needs.members(db, _MEMBER.study == name)
    else:
        scope = set(filter(_RUN_ID.fullmatch, published | finished | training_ids(workspace)))
    orphans = scope - latest - continued
    _remove_strays(proposal, db, orphans)
    what = "Weights, representations and snapshots of {} that no study has any more"
    heavy = [file for files in DROPPABLE.values() for file in files]
    _drop(proposal, (orphans & published).difference(record.run_ids), {what: heavy})
    # The curves of a pruned run stay, for its search's report.
    over = ((scope - wanted - continued) | (scope & finished & published)) - orphans
    over.intersection_update(checkpointed_ids(workspace))
    proposal.add(
        "Checkpoints that no study needs",
        [*training_files(workspace, orphans), *map(workspace.checkpoints, sorted(over))],
    )
    if spared := len((scope & continued) - latest):
        proposal.notes.append(f"Kept: {some(spared, 'run')}, which a study will train further.")
    if drop:
        parts = {f"{part.capitalize()} of {{}}": DROPPABLE[part] for part in drop}
        _drop(proposal, _free_to_drop(proposal, db, studies, published, continued), parts)
    needs.refuse_if_needed(workspace, [], jobs, {*orphans, *over, *record.dropped})

    proposal.add("Logs of jobs that have ended", _old_logs(workspace, db, name, wanted - finished))
    proposal.add("Copies of the code", _old_code(workspace, everyone, name, jobs))
    if not name:
        proposal.add("Replaced results", _entries(workspace.root / "replaced"))
        proposal.add("Damaged files", _entries(workspace.root / "damaged"))
        proposal.add("What interrupted commands left", _abandoned(workspace, db))
    if record.dropped:
        proposal.notes.append(
            "All scores stay. If a new metric needs one of these files, its run is trained again."
        )
    return proposal


def _remove_strays(proposal: Proposal, db: Connection, orphans: set[str]) -> None:
    """An orphan goes entirely only if it has no score, and no revision has it."""
    workspace, record = proposal.workspace, proposal.record
    assert isinstance(record, Removal)
    strays = [
        run_id
        for run_id in sorted(orphans - needs.members(db))
        if workspace.run(run_id).exists() and is_within(workspace, workspace.run(run_id).parent)
        if not db.scalar(sa.select(sa.exists().where(t.scores.c.run_id == run_id)))
    ]
    if strays:
        places.refuse_links(workspace, strays)
        record.run_ids = strays
        size = sum(size_of(workspace.run(run_id)) for run_id in strays)
        proposal.items.append((f"{some(len(strays), 'run')} without a study or a score", size))


def _free_to_drop(
    proposal: Proposal,
    db: Connection,
    studies: Sequence[StudyView],
    published: set[str],
    continued: set[str],
) -> set[str]:
    names = [study.name for study in studies]
    free = needs.members(db, needs.IN_LATEST, _MEMBER.study.in_(names)) & published
    lacking = (
        query(_RUN.run_id).distinct()
        for study in studies
        for query in (study.missing_scores, study.missing_evaluations)
    )
    reasons = {
        "which another study uses. `disbench clean --drop` with no study drops those too": (
            needs.members(db, needs.IN_LATEST, _MEMBER.study.not_in(names))
        ),
        "whose scores are not complete": {each for query in lacking for each in db.scalars(query)},
        "which a study will train further": continued,
    }
    for reason, run_ids in reasons.items():
        if kept := free & run_ids:
            proposal.notes.append(f"Kept: the files of {some(len(kept), 'run')}, {reason}.")
            free -= kept
    return free


def _drop(proposal: Proposal, run_ids: set[str], parts: Mapping[str, Sequence[str]]) -> None:
    """`parts` maps a line of the list, with {} for the runs, to the names of its files."""
    workspace, record = proposal.workspace, proposal.record
    assert isinstance(record, Removal)
    sizes: dict[str, list[int]] = {what: [] for what in parts}
    linked = {each for each in run_ids if not is_within(workspace, workspace.run(each))}
    for run_id in sorted(run_ids - linked):
        if (result := find_damage(workspace, run_id, only=())[0]) is None:
            continue
        left = dict(result.files)
        for what, names in parts.items():
            if going := [name for name in names if left.pop(name, None)]:
                record.dropped.setdefault(run_id, []).extend(going)
                record.bytes_left[run_id] = sum(each.size for each in left.values())
                sizes[what].append(sum(size_of(workspace.run(run_id) / name) for name in going))
    proposal.items += [(w.format(some(len(s), "run")), sum(s)) for w, s in sizes.items() if s]
    if linked:
        proposal.notes.append(
            f"What lies behind a link stays, such as {workspace.run(min(linked))}."
        )


def _old_logs(
    workspace: Workspace, db: Connection, name: str | None, unfinished: set[str]
) -> list[Path]:
    """Logs stay while they may explain why a run failed or is unfinished."""
    job, held, failure = t.jobs.c, t.job_runs.c, t.failures.c
    jobs = set(db.scalars(sa.select(job.job_id).where(*([job.study == name] if name else []))))
    jobs.difference_update(db.scalars(sa.select(job.job_id).where(job.closed_at.is_(None))))
    jobs.difference_update(db.scalars(sa.select(failure.job_id).where(~failure.retried)))
    pairs = db.execute(sa.select(held.job_id, held.run_id)) if unfinished else ()
    jobs.difference_update(job_id for job_id, run_id in pairs if run_id in unfinished)
    paths = places.job_folders(workspace, db, jobs)
    for study in [name] if name else study_names(db):
        paths += sorted(DriverJobs(workspace, study).folder.glob("[0-9]*_*"))
    return paths


def _old_code(
    workspace: Workspace, everyone: Sequence[StudyView], name: str | None, jobs: Sequence[OpenJob]
) -> list[Path]:
    """A job in the queue may have been sent with any copy, so while there is one they all stay."""
    if not (copies := [p for p in workspace.code("").glob("*") if _CODE.fullmatch(p.name)]):
        return []
    asked = (path.parent for path in workspace.submission("").glob("[a-z]*/question.json"))
    if (
        any(job.scheduler != LOCAL for job in jobs)
        or any(needs.has_driver_jobs(workspace, study) for study in everyone)
        # `doctor` and `tune` send jobs that have no record.
        or not all((each / "answer.json").exists() or _is_abandoned(each) for each in asked)
    ):
        return []
    pinned = set()
    for study in everyone:
        sweep, is_chosen = load_sweep(workspace, study.name), name in (None, study.name)
        if sweep and not (is_chosen and study_status(workspace, study).is_over):
            pinned.add(sweep.software.code)
    return sorted(path for path in copies if path.name not in pinned)


def _abandoned(workspace: Workspace, db: Connection) -> Iterator[Path]:
    """Unfinished writes, and job folders that no record knows, such as those of `tune`."""
    known = set(db.scalars(sa.select(t.jobs.c.submission_id).distinct()))
    folders = (p for p in _entries(workspace.submission("")) if _SUBMISSION.fullmatch(p.name))
    drafts = (path for pattern in _DRAFTS for path in workspace.root.glob(pattern))
    return filter(_is_abandoned, [*(p for p in folders if p.name not in known), *sorted(drafts)])


def _is_abandoned(path: Path) -> bool:
    return time.time() - path.lstat().st_mtime > _ABANDONED_SECONDS


def _entries(folder: Path) -> Iterable[Path]:
    return [folder / name for name in sorted(visible_names(folder))]
