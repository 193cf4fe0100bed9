"""The work that a plan leaves to be done, given what the workspace holds. It starts nothing."""

import logging
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass

import sqlalchemy as sa
from sqlalchemy import Connection

from disbench.storage.errors import StorageError
from disbench.storage.index import schema as t
from disbench.storage.index.collector import previewing
from disbench.storage.index.lacks import StudyRun, lacking_evaluations, planned_runs
from disbench.storage.index.study_view import final_metrics
from disbench.storage.workspace.definition import Due, Member
from disbench.storage.workspace.folder import Workspace
from disbench.storage.workspace.results import (
    OPTIMIZER,
    SNAPSHOTS,
    WEIGHTS,
    checkpointed_ids,
    depends_on_length,
    length_of,
    list_checkpoints,
    published_ids,
)
from disbench.storage.workspace.steps import lost_steps
from disbench.studies.dispatch.closing import open_jobs
from disbench.studies.dispatch.job_specs import jobs_that_fall_short
from disbench.studies.dispatch.predecessors import Beginnings, find_beginnings, starts_in_turns
from disbench.studies.dispatch.retraining import Survey, describe_retraining, survey
from disbench.studies.planning.planner import Plan

_log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Remaining:
    untrained: dict[str, StudyRun]
    updates: dict[str, int]  # by run id
    keeping_optimizer: set[str]
    evaluations: int
    retrained: int
    continued: int
    unscored: int
    notes: list[str]


def remaining_work(plan: Plan, workspace: Workspace) -> Remaining:
    if workspace.exists():
        try:
            with previewing(workspace) as db:
                return _remaining(plan, workspace, db)
        except StorageError as error:
            _log.warning("Stored scores are left out of this plan, because %s", error)
    return _remaining(plan, workspace, None)


def _remaining(plan: Plan, workspace: Workspace, db: Connection | None) -> Remaining:
    """Without a database, each run that has a folder counts as done and unscored."""
    definition, runs = plan.definition, planned_runs(plan.runs, with_lineage=False)
    if db:
        found = survey(workspace, db, plan.name, definition, runs, with_failed=True)
    else:
        found = Survey(published_ids(workspace).intersection(run.run_id for run in runs), {}, {})
    members = [run for run in plan.runs if run.run_id not in found.finished]
    mixed = _methods_of_several_lengths(members, db)  # only their lineages are worth a hash
    untrained = planned_runs(run for run in members if run.method in mixed)
    untrained += planned_runs((run for run in members if run.method not in mixed), False)
    again = [run for run in untrained if run.run_id in found.to_retrain]
    due = lacking_evaluations(db, definition, untrained)
    due |= lacking_evaluations(None, definition, again)  # theirs are discarded

    shorter = Beginnings()
    if db:
        shorter = find_beginnings(workspace, db, definition, untrained, due, found.to_retrain)
    in_turns = starts_in_turns(definition, untrained)
    taken_over = {
        run_id: max(in_turns.get(run_id, 0), shorter.chosen.get(run_id, (0, ""))[0])
        for run_id in in_turns.keys() | shorter.chosen.keys()
    }
    starts, restarted = dict(taken_over), 0
    for run_id in {run.run_id for run in untrained}.intersection(checkpointed_ids(workspace)):
        saved = max((each.step for each in list_checkpoints(workspace, run_id)), default=0)
        if saved > (start := starts.get(run_id, 0)):
            passed = {at: each for at, each in due.get(run_id, {}).items() if start < at < saved}
            if lost_steps(workspace, run_id, passed, final_metrics(definition)):
                restarted += 1
            else:
                starts[run_id] = saved

    continued = {(run.lineage, in_turns[run.run_id]) for run in untrained if run.run_id in in_turns}
    evaluations = sum(len(lacks.early) for lacks in found.unscored.values()) + sum(
        step > taken_over.get(run_id, 0) for run_id, own in due.items() for step in own
    )
    notes = [
        *describe_retraining(found.to_retrain),
        *_notes_on_length(members, taken_over, shorter),
        *_notes_on_keeping(plan, workspace, found),
        *(_notes_on_other_studies(plan, workspace, db, due) if db else ()),
    ]
    if restarted:
        notes.append(
            f"{restarted:,} of the unfinished runs will start again from step 0, because they "
            "have passed a step of `evaluate` that has no score and no snapshot."
        )
    return Remaining(
        untrained={run.run_id: run for run in untrained},
        updates={run.run_id: run.steps - starts.get(run.run_id, 0) for run in untrained},
        keeping_optimizer={
            run.run_id
            for run in untrained
            if "optimizer" in definition.keep or (run.lineage, run.steps) in continued
        },
        evaluations=evaluations,
        retrained=len(found.to_retrain),
        continued=len(taken_over),
        unscored=len(found.unscored if db or not definition.metrics else found.finished),
        notes=notes,
    )


