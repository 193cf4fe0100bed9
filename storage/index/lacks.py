"""Which scores given runs lack. It needs no stored revision, so `plan` can ask too."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import sqlalchemy as sa
from sqlalchemy import Connection

from disbench.storage.index import schema as t
from disbench.storage.index.ingest import chunks
from disbench.storage.index.study_view import (
    IS_SCORED,
    StudyView,
    early_metrics,
    evaluation_name,
    final_metrics,
    study_names,
)
from disbench.storage.workspace.definition import Definition, Due, Member, MetricVariant
from disbench.storage.workspace.results import length_of, lineage_of


class StudyRun(NamedTuple):
    """What dispatch needs to know of one run of a study."""

    run_id: str
    steps: int
    lineage: str | None
    peer_group: str
    stop_at: int | None


@dataclass(frozen=True)
class Lacks:
    """Of a done run."""

    final: list[MetricVariant]
    early: Due


def planned_runs(members: Iterable[Member], with_lineage: bool = True) -> list[StudyRun]:
    """A plan's runs, less those that a search has pruned. Each lineage costs a hash."""
    return [
        StudyRun(
            run.run_id,
            length_of(run.settings),
            lineage_of(run.settings) if with_lineage else None,
            run.peer_group,
            run.stop_at,
        )
        for run in members
        if not run.pruned
    ]


def stored_runs(study: StudyView, *conditions: Any) -> list[StudyRun]:
    """A stored study's runs, less those that a search has pruned."""
    run, member = t.runs.c, t.study_runs.c
    query = study.select(run.run_id, run.steps, run.lineage, member.peer_group, member.stop_at)
    return [StudyRun(*row) for row in study.db.execute(query.where(~member.pruned, *conditions))]


def wanted_evaluations(definition: Definition, length: int, stop_at: int | None = None) -> Due:
    """For a run that stops at `stop_at` for now. A search's pause is one more evaluation."""
    variants = [each.variant for each in early_metrics(definition)]
    steps = definition.evaluate.steps_before(length) if definition.evaluate and variants else []
    wanted = {step: variants for step in steps if stop_at is None or step <= stop_at}
    if definition.search and stop_at is not None and stop_at < length:
        objective = definition.search.objectives[0].variant
        wanted[stop_at] = list(dict.fromkeys([*wanted.get(stop_at, []), objective]))
    return wanted


def lacking_evaluations(
    db: Connection | None, definition: Definition, runs: Iterable[StudyRun]
) -> dict[str, Due]:
    """By run id, for the runs that lack any. Without a database, nothing counts as stored."""
    by_kind: dict[tuple[int, int | None], list[str]] = defaultdict(list)
    for run in runs if definition.evaluate or definition.search else ():
        by_kind[run.steps, run.stop_at].append(run.run_id)
    lacking: dict[str, Due] = {}
    for kind, run_ids in by_kind.items():
        wanted = wanted_evaluations(definition, *kind)
        for chunk in chunks(run_ids):
            stored = stored_evaluations(db, chunk) if db else {}
            lacking |= {run_id: without(wanted, stored.get(run_id, ())) for run_id in chunk}
    return {run_id: due for run_id, due in lacking.items() if due}


def stored_evaluations(db: Connection, run_ids: Sequence[str]) -> dict[str, set[str]]:
    """Run id → the names of the evaluations that it has."""
    early, stored = t.intermediate_scores.c, defaultdict(set)
    query = sa.select(early.run_id, early.variant, early.step).where(early.run_id.in_(run_ids))
    for run_id, variant, step in db.execute(query.distinct()):
        stored[run_id].add(evaluation_name(variant, step))
    return stored


def find_lacks(
    db: Connection, definition: Definition, done: Sequence[StudyRun], with_failed: bool
) -> dict[str, Lacks]:
    """By run id, for those of the done runs that lack a score."""
    failure, score, metrics = t.failures.c, t.scores.c, final_metrics(definition)
    failed: dict[str, set[str]] = defaultdict(set)
    query = sa.select(failure.run_id, failure.variant).where(~failure.retried)
    for run_id, variant in () if with_failed else db.execute(query):
        failed[run_id].add(variant)
    early = lacking_evaluations(db, definition, (run._replace(stop_at=None) for run in done))
    stored = sa.select(score.run_id, sa.func.aggregate_strings(score.variant, " "))
    lacks = {}
    for chunk in chunks(done):
        ids = [run.run_id for run in chunk]
        found = dict(db.execute(stored.where(score.run_id.in_(ids)).group_by(score.run_id)).all())
        for run in chunk:
            settled = {*found.get(run.run_id, "").split(), *failed.get(run.run_id, ())}
            final = [each for each in metrics if each.for_group(run.peer_group) not in settled]
            due = without(early.get(run.run_id, {}), settled)
            if final or due:
                lacks[run.run_id] = Lacks(final, due)
    return lacks


def without(due: Due, names: Collection[str]) -> Due:
    """What is left once the evaluations with these names are taken out."""
    left = {
        step: [each for each in variants if evaluation_name(each, step) not in names]
        for step, variants in due.items()
    }
    return {step: variants for step, variants in left.items() if variants}


def noted_as_scored(db: Connection, name: str, definition: Definition) -> dict[str, str]:
    """Run id → peer group, of runs that lack nothing. Only the study's latest revision is asked."""
    if name not in study_names(db):
        return {}
    study, member = StudyView.of(db, name), t.study_runs.c
    variants = {each.variant for each in final_metrics(study.definition)}
    has_metrics = variants.issuperset(each.variant for each in final_metrics(definition))
    if not has_metrics or definition.evaluate not in (None, study.definition.evaluate):
        return {}
    return dict(db.execute(study.select(member.run_id, member.peer_group).where(IS_SCORED)).all())
