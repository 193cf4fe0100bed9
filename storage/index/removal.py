"""How a removal and a rename change the tables."""

from collections.abc import Iterable, Sequence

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
    # No other study has these runs, and no other run these jobs. So each table is searched once.
    _delete(db, [*_tables_with("run_id", but_not="study"), t.discarded], "run_id", record.run_ids)
    _delete(db, _tables_with("job_id", but_not="run_id"), "job_id", record.job_ids)
    if record.bytes_left:
        sizes = [{"id": run_id, "bytes": size} for run_id, size in record.bytes_left.items()]
        db.execute(t.runs.update().where(t.runs.c.run_id == sa.bindparam("id")), sizes)
    if study := record.study:
        member = t.study_runs.c
        stays = sa.exists().where(member.study == study, member.run_id == t.runs.c.run_id)
        outlived = db.scalar(sa.select(stays))
        for table in _HISTORY if outlived else ():  # no study can have this name
            _rename(db, table, study, f"{study} (deleted {record.created_at.isoformat()})")
        _delete(db, _tables_with("study"), "study", [study])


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


def _tables_with(column: str, but_not: str = "") -> list[sa.Table]:
    return [
        each for each in t.metadata.tables.values() if column in each.c and but_not not in each.c
    ]


def _delete(db: Connection, tables: Iterable[sa.Table], column: str, values: Sequence[str]) -> None:
    for table in tables:
        for chunk in chunks(values):
            db.execute(table.delete().where(table.c[column].in_(chunk)))


def _rename(db: Connection, table: sa.Table, old: str, new: str) -> None:
    db.execute(table.update().where(table.c.study == old).values(study=new))
