"""Cuts the work that a study still lacks into jobs."""

import dataclasses
import math
from collections import defaultdict
from collections.abc import Iterator, Sequence
from datetime import timedelta
from typing import NamedTuple, TypeVar

import sqlalchemy as sa
from sqlalchemy import Connection

from disbench.storage.index import schema as t
from disbench.storage.index.ingest import chunks
from disbench.storage.index.lacks import StudyRun, stored_evaluations, wanted_evaluations, without
from disbench.storage.index.study_view import (
    WAITING,
    Query,
    Row,
    StudyView,
    evaluation_name,
    final_metrics,
)
from disbench.storage.workspace.definition import Definition, Due
from disbench.storage.workspace.folder import Workspace
from disbench.storage.workspace.job_folder import Pause
from disbench.storage.workspace.records import now
from disbench.storage.workspace.results import list_checkpoints
from disbench.storage.workspace.steps import needing_model, waiting_ids
from disbench.studies.dispatch.predecessors import shortest_pending, trains_in_turns
from disbench.studies.dispatch.target import LOCAL, JobPlan, Placement, Target

T = TypeVar("T")
RUNS_SCORED_TOGETHER = 32
_MEMORY = timedelta(hours=6)
_FAULTS_IN_A_ROW = 3
_COLUMNS = (t.runs.c.run_id, t.runs.c.job_id, t.study_runs.c.stack_key)
_LAST_JOB = (t.jobs.c.strikes, t.jobs.c.threads, t.jobs.c.trains)


def plan_jobs(workspace: Workspace, study: StudyView, target: Target) -> list[JobPlan]:
    """The job plans to send next. Those that share an allocation are next to each other."""
    placement = target.placement(workspace)
    apart = placement.scoring == "cpu_jobs"
    paused = list(_paused(workspace, study, target, apart))
    taken = {run_id for job_plan in paused for run_id in job_plan.run_ids}
    job_plans = [
        *_scoring(workspace, study, target, apart),
        *paused,
        *_training(workspace, study, target, apart, taken),
    ]
    bad = {
        (trains, cpu_only): bad_nodes(study.db, target.host(cpu_only), trains)
        for trains, cpu_only in {(job_plan.trains, job_plan.cpu_only) for job_plan in job_plans}
    }
    return [
        dataclasses.replace(
            job_plan, allocation=number, avoid=bad[job_plan.trains, job_plan.cpu_only]
        )
        for number, shared in enumerate(_allocations(study, job_plans, placement))
        for job_plan in shared
    ]


def _allocations(
    study: StudyView, job_plans: list[JobPlan], placement: Placement
) -> list[list[JobPlan]]:
    if not placement.is_supervised:
        return [[job_plan] for job_plan in job_plans]
    alone = [[job_plan] for job_plan in job_plans if job_plan.cpu_only]
    shared = spread([job_plan for job_plan in job_plans if job_plan.needs_model], placement)
    # Table metrics that are left over, such as those that compare seeds, are not worth GPUs of
    # their own. They go along with stacks, or wait for the end of training.
    tables = [job_plan for job_plan in job_plans if not (job_plan.needs_model or job_plan.cpu_only)]
    room = len(shared) * placement.gpus * placement.stacks_per_gpu
    for number, job_plan in enumerate(tables[:room]):
        shared[number % len(shared)].append(job_plan)
    left = tables[room:]
    if left and not study.definition.search and any(map(study.counts().get, WAITING)):
        left = [job_plan for job_plan in left if job_plan.evaluations]  # longer runs may need them
    return alone + shared + spread(left, placement)


def spread(stacks: Sequence[T], placement: Placement) -> list[list[T]]:
    """Cut stacks into allocations that keep their GPUs busy: 20 for four GPUs become 12 and 8."""
    rounds = [stacks[at : at + placement.gpus] for at in range(0, len(stacks), placement.gpus)]
    parts = _even_parts(rounds, placement.stacks_per_gpu)
    return [[stack for at_once in part for stack in at_once] for part in parts]


def _with_last_job(query: Query) -> Query:
    joined = query.outerjoin(t.jobs, t.jobs.c.job_id == t.runs.c.job_id)
    return joined.order_by(t.study_runs.c.position)


