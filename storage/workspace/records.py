"""Immutable records of what happened. With the run folders they are all that the index is made of.

Decisions (records/decisions/) are written under the lease and numbered, so their order never
depends on a clock. Work records (records/work/) are written by jobs, under unique names.
Only a Removal takes anything out of them, and only what they say of the runs that are deleted.
"""

import json
from collections.abc import Callable
from datetime import UTC, datetime
from pathlib import Path
from typing import Any, ClassVar, Literal

from pydantic import BaseModel, Field, ValidationError

from disbench.lazy import lazy_import
from disbench.storage.errors import DamagedFile
from disbench.storage.text import FreeText
from disbench.storage.workspace.definition import Definition, Member
from disbench.storage.workspace.files import (
    read_json,
    read_parquet,
    token,
    visible_names,
    write_json,
    write_parquet,
)
from disbench.storage.workspace.folder import Workspace
from disbench.storage.workspace.received import ReceivedRun

pa = lazy_import("pyarrow")


def now() -> datetime:
    return datetime.now(UTC)


def new_submission_id() -> str:
    return f"{now():%Y%m%dT%H%M%S}-{token()}"


class Record(BaseModel):
    kind: ClassVar[str]

    created_at: datetime = Field(default_factory=now)


class Revision(Record):
    kind = "revision"

    study: str
    digest: str
    definition: Definition
    untrained: int  # when it was stored; this decides the stacks, so a resume gets the same ones
    rows: list[Member]


class ImportedMember(Member):
    # (variant, representation, value, reason) of the scores that this import adds or replaces
    scores: list[tuple[str, str, float | None, str | None]]
    origin: str | None = None  # if this import adds the run from a bundle


class Import(Record):
    """A revision with its results. These runs have no folder, so this is all there is of them."""

    kind = "import"

    study: str
    digest: str
    definition: Definition  # each of its metrics is one score
    rows: list[ImportedMember]


class Receipt(Record):
    """Results that came in a bundle. Their scores are in work records, as a job's are."""

    kind = "receipt"

    rows: list[ReceivedRun]


class Job(BaseModel):
    job_id: str
    run_ids: list[str]
    trains: bool
    variants: list[str]  # for every run
    peer_variants: dict[str, list[str]]  # by run id: those that depend on the run's peers
    threads: int
    stack_limit: int | None = None  # set once a larger stack of these runs ran out of memory
    strikes: int = 0  # failures in a row: jobs that had these runs, and saved nothing


class Submission(Record):
    """It is written before the scheduler is asked, so that every job is known to the files."""

    kind = "submission"

    submission_id: str
    study: str
    scheduler: str
    host: str
    jobs: list[Job]


class Acceptance(Record):
    kind = "acceptance"

    scheduler_ids: dict[str, str]  # by job id


class Failure(BaseModel):
    run_id: str
    variant: str | None  # the metric that failed, or None for training
    cause: FreeText
    detail: FreeText = ""


class AttemptStart(Record):
    kind = "start"

    attempt_id: str
    job_id: str
    node: str
    device: str
    gpus: int
    processor: str
    threads: int
    stack_size: int
    libraries: dict[str, str]


class Pace(BaseModel):
    """Where an attempt's time has gone. The time left is estimated from it."""

    starting_seconds: float = 0
    training_seconds: float = 0
    scoring_seconds: float = 0  # publishing included
    trained: float = 0  # in those seconds, counted in whole runs
    scored: float = 0


class Heartbeat(BaseModel):
    """A running attempt's progress. Not a record: the attempt rewrites its own file."""

    start: AttemptStart
    last_seen: datetime
    done: float  # how many runs' worth of the job's work is done
    work: float  # how much of that this attempt did
    advanced: bool  # it has saved a checkpoint, a result or a score
    pace: Pace | None = None


class ClosedJob(BaseModel):
    job_id: str
    outcome: str
    cause: FreeText | None = None
    strikes: int = 0
    stack_limit: int | None = None
    failures: list[Failure] = []
    killed: list[Heartbeat] = []  # the last sign of each attempt that could not report its end


class Closure(Record):
    """The scheduler no longer has these jobs. What they left undone may be sent again."""

    kind = "closure"

    jobs: list[ClosedJob]


class Cancellation(Record):
    kind = "cancellation"

    study: str


class Retry(Record):
    """Lifts a study's cancellation and its runs' failures."""

    kind = "retry"

    study: str


class Discard(Record):
    """A revision trains these runs again, since it needs something that their results lack."""

    kind = "discard"

    study: str
    revision: int
    attempts: dict[str, list[str]]  # run id → those that trained or scored it


