"""What a plan still needs: runs, jobs, hours, disk and files. It changes nothing."""

import math
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass

from disbench.benchmark.metrics.interventions.base import InterventionMetric
from disbench.benchmark.run import STANDARD_NORMAL, auxiliary_weights, model_weights
from disbench.benchmark.scoring.functions import MAX_LATENTS
from disbench.benchmark.scoring.representation import TABLE_TEST_ROWS, TABLE_TRAIN_ROWS
from disbench.storage.index.study_view import (
    early_metrics,
    final_metrics,
)
from disbench.storage.workspace.files import visible_names
from disbench.storage.workspace.folder import Workspace
from disbench.studies.dispatch.imported_runs import with_imported_runs
from disbench.studies.dispatch.job_plans import RUNS_SCORED_TOGETHER, parallel_runs
from disbench.studies.dispatch.remaining import remaining_work
from disbench.studies.dispatch.target import Target
from disbench.studies.dispatch.timings import Workload, metrics_key, training_hours
from disbench.studies.identity import restore_metric
from disbench.studies.planning.encodings import Encoding
from disbench.studies.planning.planner import Plan
from disbench.studies.planning.resolver import Configuration
from disbench.studies.plugins.contents import refuse_changed_data
from disbench.studies.plugins.versions import refuse_changed, warn_of_trained_frozen_weights

_TABLE_ROWS = TABLE_TRAIN_ROWS + TABLE_TEST_ROWS
_SMALL_FILES_BYTES = 100_000  # factors, curves, manifest and records
_PICTURES = 122
_EVALUATION_BYTES = 500  # of one metric at one step, in its record and in the database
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
    retrained: int  # missing runs that are finished, but lack a file which a score needs
    continued: int  # missing runs that take over a shorter run
    steps: int  # the updates still to be made, summed over runs
    evaluations: int  # pairs of a run and a step before its last that are still to be scored
    unscored: int  # done runs that lack a score or an evaluation
    jobs: int  # the training jobs, as the scheduler counts them
    scoring_jobs: int  # the least number of CPU-only jobs
    disk_bytes: int  # for the missing runs' results
    kept_bytes: int  # the part of that which is snapshots and optimisers
    files: int  # files and folders that the missing runs will add, with records and logs
    training_hours: float | None  # summed over stacks; None without timings from `disbench tune`
    scoring_hours: float | None  # how long scoring holds the training device
    cpu_hours: float | None  # of one core, in the scoring jobs
    gpu_hours: float | None  # for training and scoring
    notes: list[str]  # sentences on what is continued, trained again or not kept


