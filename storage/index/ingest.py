"""How results, decisions and attempts change the tables. score_rows.py does so for scores."""

import json
from collections.abc import Iterable, Iterator, Mapping, Sequence
from datetime import datetime
from operator import attrgetter, itemgetter
from typing import Any, NamedTuple, TypeVar

import sqlalchemy as sa
from sqlalchemy import Connection
from sqlalchemy.dialects import postgresql, sqlite

from disbench.storage.index import schema as t
from disbench.storage.index.bulk import insert_rows, update_rows
from disbench.storage.index.study_view import early_metrics, final_metrics
from disbench.storage.text import storable
from disbench.storage.workspace import records
from disbench.storage.workspace.definition import Definition
from disbench.storage.workspace.received import ReceivedRun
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


def _update(db: Connection, table: sa.Table, rows: Sequence[Mapping[str, Any]]) -> None:
    """Each row holds the primary key, and the columns to set."""
    (key,) = table.primary_key
    if rows:
        bound = [{"key" if name == key.name else name: row[name] for name in row} for row in rows]
        db.execute(table.update().where(key == sa.bindparam("key")), bound)


def publishers(db: Connection, run_ids: Iterable[str]) -> dict[str, str | None]:
    """Run id → the attempt that published its result, if it has one. Unknown runs are left out."""
    found: dict[str, str | None] = {}
    for chunk in chunks(list(set(run_ids))):
        query = sa.select(t.runs.c.run_id, t.runs.c.attempt_id).where(t.runs.c.run_id.in_(chunk))
        found.update(db.execute(query).all())
    return found


def _add_runs(db: Connection, runs: Sequence[RunRow], imported: bool = False) -> None:
    plain = [name for name in RunRow.model_fields if name != "settings"]
    columns, values = [*plain, "settings", "status", "steps", "lineage"], attrgetter(*plain)
    for chunk in chunks(runs):
        known = publishers(db, (run.run_id for run in chunk))
        rows = [
            (*values(run), json.dumps(run.settings), "planned")
            + ((None, None) if imported else (length_of(run.settings), lineage_of(run.settings)))
            for run in chunk
            if run.run_id not in known
        ]
        insert_rows(db, t.runs, columns, rows)


class _Outcome(NamedTuple):
    """What a result adds to the index, whether it was published here or came in a bundle."""

    run_id: str
    status: str
    diverged_step: int | None
    attempt_id: str
    latent_dim: int | None  # an encoder's is known only now
    origin: str | None
    terms: Mapping[str, float | None]
    factor_names: Sequence[str]
    bytes: int | None = None


def add_results(db: Connection, results: Sequence[Result]) -> None:
    _add_runs(db, [result.run for result in results])
    outcomes = [
        _Outcome(
            *(each.run.run_id, each.status, each.diverged_step, each.attempt_id),
            each.run.latent_dim,
            origin=None,
            bytes=sum(file.size for file in each.files.values()),
            terms=each.loss_terms or {},
            factor_names=each.factor_names or [],
        )
        for each in results
    ]
    _add_outcomes(db, outcomes)


def _add_received(db: Connection, runs: Sequence[ReceivedRun]) -> None:
    for chunk in chunks(runs):
        known = publishers(db, (run.run_id for run in chunk))  # the others have been deleted
        kept = (run for run in chunk if run.run_id in known)
        _add_outcomes(db, [_Outcome(**run.model_dump(include={*_Outcome._fields})) for run in kept])


def _add_outcomes(db: Connection, outcomes: Sequence[_Outcome]) -> None:
    columns = [name for name in _Outcome._fields if name in t.runs.c]
    update_rows(db, t.runs, columns, list(map(attrgetter(*columns), outcomes)))
    done = [each for each in outcomes if each.status == "done"]
    terms = [
        (each.run_id, storable(term), value)
        for each in done
        for term, value in each.terms.items()
        if value is not None
    ]
    insert_rows(db, t.loss_terms, ("run_id", "term", "value"), terms)
    names = [
        (each.run_id, json.dumps([*map(storable, each.factor_names)], ensure_ascii=False))
        for each in done
        if each.factor_names
    ]
    insert_rows(db, t.run_factors, ("run_id", "names"), names)


def ingest(record: records.Record, db: Connection) -> None:
    match record:
        case records.Revision():
            _add_revision(db, record, record.untrained)
        case records.Import():
            _add_import(db, record)
        case records.Receipt():
            _add_received(db, record.rows)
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
        case _:
            raise NotImplementedError(type(record))


def _add_import(db: Connection, record: records.Import) -> None:
    _add_revision(db, record, untrained=0)
    _update(db, t.runs, [{"run_id": run.run_id, "status": "done"} for run in record.rows])
    _update(db, t.runs, [{"run_id": r.run_id, "origin": r.origin} for r in record.rows if r.origin])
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
    plain = ("run_id", "dataset", "stack_key", "peer_group", "stop_at", "pruned")
    values = attrgetter(*plain)
    members = [
        (*key.values(), position, json.dumps(run.axes), *values(run))
        for position, run in enumerate(record.rows)
    ]
    members.sort(key=itemgetter(4))  # a database inserts fastest in the order of the key
    insert_rows(db, t.study_runs, (*key, "position", "axes", *plain), members)
    _add_wishes(db, key, record.definition, record.rows)


def _add_wishes(
    db: Connection, key: dict[str, Any], definition: Definition, runs: Sequence[RunRow]
) -> None:
    """The scores that a revision wants, at the last step and before it."""
    chosen = {"variant", "name", "needs_peers"}
    metrics = [
        key
        | metric.model_dump(include=chosen)
        | {"in_results": metric in definition.metrics, "data": metric.data}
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
    pairs = [(run_id, job.job_id) for job in record.jobs for run_id in job.run_ids]
    insert_rows(db, t.job_runs, ("run_id", "job_id"), pairs)
    update_rows(db, t.runs, ("run_id", "job_id"), list(dict(pairs).items()))


def _close_jobs(db: Connection, record: records.Closure) -> None:
    closed = [job.model_dump(exclude={"failures", "killed"}) for job in record.jobs]
    _update(db, t.jobs, [job | {"closed_at": record.created_at} for job in closed])
    for job in record.jobs:
        shared = {"job_id": job.job_id, "retried": False}
        insert_new(db, t.failures, [shared | failure.model_dump() for failure in job.failures])
        for killed in job.killed:
            add_attempts(db, [killed.start])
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


def add_attempts(db: Connection, news: Sequence[records.AttemptStart | records.AttemptEnd]) -> None:
    ends = [each for each in news if isinstance(each, records.AttemptEnd)]
    starts = (each.start if isinstance(each, records.AttemptEnd) else each for each in news)
    rows = [
        start.model_dump(exclude={"created_at"}) | {"started_at": start.created_at}
        for start in {each.attempt_id: each for each in starts}.values()
    ]
    insert_new(db, t.attempts, rows)
    rows = [
        end.model_dump(exclude={"start", "created_at"})
        | _ending(end.start, end.created_at)
        | {"attempt_id": end.start.attempt_id}
        for end in ends
    ]
    _update(db, t.attempts, rows)


def _ending(start: records.AttemptStart, end: datetime) -> dict[str, Any]:
    return {"ended_at": end, "seconds": (end - start.created_at).total_seconds()}
