"""Writes many rows, without the work that SQLAlchemy does on each. JSON is given as text."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from typing import Any

import sqlalchemy as sa
from pydantic_core import to_json
from sqlalchemy import Connection

Rows = Sequence[tuple[Any, ...]]
_FILLING_CACHE_KIB = 400_000


def marker(db: Connection) -> str:
    """What stands for a parameter in a statement."""
    return "?" if db.dialect.name == "sqlite" else "%s"


def literal(db: Connection, column: sa.Column[Any], value: str | int | None) -> str:
    """A column's value as it is written in a statement that has parameters too."""
    compiler = db.dialect.statement_compiler(db.dialect, None)
    text = compiler.render_literal_value(None if value is None else str(value), sa.Text())
    return text if db.dialect.name == "sqlite" else f"{text}::{column.type.compile(db.dialect)}"


def insert_rows(db: Connection, table: sa.Table, columns: Sequence[str], rows: Rows) -> None:
    """Insert the rows whose keys are not there yet."""
    if not rows:
        return
    into = f"INSERT INTO {table.name} ({', '.join(columns)})"
    if db.dialect.name == "sqlite":
        values = ", ".join("?" * len(columns))
        db.exec_driver_sql(f"{into} VALUES ({values}) ON CONFLICT DO NOTHING", list(rows))
    else:
        source, lists = _as_select(db, table, columns, rows)
        db.exec_driver_sql(f"{into} {source} ON CONFLICT DO NOTHING", lists)


def insert_all(db: Connection, statements: Mapping[str, Rows]) -> int:
    """Run each INSERT for its rows. Returns how many were new: the others are left out."""

    def run(ending: str) -> int:
        done = (db.exec_driver_sql(text + ending, list(rows)) for text, rows in statements.items())
        return sum(each.rowcount for each in done)

    if db.dialect.name == "postgresql":  # there ON CONFLICT is slow, even if it never applies
        with suppress(sa.exc.IntegrityError), db.begin_nested():
            return run("")
    return run(" ON CONFLICT DO NOTHING")


def update_rows(db: Connection, table: sa.Table, columns: Sequence[str], rows: Rows) -> None:
    """The first column is the table's key, and no two rows have the same."""
    if not rows:
        return
    key, *others = columns
    if db.dialect.name == "sqlite":
        changes = ", ".join(f"{name} = ?" for name in others)
        statement = f"UPDATE {table.name} SET {changes} WHERE {key} = ?"
        db.exec_driver_sql(statement, [(*row[1:], row[0]) for row in rows])
    else:
        source, lists = _as_select(db, table, columns, rows)
        changes = ", ".join(f"{name} = new.{name}" for name in others)
        statement = f"UPDATE {table.name} old SET {changes} FROM ({source}) new"
        db.exec_driver_sql(f"{statement} WHERE old.{key} = new.{key}", lists)


def _as_select(
    db: Connection, table: sa.Table, columns: Sequence[str], rows: Rows
) -> tuple[str, tuple[str, ...]]:
    """For PostgreSQL: a JSON list for each column, since psycopg is slow to write arrays."""
    casts = (
        f"json_array_elements_text(%s::json)::{table.c[name].type.compile(db.dialect)} AS {name}"
        for name in columns
    )
    lists = (to_json(each, inf_nan_mode="strings").decode() for each in zip(*rows, strict=True))
    return f"SELECT {', '.join(casts)}", tuple(lists)


@contextmanager
def filling(db: Connection) -> Iterator[None]:
    """The database's settings while rows are added all over its tables."""
    if db.dialect.name == "sqlite":
        usual = db.exec_driver_sql("PRAGMA cache_size").scalar()
        db.exec_driver_sql(f"PRAGMA cache_size = -{_FILLING_CACHE_KIB}")
        yield
        db.exec_driver_sql(f"PRAGMA cache_size = {usual}")
    else:  # it has no statistics of a table as it fills, and would scan it for each batch
        db.exec_driver_sql("SET LOCAL enable_seqscan = off")
        db.exec_driver_sql("SET LOCAL jit = off")  # until the commit: compiling costs seconds
        yield
        db.exec_driver_sql("SET LOCAL enable_seqscan = DEFAULT")
