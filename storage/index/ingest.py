"""How results, decisions and attempts change the tables. score_rows.py does so for scores."""

from collections.abc import Iterator, Mapping, Sequence
from datetime import datetime
from typing import Any, TypeVar

import sqlalchemy as sa
from pydantic_core import to_json
from sqlalchemy import Connection
from sqlalchemy.dialects import postgresql, sqlite

from disbench.storage.index import schema as t
from disbench.storage.index.study_view import early_metrics, final_metrics
from disbench.storage.workspace import records
from disbench.storage.workspace.definition import Definition
from disbench.storage.workspace.results import Result, RunRow, length_of, lineage_of

T = TypeVar("T")


def chunks(items: Sequence[T]) -> Iterator[Sequence[T]]:
    """Pieces that are small enough for an SQL `IN`."""
    return (items[start : start + 500] for start in range(0, len(items), 500))


def _insert(db: Connection, table: sa.Table) -> Any:
    """An INSERT that can say what to do on a conflict."""
    return (sqlite.insert if db.dialect.name == "sqlite" else postgresql.insert)(table)


def insert_new(db: Connection, table: sa.Table, rows: Sequence[Mapping[str, Any]]) -> None:
    """Insert the rows whose keys are not there yet."""
    if rows:
        db.execute(_insert(db, table).on_conflict_do_nothing(), rows)


def put_scores(db: Connection, table: sa.Table, rows: Sequence[Mapping[str, Any]]) -> None:
    """Insert scores. Where one is there already, its value and reason are replaced."""
    if rows:
        statement, key = _insert(db, table), list(table.primary_key)
        new = {"value": statement.excluded.value, "reason": statement.excluded.reason}
        db.execute(statement.on_conflict_do_update(index_elements=key, set_=new), rows)


def insert_columns(db: Connection, table: sa.Table, columns: Mapping[str, list[Any]]) -> None:
    """`insert_new` without SQLAlchemy's work on each row. JSON is given as text."""
    if not any(columns.values()):
        return
    into = f"INSERT INTO {table.name} ({', '.join(columns)})"
    if db.dialect.name == "sqlite":
        source = f"VALUES ({', '.join('?' * len(columns))})"
        values: Any = list(zip(*columns.values(), strict=True))
    else:  # a JSON list for each column, since psycopg is slow to write arrays
        casts = (
            f"json_array_elements_text(%s::json)::{table.c[name].type.compile(db.dialect)}"
            for name in columns
        )
        source = f"SELECT {', '.join(casts)}"
        values = tuple(to_json(each, inf_nan_mode="strings").decode() for each in columns.values())
    db.exec_driver_sql(f"{into} {source} ON CONFLICT DO NOTHING", values)


def _update(db: Connection, table: sa.Table, rows: Sequence[Mapping[str, Any]]) -> None:
    """Each row holds the primary key, and the columns to set."""
    (key,) = table.primary_key
    if rows:
        bound = [{"key" if name == key.name else name: row[name] for name in row} for row in rows]
        db.execute(table.update().where(key == sa.bindparam("key")), bound)


def _add_runs(db: Connection, runs: Sequence[RunRow], imported: bool = False) -> None:
    rows = [{name: getattr(run, name) for name in RunRow.model_fields} for run in runs]
    for row in () if imported else rows:
        row.update(steps=length_of(row["settings"]), lineage=lineage_of(row["settings"]))
    insert_new(db, t.runs, [row | {"status": "planned"} for row in rows])


def add_results(db: Connection, results: Sequence[Result]) -> None:
    _add_runs(db, [result.run for result in results])
    outcome = {"status", "diverged_step", "attempt_id"}
    rows = [{"run_id": each.run.run_id, **each.model_dump(include=outcome)} for each in results]
    _update(db, t.runs, rows)


def ingest(record: records.Record, db: Connection) -> None:
    match record:
        case records.Revision():
            _add_revision(db, record, record.untrained)
        case records.Import():
            _add_import(db, record)
        case records.Submission():
            _add_jobs(db, record)
        case records.Acceptance():
            pairs = record.scheduler_ids.items()
            _update(db, t.jobs, [{"job_id": job, "scheduler_id": given} for job, given in pairs])
        case records.Closure():
            _close_jobs(db, record)
        case records.Cancellation():
            _update(db, t.study_heads, [{"study": record.study, "cancelled": True}])
        case records.Retry():
            _lift_failures(db, record)
        case records.AttemptStart():
            _add_attempt(db, record)
        case records.AttemptEnd():
            _add_attempt(db, record.start)
            ending = record.model_dump(exclude={"start", "created_at"})
            ending |= _ending(record.start, record.created_at)
            _update(db, t.attempts, [{"attempt_id": record.start.attempt_id} | ending])
        case _:
            raise NotImplementedError(type(record))


