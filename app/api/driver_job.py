"""One link of a detached sweep's steward, on a compute node."""

import logging
import os
import signal
import time
from contextlib import suppress
from pathlib import Path

from disbench.api.stored import write_study_report
from disbench.storage.errors import StorageError
from disbench.storage.index.collector import open_index
from disbench.storage.index.database import connect, database_url, sqlite_file
from disbench.storage.index.study_view import StudyView
from disbench.storage.workspace.folder import Workspace
from disbench.studies.dispatch.driver import Driver
from disbench.studies.dispatch.slurm.cluster import Cluster
from disbench.studies.dispatch.slurm.driver_jobs import MAX_FAILED_LINKS, Role, Steward
from disbench.studies.dispatch.slurm.sweep import Sweep, load_sweep
from disbench.studies.dispatch.status import study_status
from disbench.studies.errors import SchedulerUnavailable
from disbench.studies.job.entry import log_to_job_output

_log = logging.getLogger(__name__)


def sweep_driver(workspace: Workspace, sweep: Sweep) -> Driver:
    steward = Steward(workspace, sweep.study)
    spare = steward.places_to_keep_free(sweep.profile) if sweep.detached else 0
    target = Cluster(sweep.profile, sweep.software, spare)
    return Driver(workspace, sweep.study, target, Path(sweep.data_folder), sweep.revision)


def steward_link(workspace_root: str, study: str, role: Role) -> None:
    log_to_job_output()
    signal.signal(signal.SIGUSR2, signal.SIG_IGN)  # the next link takes over if time runs out
    signal.signal(signal.SIGTERM, signal.SIG_DFL)
    tend(Workspace.locate(workspace_root), study, role)


def tend(workspace: Workspace, study: str, role: Role) -> None:
    steward, sweep = Steward(workspace, study), load_sweep(workspace, study)
    if sweep is None or not sweep.detached:
        return
    failed = steward.failed_links()
    if failed >= MAX_FAILED_LINKS:
        _log.error("The last %d rounds failed, so the sweep is left as it is.", failed)
        return
    with suppress(OSError):  # relative paths in `setup` mean what they meant at the first wave
        os.chdir(sweep.working_folder)
    steward.note_running(sweep.profile, role)
    _queue_next(steward, sweep)
    if role == "steward":
        steward.note_failed_links(failed + 1)
        steward.drop_old_files()
        _choose_database(workspace)
        _round(steward, sweep)
        steward.note_failed_links(0)


def _queue_next(steward: Steward, sweep: Sweep) -> None:
    """Tried for as long as the job lasts."""
    while True:
        try:
            return steward.keep_next_queued(sweep, steward_link)
        except (SchedulerUnavailable, OSError) as error:
            _log.warning("%s. Trying again.", error)
            time.sleep(10)


def _choose_database(workspace: Workspace) -> None:
    """Any index of the files will do, and a node may have no way to the server."""
    url = database_url(workspace)
    if not sqlite_file(url):
        try:
            with connect(url, read_only=True):
                return
        except StorageError as error:
            _log.warning("%s. Using SQLite in the workspace for this round.", error)
            del os.environ["DISBENCH_DB"]


def _round(steward: Steward, sweep: Sweep) -> None:
    workspace, study = steward.workspace, steward.study
    driver = sweep_driver(workspace, sweep)
    status = driver.advance()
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
            steward.dismiss()
