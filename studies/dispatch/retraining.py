"""Finished runs that must be trained again, because a wanted score needs a file that they lack.

`plan` only asks. `run`, `submit`, `retry` and `search` also discard those runs' results.
"""

import logging
from collections import defaultdict
from collections.abc import Container, Mapping, Sequence
from dataclasses import dataclass

import sqlalchemy as sa
from sqlalchemy import Connection

from disbench.storage.errors import StorageError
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
from disbench.storage.workspace.received import lacks_code, pack_keys, pack_runs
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
from disbench.studies.plugins.weights import recorded_weights

_NOTHING = Lacks([], {})
_LISTED_RUNS = 20
_PARTS = {WEIGHTS: "weights", REPRESENTATION: "representations"}
_log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Reason:
    kind: str  # it follows "because"
    example: str
    lists_runs: bool = False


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
    origins, scored = _origins(db), noted_as_scored(db, name, definition)
    present = published_ids(workspace).union(origins)  # a bundle's runs need no folder
    query = sa.select(t.runs.c.run_id, t.runs.c.status).where(t.runs.c.attempt_id.is_not(None))
    status = dict(db.execute(query).all())
    done = [
        run
        for run in runs
        if status.get(run.run_id) == "done" and scored.get(run.run_id) != run.peer_group
    ]
    lacks = find_lacks(db, definition, done, with_failed)
    odd = present.symmetric_difference(status)  # a folder that is gone, or cannot be read
    again = _to_retrain(workspace, definition, runs, lacks, odd, origins, checksums=False)
    finished = present.intersection(run.run_id for run in runs).difference(again)
    return Survey(finished, {each: lacks[each] for each in lacks if each in finished}, again)


def _origins(db: Connection) -> dict[str, str]:
    """By run id, of the runs that came in bundles."""
    run = t.runs.c
    return dict(db.execute(sa.select(run.run_id, run.origin).where(run.origin.is_not(None))).all())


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
    origins = _origins(index.db) if suspects else {}
    for chunk in chunks(sorted(suspects)):
        done = stored_runs(study, run.run_id.in_(chunk), run.status == "done")
        lacks = find_lacks(index.db, study.definition, done, with_failed=False)
        odd = {each for each in chunk if each not in lacks and index.workspace.run(each).exists()}
        groups = study.select(group).where(run.run_id.in_(chunk)).correlate(None)
        peers = stored_runs(study, group.in_(groups))
        again |= _to_retrain(
            index.workspace, study.definition, peers, lacks, odd, origins, checksums
        )
    discard(index, study, again)


def _to_retrain(
    workspace: Workspace,
    definition: Definition,
    runs: Sequence[StudyRun],
    lacks: Mapping[str, Lacks],
    odd: set[str],
    origins: Mapping[str, str],
    checksums: bool,
) -> dict[str, Reason]:
    metrics, again = final_metrics(definition), {}
    for run in (run for run in runs if run.run_id in lacks or run.run_id in odd):
        own = lacks.get(run.run_id, _NOTHING)
        if reason := _reason(workspace, run.run_id, own, metrics, origins, checksums):
            again[run.run_id] = reason
    if comparing := [each for each in metrics if each.needs_peers]:  # they read every peer's table
        unsettled = {
            run.peer_group
            for run in runs
            if run.run_id in again
            or any(each.needs_peers for each in lacks.get(run.run_id, _NOTHING).final)
        }
        for run in (run for run in runs if run.peer_group in unsettled and run.run_id not in again):
            own = Lacks(comparing, {})
            if (run.run_id in origins or workspace.run(run.run_id).exists()) and (
                reason := _reason(workspace, run.run_id, own, metrics, origins, checksums)
            ):
                again[run.run_id] = reason
    return again


