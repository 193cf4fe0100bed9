"""Training further: the shorter run that an untrained run continues."""

from collections import defaultdict
from collections.abc import Container, Iterable, Mapping, Sequence
from dataclasses import dataclass, field

import sqlalchemy as sa
from sqlalchemy import Connection

from disbench.storage.index import schema as t
from disbench.storage.index.ingest import chunks
from disbench.storage.index.lacks import (
    StudyRun,
    lacking_evaluations,
    stored_evaluations,
    stored_runs,
    without,
)
from disbench.storage.index.study_view import IN_OPEN_JOBS, WAITING, StudyView, final_metrics
from disbench.storage.workspace.definition import Definition, Due
from disbench.storage.workspace.folder import Workspace
from disbench.storage.workspace.job_folder import Predecessor
from disbench.storage.workspace.records import IntermediateRow
from disbench.storage.workspace.results import OPTIMIZER, SNAPSHOTS, checkpointed_ids, find_damage
from disbench.storage.workspace.steps import lost_steps, transferable_checkpoints

_ROW = ("variant", "representation", "metric", "value", "reason")


@dataclass
class Beginnings:
    """What runs of other lengths offer to untrained ones. All are by the untrained run's id."""

    chosen: dict[str, tuple[int, str]] = field(default_factory=dict)  # the step reached, and its id
    without_optimizer: set[str] = field(default_factory=set)
    without_evaluations: set[str] = field(default_factory=set)


def find_beginnings(
    workspace: Workspace,
    db: Connection,
    definition: Definition,
    runs: Sequence[StudyRun],
    due: Mapping[str, Due],
    excluded: Container[str] = (),
) -> Beginnings:
    """Each run gets the one that has come furthest, and can give the evaluations on the way."""
    found, metrics = Beginnings(), final_metrics(definition)
    saved = set(checkpointed_ids(workspace))
    for chunk in chunks([each for each in runs if each.lineage]):
        relatives = _relatives(db, chunk)
        for each in chunk:
            last = each.steps - 1 if each.stop_at is None else min(each.stop_at, each.steps - 1)
            offers = []
            for run_id, steps, is_done in relatives[each.lineage]:
                if is_done and run_id not in excluded:
                    offers.append((steps, run_id, True))
                elif run_id in saved and run_id != each.run_id:
                    states = transferable_checkpoints(workspace, run_id)
                    offers += [(state.step, run_id, False) for state in states]
            for step, run_id, is_done in sorted((o for o in offers if o[0] <= last), reverse=True):
                own = due.get(each.run_id, {})
                # At that very step, the job has the weights.
                if lacking := {at: own[at] for at in own if at < step}:
                    lacking = without(lacking, stored_evaluations(db, [run_id])[run_id])
                if is_done and not _has_optimizer(workspace, run_id):
                    found.without_optimizer.add(each.run_id)
                elif lost_steps(workspace, run_id, lacking, metrics):
                    found.without_evaluations.add(each.run_id)
                else:
                    found.chosen[each.run_id] = step, run_id
                    break
    return found


def _relatives(
    db: Connection, runs: Sequence[StudyRun]
) -> dict[str | None, list[tuple[str, int, bool]]]:
    """Lineage → the id and the length of each run that was sent, and whether it is done."""
    run, found = t.runs.c, defaultdict(list)
    query = sa.select(run.lineage, run.run_id, run.steps, run.status)
    query = query.where(run.job_id.is_not(None) | (run.status == "done"))
    for row in db.execute(query.where(run.lineage.in_([each.lineage for each in runs]))):
        found[row.lineage].append((row.run_id, row.steps, row.status == "done"))
    return found


def _has_optimizer(workspace: Workspace, run_id: str) -> bool:
    """The job takes the snapshots over too, so they must be whole as well."""
    result, damage = find_damage(workspace, run_id, only=(OPTIMIZER, SNAPSHOTS))
    return bool(result and OPTIMIZER in result.files and not damage)


def predecessors_for(
    workspace: Workspace, study: StudyView, runs: Sequence[StudyRun], due: Mapping[str, Due]
) -> dict[str, Predecessor]:
    """For a job's spec. A predecessor's final scores are evaluations of the longer run."""
    early, score, predecessors = t.intermediate_scores.c, t.scores.c, {}
    found = find_beginnings(workspace, study.db, study.definition, runs, due)
    for run_id, (last, shorter) in found.chosen.items():
        before = sa.select(early.step, *(early[name] for name in _ROW))
        final = sa.select(sa.literal(last).label("step"), *(score[name] for name in _ROW))
        final = final.where(score.variant.in_(due.get(run_id, {}).get(last, [])))
        both = before.where(early.run_id == shorter).union_all(final.where(score.run_id == shorter))
        rows = [IntermediateRow(run_id=run_id, **row) for row in study.db.execute(both).mappings()]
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
    found = find_beginnings(workspace, study.db, study.definition, runs, due)
    for run_id, (last, _) in found.chosen.items():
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
