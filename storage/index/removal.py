"""How a removal and a rename change the tables."""

from collections.abc import Iterator, Sequence

import sqlalchemy as sa
from sqlalchemy import Connection

from disbench.storage.index import schema as t
from disbench.storage.index.ingest import chunks
from disbench.storage.index.score_rows import forget_results
from disbench.storage.workspace.records import Removal, Rename

# These also describe the runs that outlive a study: who trained them, which of their scores were
# discarded, and which plug-in metrics gave the others.
_HISTORY = (t.jobs, t.discarded, t.study_evaluations, t.study_metrics)


def remove(db: Connection, record: Removal) -> None:
    forget_results(db, record.run_ids)  # also the scores that compared other runs with these
    _delete(db, "run_id", record.run_ids)
    _delete(db, "job_id", record.job_ids)
    if record.bytes_left:
        sizes = [{"id": run_id, "bytes": size} for run_id, size in record.bytes_left.items()]
        db.execute(t.runs.update().where(t.runs.c.run_id == sa.bindparam("id")), sizes)
    if study := record.study:
        outlived = db.scalar(sa.select(sa.exists().where(t.study_runs.c.study == study)))
        for table in _HISTORY if outlived else ():  # no study can have this name
            _rename(db, table, study, f"{study} (deleted {record.created_at.isoformat()})")
        _delete(db, "study", [study])


def rename(db: Connection, record: Rename) -> None:
    for table in _tables_with("study"):
        _rename(db, table, record.study, record.new_name)


def compact(db: Connection) -> None:
    """Give SQLite's unused pages back, once they are worth writing the whole file again."""
    if db.dialect.name != "sqlite":
        return
    free, pages = (db.scalar(sa.text(f"PRAGMA {each}_count")) for each in ("freelist", "page"))
    db.commit()
    if 10 * free > pages:
        db.connection.cursor().execute("VACUUM")  # through SQLAlchemy it would be in a transaction


def _tables_with(column: str) -> Iterator[sa.Table]:
    return (table for table in t.metadata.tables.values() if column in table.c)


def _delete(db: Connection, column: str, values: Sequence[str]) -> None:
    # A run's job and its failures go only with the run, so there `job_id` need not be searched.
    tables = (each for each in _tables_with(column) if column != "job_id" or "run_id" not in each.c)
    for table in tables:
        for chunk in chunks(values):
            db.execute(table.delete().where(table.c[column].in_(chunk)))


def _rename(db: Connection, table: sa.Table, old: str, new: str) -> None:
    db.execute(table.update().where(table.c.study == old).values(study=new))
