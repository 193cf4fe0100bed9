"""One attempt at a job: its start and end records, and its heartbeat in between."""

import threading
import traceback
from collections.abc import Container
from contextlib import suppress
from datetime import datetime

from disbench.benchmark.training.hardware import processor_name
from disbench.storage.workspace import records
from disbench.storage.workspace.files import token
from disbench.storage.workspace.job_folder import JobFolder, JobSpec, library_versions
from disbench.storage.workspace.processes import node_name
from disbench.storage.workspace.results import is_encoder_run
from disbench.studies.job.full_disk import full_disk_cause, is_disk_full
from disbench.studies.job.pace import TRAINING_SHARE as TRAINING_SHARE
from disbench.studies.job.pace import Stopwatch, split_share
from disbench.studies.job.stopping import StopRequest

_SHARES = {None: (0, 1), "training": (0, TRAINING_SHARE), "scoring": (TRAINING_SHARE, 1)}


class Attempt:
    def __init__(
        self, folder: JobFolder, spec: JobSpec, stop: StopRequest, began: datetime
    ) -> None:
        self.workspace = folder.workspace
        self.folder = folder
        self.spec = spec
        self.stop = stop
        self.id = f"{folder.job_id}-{token()}"
        self.failures: list[records.Failure] = []
        self.fallback: str | None = None  # why it trained in a slower way than was asked for
        self._advanced = False
        self._done: dict[str, float] = {}  # run id → the share of its work that is done
        self._inherited = 0.0
        self._evaluations_left: dict[str, int] = {}  # by run id
        self._backlog: dict[str, int] = {}  # how many were left when the run had its final scores
        self._stopwatch = Stopwatch(lambda: (records.now() - began).total_seconds())
        self._ended = threading.Event()
        self._writing = threading.Lock()
        encoders = (run.settings["encoder"] for run in spec.runs if is_encoder_run(run.settings))
        from_hub = any(encoder["name"] == "huggingface" for encoder in encoders)
        libraries = library_versions("transformers") if from_hub else library_versions()
        if software := spec.software:
            libraries["disbench"] = f"{software.libraries['disbench']}+{software.code}"
        self.start = records.AttemptStart(
            created_at=began,
            attempt_id=self.id,
            job_id=folder.job_id,
            node=node_name(),
            device=spec.resources.device,
            gpus=spec.resources.allocated_gpus,
            processor=processor_name(spec.resources.device),
            threads=spec.resources.threads,
            stack_size=len(spec.runs),
            libraries=libraries,
        )

    def begin(self) -> None:
        if self.spec.stage == "scoring":
            for run in self.spec.runs:
                self.progress(run.run_id, TRAINING_SHARE)
        self._record(self.start)
        self._beat()
        threading.Thread(target=self._keep_beating, daemon=True).start()

    def progress(self, run_id: str, share: float) -> None:
        """The first call for a run gives what earlier attempts had done.

        A share of 1 says that it has its final scores. Its evaluations may still hold it back.
        """
        least, most = _SHARES[self.spec.stage]
        is_whole = self.spec.trains or self.spec.stage == "scoring"
        if is_scoring := share >= 1:
            left = self._evaluations_left.get(run_id, 0)
            unscored = left / (1 + self._backlog.setdefault(run_id, left))
            share = 1 - unscored * (1 - TRAINING_SHARE * is_whole)
        share = min(most, max(least, share, self._done.get(run_id, 0)))
        if run_id not in self._done:
            self._inherited += share
        self._done[run_id] = share
        self._stopwatch.note(run_id, *split_share(share, is_whole), is_scoring)

    def note_tried(self, run_id: str, tried: Container[str]) -> None:
        """`tried` holds "VARIANT@STEP" for the run's evaluations that need no more work."""
        wanted = self.spec.evaluations
        ours = {m.variant for m in wanted.metrics if m.needs_model or not wanted.leaves_tables}
        due = wanted.due.get(run_id, {}).items()
        marks = (f"{each}@{step}" for step, variants in due for each in variants if each in ours)
        self._evaluations_left[run_id] = sum(mark not in tried for mark in marks)
        if run_id in self._backlog:
            self.progress(run_id, 1)

    def saved(self) -> None:
        """Note that this attempt has stored work which no later attempt has to repeat."""
        if not self._advanced:
            self._advanced = True
            self._beat()

    def end(self, outcome: records.AttemptOutcome, error: str | None) -> records.AttemptEnd:
        self._ended.set()
        record = records.AttemptEnd(
            start=self.start,
            outcome=outcome,
            error=error,
            work=self._heartbeat().work,
            advanced=self._advanced,
            pace=self._stopwatch.read(),
            failures=self.failures,
        )
        self._record(record)
        return record

    def _record(self, record: records.AttemptStart | records.AttemptEnd) -> None:
        try:
            records.write_work(self.workspace, record)
        except OSError as error:
            if is_disk_full(error):  # with no sign at all, it would be taken for killed
                self.folder.note_full_disk()
            raise

    def _heartbeat(self) -> records.Heartbeat:
        done = sum(list(self._done.values()))
        return records.Heartbeat(
            start=self.start,
            last_seen=records.now(),
            done=done,
            work=done - self._inherited,
            advanced=self._advanced,
            pace=self._stopwatch.read(),
        )

    def _beat(self) -> None:
        with self._writing, suppress(OSError):  # a failing disk shows in the next real write
            if self.folder.is_open():
                self.folder.write_heartbeat(self._heartbeat())
            else:
                self.stop.reason = "the job was closed"

    def _keep_beating(self) -> None:
        while not self._ended.wait(self.spec.resources.heartbeat_seconds):
            self._beat()


def failure_of(run_id: str, variant: str | None, error: Exception) -> records.Failure:
    detail = "".join(traceback.format_exception(error))
    return records.Failure(run_id=run_id, variant=variant, cause=cause(error), detail=detail)


def cause(error: BaseException) -> str:
    """One line, by which failures are grouped."""
    text = full_disk_cause(error) if is_disk_full(error) else f"{type(error).__name__}: {error}"
    return text.strip().splitlines()[0][:300]
