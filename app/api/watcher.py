"""What `disbench watch` shows of a workspace. It reads a private index, and imports no torch."""

import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, TypeVar

from sqlalchemy import Connection

from disbench.api.messages import counts_line, duration
from disbench.api.status_text import log_parts, status_notes
from disbench.reports import live_page
from disbench.reports.live_page import Failure, Progress
from disbench.reports.run_page import run_document
from disbench.storage.index.mirror import Mirror
from disbench.storage.index.run_details import load_run
from disbench.storage.index.run_history import run_history
from disbench.storage.index.study_results import load_results
from disbench.storage.index.study_view import StudyView, study_names
from disbench.storage.workspace.files import tail_of
from disbench.storage.workspace.folder import Workspace
from disbench.storage.workspace.job_folder import JobFolder
from disbench.storage.workspace.records import now
from disbench.studies.dispatch.slurm.driver_jobs import detached_note
from disbench.studies.dispatch.slurm.site import briefly
from disbench.studies.dispatch.status import Status, study_status
from disbench.studies.dispatch.target import OpenJob

T = TypeVar("T")
MAX_CAUSES, MAX_JOBS, MAX_LINKED_RUNS = 10, 200, 8
LOG_BYTES, EXCERPT_BYTES = 1_000_000, 4000  # from the end of each log
_FRESH_SECONDS = 2.0
_SCHEDULER_SECONDS = 30.0  # sites ask users not to poll SLURM more often
_REST = 5  # something that took a second to make is kept for this many


@dataclass
class _Kept:
    value: Any
    until: float
    version: object  # if it is not None and still holds, the value does too


class Watcher:
    """It reads only when a page asks, and one thing at a time."""

    def __init__(self, mirror: Mirror) -> None:
        self._mirror, self._workspace = mirror, mirror.workspace
        self._kept: dict[tuple[str, ...], _Kept] = {}
        self._lock = threading.RLock()
        self._curves: dict[str, live_page.KeptCurves] = {}  # by study

    def _cached(
        self, key: tuple[str, ...], make: Callable[[], T], version: object = None, least: float = 0
    ) -> T:
        with self._lock:
            kept = self._kept.get(key)
            is_same = kept and version is not None and version == kept.version
            if not (kept and (is_same or time.monotonic() < kept.until)):
                started, value = time.monotonic(), make()
                rest = max(least, _FRESH_SECONDS, _REST * (time.monotonic() - started))
                kept = self._kept[key] = _Kept(value, time.monotonic() + rest, version)
            return kept.value  # type: ignore[no-any-return]

    @contextmanager
    def _reading(self) -> Iterator[Connection]:
        with self._lock:
            self._cached(("index",), self._mirror.update)
            with self._mirror.reading() as db:
                yield db

    def studies(self) -> list[str]:
        with self._reading() as db:
            return study_names(db)

    def _status(self, db: Connection, name: str) -> Status:
        return self._cached(
            ("status", name), lambda: study_status(self._workspace, StudyView.of(db, name))
        )

    def summary(self, name: str) -> tuple[str, float]:
        """The runs by state, and the share of the work that is done."""
        with self._reading() as db:
            status = self._status(db, name)
            return counts_line(status), status.progress(self._workspace).share

    def progress(self, name: str) -> Progress:
        with self._reading() as db:
            return self._cached(("progress", name), lambda: self._progress(db, name))

    def _progress(self, db: Connection, name: str) -> Progress:
        status, workspace = self._status(db, name), self._workspace

        def ask_scheduler() -> tuple[Status, str | None]:
            with briefly():
                return status.with_pending(workspace), detached_note(workspace, name)

        asked, note = self._cached(("queue", name), ask_scheduler, least=_SCHEDULER_SECONDS)
        status = replace(status, pending=asked.pending)
        reasons = {key: each.reason for each in asked.pending for key in each.scheduler_ids}
        failures = [
            Failure(cause, len(ids), ids[:MAX_LINKED_RUNS], self._log(db, ids[0], EXCERPT_BYTES))
            for cause, ids in list(status.failures.items())[:MAX_CAUSES]
        ]
        return Progress(
            *self.summary(name),
            notes=status_notes(status, workspace, status.losses(workspace)[1], note),
            queue=[self._job(job, reasons) for job in status.jobs[:MAX_JOBS]],
            jobs=len(status.jobs),
            failures=failures,
        )

    def _job(self, job: OpenJob, reasons: dict[str, str]) -> list[str]:
        beats = JobFolder(self._workspace, job.job_id).heartbeats()
        start = [job.scheduler_id or "not yet accepted", job.job_id]
        if job.scheduler_id in reasons or not beats:
            waited = duration((now() - job.submitted_at).total_seconds())
            reason = f" ({reasons[job.scheduler_id]})" if job.scheduler_id in reasons else ""
            return [*start, f"waiting{reason}, sent {waited} ago", "", "", ""]
        beat, runs = beats[-1], beats[-1].start.stack_size
        state = f"last seen {duration((now() - beat.last_seen).total_seconds())} ago"
        return [*start, state, beat.start.node, f"{runs:,}", f"{beat.done / max(1, runs):.0%}"]

    def runs(self, name: str) -> live_page.Explorer:
        with self._reading() as db:
            # Running jobs rewrite their curves, which no record announces.
            version = None if self._status(db, name).jobs else self._mirror.version

            def make() -> live_page.Explorer:
                results = load_results(self._workspace, db, name)
                return live_page.explorer(results, self._curves.setdefault(name, {}))

            return self._cached(("runs", name), make, version)

    def run_files(self, run_id: str) -> dict[str, bytes]:
        """Those of `disbench show`."""
        with self._reading() as db:
            for key in [key for key in self._kept if key[0] == "run" and key[1] != run_id]:
                del self._kept[key]
            return self._cached(
                ("run", run_id),
                lambda: live_page.run_files(run_document(*load_run(self._workspace, db, run_id))),
            )

    def log(self, run_id: str) -> str:
        with self._reading() as db:
            return self._log(db, run_id, LOG_BYTES)

    def _log(self, db: Connection, run_id: str, limit: int) -> str:
        parts = log_parts(self._workspace, run_history(db, run_id))
        return "\n".join(part if isinstance(part, str) else _tail(part, limit) for part in parts)


def _tail(path: Path, limit: int) -> str:
    try:
        return tail_of(path, limit)
    except OSError as error:
        return f"It cannot be read: {error.strerror}."


@contextmanager
def watching(workspace: Workspace, study: str | None) -> Iterator[Watcher]:
    """Refuses a study that the workspace lacks."""
    with TemporaryDirectory(prefix="disbench-watch-") as folder:
        mirror = Mirror(workspace, Path(folder))
        mirror.update()
        if study:
            with mirror.reading() as db:
                StudyView.of(db, study)
        yield Watcher(mirror)