class Removal(Record):
    """What `delete` or `clean` removed. pending.py carries it out before it becomes a decision."""

    kind = "removal"

    study: str | None = None  # if one is deleted
    run_ids: list[str] = []  # these go entirely, with their scores
    job_ids: list[str] = []  # those that held no other run
    dropped: dict[str, list[str]] = {}  # run id → the files that its result loses
    bytes_left: dict[str, int] = {}  # run id → the size of the files that such a result keeps
    paths: list[str] = []  # all other files and folders, from the workspace's root


class Rename(Record):
    """pending.py carries it out too."""

    kind = "rename"

    study: str
    new_name: str
    moves: dict[str, str]  # of files and folders, from the workspace's root


AttemptOutcome = Literal["finished", "stopped", "fault", "out_of_memory", "refused"]


class AttemptEnd(Record):
    kind = "end"

    start: AttemptStart
    outcome: AttemptOutcome
    error: FreeText | None = None  # if it finished: the error that made it take a slower way
    work: float
    advanced: bool
    failures: list[Failure] = []
    pace: Pace | None = None


class ScoreRow(BaseModel):
    run_id: str
    result_attempt_id: str
    variant: str
    version: int
    settings: dict[str, Any]
    representation: str
    metric: str
    value: float | None
    reason: FreeText | None
    matrix_name: str | None
    matrix: list[list[float | None]] | None  # [latents][factors]
    peer_attempt_ids: list[str] = []  # of the results of settings["peers"], in that order


class Scores(Record):
    kind = "scores"

    attempt_id: str
    rows: list[ScoreRow]


class IntermediateRow(BaseModel):
    run_id: str
    step: int
    variant: str
    representation: str
    metric: str
    value: float | None
    reason: FreeText | None


class IntermediateScores(Record):
    """Scores before a run's last step. Of two rows with the same key, the later record wins."""

    kind = "intermediate"

    attempt_id: str
    rows: list[IntermediateRow]


Decision = (
    Revision | Import | Receipt | Submission | Acceptance | Closure | Cancellation | Retry | Discard
)
Work = AttemptStart | AttemptEnd | Scores | IntermediateScores
_KINDS: dict[str, type[Record]] = {kind.kind: kind for kind in Record.__subclasses__()}
_JSON_COLUMNS = ("settings", "axes", "scores", "terms")


def decisions_folder(workspace: Workspace) -> Path:
    return workspace.root / "records" / "decisions"


def pending_folder(workspace: Workspace) -> Path:
    return workspace.root / "records" / "pending"


def work_folder(workspace: Workspace) -> Path:
    return workspace.root / "records" / "work"


def write_decision(workspace: Workspace, record: Decision | Removal, number: int) -> str:
    return _write(decisions_folder(workspace), f"{number:09d}-{token()}", record)


def write_pending(workspace: Workspace, record: Removal | Rename) -> None:
    """Call it under the lease. The file already has the name that it will have as a decision."""
    last = max(filter(is_record, visible_names(decisions_folder(workspace))), default="0")
    _write(pending_folder(workspace), f"{int(last.partition('-')[0]) + 1:09d}-{token()}", record)


def write_work(workspace: Workspace, record: Work) -> str:
    return _write(work_folder(workspace), f"{record.created_at:%Y%m%dT%H%M%S%f}-{token()}", record)


def _write(folder: Path, stem: str, record: Record) -> str:
    """Records with rows are Parquet, the others JSON. Returns the file's name."""
    content = record.model_dump(mode="json")
    rows = content.pop("rows", None)
    path = folder / f"{stem}.{record.kind}.{'json' if rows is None else 'parquet'}"
    if rows is None:
        write_json(path, content)
    else:
        write_parquet(path, pa.Table.from_pylist(_convert(rows, json.dumps)), content)
    return path.name


def is_record(name: str) -> bool:
    parts = name.split(".")
    return len(parts) == 3 and parts[1] in _KINDS and parts[2] in ("json", "parquet")


def read_record(path: Path) -> Record:
    kind = _KINDS[path.name.split(".")[1]]
    try:
        if path.suffix == ".json":
            return kind.model_validate(read_json(path))
        table, content = read_parquet(path)
        return kind.model_validate(content | {"rows": _convert(table.to_pylist(), json.loads)})
    except ValidationError:
        raise DamagedFile(path, "its fields are not a record's") from None


def _convert(rows: list[dict[str, Any]], convert: Callable[[Any], Any]) -> list[dict[str, Any]]:
    """Nested values are kept as JSON text, so that every file has the same columns."""
    for row in rows:
        row.update({key: convert(row[key]) for key in _JSON_COLUMNS if key in row})
    return rows
