"""Finished runs that must be trained again, because a wanted score needs a file that they lack.

`plan` only asks. `run`, `submit`, `retry` and `search` also discard those runs' results.
"""

import logging
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import sqlalchemy as sa
from sqlalchemy import Connection

from disbench.storage.index import schema as t
from disbench.storage.index.collector import Index
from disbench.storage.index.ingest import chunks
from disbench.storage.index.lacks import (
    Lacks,
    StudyRun,
    find_lacks,
    noted_as_scored,
    stored_runs,
)
from disbench.storage.index.study_view import IN_OPEN_JOBS, WAITING, StudyView, final_metrics
from disbench.storage.workspace.definition import Definition, MetricVariant
from disbench.storage.workspace.files import is_there
from disbench.storage.workspace.folder import Workspace
from disbench.storage.workspace.records import Discard
from disbench.storage.workspace.results import (
    REPRESENTATION,
    SNAPSHOTS,
    WEIGHTS,
    drop_checkpoints,
    find_damage,
    published_ids,
)
from disbench.storage.workspace.steps import (
    drop_waiting_table,
    needing_model,
    snapshot_steps,
    waiting_steps,
)

_NOTHING = Lacks([], {})
_log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Reason:
    kind: str  # it follows "because"
    example: str


@dataclass(frozen=True)
class Survey:
    """Of the runs that have a result."""

    finished: set[str]  # those that keep it
    unscored: dict[str, Lacks]  # those of them that lack a score
    to_retrain: dict[str, Reason]


def survey(
    workspace: Workspace,
    db: Connection,
    name: str,
    definition: Definition,
    runs: Sequence[StudyRun],
    with_failed: bool,
) -> Survey:
    """`with_failed` counts scores that have failed as wanted, as they are after a retry."""
    published, scored = published_ids(workspace), noted_as_scored(db, name, definition)
    query = sa.select(t.runs.c.run_id, t.runs.c.status).where(t.runs.c.attempt_id.is_not(None))
    status = dict(db.execute(query).all())
    done = [
        run
        for run in runs
        if status.get(run.run_id) == "done" and scored.get(run.run_id) != run.peer_group
    ]
    lacks = find_lacks(db, definition, done, with_failed)
    odd = published.symmetric_difference(status)  # a folder that is gone, or cannot be read
    again = _to_retrain(workspace, definition, runs, lacks, odd, checksums=False)
    finished = published.intersection(run.run_id for run in runs).difference(again)
    return Survey(finished, {each: lacks[each] for each in lacks if each in finished}, again)


def retrain_after_jobs(index: Index, study: StudyView) -> None:
    """A job may have met a damaged file, or have been sent before the study wanted what it does."""
    run, job = t.runs.c, t.jobs.c
    # The launch has looked at the runs of earlier jobs, but a search gains runs after its launch.
    closed = sa.select(job.job_id).where(job.closed_at.is_not(None))
    if study.definition.search is None:
        closed = closed.where(job.closed_at >= study.created_at)
    faulty = closed.where(job.outcome == "fault")
    if index.db.scalar(sa.select(faulty.exists())):
        kinds = (
            study.due_scores(run.run_id, peers_not=(*WAITING, "failed")),
            study.due_evaluations(run.run_id),
            study.select(run.run_id).where(run.status == "planned"),  # a folder may be in its way
        )
        suspects = sa.union(*(query.where(run.job_id.in_(faulty)) for query in kinds))
        _check(index, study, set(index.db.scalars(suspects)), checksums=True)
    query = study.due_evaluations(run.run_id).where(run.job_id.in_(closed)).distinct()
    _check(index, study, set(index.db.scalars(query)), checksums=False)


def _check(index: Index, study: StudyView, suspects: set[str], checksums: bool) -> None:
    run, group = t.runs.c, t.study_runs.c.peer_group
    again: dict[str, Reason] = {}
    for chunk in chunks(sorted(suspects)):
        done = stored_runs(study, run.run_id.in_(chunk), run.status == "done")
        lacks = find_lacks(index.db, study.definition, done, with_failed=False)
        odd = {each for each in chunk if each not in lacks and index.workspace.run(each).exists()}
        groups = study.select(group).where(run.run_id.in_(chunk)).correlate(None)
        peers = stored_runs(study, group.in_(groups))
        again |= _to_retrain(index.workspace, study.definition, peers, lacks, odd, checksums)
    discard(index, study, again)


