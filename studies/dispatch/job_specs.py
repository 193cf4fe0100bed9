"""Tells a job all that it needs to know, at the moment when it is sent."""

from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path

from disbench.storage.index import schema as t
from disbench.storage.index.lacks import lacking_evaluations, stored_runs
from disbench.storage.index.study_view import StudyView, final_metrics
from disbench.storage.workspace.folder import Workspace
from disbench.storage.workspace.job_folder import Evaluations, JobSpec, Resources, Software
from disbench.storage.workspace.records import Job
from disbench.storage.workspace.results import RunRow
from disbench.studies.dispatch.predecessors import is_continued, predecessors_for
from disbench.studies.dispatch.target import JobPlan


def job_spec(
    workspace: Workspace,
    study: StudyView,
    plan: JobPlan,
    resources: Resources,
    software: Software | None,
    data_folder: Path,
) -> JobSpec:
    definition = study.definition
    due, steps, keep, predecessors = plan.evaluations, [], [], {}
    if plan.trains:
        runs = stored_runs(study, t.runs.c.run_id.in_(plan.run_ids))
        due = lacking_evaluations(study.db, definition, runs)
        steps = definition.evaluate.steps_before(runs[0].steps) if definition.evaluate else []
        keep = list(definition.keep)
        if "optimizer" not in keep and is_continued(study, runs):
            keep.append("optimizer")
        predecessors = predecessors_for(workspace, study.db, runs, due)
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
        plugins=definition.plugins,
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
