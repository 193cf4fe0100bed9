"""Keeps a study moving. A driver holds no state of its own, so it can be killed at any time."""

import logging
import time
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path

from disbench.storage.errors import DatabaseUnavailable
from disbench.storage.index.collector import Index, open_index
from disbench.storage.index.study_view import StudyView
from disbench.storage.workspace.folder import Workspace
from disbench.storage.workspace.processes import process_scope
from disbench.studies.dispatch.closing import (
    close_ended_jobs,
    find_ended,
    open_jobs,
    stop_and_close,
    stop_jobs,
)
from disbench.studies.dispatch.sending import send_missing
from disbench.studies.dispatch.status import Status, study_status
from disbench.studies.dispatch.target import LOCAL, Ending, Target
from disbench.studies.errors import SchedulerUnavailable

_POLLS_PER_ROUND = 8  # a round also follows whenever one of the study's jobs ends
_PATIENCE_SECONDS = 6 * 3600  # for an outage, once the sweep is under way
_FIRST_PATIENCE_SECONDS = 120
_log = logging.getLogger(__name__)


@dataclass
class Driver:
    workspace: Workspace
    study: str
    target: Target
    data_folder: Path
    revision: int  # a later revision is driven by the command that stored it
    jobs_sent: int = 0
    reasons_said: set[str] = field(default_factory=set)

    def advance(self) -> Status:
        """One round: collect, close the jobs that ended, and send what there is room for."""
        with open_index(self.workspace) as index:
            close_ended_jobs(index)
            study = self.look(index)
            if not study.cancelled and study.revision == self.revision:
                for count in send_missing(index, study, self.target, self.data_folder):
                    self.jobs_sent += count
            status = study_status(self.workspace, study)
        status = status.with_pending(self.workspace)
        for pending in status.pending:
            if pending.is_notable and pending.reason not in self.reasons_said:
                _log.log(logging.INFO if pending.kind == "waiting" else logging.WARNING, pending)
                self.reasons_said.add(pending.reason)
        for fallback in sorted(set(status.fallbacks) - self.reasons_said):
            _log.warning(fallback)
            self.reasons_said.add(fallback)
        return status

    def look(self, index: Index) -> StudyView:
        """The study to work on in this round."""
        return StudyView.of(index.db, self.study)

    def run_to_end(self, show: Callable[[Status], None]) -> Status:
        """Returns when nothing is left to do, or the study is cancelled or revised."""
        patience = _FIRST_PATIENCE_SECONDS
        while True:
            status = self._advance_patiently(patience)
            patience = _PATIENCE_SECONDS
            show(status)
            if status.is_over or status.revision != self.revision:
                return status
            for _ in range(_POLLS_PER_ROUND):
                time.sleep(self.target.poll_seconds())
                show(status)
                if find_ended(self.workspace, status.jobs):
                    break

    def _advance_patiently(self, patience: float) -> Status:
        """Jobs need neither the database nor the controller, so an outage only delays a round."""
        started, pause = time.monotonic(), 1.0
        while True:
            try:
                return self.advance()
            except (DatabaseUnavailable, SchedulerUnavailable) as error:
                if time.monotonic() - started > patience:
                    raise
                _log.warning("%s. Trying again in %.0f s.", error, pause)
                time.sleep(pause)
                pause = min(2 * pause, 120)

    def stop_local_jobs(self) -> None:
        """Let this study's jobs on this machine save and end. Jobs on a cluster go on."""
        mine = (self.study, LOCAL, process_scope())
        with open_index(self.workspace) as index:
            jobs = [
                job for job in open_jobs(index.db) if (job.study, job.scheduler, job.host) == mine
            ]
        try:
            while len(find_ended(self.workspace, jobs)) < len(jobs):
                stop_jobs(jobs)  # repeated, since a job that is still starting may miss it
                time.sleep(0.2)
        except KeyboardInterrupt:
            _log.info("Not waiting: the jobs save and end by themselves.")
        with open_index(self.workspace) as index:
            ids = {job.job_id for job in jobs}
            jobs = [job for job in open_jobs(index.db) if job.job_id in ids]
            stop_and_close(index, jobs, Ending("the command was interrupted", excused="stopped"))
