"""One driver job of a detached sweep, on a compute node."""

import logging
import os
import signal
import time
from contextlib import suppress
from pathlib import Path

from disbench.api.stored import write_study_report
from disbench.api.waves import adding_seeds
from disbench.storage.errors import StorageError
from disbench.storage.index.collector import open_index
from disbench.storage.index.database import connect, database_url, sqlite_file
from disbench.storage.index.study_view import StudyView
from disbench.storage.workspace.folder import Workspace
from disbench.studies.dispatch.driver import Driver
from disbench.studies.dispatch.slurm.cluster import Cluster
from disbench.studies.dispatch.slurm.driver_jobs import DRIVER, MAX_FAILED_ROUNDS, DriverJobs, Role
from disbench.studies.dispatch.slurm.sweep import Sweep, load_sweep
from disbench.studies.dispatch.status import study_status
from disbench.studies.errors import SchedulerUnavailable
from disbench.studies.job.entry import log_to_job_output

_log = logging.getLogger(__name__)


def sweep_driver(workspace: Workspace, sweep: Sweep) -> Driver:
    drivers = DriverJobs(workspace, sweep.study)
    spare = drivers.places_to_keep_free(sweep.profile) if sweep.detached else 0
    target = Cluster(sweep.profile, sweep.software, spare)
    folder = Path(sweep.data_folder)
    return adding_seeds(Driver(workspace, sweep.study, target, folder, sweep.revision))


def run_driver_job(workspace_root: str, study: str, role: Role) -> None:
    """What submitit calls. Its arguments never change: older driver jobs queue it too."""
    log_to_job_output()
    signal.signal(signal.SIGUSR2, signal.SIG_IGN)  # the next driver job takes over if time runs out
    signal.signal(signal.SIGTERM, signal.SIG_DFL)
    drive(Workspace.locate(workspace_root), study, role)


def drive(workspace: Workspace, study: str, role: Role) -> None:
    """Queue the next jobs. Then, unless this is a backup job, do one round of dispatch."""
    drivers, sweep = DriverJobs(workspace, study), load_sweep(workspace, study)
    if sweep is None or not sweep.detached:
        return
    failed = drivers.failed_rounds()
    if failed >= MAX_FAILED_ROUNDS:
        _log.error("The last %d rounds failed, so the sweep is left as it is.", failed)
        return
    with suppress(OSError):  # relative paths in `setup` mean what they meant at the first wave
        os.chdir(sweep.working_folder)
    drivers.note_running(sweep.profile, role)
    _queue_next(drivers, sweep)
    if role == DRIVER:
        drivers.note_failed_rounds(failed + 1)
        drivers.drop_old_files()
        _choose_database(workspace)
        _round(drivers, sweep)
        drivers.note_failed_rounds(0)


def _queue_next(drivers: DriverJobs, sweep: Sweep) -> None:
    """Keeps trying for as long as this job lasts."""
    while True:
        try:
            return drivers.keep_next_queued(sweep)
        except (SchedulerUnavailable, OSError) as error:
            _log.warning("%s. Trying again.", error)
            time.sleep(10)


def _choose_database(workspace: Workspace) -> None:
    """Use SQLite if this node cannot reach the server. Any index of the files will do."""
    url = database_url(workspace)
    if not sqlite_file(url):
        try:
            with connect(url, read_only=True):
                return
        except StorageError as error:
            _log.warning("%s. Using SQLite in the workspace for this round.", error)
            del os.environ["DISBENCH_DB"]


def _round(drivers: DriverJobs, sweep: Sweep) -> None:
    workspace, study = drivers.workspace, drivers.study
    driver = sweep_driver(workspace, sweep)
    status = driver.advance()
    sweep.revision = driver.revision  # a new wave of seeds is part of the sweep
    _log.info("Sent %d jobs. %s", driver.jobs_sent, status.counts)
    if not status.is_over and status.revision == sweep.revision:
        return
    if not status.cancelled:
        _log.info("Wrote %s", write_study_report(workspace, study))
    with open_index(workspace) as index:  # `submit` or `retry` may have just revived it
        latest = StudyView.of(index.db, study)
        revived = latest.revision == sweep.revision and not study_status(workspace, latest).is_over
        if load_sweep(workspace, study) == sweep and not revived:
            sweep.detached = status.cancelled or bool(status.failures)  # for `retry`
            sweep.save(workspace)
            drivers.cancel_queued()
