"""Finds the workspace's files that the database has not seen, and reads them in batches."""

import functools
import gc
import logging
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import TYPE_CHECKING, TypeVar

import sqlalchemy as sa
from pydantic import Field, ValidationError
from sqlalchemy import Connection

from disbench.lazy import lazy_import
from disbench.storage.errors import DamagedFile
from disbench.storage.index import removal, score_rows, wide
from disbench.storage.index import schema as t
from disbench.storage.index.bulk import filling, insert_rows
from disbench.storage.index.ingest import add_attempts, add_results, chunks, ingest, publishers
from disbench.storage.index.last_listing import LastListing
from disbench.storage.workspace import records
from disbench.storage.workspace.files import FORMAT_VERSION, visible_names
from disbench.storage.workspace.folder import Workspace
from disbench.storage.workspace.results import (
    CURVES,
    MANIFEST,
    REPRESENTATION,
    Result,
    find_damage,
    published_ids,
    read_result,
)
from disbench.storage.workspace.summaries import read_factor_names, read_loss_terms

if TYPE_CHECKING:
    from disbench.storage.workspace import score_files
else:  # most commands find no new scores, and need no Arrow
    score_files = lazy_import("disbench.storage.workspace.score_files")

S = TypeVar("S")
T = TypeVar("T")
FINISHED = t.runs.c.attempt_id.is_not(None)
_MANY_FILES = 1000
_BATCH_BYTES = 8_000_000  # of score records, which take ten times that once they are read
_SCORES = f".{records.Scores.kind}."
_log = logging.getLogger(__name__)


class _Manifest(Result):
    format_version: int = Field(le=FORMAT_VERSION)


