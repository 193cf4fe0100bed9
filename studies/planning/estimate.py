"""What a plan still needs: runs, jobs, hours and disk. It changes nothing."""

import math
from collections import Counter
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass

import sqlalchemy as sa

from disbench.benchmark.metrics.representation import TABLE_TEST_ROWS, TABLE_TRAIN_ROWS
from disbench.benchmark.run import STANDARD_NORMAL, model_weights
from disbench.storage import schema as t
from disbench.storage.database import SCHEMA_VERSION, schema_version
from disbench.storage.definition import Member
from disbench.storage.errors import StorageError
from disbench.storage.index import reading_as_collected
from disbench.storage.ingest import batches
from disbench.storage.results import published_ids
from disbench.storage.study_view import IS_SCORED, StudyView, study_names
from disbench.storage.workspace import Workspace
from disbench.studies.dispatch.target import Target
from disbench.studies.planning.planner import Plan
from disbench.studies.planning.resolver import Setting
from disbench.studies.plugins.ledger import refuse_changed
from disbench.studies.tuning.samples import workload_of
from disbench.studies.tuning.timings import training_hours

_SMALL_FILES_BYTES = 100_000  # factors, curves, manifest and records
_PICTURES = 122


@dataclass(frozen=True)
class Estimate:
    study: str
    runs: int
    done: int  # trained to the end, or diverged
    missing: int
    unscored: int  # done runs that lack a score, as of the last collection
    jobs: int  # that train
    disk_bytes: int  # for the missing runs' results
    training_hours: float | None  # summed over jobs; None without timings from `disbench tune`
    gpu_hours: float | None


def estimate(plan: Plan, workspace: Workspace, target: Target) -> Estimate:
    refuse_changed(workspace, None, plan.definition.plugins)
    published = published_ids(workspace)
    missing = Counter(run.stack_key for run in plan.runs if run.run_id not in published)
    total = missing.total()
    jobs = sum(
        math.ceil(count / target.stack_size(plan.definition.stack_sizes[key], total))
        for key, count in missing.items()
    )
    disk = sum(count * _result_bytes(plan.stacks[key]) for key, count in missing.items())
    done = [run for run in plan.runs if run.run_id in published]
    updates = (
        (workload_of(plan.stacks[key]), count * plan.stacks[key].run.training.steps)
        for key, count in missing.items()
    )
    hours = training_hours(target.timings(), updates)
    gpu_hours = None if hours is None else hours * target.gpus_per_job
    unscored = _unscored(plan, workspace, done)
    return Estimate(
        plan.name, len(plan.runs), len(done), total, unscored, jobs, disk, hours, gpu_hours
    )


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
            for some in batches(sorted(lacking)):
                query = stored.where(score.run_id.in_(some)).group_by(score.run_id)
                for run_id, variants in db.execute(query):
                    wanted = {metric.for_group(lacking[run_id]) for metric in metrics}
                    if wanted <= set(variants.split()):
                        del lacking[run_id]
            for run_id in db.scalars(
                sa.select(t.runs.c.run_id).where(t.runs.c.status == "diverged")
            ):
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


def _result_bytes(setting: Setting) -> int:
    weights = model_weights(setting.run.method, setting.run.architecture, setting.shape)
    blocks = 2 if setting.run.prior == STANDARD_NORMAL else 3  # mean, logvar, the prior's draws
    table = (TABLE_TRAIN_ROWS + TABLE_TEST_ROWS) * blocks * setting.run.architecture.latent_dim
    pictures = _PICTURES * min(math.prod(setting.shape), 3 * 64 * 64) // 3  # as PNG
    return 4 * (weights + table) + pictures + _SMALL_FILES_BYTES