def _add_import(db: Connection, record: records.Import) -> None:
    _add_revision(db, record, untrained=0)
    _update(db, t.runs, [{"run_id": run.run_id, "status": "done"} for run in record.rows])
    about = {
        each.variant: {"metric": each.name, "version": each.version, "settings": each.settings}
        for each in record.definition.metrics
    }
    fields = ("variant", "representation", "value", "reason")
    for runs in chunks([run for run in record.rows if run.scores]):
        rows = [
            {"run_id": run.run_id, **dict(zip(fields, score, strict=True)), **about[score[0]]}
            for run in runs
            for score in run.scores
        ]
        put_scores(db, t.scores, rows)


def _add_revision(
    db: Connection, record: records.Revision | records.Import, untrained: int
) -> None:
    of_study = t.study_heads.c.study == record.study
    previous = db.scalar(sa.select(t.study_heads.c.revision).where(of_study)) or 0
    key = {"study": record.study, "revision": previous + 1}
    about = record.model_dump(include={"created_at", "digest", "definition"})
    db.execute(t.revisions.insert().values(key | about | {"untrained": untrained}))
    insert_new(db, t.study_heads, [key | {"cancelled": False}])
    _update(db, t.study_heads, [key])
    db.execute(t.scored_runs.delete().where(t.scored_runs.c.study == record.study))
    _add_runs(db, record.rows, imported=isinstance(record, records.Import))
    membership = {"run_id", "dataset", "stack_key", "peer_group", "axes", "stop_at", "pruned"}
    members = [
        key | {"position": position} | run.model_dump(include=membership)
        for position, run in enumerate(record.rows)
    ]
    insert_new(db, t.study_runs, members)
    _add_wishes(db, key, record.definition, record.rows)


def _add_wishes(
    db: Connection, key: dict[str, Any], definition: Definition, runs: Sequence[RunRow]
) -> None:
    """The scores that a revision wants, at the last step and before it."""
    chosen = {"variant", "name", "needs_peers"}
    metrics = [
        key | metric.model_dump(include=chosen) | {"in_results": metric in definition.metrics}
        for metric in final_metrics(definition)
    ]
    insert_new(db, t.study_metrics, metrics)
    is_pause = {}
    if search := definition.search:
        stops = {step for trial in search.trials for step in (*trial.intermediate, trial.stop_at)}
        is_pause = {(search.objectives[0].variant, step): True for step in stops if step}
    if definition.evaluate:
        steps = definition.evaluate.steps_before(max(length_of(run.settings) for run in runs))
        is_pause |= {(m.variant, step): False for m in early_metrics(definition) for step in steps}
    rows = [key | {"variant": v, "step": s, "pause": pause} for (v, s), pause in is_pause.items()]
    insert_new(db, t.study_evaluations, rows)


def _add_jobs(db: Connection, record: records.Submission) -> None:
    shared = record.model_dump(exclude={"jobs", "created_at"}) | {"submitted_at": record.created_at}
    insert_new(db, t.jobs, [shared | job.model_dump(exclude={"run_ids"}) for job in record.jobs])
    pairs = [{"job_id": job.job_id, "run_id": run} for job in record.jobs for run in job.run_ids]
    insert_new(db, t.job_runs, pairs)
    _update(db, t.runs, pairs)


def _close_jobs(db: Connection, record: records.Closure) -> None:
    closed = [job.model_dump(exclude={"failures", "killed"}) for job in record.jobs]
    _update(db, t.jobs, [job | {"closed_at": record.created_at} for job in closed])
    for job in record.jobs:
        shared = {"job_id": job.job_id, "retried": False}
        insert_new(db, t.failures, [shared | failure.model_dump() for failure in job.failures])
        for killed in job.killed:
            _add_attempt(db, killed.start)
            unreported = t.attempts.c.attempt_id == killed.start.attempt_id
            unreported &= t.attempts.c.outcome.is_(None)
            ending = _ending(killed.start, killed.last_seen) | {"outcome": "killed"}
            ending["pace"] = killed.pace and killed.pace.model_dump()
            db.execute(t.attempts.update().where(unreported).values(ending))


def _lift_failures(db: Connection, record: records.Retry) -> None:
    _update(db, t.study_heads, [{"study": record.study, "cancelled": False}])
    members = sa.select(t.study_runs.c.run_id).where(t.study_runs.c.study == record.study)
    db.execute(t.failures.update().where(t.failures.c.run_id.in_(members)).values(retried=True))
    last_jobs = sa.select(t.runs.c.job_id).where(t.runs.c.run_id.in_(members))
    db.execute(
        t.jobs.update().where(t.jobs.c.job_id.in_(last_jobs)).values(strikes=0, stack_limit=None)
    )


def _add_attempt(db: Connection, start: records.AttemptStart) -> None:
    row = start.model_dump(exclude={"created_at"}) | {"started_at": start.created_at}
    insert_new(db, t.attempts, [row])


def _ending(start: records.AttemptStart, end: datetime) -> dict[str, Any]:
    return {"ended_at": end, "seconds": (end - start.created_at).total_seconds()}
