"""Training further: the shorter run that an untrained run continues."""

from collections import defaultdict
from collections.abc import Container, Iterable, Mapping, Sequence
from dataclasses import dataclass, field

import sqlalchemy as sa
from sqlalchemy import Connection

from disbench.storage.index import schema as t
from disbench.storage.index.ingest import chunks
from disbench.storage.index.lacks import (
    Due,
    StudyRun,
    lacking_evaluations,
    stored_evaluations,
    stored_runs,
    without,
)
from disbench.storage.index.study_view import IN_OPEN_JOBS, WAITING, StudyView
from disbench.storage.workspace.definition import Definition
from disbench.storage.workspace.folder import Workspace
from disbench.storage.workspace.job_folder import Predecessor
from disbench.storage.workspace.records import IntermediateRow
from disbench.storage.workspace.results import CURVES, OPTIMIZER, SNAPSHOTS, find_damage
from disbench.storage.workspace.steps import snapshot_steps, waiting_steps

_ROW = ("variant", "representation", "metric", "value", "reason")


@dataclass
class Beginnings:
    """What finished shorter runs offer to untrained ones. All are by the untrained run's id."""

    chosen: dict[str, tuple[int, str]] = field(default_factory=dict)  # its last step, and its id
    without_optimizer: set[str] = field(default_factory=set)
    without_evaluations: set[str] = field(default_factory=set)


def find_beginnings(
    workspace: Workspace,
    db: Connection,
    runs: Sequence[StudyRun],
    due: Mapping[str, Due],
    excluded: Container[str] = (),
    awaited: Container[str] = (),
) -> Beginnings:
    """Each run gets the longest shorter run that can also give the evaluations before its end.

    The waiting tables of `awaited` runs count as scored, since longer runs wait for those scores.
    """
    found, run = Beginnings(), t.runs.c
    done = sa.select(run.lineage, run.steps, run.run_id).where(run.status == "done")
    for chunk in chunks([each for each in runs if each.lineage]):
        finished = defaultdict(list)
        query = done.where(run.lineage.in_([each.lineage for each in chunk]))
        for lineage, steps, run_id in db.execute(query.order_by(run.steps.desc())):
            if run_id not in excluded:
                finished[lineage].append((steps, run_id))
        for each in chunk:
            last = each.steps - 1 if each.stop_at is None else min(each.stop_at, each.steps - 1)
            for steps, run_id in (pair for pair in finished[each.lineage] if pair[0] <= last):
                coming = waiting_steps(workspace, run_id) if run_id in awaited else []
                needed = {
                    step: variants
                    for step, variants in due.get(each.run_id, {}).items()
                    if step < steps and step not in coming  # at its end, the job has the weights
                }
                if not _can_go_on(workspace, run_id):
                    found.without_optimizer.add(each.run_id)
                elif not _can_evaluate(workspace, db, run_id, needed):
                    found.without_evaluations.add(each.run_id)
                else:
                    found.chosen[each.run_id] = steps, run_id
                    break
    return found


def _can_go_on(workspace: Workspace, run_id: str) -> bool:
    result, damage = find_damage(workspace, run_id, only=(OPTIMIZER, CURVES))
    return bool(result and OPTIMIZER in result.files and not damage)


def _can_evaluate(workspace: Workspace, db: Connection, run_id: str, due: Due) -> bool:
    if not (due and (lacking := without(due, stored_evaluations(db, [run_id])[run_id]))):
        return True
    is_whole = not find_damage(workspace, run_id, only=(SNAPSHOTS,))[1]
    return is_whole and lacking.keys() <= set(snapshot_steps(workspace, run_id))


def predecessors_for(
    workspace: Workspace, db: Connection, runs: Sequence[StudyRun], due: Mapping[str, Due]
) -> dict[str, Predecessor]:
    """For a job's spec. A predecessor's final scores are evaluations of the longer run."""
    early, score, predecessors = t.intermediate_scores.c, t.scores.c, {}
    for run_id, (last, shorter) in find_beginnings(workspace, db, runs, due).chosen.items():
        before = sa.select(early.step, *(early[name] for name in _ROW))
        final = sa.select(sa.literal(last).label("step"), *(score[name] for name in _ROW))
        final = final.where(score.variant.in_(due.get(run_id, {}).get(last, [])))
        both = before.where(early.run_id == shorter).union_all(final.where(score.run_id == shorter))
        rows = [IntermediateRow(run_id=run_id, **row) for row in db.execute(both).mappings()]
        predecessors[run_id] = Predecessor(run_id=shorter, step=last, rows=rows)
    return predecessors


def trains_in_turns(definition: Definition) -> bool:
    """Whether longer runs wait for the study's shorter ones. A search may never finish those."""
    return "training.steps" in definition.axes and definition.search is None


def starts_in_turns(definition: Definition, untrained: Iterable[StudyRun]) -> dict[str, int]:
    """Run id → the length of the untrained run of the same study that it will continue."""
    starts: dict[str, int] = {}
    lengths: dict[str, int] = {}
    for run in sorted(untrained, key=lambda run: run.steps) if trains_in_turns(definition) else ():
        if run.lineage:
            if run.lineage in lengths:
                starts[run.run_id] = lengths[run.lineage]
            lengths[run.lineage] = run.steps
    return starts


def expected_starts(
    workspace: Workspace, study: StudyView, only: Container[str] | None = None
) -> dict[str, int]:
    """Untrained run id → the step at which it will take over a shorter run.

    Files are read for each run, or for `only` those.
    """
    run, shorter = t.runs.c, t.runs.alias().c
    follows = sa.exists().where(shorter.lineage == run.lineage, shorter.steps < run.steps)
    lineages = study.select(run.lineage).where(run.status.in_(WAITING), follows).correlate(None)
    runs = stored_runs(study, run.status.in_(WAITING), run.lineage.in_(lineages))
    starts = starts_in_turns(study.definition, runs)
    runs = [each for each in runs if only is None or each.run_id in only]
    due = lacking_evaluations(study.db, study.definition, runs)
    for run_id, (last, _) in find_beginnings(workspace, study.db, runs, due).chosen.items():
        starts[run_id] = max(last, starts.get(run_id, 0))
    return starts


def shortest_pending(study: StudyView) -> dict[str, int]:
    """Lineage → the length of its shortest run that longer ones wait for.

    They wait for a done run while a job scores it, and for the study's own unfinished work.
    """
    run = t.runs.c
    columns = run.lineage, run.steps
    queries = [sa.select(*columns).where(run.run_id.in_(IN_OPEN_JOBS), run.status == "done")]
    if trains_in_turns(study.definition):
        queries.append(study.select(*columns).where(run.status.in_(WAITING)))
        queries.append(study.due_evaluations(*columns))
    pending = sa.union_all(*queries).subquery().c
    query = sa.select(pending.lineage, sa.func.min(pending.steps)).group_by(pending.lineage)
    return dict(study.db.execute(query.where(pending.lineage.is_not(None))).all())


def is_continued(study: StudyView, runs: Sequence[StudyRun]) -> bool:
    """Whether a longer run of the study waits for one of these, which are of one length."""
    if not trains_in_turns(study.definition):
        return False
    run = t.runs.c
    longer = (run.lineage.in_([each.lineage for each in runs]), run.steps > runs[0].steps)
    return bool(stored_runs(study, *longer, run.attempt_id.is_(None)))