def _reason(
    workspace: Workspace,
    run_id: str,
    lacks: Lacks,
    metrics: Sequence[MetricVariant],
    origins: Mapping[str, str],
    checksums: bool,
) -> Reason | None:
    steps = list(needing_model(workspace, run_id, lacks.early, metrics))
    needs = {
        REPRESENTATION: bool(lacks.final),
        WEIGHTS: any(each.needs_model for each in lacks.final),
        SNAPSHOTS: bool(steps),
    }
    result, damage = find_damage(workspace, run_id, checksums, [n for n in needs if needs[n]])
    if result is None or result.status == "done":
        files, dropped = (result.files, result.dropped) if result else ({}, [])
        for name in (each for each in _PARTS if needs[each] and each not in files):
            kind = f"a missing score needs their {_PARTS[name]}"
            if name in dropped:
                return Reason(kind, f"`disbench clean` removed the {name} of run {run_id}")
            if run_id in origins:
                remedy = f"a bundle that is exported with `--with {_PARTS[name]}` would spare that"
                example = f"run {run_id} came from {origins[run_id]}, and {remedy}"
                return Reason(f"{kind}, which their bundle left out", example, lists_runs=True)
    if result is None and run_id not in origins:
        return Reason("their results are gone or cannot be read", str(damage[0]))
    if result and damage:
        return Reason(f"a missing score needs their {damage[0].path.name}", str(damage[0]))
    if steps and (lost := sorted(set(steps).difference(snapshot_steps(workspace, run_id)))):
        return Reason(
            "`evaluate` asks for scores at steps whose weights were not kept",
            f"run {run_id} has no snapshot of step {lost[0]:,}",
        )
    return None


def describe_retraining(again: Mapping[str, Reason]) -> list[str]:
    """A sentence for each kind of reason."""
    by_kind, sentences = defaultdict(list), []
    for run_id, reason in again.items():
        by_kind[reason.kind].append(run_id)
    for kind, run_ids in by_kind.items():
        first = again[run_ids[0]]
        text = f"{len(run_ids):,} of the finished runs must be trained again, because {kind}. "
        text += f"For example, {first.example}."
        if first.lists_runs:
            more = f", and {len(run_ids) - _LISTED_RUNS:,} more" * (len(run_ids) > _LISTED_RUNS)
            text += f" They are {', '.join(run_ids[:_LISTED_RUNS])}{more}."
        sentences.append(text)
    return sentences


def _refuse_without_code(index: Index, study: StudyView, run_ids: Container[str]) -> None:
    """Else their results would be discarded, and the jobs would then fail."""
    run = t.runs.c
    for use in (each for each in study.definition.plugins if lacks_code(index.workspace, each)):
        users = study.select(run.run_id)
        if use.kind in ("method", "encoder"):
            users = users.where(run.method == use.name)
        if any(run_id in run_ids for run_id in index.db.scalars(users).all()):
            raise StorageError(
                f"runs of {study.name} must be trained again, but the {use.kind} {use.name} is a "
                "plug-in, whose code no bundle holds. Ask the sender for its file, and name it "
                "in your study file. Or take out the metric that these runs lack."
            )


def _refuse_without_weights(index: Index, study: StudyView, run_ids: Container[str]) -> None:
    """Likewise, for an encoder that came in a bundle and that the study file does not name."""
    run, known = t.runs.c, recorded_weights(index.workspace).keys()
    encoders = study.select(run.run_id, run.method, run.settings).where(run.strength.is_(None))
    for run_id, name, settings in index.db.execute(encoders).all():
        if run_id in run_ids and set(settings.get("weights", {}).values()) - known:
            raise StorageError(
                f"run {run_id} of {study.name} must be encoded again, but no bundle holds the "
                f"weights of {name}. Name it under `encoders` in your study file, with the "
                "sender's settings. Or take out the metric that this run lacks."
            )


def discard(index: Index, study: StudyView, again: Mapping[str, Reason]) -> None:
    """Make the runs planned again. Those that a job still holds are left to a later round."""
    workspace, held = index.workspace, t.job_runs.c
    busy = set(index.db.scalars(IN_OPEN_JOBS)) if again else set()
    again = {run_id: reason for run_id, reason in again.items() if run_id not in busy}
    if not again:
        return
    _refuse_without_code(index, study, again)
    _refuse_without_weights(index, study, again)
    attempts: dict[str, list[str]] = {run_id: [] for run_id in again}
    for key in pack_keys(workspace):  # an import signs its evaluations as an attempt does
        for run_id in pack_runs(workspace, key).intersection(again):
            attempts[run_id].append(key)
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
    if (workspace.root / "replaced").exists():
        _log.info("What is left of their results is now in %s.", workspace.root / "replaced")


def redo_what_is_needed(index: Index, study: StudyView, again: Mapping[str, Reason]) -> None:
    """What a command does before it sends work, given its `survey`."""
    for path in sorted(index.damaged_records):
        _log.info("%s was moved to %s.", path.name, index.workspace.set_aside(path))
    index.damaged_records.clear()
    discard(index, study, again)
    index.verify(study.run_ids())
