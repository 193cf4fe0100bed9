"""Detaching, cancelling and retrying a stored study. Nothing here imports torch."""

import os
from contextlib import suppress
from pathlib import Path
from typing import NoReturn

from disbench.api.driver_job import sweep_driver
from disbench.benchmark.errors import InputError
from disbench.storage.index.collector import open_index, reading
from disbench.storage.index.lacks import stored_runs
from disbench.storage.index.study_view import StudyView, refuse_if_imported
from disbench.storage.workspace.folder import Workspace
from disbench.storage.workspace.records import Cancellation, Retry
from disbench.studies.dispatch.closing import (
    allocations_of,
    close_ended_jobs,
    open_jobs,
    stop_jobs,
    stop_unneeded_jobs,
)
from disbench.studies.dispatch.driver import Driver
from disbench.studies.dispatch.retraining import redo_what_is_needed, survey
from disbench.studies.dispatch.slurm.cluster import Cluster
from disbench.studies.dispatch.slurm.driver_jobs import DriverJobs
from disbench.studies.dispatch.slurm.profile import Profile
from disbench.studies.dispatch.slurm.sweep import load_sweep, pin_sweep
from disbench.studies.errors import SchedulerUnavailable


def detach(workspace: Workspace, study: str, anew: bool = False) -> Driver | None:
    """Hand a sweep to a chain of driver jobs. Repeating this starts no second chain.

    Returns a driver that leaves room in the queue for them, or None if the study is cancelled.
    With `anew`, the site is asked again whether it runs CPU-only jobs.
    """
    with open_index(workspace) as index:
        sweep = load_sweep(workspace, study)
        if sweep is None or StudyView.of(index.db, study).cancelled:
            return None
        sweep.detached = True
        sweep.save(workspace)
        drivers = DriverJobs(workspace, study)
        drivers.note_failed_rounds(0)
        try:
            drivers.settle_resources(sweep.profile, anew)
            drivers.keep_next_queued(sweep)
        except SchedulerUnavailable as error:
            if not drivers.in_queue():
                raise SchedulerUnavailable(
                    f"no driver job could be queued, so nothing will carry the sweep on ({error})"
                ) from None
    return sweep_driver(workspace, sweep)


def cancel(workspace: Workspace, study: str) -> tuple[int, int]:
    """Returns how many jobs were stopped, and how many were spared."""
    if workspace.exists() and not workspace.writable():
        _stop_unrecorded(workspace, study)
    with open_index(workspace) as index:
        if not StudyView.of(index.db, study).cancelled:
            index.decide(Cancellation(study=study))
        close_ended_jobs(index)
        counts = stop_unneeded_jobs(index, study, f"{study} was cancelled")
        sweep = load_sweep(workspace, study)
        if sweep and sweep.detached:
            with suppress(SchedulerUnavailable):  # the next driver job would end the chain anyway
                DriverJobs(workspace, study).cancel_queued()
    return counts


def _stop_unrecorded(workspace: Workspace, study: str) -> NoReturn:
    """Stop the jobs even though the workspace is full or read-only, and then say so."""
    with reading(workspace) as db:
        jobs = [job for job in open_jobs(db) if job.study == StudyView.of(db, study).name]
    if load_sweep(workspace, study):
        DriverJobs(workspace, study).cancel_queued()
    stop_jobs(jobs)
    raise OSError(
        f"stopped the {len(allocations_of(jobs))} jobs that {study} had sent, but could not "
        f"record the cancellation in {workspace.root}"
    )


def retry(workspace: Workspace, study: str, profile: Profile | None) -> Driver | None:
    """Lift failures and a cancellation. For a sweep on a cluster, returns a driver to send it."""
    with open_index(workspace) as index:
        refuse_if_imported(index.db, study)
        view, sweep = StudyView.of(index.db, study), load_sweep(workspace, study)
        if sweep is None or sweep.revision != view.revision:
            if profile:
                raise InputError(f"{study} has not been sent to a cluster. Use `disbench submit`.")
            sweep = None
        else:
            if profile is None:  # relative paths in its `setup` keep their meaning
                profile = sweep.profile
                with suppress(OSError):
                    os.chdir(sweep.working_folder)
            Cluster(profile).check(workspace)
            sweep = pin_sweep(workspace, view, profile, Path(sweep.data_folder), renew=True)
            Cluster(profile, sweep.software).settle_scoring(workspace, anew=True)
        close_ended_jobs(index)
        index.decide(Retry(study=study))
        runs = stored_runs(view)
        found = survey(workspace, index.db, study, view.definition, runs, with_failed=True)
        redo_what_is_needed(index, view, found.to_retrain)
    if sweep and sweep.detached:
        detach(workspace, study, anew=True)
    return sweep_driver(workspace, sweep) if sweep else None