def _to_retrain(
    workspace: Workspace,
    definition: Definition,
    runs: Sequence[StudyRun],
    lacks: Mapping[str, Lacks],
    odd: set[str],
    checksums: bool,
) -> dict[str, Reason]:
    metrics, again = final_metrics(definition), {}
    for run in (run for run in runs if run.run_id in lacks or run.run_id in odd):
        own = lacks.get(run.run_id, _NOTHING)
        if reason := _reason(workspace, run.run_id, own, metrics, checksums):
            again[run.run_id] = reason
    if comparing := [each for each in metrics if each.needs_peers]:  # they read every peer's table
        unsettled = {
            run.peer_group
            for run in runs
            if run.run_id in again
            or any(each.needs_peers for each in lacks.get(run.run_id, _NOTHING).final)
        }
        for run in (run for run in runs if run.peer_group in unsettled and run.run_id not in again):
            if workspace.run(run.run_id).exists() and (
                reason := _reason(workspace, run.run_id, Lacks(comparing, {}), metrics, checksums)
            ):
                again[run.run_id] = reason
    return again


def _reason(
    workspace: Workspace,
    run_id: str,
    lacks: Lacks,
    metrics: Sequence[MetricVariant],
    checksums: bool,
) -> Reason | None:
    steps = list(needing_model(workspace, run_id, lacks.early, metrics))
    needs = {
        REPRESENTATION: bool(lacks.final),
        WEIGHTS: any(each.needs_model for each in lacks.final),
        SNAPSHOTS: bool(steps),
    }
    result, damage = find_damage(workspace, run_id, checksums, [n for n in needs if needs[n]])
    if result is None:
        return Reason("their results are gone or cannot be read", str(damage[0]))
    if damage:
        return Reason(f"a missing score needs their {damage[0].path.name}", str(damage[0]))
    if steps and (lost := sorted(set(steps).difference(snapshot_steps(workspace, run_id)))):
        return Reason(
            "`evaluate` asks for scores at steps whose weights were not kept",
            f"run {run_id} has no snapshot of step {lost[0]:,}",
        )
    return None


def describe_retraining(again: Mapping[str, Reason]) -> list[str]:
    """A sentence for each kind of reason."""
    examples = defaultdict(list)
    for reason in again.values():
        examples[reason.kind].append(reason.example)
    return [
        f"{len(found):,} of the finished runs must be trained again, because {kind}. "
        f"For example, {found[0]}."
        for kind, found in examples.items()
    ]


def discard(index: Index, study: StudyView, again: Mapping[str, Reason]) -> None:
    """Make the runs planned again. Those that a job still holds are left to a later round."""
    workspace, held = index.workspace, t.job_runs.c
    busy = set(index.db.scalars(IN_OPEN_JOBS)) if again else set()
    again = {run_id: reason for run_id, reason in again.items() if run_id not in busy}
    if not again:
        return
    attempts: dict[str, list[str]] = {run_id: [] for run_id in again}
    run, attempt = t.runs.c, t.attempts.c
    worked = sa.select(held.run_id, attempt.attempt_id).where(attempt.job_id == held.job_id)
    published = sa.select(run.run_id, run.attempt_id).where(run.attempt_id.is_not(None))
    for chunk in chunks(list(again)):
        both = worked.where(held.run_id.in_(chunk)), published.where(run.run_id.in_(chunk))
        for run_id, attempt_id in index.db.execute(sa.union(*both)):
            attempts[run_id].append(attempt_id)
    for sentence in describe_retraining(again):
        _log.warning("%s", sentence)
    # The files go first: if this command is killed in between, the next finds the folders gone.
    index.lease.check()
    for run_id in again:
        drop_checkpoints(workspace, run_id)
        for step in waiting_steps(workspace, run_id):
            drop_waiting_table(workspace, run_id, step)
        if is_there(workspace.run(run_id)):
            workspace.set_aside(workspace.run(run_id), "replaced")
    index.decide(Discard(study=study.name, revision=study.revision, attempts=attempts))
    _log.info("What is left of their results is now in %s.", workspace.root / "replaced")


def redo_what_is_needed(index: Index, study: StudyView, again: Mapping[str, Reason]) -> None:
    """What a command does before it sends work, given its `survey`."""
    for path in sorted(index.damaged_records):
        _log.info("%s was moved to %s.", path.name, index.workspace.set_aside(path))
    index.damaged_records.clear()
    discard(index, study, again)
    index.verify(study.run_ids())
