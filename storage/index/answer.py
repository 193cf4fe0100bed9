"""The answer to a user's query, in parts that each fit in memory."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from typing import Any

_CELLS_AT_ONCE = 200_000


@dataclass(frozen=True)
class Answer:
    columns: list[str]
    rows: Iterable[tuple[Any, ...]]  # JSON columns hold text, on both databases
    warnings: list[str] = field(default_factory=list)


def rows_at_once(columns: list[str]) -> int:
    return min(5000, _CELLS_AT_ONCE // max(1, len(columns)))


def parts_of(cursor: Any) -> Iterator[Answer]:
    """At least one, even if there is no row."""
    if cursor.description is None:
        raise ValueError("it is empty")
    columns = [column[0] for column in cursor.description]
    while True:
        rows = cursor.fetchmany(rows_at_once(columns))
        yield Answer(columns, rows)
        if len(rows) < rows_at_once(columns):
            return