class FileReader:
    """Reads files into the database, and commits nothing."""

    leaves_notes = True  # in the workspace, which only the holder of the lease may do

    def __init__(self, workspace: Workspace, db: Connection) -> None:
        self.workspace = workspace
        self.db = db
        self.collected = 0  # results and records read so far
        self.damaged_records: set[Path] = set()
        self._last_decision = 0
        self._work = records.work_folder(workspace)
        self._decisions = records.decisions_folder(workspace)
        self._factor_names: dict[str, list[str]] = {}  # by dataset

    def read_new_files(self) -> bool:
        """Whether there were any. Repeating it changes nothing."""
        listing = LastListing(self.workspace, self.db, len(self._list_decisions()))
        if listing.still_holds():
            return False
        # Listed in the reverse of the order of writing, so whatever a file refers to is seen too.
        work, published = set(visible_names(self._work)), published_ids(self.workspace)
        seen, before = self._names(t.collected_records.c.name), self.collected
        decisions = sorted(self._list_decisions() - seen)
        new = sorted(filter(records.is_record, work - seen))
        with filling(self.db), _fewer_garbage_collections():
            for name in decisions:
                self._read_decision(name)
            published -= self._names(t.runs.c.run_id, FINISHED)
            self._read_results(sorted(published))
            self._read_scores([name for name in new if _SCORES in name])
            self._read_other_work([name for name in new if _SCORES not in name])
        if self.leaves_notes and not (decisions or published or new):
            listing.found_nothing()
        if self.collected - before > _MANY_FILES and self.db.dialect.name == "postgresql":
            # Else it plans the next queries for the small tables that it last saw.
            self.db.exec_driver_sql(f"ANALYZE {', '.join(t.metadata.tables)}")
        return self.collected > before

    def complete_migration(self) -> None:
        """Add what the first release did not index: sizes, loss terms, factors and wide rows."""
        with filling(self.db), _fewer_garbage_collections():
            for chunk in chunks(sorted(self._names(t.runs.c.run_id, t.runs.c.status != "planned"))):
                known = publishers(self.db, chunk)
                found = (find_damage(self.workspace, each, only=())[0] for each in chunk)
                same = [r for r in found if r and r.attempt_id == known[r.run.run_id]]
                add_results(self.db, self._summarised(same))
                wide.renew(self.db, chunk)

    def _list_decisions(self) -> set[str]:
        names = set(filter(records.is_record, visible_names(self._decisions)))
        self._last_decision = int(max(names, default="0").partition("-")[0])
        return names

    def _names(self, column: sa.Column[str], *conditions: sa.ColumnElement[bool]) -> set[str]:
        """A column of file names. Fetched as one text, which is several times faster."""
        joined = self.db.scalar(
            sa.select(sa.func.aggregate_strings(column, "/")).where(*conditions)
        )
        return set(joined.split("/")) if joined else set()

    def _read_record(self, path: Path) -> records.Record | None:
        try:
            record = records.read_record(path)
        except DamagedFile as damage:
            self._leave_out(damage)
            return None
        self.collected += 1
        return record

    def _read_decision(self, name: str) -> None:
        if decision := self._read_record(self._decisions / name):
            self._apply(name, decision)

    def _leave_out(self, damage: DamagedFile) -> None:
        self.damaged_records.add(damage.path)
        warn_once(f"{damage}. It is left out.")

    def _note_as_read(self, names: Iterable[str]) -> None:
        insert_rows(self.db, t.collected_records, ["name"], [(name,) for name in names])

    def _apply(self, name: str, decision: records.Record) -> None:
        match decision:
            case records.Discard():
                score_rows.discard(self.db, decision)
            case records.Removal():
                removal.remove(self.db, decision)
            case records.Rename():
                removal.rename(self.db, decision)
            case _:
                ingest(decision, self.db)
        if isinstance(decision, records.Revision | records.Import):
            wide.follow_revision(self.db, decision)
        self._note_as_read([name])

    def _read_results(self, run_ids: Sequence[str]) -> None:
        late = False
        for chunk in chunks(run_ids):
            results = [result for run_id in chunk if (result := self._read_result(run_id))]
            add_results(self.db, self._summarised(results))
            self.collected += len(results)
            attempts = t.attempts.c.attempt_id.in_({result.attempt_id for result in results})
            ended = attempts & t.attempts.c.outcome.is_not(None)
            late |= bool(self.db.scalar(sa.select(sa.exists().where(ended))))
        if late:  # a run's folder has come back, so its scores have to be read again
            seen = self._names(t.collected_records.c.name).intersection(visible_names(self._work))
            self._read_scores(sorted(name for name in seen if _SCORES in name))

    def _read_result(self, run_id: str) -> Result | None:
        # The usual case first, with no `Path` and one pass over the text: three times as fast.
        path = f"{self.workspace.root}/runs/{run_id[:2]}/{run_id}/{MANIFEST}"
        with suppress(OSError, ValidationError), open(path, "rb", 0) as file:  # noqa: PTH123
            result = _Manifest.model_validate_json(file.read())
            if result.run.run_id == run_id:
                return result
        try:
            return read_result(self.workspace, run_id, only=())
        except DamagedFile as damage:
            warn_once(f"{damage}. It is left out.")
            return None

    def _summarised(self, results: list[Result]) -> list[Result]:
        """The first release put the loss terms and the factors only in the Parquet files."""
        done = [each for each in results if each.status == "done"]
        older = [each for each in done if each.loss_terms is None]
        curves = (self.workspace.run(each.run.run_id) / CURVES for each in older)
        for result, terms in zip(older, _read_ahead(read_loss_terms, curves), strict=True):
            result.loss_terms = terms
        for result in (each for each in done if each.factor_names is None):
            dataset = str(result.run.settings.get("dataset"))
            if not self._factor_names.get(dataset):
                table = self.workspace.run(result.run.run_id) / REPRESENTATION
                self._factor_names[dataset] = read_factor_names(table)
            result.factor_names = self._factor_names[dataset]
        return results

    def _read_again(self, run_ids: Sequence[str]) -> None:
        if run_ids:
            score_rows.forget_results(self.db, run_ids)
            self._read_results(run_ids)

    def _read_scores(self, names: Sequence[str]) -> None:
        batches = _batches([self._work / name for name in names])
        found = _read_ahead(score_files.read_scores, batches) if batches else ()
        for paths, (scores, damaged) in zip(batches, found, strict=True):
            for damage in damaged:
                self._leave_out(damage)
            score_rows.add_scores(self.db, scores, self._publishers(scores))
            read = {path.name for path in paths} - {damage.path.name for damage in damaged}
            self._note_as_read(read)
            self.collected += len(read)

    def _publishers(self, scores: Sequence["score_files.RunScores"]) -> dict[str, str | None]:
        """Where scores describe another result than the index knows, the run's folder decides."""
        known = publishers(self.db, (each.run_id for each in scores))
        for run_id, scored in dict.fromkeys(each[:2] for each in scores):
            if known.get(run_id, scored) == scored:
                continue
            if result := find_damage(self.workspace, run_id)[0]:
                if result.attempt_id != known[run_id]:
                    self._read_again([run_id])
                    known[run_id] = result.attempt_id
            elif score_rows.adopt_result(self.db, run_id, scored):
                known[run_id] = scored
        return known

    def _read_other_work(self, names: Sequence[str]) -> None:
        for chunk in chunks(names):
            attempts, read = [], []
            for name in chunk:
                if not (record := self._read_record(self._work / name)):
                    continue
                if isinstance(record, records.AttemptStart | records.AttemptEnd):
                    attempts.append(record)
                elif isinstance(record, records.IntermediateScores):
                    score_rows.add_evaluations(self.db, record)
                read.append(name)
            add_attempts(self.db, attempts)
            self._note_as_read(read)


@contextmanager
def _fewer_garbage_collections() -> Iterator[None]:
    """They would walk through a large study's rows again and again."""
    thresholds = gc.get_threshold()
    gc.set_threshold(200_000)
    try:
        yield
    finally:
        gc.set_threshold(*thresholds)


def _batches(paths: Iterable[Path]) -> list[list[Path]]:
    batches: list[list[Path]] = []
    filled = _BATCH_BYTES
    for path in paths:
        if filled >= _BATCH_BYTES:
            batches.append([])
            filled = 0
        batches[-1].append(path)
        filled += path.stat().st_size
    return batches


def _read_ahead(read: Callable[[S], T], sources: Iterable[S]) -> Iterator[T]:
    """`map`, in threads that stay a little ahead of the caller. Arrow lets them run at once."""
    with ThreadPoolExecutor(2) as threads:
        begun: deque[Future[T]] = deque()
        for source in sources:
            begun.append(threads.submit(read, source))
            if len(begun) > 2:
                yield begun.popleft().result()
        while begun:
            yield begun.popleft().result()


@functools.cache
def warn_once(message: str) -> None:
    """A driver collects in every round."""
    _log.warning("%s", message)
