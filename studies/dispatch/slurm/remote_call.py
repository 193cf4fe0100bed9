"""One job that calls a function on a node, and the wait for its answer."""

import logging
import re
import time
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any

from pydantic import BaseModel

from disbench.storage.index.collector import open_index
from disbench.storage.workspace.files import is_there, read_json, token, write_json
from disbench.storage.workspace.folder import Workspace
from disbench.storage.workspace.records import new_submission_id
from disbench.studies.dispatch.slurm.profile import Profile
from disbench.studies.dispatch.slurm.sbatch import Request
from disbench.studies.dispatch.slurm.scheduler import cancel_by_name, job_name, read_queue
from disbench.studies.dispatch.slurm.site import user
from disbench.studies.dispatch.slurm.sweep import take_snapshot
from disbench.studies.dispatch.status import LONG_SECONDS
from disbench.studies.errors import SchedulerUnavailable
from disbench.studies.job.entry import log_to_job_output

_QUESTION, _ANSWER = "question.json", "answer.json"
# NFS may hide a new file for a minute, on a mount where even a listing is cached.
_FILE_DELAY_SECONDS = 90
_LOG_DELAY_SECONDS = 4  # a job that failed has written no answer
_log = logging.getLogger(__name__)


class NoAnswer(Exception):
    """The job failed, never started or took too long. The message says which."""


class RemoteCall:
    """`label` names the job and its folder. The job asks for the profile's resources."""

    def __init__(self, workspace: Workspace, profile: Profile, label: str) -> None:
        with open_index(workspace):
            code = workspace.code(take_snapshot(workspace))
        self.folder = workspace.submission(f"{label}-{new_submission_id()}")
        self._request = Request(profile, job_name(label, token()), self.folder, code)
        self._log = self.folder

    def ask(
        self,
        function: Callable[[dict[str, Any]], BaseModel],
        question: dict[str, Any],
        minutes: float,
    ) -> dict[str, Any]:
        write_json(self.folder / _QUESTION, question)
        try:
            (job,) = self._request.submit(f"{__name__}:_answer", [(function, str(self.folder))])
            self._log = self.folder / f"{job}_0_log.out"
            self._wait(job, minutes)
            return read_json(self.folder / _ANSWER)
        finally:
            with suppress(SchedulerUnavailable):
                cancel_by_name(self._request.name, self._request.queue.clusters)

    def _wait(self, job: str, minutes: float) -> None:
        started, state, said = time.monotonic(), "", set()
        while not is_there(self.folder / _ANSWER):
            waited = time.monotonic() - started
            if waited > 60 * minutes:
                raise NoAnswer(
                    f"job {job} did not answer in {minutes:g} minutes ({state}). Raise --wait"
                )
            try:
                entry = read_queue(user(), self._request.queue.clusters).get(job)
            except SchedulerUnavailable as error:
                state, is_news = str(error), True
            else:
                if entry is None or entry.is_over:
                    return self._wait_for_files(entry is None or entry.state == "COMPLETED")
                state = entry.cause
                if entry.never_starts:
                    raise NoAnswer(f"SLURM accepts the job but will never start it: {state}")
                if entry.is_held_by_a_fault:
                    raise NoAnswer(f"SLURM could not launch the job: {state}. Try again")
                is_news = entry.kind == "held" or (entry.is_queued and waited > LONG_SECONDS)
            if is_news and state not in said:
                _log.warning("Still waiting for job %s: %s.", job, state)
                said.add(state)
            time.sleep(2)
        return None

    def _wait_for_files(self, may_have_answered: bool) -> None:
        delay = _FILE_DELAY_SECONDS if may_have_answered else _LOG_DELAY_SECONDS
        deadline = time.monotonic() + delay
        while not is_there(self.folder / _ANSWER):
            if time.monotonic() > deadline:
                raise NoAnswer(self._why_no_answer())
            time.sleep(1)

    def setup_errors(self) -> list[str]:
        """The script goes on after a failing line of `setup`, so only the log shows it."""
        before = (self._log_text() or "").partition("Starting with JobEnvironment")[0].splitlines()
        return [line for line in before if re.search(r"line \d+: |(?i:\berror\b)|not found", line)]

    def _log_text(self) -> str | None:
        is_written = self._log != self.folder and is_there(self._log)
        return self._log.read_text(errors="replace") if is_written else None

    def _why_no_answer(self) -> str:
        if (text := self._log_text()) is None:
            return "the job left no log, so the node probably cannot write to the workspace"
        lines = text.splitlines()
        return f"the job failed. {self._log} ends:\n" + "\n".join(f"    {x}" for x in lines[-8:])


def _answer(function: Callable[[dict[str, Any]], BaseModel], folder: str) -> None:
    log_to_job_output()
    answer = function(read_json(Path(folder) / _QUESTION))
    write_json(Path(folder) / _ANSWER, answer.model_dump(mode="json"))