def _methods_of_several_lengths(untrained: list[Member], db: Connection | None) -> set[str]:
    pairs = {(run.method, length_of(run.settings)) for run in untrained}
    if db and untrained:
        query = sa.select(t.runs.c.method, t.runs.c.steps).where(t.runs.c.steps > 0)
        pairs.update((method, steps) for method, steps in db.execute(query.distinct()))
    return {method for method, count in Counter(method for method, _ in pairs).items() if count > 1}


def _notes_on_other_studies(
    plan: Plan, workspace: Workspace, db: Connection, due: dict[str, Due]
) -> Iterator[str]:
    """A study's own jobs are sent again when it changes, but another's are left alone."""
    jobs = [job for job in open_jobs(db) if job.study != plan.name]
    runs: Counter[str] = Counter()
    for job, lost in jobs_that_fall_short(workspace, jobs, plan.definition, due, due):
        runs[job.study] += len(lost)
    for study, count in (+runs).items():
        yield (
            f"{count:,} of the missing runs will be trained twice, because the study {study} is "
            "training them without the scores of `evaluate`. To avoid that, give it the same "
            "`evaluate` first."
        )


def _notes_on_length(
    untrained: list[Member], taken_over: dict[str, int], shorter: Beginnings
) -> Iterator[str]:
    if taken_over:
        first, *later = (f"{step:,}" for step in sorted(set(taken_over.values())))
        steps = f"steps between {first} and {later[-1]}" if later else f"step {first}"
        yield (
            f"{len(taken_over):,} of the missing runs will continue a run of another length, "
            f"from {steps}."
        )
    unevaluated = shorter.without_evaluations.difference(taken_over)
    if unevaluated:
        yield (
            f"{len(unevaluated):,} of the missing runs cannot continue a shorter run, because it "
            "has no scores and no snapshots at the earlier steps of `evaluate`."
        )
    if unkept := shorter.without_optimizer.difference(taken_over, unevaluated):
        yield (
            f"{len(unkept):,} of the missing runs cannot continue a shorter run, because it kept "
            "no optimiser. Runs that are trained with `keep: [optimizer]` can be continued."
        )
    if dependent := sum(depends_on_length(run.settings) for run in untrained):
        yield (
            f"The schedule of {dependent:,} of the missing runs depends on `steps`. Runs of "
            "different lengths then differ from the start, so none continues another."
        )


def _notes_on_keeping(plan: Plan, workspace: Workspace, found: Survey) -> Iterator[str]:
    """`keep` alone retrains nothing."""
    definition = plan.definition
    if definition.evaluate and "snapshots" not in definition.keep:
        yield (
            "No snapshots are kept, so adding steps or metrics to `evaluate` later will train the "
            "runs again. To avoid that, add `keep: [snapshots]`."
        )
    for kind, name in (("snapshots", SNAPSHOTS), ("optimizer", OPTIMIZER)):
        folders = map(workspace.run, found.finished if kind in definition.keep else ())
        if count := sum((f / WEIGHTS).exists() and not (f / name).exists() for f in folders):
            yield (
                f"{count:,} of the done runs kept no {kind}. `keep` applies only to runs that are "
                "still to be trained."
            )
