"""What a plan still needs: runs, jobs, hours, disk and files. It changes nothing."""

import math
from collections import Counter
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass

import sqlalchemy as sa

from disbench.benchmark.run import STANDARD_NORMAL, auxiliary_weights, model_weights
from disbench.benchmark.scoring.representation import TABLE_TEST_ROWS, TABLE_TRAIN_ROWS
from disbench.storage.errors import StorageError
from disbench.storage.index import schema as t
from disbench.storage.index.collector import reading_as_collected
from disbench.storage.index.database import SCHEMA_VERSION, schema_version
from disbench.storage.index.ingest import chunks
from disbench.storage.index.study_view import IS_SCORED, StudyView, study_names
from disbench.storage.workspace.definition import Member
from disbench.storage.workspace.folder import Workspace
from disbench.storage.workspace.results import published_ids
from disbench.studies.dispatch.job_plans import RUNS_SCORED_TOGETHER
from disbench.studies.dispatch.target import Target
from disbench.studies.dispatch.timings import Workload, metrics_key, training_hours
from disbench.studies.planning.planner import Plan
from disbench.studies.planning.resolver import Configuration
from disbench.studies.plugins.versions import refuse_changed

_SMALL_FILES_BYTES = 100_000  # factors, curves, manifest and records
_PICTURES = 122
_FILES_PER_RUN = 5  # its folder, manifest, weights, table and curves
_FILES_PER_ATTEMPT = 3  # its start, its scores and its end
_FILES_PER_JOB = _FILES_PER_ATTEMPT + 2  # a log, and the record that closes it
_FILES_PER_STUDY = 20  # its revision and first wave, the database, and the folders that hold them


@dataclass(frozen=True)
class Estimate:
    study: str
    runs: int
    done: int  # trained to the end, or diverged
    missing: int
    unscored: int  # done runs that lack a score, as of the last collection
    jobs: int  # the training jobs, as the scheduler counts them
    scoring_jobs: int  # the least number of CPU-only jobs
    disk_bytes: int  # for the missing runs' results
    files: int  # files and folders that the missing runs will add, with records and logs
    training_hours: float | None  # summed over stacks; None without timings from `disbench tune`
    scoring_hours: float | None  # how long scoring holds the training device
    cpu_hours: float | None  # of one core, in the scoring jobs
    gpu_hours: float | None  # for training and scoring


def estimate(plan: Plan, workspace: Workspace, target: Target) -> Estimate:
    refuse_changed(workspace, None, plan.definition.plugins)
    published = published_ids(workspace)
    missing = Counter(run.stack_key for run in plan.runs if run.run_id not in published)
    total = missing.total()
    stacks = sum(
        math.ceil(count / target.stack_size(plan.definition.stack_sizes[key], total))
        for key, count in missing.items()
    )
    placement = target.placement(workspace)
    jobs, scoring_jobs = placement.allocations(stacks), 0
    has_tables = not all(metric.needs_model for metric in plan.definition.metrics)
    if placement.scoring == "cpu_jobs" and has_tables and total:
        together = {"cpu": RUNS_SCORED_TOGETHER}
        scoring_jobs = math.ceil(total / target.stack_size(together, total, cpu_only=True))
    files = _run_files(plan, published) + _FILES_PER_JOB * (stacks + scoring_jobs)
    files += _FILES_PER_STUDY * bool(total)
    if placement.is_supervised:
        files += jobs * (1 + placement.gpus)  # a log, and a record for each idle GPU
        files += _FILES_PER_ATTEMPT * stacks * (placement.scoring == "overlapped" and has_tables)
    disk = sum(count * _result_bytes(plan.stacks[key]) for key, count in missing.items())
    done = [run for run in plan.runs if run.run_id in published]
    updates = (
        (workload_of(plan.stacks[key]), count * plan.stacks[key].run.training.steps)
        for key, count in missing.items()
    )
    tuned, scoring_hours, cpu_hours = target.tuned(), None, None
    hours = training_hours(tuned.timings if tuned else (), updates)
    scoring = tuned.scoring if tuned else None
    if hours is not None and scoring and scoring.metrics == metrics_key(plan.definition.metrics):
        model, tables = (total * s / 3600 for s in (scoring.model_seconds, scoring.table_seconds))
        scoring_hours = model + placement.waiting_hours(hours + model, tables, stacks)
        cpu_hours = tables * (placement.scoring == "cpu_jobs")
    gpu_hours = None if hours is None else (hours + (scoring_hours or 0)) * target.gpus_per_job
    return Estimate(
        study=plan.name,
        runs=len(plan.runs),
        done=len(done),
        missing=total,
        unscored=_unscored(plan, workspace, done),
        jobs=jobs,
        scoring_jobs=scoring_jobs,
        disk_bytes=disk,
        files=files,
        training_hours=hours,
        scoring_hours=scoring_hours,
        cpu_hours=cpu_hours,
        gpu_hours=gpu_hours,
    )