def estimate(plan: Plan, workspace: Workspace, target: Target) -> Estimate:
    refuse_changed(workspace, None, plan.definition.plugins)
    refuse_changed_data(workspace, None, plan.datasets)
    warn_of_trained_frozen_weights(workspace, plan.runs)
    plan = with_imported_runs(plan, workspace)
    definition, work = plan.definition, remaining_work(plan, workspace)
    missing = [run for run in plan.runs if run.run_id in work.untrained]
    total, placement = len(missing), target.placement(workspace)
    at_once = parallel_runs(definition, list(work.untrained.values()))
    stacks = {
        key: math.ceil(count / target.stack_size(definition.stack_sizes[key], at_once))
        for key, count in Counter(run.stack_key for run in missing).items()
    }
    stack_count = sum(stacks.values())
    jobs, scoring_jobs = placement.allocations(stack_count), 0
    has_tables = not all(metric.needs_model for metric in final_metrics(definition))
    if placement.scoring == "cpu_jobs" and has_tables and total:
        together = {"cpu": RUNS_SCORED_TOGETHER}
        scoring_jobs = math.ceil(total / target.stack_size(together, total, cpu_only=True))

    early = {key: len(_early_steps(plan, key)) for key in stacks}
    kinds = Counter((run.stack_key, run.run_id in work.keeping_optimizer) for run in missing)
    files = _FILES_PER_JOB * (stack_count + scoring_jobs) + _FILES_PER_STUDY * bool(total)
    files += sum(count * early[key] for key, count in stacks.items())  # a record for each step
    files += len({run.run_id[:2] for run in missing}.difference(visible_names(workspace.runs)))
    if placement.is_supervised:
        files += jobs * (1 + placement.gpus)  # a log, and a record for each idle GPU
        overlapped = placement.scoring == "overlapped" and has_tables
        files += _FILES_PER_ATTEMPT * stack_count * overlapped
    disk, kept = work.evaluations * len(early_metrics(definition)) * _EVALUATION_BYTES, 0
    for (key, optimizer), count in kinds.items():
        if key in plan.encodings:
            files += count * (_FILES_PER_RUN - 1)  # no curves
            disk += count * _encoded_bytes(plan.encodings[key])
        if key not in plan.stacks:
            continue
        setting, snapshots = plan.stacks[key], early[key] * ("snapshots" in definition.keep)
        channels, height, _ = setting.shape
        pictures = channels in (1, 3) and height > 1
        files += count * (_FILES_PER_RUN + pictures + bool(snapshots) + optimizer)
        disk += count * _result_bytes(setting)
        kept += count * _kept_bytes(setting, snapshots, optimizer)

    updates: Counter[str] = Counter()
    for run in (run for run in missing if run.stack_key in plan.stacks):
        updates[run.stack_key] += work.updates[run.run_id]
    tuned, scoring_hours, cpu_hours = target.tuned(), None, None
    workloads = ((workload_of(plan.stacks[key]), count) for key, count in updates.items())
    hours = training_hours(tuned.timings if tuned else (), workloads)
    if missing and not updates:  # only encoders, which nothing has timed
        hours = None
    scoring, notes = tuned.scoring if tuned else None, list(work.notes)
    notes += _notes_on_encoders(plan, [plan.encodings[k] for k in stacks if k in plan.encodings])
    if hours is not None and scoring and scoring.metrics == metrics_key(definition.metrics):
        if work.evaluations and metrics_key(early_metrics(definition)) != scoring.metrics:
            notes.append(
                "The hours count each evaluation as one scoring with the study's `metrics`, since "
                "only that was timed. Cheaper metrics under `evaluate` take less."
            )
        model = (total + work.evaluations) * scoring.model_seconds / 3600
        tables = total * scoring.table_seconds / 3600
        if not all(metric.needs_model for metric in early_metrics(definition)):
            meanwhile = hours * (placement.scoring == "training_job")  # by a second process
            tables += max(0, work.evaluations * scoring.table_seconds / 3600 - meanwhile)
        scoring_hours = model + placement.waiting_hours(hours + model, tables, stack_count)
        cpu_hours = tables * (placement.scoring == "cpu_jobs")
    gpu_hours = None if hours is None else (hours + (scoring_hours or 0)) * target.gpus_per_job
    return Estimate(
        study=plan.name,
        runs=len(plan.runs),
        done=len(plan.runs) - total,
        missing=total,
        retrained=work.retrained,
        continued=work.continued,
        steps=updates.total(),
        evaluations=work.evaluations,
        unscored=work.unscored,
        jobs=jobs,
        scoring_jobs=scoring_jobs,
        disk_bytes=disk + kept,
        kept_bytes=kept,
        files=files,
        training_hours=hours,
        scoring_hours=scoring_hours,
        cpu_hours=cpu_hours,
        gpu_hours=gpu_hours,
        notes=notes,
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


def _early_steps(plan: Plan, stack_key: str) -> list[int]:
    evaluate, setting = plan.definition.evaluate, plan.stacks.get(stack_key)
    return evaluate.steps_before(setting.run.training.steps) if evaluate and setting else []


def _notes_on_encoders(plan: Plan, missing: list[Encoding]) -> Iterator[str]:
    if unseeded := dict.fromkeys(each.name for each in missing if not each.encoder.seeded):
        yield f"These ignore the seed, so each setting has one run: {', '.join(unseeded)}."
    loaded = [each for each in missing if each.weights]
    if not loaded:
        return
    names = ", ".join(dict.fromkeys(each.name for each in loaded))
    yield f"Each run of {names} encodes up to {_TABLE_ROWS:,} images, which is not timed."
    metrics = map(restore_metric, plan.definition.metrics)
    if costly := [each.name for each in metrics if isinstance(each, InterventionMetric)]:
        yield (
            f"For {' and '.join(costly)} it encodes nearly the whole dataset, or millions of "
            "images if they are redrawn at every access. On a CPU, that can take days with a large "
            f"model. {' and '.join(f'{name}_table' for name in costly)} would need no more images."
        )


def _encoded_bytes(encoding: Encoding) -> int:
    """The table, and the axes of any PCA."""
    guess = MAX_LATENTS if encoding.weights else 10
    width = encoding.located.expected_width(encoding.shape) or guess
    table = _TABLE_ROWS * (encoding.latent_dim or width)
    return 4 * (table + width * (encoding.encoder.pca or 0)) + _SMALL_FILES_BYTES


def _kept_bytes(setting: Configuration, snapshots: int, optimizer: bool) -> int:
    """The optimiser's file holds every weight, with Adam's two averages of it."""
    parts = (setting.run.method, setting.run.architecture, setting.shape)
    weights = model_weights(*parts)
    return 4 * (snapshots * weights + optimizer * 3 * (weights + auxiliary_weights(*parts)))


def _result_bytes(setting: Configuration) -> int:
    weights = model_weights(setting.run.method, setting.run.architecture, setting.shape)
    blocks = 2 if setting.run.prior == STANDARD_NORMAL else 3  # mean, logvar, the prior's draws
    table = _TABLE_ROWS * blocks * setting.run.architecture.latent_dim
    pictures = _PICTURES * min(math.prod(setting.shape), 3 * 64 * 64) // 3  # as PNG
    return 4 * (weights + table) + pictures + _SMALL_FILES_BYTES
