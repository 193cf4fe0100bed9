"""Cuts the work that a study still lacks into jobs."""

import dataclasses
import math
from collections import defaultdict
from collections.abc import Iterator, Sequence
from datetime import timedelta
from typing import TypeVar

import sqlalchemy as sa
from sqlalchemy import Connection

from disbench.storage.index import schema as t
from disbench.storage.index.study_view import WAITING, Query, Row, StudyView
from disbench.storage.workspace.folder import Workspace
from disbench.storage.workspace.job_folder import Pause
from disbench.storage.workspace.records import now
from disbench.storage.workspace.results import list_checkpoints
from disbench.studies.dispatch.target import LOCAL, JobPlan, Placement, Target

T = TypeVar("T")
RUNS_SCORED_TOGETHER = 32
_MEMORY = timedelta(hours=6)
_FAULTS_IN_A_ROW = 3
_COLUMNS = (t.runs.c.run_id, t.runs.c.job_id, t.study_runs.c.stack_key)
_LAST_JOB = (t.jobs.c.strikes, t.jobs.c.threads)


def plan_jobs(workspace: Workspace, study: StudyView, target: Target) -> list[JobPlan]:
    """The job plans to send next. Those that share an allocation are next to each other."""
    placement = target.placement(workspace)
    apart = placement.scoring == "cpu_jobs"
    job_plans = [*_scoring(study, target, apart), *_training(workspace, study, target, apart)]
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
    if tables[room:] and (study.definition.search or not any(map(study.counts().get, WAITING))):
        shared += spread(tables[room:], placement)
    return alone + shared


def spread(stacks: Sequence[T], placement: Placement) -> list[list[T]]:
    """Cut stacks into allocations that keep their GPUs busy: 20 for four GPUs become 12 and 8."""
    rounds = [stacks[at : at + placement.gpus] for at in range(0, len(stacks), placement.gpus)]
    parts = _even_parts(rounds, placement.stacks_per_gpu) if rounds else ()
    return [[stack for at_once in part for stack in at_once] for part in parts]


def _with_last_job(query: Query) -> Query:
    joined = query.outerjoin(t.jobs, t.jobs.c.job_id == t.runs.c.job_id)
    return joined.order_by(t.study_runs.c.position)


def _training(
    workspace: Workspace, study: StudyView, target: Target, scores_apart: bool
) -> Iterator[JobPlan]:
    """Stacks do not depend on when jobs end, so an interrupted study gets the same stacks again."""
    planned = study.select(*_COLUMNS, *_LAST_JOB, t.study_runs.c.stop_at)
    planned = planned.where(t.runs.c.status == "planned", ~study.held_back())
    rows = study.db.execute(_with_last_job(planned)).all()
    begun = {row.job_id for row in rows if row.job_id and list_checkpoints(workspace, row.run_id)}
    groups = defaultdict(list)
    for row in rows:
        groups[row.stack_key, row.job_id if row.job_id in begun else None, row.stop_at].append(row)

    metrics = [
        each
        for each in study.definition.metrics
        if not each.needs_peers and (each.needs_model or not scores_apart)
    ]
    limits = _stack_limits(study)
    workload = max(study.untrained, len(rows))
    resumed_first = sorted(groups.items(), key=lambda item: item[0][1] is None)
    for (key, resumed, stop_at), members in resumed_first:
        if resumed:  # a bit-exact resume needs the same runs in the stack, and the same threads
            size, threads = target.stack_limit() or len(members), members[0].threads
        else:
            size = target.stack_size(study.definition.stack_sizes[key], workload)
            threads = target.threads(workload)
        for stack in _even_parts(members, min(size, limits.get(key, size))):
            run_ids, failures = [row.run_id for row in stack], _failures_in_a_row(stack)
            pause = _pause(study, stop_at)
            yield JobPlan(run_ids, True, metrics, threads, failures, limits.get(key), pause=pause)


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


def _scoring(study: StudyView, target: Target, scores_apart: bool) -> Iterator[JobPlan]:
    variant = t.study_metrics.c.variant
    idle = t.jobs.c.job_id.is_(None) | t.jobs.c.closed_at.is_not(None)
    due = study.due_scores(*_COLUMNS, *_LAST_JOB, variant, peers_not=(*WAITING, "failed"))
    rows, missing = {}, defaultdict(set)
    for row in study.db.execute(_with_last_job(due).where(idle)):
        rows[row.run_id] = row
        missing[row.run_id].add(row.variant)
    need_model = {metric.variant for metric in study.definition.metrics if metric.needs_model}
    groups = defaultdict(list)
    for run_id, row in rows.items():
        variants = missing[run_id]
        if scores_apart:  # a run is in one job at a time, so the table metrics may wait
            variants = (variants & need_model) or variants
        groups[row.stack_key if variants & need_model else None, frozenset(variants)].append(row)

    preferred = dict.fromkeys(("cpu", "cuda"), RUNS_SCORED_TOGETHER)
    for (key, chosen), members in groups.items():
        cpu_only = scores_apart and key is None
        metrics = [metric for metric in study.definition.metrics if metric.variant in chosen]
        for part in _even_parts(members, target.stack_size(preferred, len(rows), cpu_only)):
            # A model keeps its threads, since the encoder's rounding depends on them.
            threads = (key and part[0].threads) or target.threads(len(rows), cpu_only)
            run_ids, failures = [row.run_id for row in part], _failures_in_a_row(part)
            yield JobPlan(run_ids, False, metrics, threads, failures, cpu_only=cpu_only)


def _even_parts(rows: Sequence[T], most: int) -> Iterator[Sequence[T]]:
    """The larger parts come first. So cutting the unfinished parts again gives the same parts."""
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
