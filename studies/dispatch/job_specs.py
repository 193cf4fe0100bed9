"""Tells a job all that it needs to know, at the moment when it is sent."""

from collections import defaultdict
from collections.abc import Container, Iterable, Iterator, Mapping, Sequence
from pathlib import Path

import sqlalchemy as sa

from disbench.storage.index import schema as t
from disbench.storage.index.lacks import StudyRun, lacking_evaluations, stored_runs
from disbench.storage.index.study_view import StudyView, final_metrics
from disbench.storage.workspace.definition import Definition, Due, Kept
from disbench.storage.workspace.folder import Workspace
from disbench.storage.workspace.job_folder import (
    Evaluations,
    JobFolder,
    JobSpec,
    Resources,
    Software,
)
from disbench.storage.workspace.received import lacks_code
from disbench.storage.workspace.records import Job
from disbench.storage.workspace.results import RunRow
from disbench.studies.dispatch.predecessors import is_continued, predecessors_for
from disbench.studies.dispatch.target import JobPlan, OpenJob


def job_spec(
    workspace: Workspace,
    study: StudyView,
    plan: JobPlan,
    resources: Resources,
    software: Software | None,
    data_folder: Path,
) -> JobSpec:
    definition = study.definition
    due, predecessors = plan.evaluations, {}
    keep: list[Kept] = []
    steps: list[int] = []
    if plan.trains:
        runs = stored_runs(study, t.runs.c.run_id.in_(plan.run_ids))
        due = lacking_evaluations(study.db, definition, runs)
        keep, steps = _kept(study, runs)
        if "optimizer" not in keep and is_continued(study, runs):
            keep.append("optimizer")
        predecessors = predecessors_for(workspace, study, runs, due)
    variants = {variant for own in due.values() for each in own.values() for variant in each}
    compares = any(metric.needs_peers for metric in plan.metrics)
    return JobSpec(
        runs=_run_rows(study, plan.run_ids),
        trains=plan.trains,
        metrics=plan.metrics,
        peers=_peer_groups(study, plan.run_ids) if compares else {},
        data_folder=str(data_folder),
        resources=resources,
        software=software,
        plugins=[use for use in definition.plugins if not lacks_code(workspace, use)],
        pause=plan.pause,
        evaluations=Evaluations(
            metrics=[each for each in final_metrics(definition) if each.variant in variants],
            due=due,
            steps=steps,
            leaves_tables=plan.leaves_tables,
        ),
        keep=keep,
        predecessors=predecessors,
    )


def _kept(study: StudyView, runs: Sequence[StudyRun]) -> tuple[list[Kept], list[int]]:
    """What any study of these runs keeps, and the steps of the snapshots."""
    member, head = t.study_runs.c, t.study_heads.c
    sharing = sa.select(head.study).where(
        member.study == head.study,
        member.revision == head.revision,
        member.run_id.in_([run.run_id for run in runs]),
        head.study != study.name,
    )
    others = [StudyView.of(study.db, name) for name in study.db.scalars(sharing.distinct()).all()]
    keep: set[Kept] = set()
    steps: set[int] = set()
    for definition in (each.definition for each in (study, *others)):
        keep.update(definition.keep)
        if definition.evaluate and "snapshots" in definition.keep:
            steps.update(definition.evaluate.steps_before(runs[0].steps))
    return sorted(keep), sorted(steps)


def jobs_that_fall_short(
    workspace: Workspace,
    jobs: Iterable[OpenJob],
    definition: Definition,
    due: Mapping[str, Due],
    untrained: Container[str],
) -> Iterator[tuple[OpenJob, list[str]]]:
    """Open jobs that train some of these runs, but were sent before the study wanted all it does.

    With each come the runs that would then be trained again, for their evaluations.
    """
    for job in (job for job in jobs if job.trains and (definition.keep or due)):
        if spec := JobFolder(workspace, job.job_id).read_spec():
            ours = [run.run_id for run in spec.runs if run.run_id in untrained]
            lost = [run_id for run_id in ours if _misses(spec, run_id, due.get(run_id, {}))]
            if lost or (ours and set(definition.keep).difference(spec.keep)):
                yield job, lost


def _misses(spec: JobSpec, run_id: str, due: Due) -> bool:
    told = spec.evaluations.due.get(run_id, {})
    kept = spec.evaluations.steps if "snapshots" in spec.keep else ()
    return any(
        step not in kept and set(variants).difference(told.get(step, ()))
        for step, variants in due.items()
        if spec.pause is None or step <= spec.pause.step
    )


def job_record(job_id: str, plan: JobPlan, spec: JobSpec) -> Job:
    """What the workspace remembers of the job once its spec is gone."""
    return Job(
        job_id=job_id,
        run_ids=plan.run_ids,
        trains=plan.trains,
        variants=[metric.variant for metric in plan.metrics if not metric.needs_peers],
        peer_variants={
            run_id: [metric.for_group(group) for metric in plan.metrics if metric.needs_peers]
            for group, run_ids in spec.peers.items()
            for run_id in set(run_ids) & set(plan.run_ids)
        },
        threads=spec.resources.threads,
        strikes=plan.failures_in_a_row,
        stack_limit=plan.stack_limit,
    )


def _peer_groups(study: StudyView, run_ids: Sequence[str]) -> dict[str, list[str]]:
    group, run_id = t.study_runs.c.peer_group, t.runs.c.run_id
    ours = study.select(group).where(run_id.in_(run_ids)).correlate(None)
    groups = defaultdict(list)
    for key, member in study.db.execute(study.select(group, run_id).where(group.in_(ours))):
        groups[key].append(member)
    return {key: sorted(members) for key, members in groups.items()}


def _run_rows(study: StudyView, run_ids: Sequence[str]) -> list[RunRow]:
    columns = [t.runs.c[name] for name in RunRow.model_fields if name != "dataset"]
    query = study.select(*columns, t.study_runs.c.dataset).where(t.runs.c.run_id.in_(run_ids))
    rows = {row["run_id"]: RunRow.model_validate(row) for row in study.db.execute(query).mappings()}
    for row in rows.values():  # another study may have brought the same content under another name
        row.settings["dataset"]["name"] = row.dataset
    return [rows[run_id] for run_id in run_ids]