def workload_of(setting: Configuration) -> Workload:
    run = setting.run
    parts = (run.method, run.architecture, setting.shape)
    choices = [f"{key}={value}" for key, value in run.method if isinstance(value, str | bool)]
    return Workload(
        method=run.method.name,
        choices=" ".join([run.prior.name, *choices]),
        architecture=run.architecture.name,
        precision=run.training.precision,
        batch_size=run.training.batch_size,
        pixels=math.prod(setting.shape),
        weights=model_weights(*parts) + auxiliary_weights(*parts),
    )


def _run_files(plan: Plan, published: set[str]) -> int:
    """How many files and folders runs/ will gain."""
    missing = [run for run in plan.runs if run.run_id not in published]
    shapes = (plan.stacks[run.stack_key].shape for run in missing)
    pictures = sum(channels in (1, 3) and height > 1 for channels, height, _ in shapes)
    prefixes = {run.run_id[:2] for run in missing} - {run_id[:2] for run_id in published}
    return _FILES_PER_RUN * len(missing) + pictures + len(prefixes)


def _unscored(plan: Plan, workspace: Workspace, done: list[Member]) -> int:
    """Counts the runs that the database does not know to be scored, or diverged."""
    metrics, score = plan.definition.metrics, t.scores.c
    lacking = {run.run_id: run.peer_group for run in done}
    if not (done and metrics):
        return 0
    with suppress(StorageError), reading_as_collected(workspace) as db:
        if schema_version(db) == SCHEMA_VERSION:
            for run_id, peer_group in _noted_as_scored(db, plan):
                if lacking.get(run_id) == peer_group:
                    del lacking[run_id]
            stored = sa.select(score.run_id, sa.func.aggregate_strings(score.variant, " "))
            for some in chunks(sorted(lacking)):
                query = stored.where(score.run_id.in_(some)).group_by(score.run_id)
                for run_id, variants in db.execute(query):
                    wanted = {metric.for_group(lacking[run_id]) for metric in metrics}
                    if wanted <= set(variants.split()):
                        del lacking[run_id]
            diverged = sa.select(t.runs.c.run_id).where(t.runs.c.status == "diverged")
            for run_id in db.scalars(diverged):
                lacking.pop(run_id, None)
    return len(lacking)


def _noted_as_scored(db: sa.Connection, plan: Plan) -> Iterable[tuple[str, str]]:
    """(run_id, peer_group) from the latest revision, if it has all of the plan's metrics."""
    if plan.name not in study_names(db):
        return ()
    study, member = StudyView.of(db, plan.name), t.study_runs.c
    variants = {metric.variant for metric in study.definition.metrics}
    if any(metric.variant not in variants for metric in plan.definition.metrics):
        return ()
    return db.execute(study.select(member.run_id, member.peer_group).where(IS_SCORED))


def _result_bytes(setting: Configuration) -> int:
    weights = model_weights(setting.run.method, setting.run.architecture, setting.shape)
    blocks = 2 if setting.run.prior == STANDARD_NORMAL else 3  # mean, logvar, the prior's draws
    table = (TABLE_TRAIN_ROWS + TABLE_TEST_ROWS) * blocks * setting.run.architecture.latent_dim
    pictures = _PICTURES * min(math.prod(setting.shape), 3 * 64 * 64) // 3  # as PNG
    return 4 * (weights + table) + pictures + _SMALL_FILES_BYTES