def _training(
    workspace: Workspace, study: StudyView, target: Target, scores_apart: bool, taken: set[str]
) -> Iterator[JobPlan]:
    """Stacks do not depend on when jobs end, so an interrupted study gets the same stacks again."""
    run = t.runs.c
    planned = study.select(*_COLUMNS, *_LAST_JOB, t.study_runs.c.stop_at, run.lineage, run.steps)
    planned = planned.where(run.status == "planned", ~study.held_back())
    rows = [row for row in study.db.execute(_with_last_job(planned)) if row.run_id not in taken]
    if not rows:
        return
    trained_by = _last_training_jobs(study, rows)
    begun = {job for run_id, job in trained_by.items() if list_checkpoints(workspace, run_id)}
    groups = defaultdict(list)
    for row in rows:
        job = trained_by.get(row.run_id)
        groups[row.stack_key, job if job in begun else None, row.stop_at].append(row)

    metrics = [
        each
        for each in final_metrics(study.definition)
        if not each.needs_peers and (each.needs_model or not scores_apart)
    ]
    limits, pending = _stack_limits(study), shortest_pending(study)
    workload = max(study.untrained, parallel_runs(study.definition, rows))
    resumed_first = sorted(groups.items(), key=lambda item: item[0][1] is None)
    for (key, resumed, stop_at), members in resumed_first:
        if resumed:  # a bit-exact resume needs the same runs in the stack, and the same threads
            size, threads = target.stack_limit() or len(members), resumed.threads
        else:
            size = target.stack_size(study.definition.stack_sizes[key], workload)
            threads = target.threads(workload)
        for stack in _even_parts(members, min(size, limits.get(key, size))):
            if all(row.steps <= pending.get(row.lineage, row.steps) for row in stack):
                yield JobPlan(
                    run_ids=[row.run_id for row in stack],
                    trains=True,
                    metrics=metrics,
                    threads=threads,
                    failures_in_a_row=_failures_in_a_row(stack),
                    stack_limit=limits.get(key),
                    pause=_pause(study, stop_at),
                    leaves_tables=scores_apart,
                )


def parallel_runs(definition: Definition, untrained: Sequence[Row | StudyRun]) -> int:
    """How many of the runs can train at once. Those that continue each other count as one."""
    if not trains_in_turns(definition):
        return len(untrained)
    return len({run.lineage or run.run_id for run in untrained})


class _TrainingJob(NamedTuple):
    job_id: str
    threads: int


def _last_training_jobs(study: StudyView, rows: Sequence[Row]) -> dict[str, _TrainingJob]:
    """By run id. A paused run's last job may only have scored it."""
    jobs = {row.run_id: _TrainingJob(row.job_id, row.threads) for row in rows if row.trains}
    held, job = t.job_runs.c, t.jobs.c
    query = sa.select(held.run_id, job.job_id, job.threads).where(job.job_id == held.job_id)
    query = query.where(job.trains).order_by(job.submitted_at)
    for chunk in chunks([row.run_id for row in rows if row.job_id and not row.trains]):
        for run_id, *last in study.db.execute(query.where(held.run_id.in_(chunk))):
            jobs[run_id] = _TrainingJob(*last)
    return jobs


def _paused(
    workspace: Workspace, study: StudyView, target: Target, scores_apart: bool
) -> Iterator[JobPlan]:
    """Scores the tables that a search's paused and pruned runs have left."""
    if study.definition.search is None:
        return
    run, member, metrics = t.runs.c, t.study_runs.c, final_metrics(study.definition)
    query = study.select(*_COLUMNS, *_LAST_JOB, run.steps, member.stop_at, study.held_back())
    query = query.where(
        run.status.in_(("planned", "pruned")), run.run_id.in_(waiting_ids(workspace))
    )
    groups: dict[str, list[Row]] = defaultdict(list)
    tables: dict[str, Due] = {}
    for row in study.db.execute(_with_last_job(query)):
        wanted = wanted_evaluations(study.definition, row.steps, row.stop_at)
        due = without(wanted, stored_evaluations(study.db, [row.run_id])[row.run_id])
        of_model = needing_model(workspace, row.run_id, due, metrics)
        is_held_back, has_arrived = row[-1], scores_apart and not of_model
        names = {evaluation_name(each, step) for step in of_model for each in of_model[step]}
        if (is_held_back or has_arrived) and (left := without(due, names)):
            tables[row.run_id] = left
            groups[row.job_id].append(row)
    for rows in groups.values():
        yield JobPlan(
            run_ids=[row.run_id for row in rows],
            trains=False,
            metrics=[],
            threads=target.threads(len(rows), scores_apart),
            failures_in_a_row=_failures_in_a_row(rows),
            cpu_only=scores_apart,
            evaluations={row.run_id: tables[row.run_id] for row in rows},
        )


def _pause(study: StudyView, step: int | None) -> Pause | None:
    if step is None or study.definition.search is None:
        return None
    variant = study.definition.search.objectives[0].variant
    (metric,) = (each for each in study.definition.metrics if each.variant == variant)
    return Pause(step=step, metric=metric)


