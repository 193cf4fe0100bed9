"""From a plan to a study that a driver can work on."""

import logging
from dataclasses import replace
from typing import TYPE_CHECKING

import torch

from disbench.benchmark.datasets.catalog import data_folder
from disbench.benchmark.training.precision import is_native
from disbench.lazy import lazy_import
from disbench.storage.index.collector import Index, open_index
from disbench.storage.index.lacks import StudyRun, lacking_evaluations, planned_runs
from disbench.storage.index.study_view import StudyView, study_names
from disbench.storage.workspace.folder import Workspace
from disbench.storage.workspace.records import Retry, Revision
from disbench.studies.dispatch.closing import (
    close_ended_jobs,
    open_jobs,
    stop_and_close,
    stop_unneeded_jobs,
)
from disbench.studies.dispatch.driver import Driver
from disbench.studies.dispatch.imported_runs import with_imported_runs
from disbench.studies.dispatch.job_plans import parallel_runs
from disbench.studies.dispatch.job_specs import jobs_that_fall_short
from disbench.studies.dispatch.retraining import redo_what_is_needed, survey
from disbench.studies.dispatch.slurm.cluster import Cluster
from disbench.studies.dispatch.slurm.sweep import pin_sweep
from disbench.studies.dispatch.target import Ending, Target
from disbench.studies.dispatch.waves import with_earlier_waves
from disbench.studies.job.faults import check_precision_exists
from disbench.studies.planning.planner import Plan
from disbench.studies.plugins.contents import record_data, refuse_changed_data
from disbench.studies.plugins.tracebacks import explaining_plugin_errors
from disbench.studies.plugins.versions import record, refuse_changed, warn_of_trained_frozen_weights
from disbench.studies.plugins.weights import record_weights

if TYPE_CHECKING:
    from disbench.studies.planning import plugin_trial
else:  # it loads Lightning
    plugin_trial = lazy_import("disbench.studies.planning.plugin_trial")

_log = logging.getLogger(__name__)


def launch(plan: Plan, workspace: Workspace, target: Target, retry: bool) -> Driver:
    """Checks all that can be checked, then freezes the plan. Nothing is sent yet.

    With `retry`, a cancellation and earlier failures are lifted.
    """
    folder, datasets = data_folder(), plan.datasets
    check_precision(plan, target)
    target.check(workspace)
    with explaining_plugin_errors():
        plan.prepare_data(folder)
    if plan.definition.plugins or plan.weights:
        plugin_trial.try_plugins(plan, folder)
    workspace.create()
    with open_index(workspace) as index:
        close_ended_jobs(index)
        definition, members = with_earlier_waves(index.db, plan.name, plan.definition, plan.runs)
        plan = replace(plan, definition=definition, runs=members)
        refuse_changed(workspace, index.db, plan.definition.plugins)
        refuse_changed_data(workspace, index.db, datasets)
        warn_of_trained_frozen_weights(workspace, plan.runs)
        own_plugins, plan = plan.definition.plugins, with_imported_runs(plan, workspace, index.db)
        record(workspace, own_plugins, plan.plugin_files)
        record_data(workspace, datasets)
        record_weights(workspace, plan.weights)
        runs = planned_runs(plan.runs, with_lineage=False)
        found = survey(workspace, index.db, plan.name, plan.definition, runs, with_failed=retry)
        study = _freeze(index, plan, found.finished)
        plan.last_launch().write(workspace, plan.name)
        lifts = retry and bool(study.cancelled or study.failures())
        if isinstance(target, Cluster):
            sweep = pin_sweep(workspace, study, target.profile, folder, lifts)
            target.profile, target.software = sweep.profile, sweep.software
            target.settle_scoring(workspace)
        if lifts:
            index.decide(Retry(study=plan.name))
        if retry or not study.cancelled:
            redo_what_is_needed(index, study, found.to_retrain)
    return Driver(workspace, plan.name, target, folder, study.revision)


def check_precision(plan: Plan, target: Target) -> None:
    on_this_cpu = target.device == "cpu" and not isinstance(target, Cluster)
    for precision in {setting.run.training.precision for setting in plan.stacks.values()}:
        check_precision_exists(target.device, precision)
        if on_this_cpu and not is_native(precision, torch.device("cpu")):
            _log.warning("This processor emulates %s, which is slower than float32.", precision)


def _freeze(index: Index, plan: Plan, finished: set[str]) -> StudyView:
    """Store a new revision, unless the latest one says the same."""
    digest = plan.digest()
    latest = StudyView.of(index.db, plan.name) if plan.name in study_names(index.db) else None
    if latest and latest.digest == digest:
        return latest
    about = {"study": plan.name, "digest": digest, "definition": plan.definition}
    untrained = planned_runs(run for run in plan.runs if run.run_id not in finished)
    at_once = parallel_runs(plan.definition, untrained)
    index.decide(Revision(**about, untrained=at_once, rows=plan.runs))
    if latest:
        _log.info("%s has changed, and is now at revision %d.", plan.name, latest.revision + 1)
        if stopped := stop_unneeded_jobs(index, plan.name, f"{plan.name} was changed")[0]:
            _log.info(
                "Stopped %d jobs that it no longer needs. Their checkpoints are kept.", stopped
            )
        _recall_jobs(index, plan, untrained)
    return StudyView.of(index.db, plan.name)


def _recall_jobs(index: Index, plan: Plan, untrained: list[StudyRun]) -> None:
    """A job that was sent before `evaluate` or `keep` grew would train to the end without them."""
    own = [job for job in open_jobs(index.db) if job.study == plan.name]
    due = lacking_evaluations(index.db, plan.definition, untrained if own else ())
    run_ids = {run.run_id for run in untrained}
    found = jobs_that_fall_short(index.workspace, own, plan.definition, due, run_ids)
    if jobs := [job for job, _ in found]:
        stop_and_close(index, jobs, Ending(f"{plan.name} was changed", excused="stopped"))
        _log.info("Stopped %d jobs, to resume them with the new `evaluate` and `keep`.", len(jobs))