def _stack_limits(study: StudyView) -> dict[str, int]:
    """Once one stack has run out of memory, all stacks of its kind are made smaller."""
    key, limit = t.study_runs.c.stack_key, t.jobs.c.stack_limit
    query = study.select(key, sa.func.min(limit)).join(t.jobs, t.jobs.c.job_id == t.runs.c.job_id)
    query = query.where(limit.is_not(None)).group_by(key)
    return dict(study.db.execute(query).all())


def _scoring(
    workspace: Workspace, study: StudyView, target: Target, scores_apart: bool
) -> Iterator[JobPlan]:
    idle = t.jobs.c.job_id.is_(None) | t.jobs.c.closed_at.is_not(None)
    rows, missing = {}, defaultdict(set)
    variant, wish = t.study_metrics.c.variant, t.study_evaluations.c
    query = study.due_scores(*_COLUMNS, *_LAST_JOB, variant, peers_not=(*WAITING, "failed"))
    for row in study.db.execute(_with_last_job(query).where(idle)):
        rows[row.run_id] = row
        missing[row.run_id].add(row.variant)
    early: dict[str, Due] = defaultdict(dict)
    query = study.due_evaluations(*_COLUMNS, *_LAST_JOB, wish.step, wish.variant)
    for row in study.db.execute(_with_last_job(query).where(idle).order_by(wish.step)):
        rows[row.run_id] = row
        early[row.run_id].setdefault(row.step, []).append(row.variant)

    wanted = final_metrics(study.definition)
    need_model = {metric.variant for metric in wanted if metric.needs_model}
    groups = defaultdict(list)
    for run_id, row in rows.items():
        variants = missing[run_id]
        snapshots = needing_model(workspace, run_id, early.get(run_id, {}), wanted)
        has_model = bool(snapshots or variants & need_model)
        if scores_apart and has_model:  # a run is in one job at a time, so the rest may wait
            variants, early[run_id] = variants & need_model, snapshots
        groups[row.stack_key if has_model else None, frozenset(variants), bool(snapshots)].append(
            row
        )

    preferred = dict.fromkeys(("cpu", "cuda"), RUNS_SCORED_TOGETHER)
    for (key, chosen, reads_snapshots), members in groups.items():
        cpu_only = scores_apart and key is None
        for part in _even_parts(members, target.stack_size(preferred, len(rows), cpu_only)):
            run_ids = [row.run_id for row in part]
            yield JobPlan(
                run_ids=run_ids,
                trains=False,
                metrics=[metric for metric in wanted if metric.variant in chosen],
                # A model keeps its threads, since the encoder's rounding depends on them.
                threads=(key and part[0].threads) or target.threads(len(rows), cpu_only),
                failures_in_a_row=_failures_in_a_row(part),
                cpu_only=cpu_only,
                evaluations={run_id: early[run_id] for run_id in run_ids if early.get(run_id)},
                reads_snapshots=reads_snapshots,
                leaves_tables=scores_apart and not cpu_only,
            )


def _even_parts(rows: Sequence[T], most: int) -> Iterator[Sequence[T]]:
    """The larger parts come first. So cutting the unfinished parts again gives the same parts."""
    if not rows:
        return
    count = math.ceil(len(rows) / most)
    size, larger = divmod(len(rows), count)
    for index in range(count):
        start = index * size + min(index, larger)
        yield rows[start : start + size + (index < larger)]


def _failures_in_a_row(rows: Sequence[Row]) -> int:
    return max(row.strikes or 0 for row in rows)


def bad_nodes(db: Connection, host: str, trains: bool) -> tuple[str, ...]:
    """Nodes whose last jobs all failed at once, while another node did such jobs well.

    A broken node ends each job in seconds. So it is always free, and would get most of a sweep.
    """
    attempt = t.attempts.c
    query = (
        sa.select(attempt.gpus, attempt.node, attempt.outcome, attempt.advanced)
        .join(t.jobs, t.jobs.c.job_id == attempt.job_id)
        .where(t.jobs.c.trains == trains, attempt.started_at > now() - _MEMORY)
        .where(t.jobs.c.scheduler != LOCAL, t.jobs.c.host == host)
        .order_by(attempt.started_at)
    )
    faults: dict[tuple[int, str], int] = defaultdict(int)
    others = set()
    for gpus, node, outcome, advanced in db.execute(query):
        if outcome == "fault" and not advanced:
            faults[gpus, node] += 1
        elif advanced:
            faults[gpus, node] = 0
        if advanced or outcome is None:  # one that has not ended is going well, too
            others.add((gpus, node))
    bad = {key for key, count in faults.items() if count >= _FAULTS_IN_A_ROW}
    served = {gpus for gpus, _ in others - bad}
    return tuple(sorted({node for gpus, node in bad if gpus in served}))
