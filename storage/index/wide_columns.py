"""The columns of `results_wide`. A score or loss term gets one when it arrives, and keeps it."""

import itertools
import logging
from collections.abc import Collection, Iterable

import sqlalchemy as sa
from sqlalchemy import Connection

from disbench.storage.index import schema as t
from disbench.storage.index.database import without_waiting
from disbench.storage.index.views import define_wide_view

MAX_COLUMNS = 900  # a row has to fit into one of PostgreSQL's pages
_MAX_NAME_BYTES = 63  # PostgreSQL cuts longer names
_NOT_NAMES = ("true", "false")  # SQLite renames such a column of a view
_log = logging.getLogger(__name__)


def columns_for(db: Connection, scores: Iterable[str]) -> dict[str, str]:
    """Score → its column of `wide_rows`, for all that have one. New ones get theirs if they can."""
    known = db.execute(sa.select(t.wide_columns)).all()
    names = {row.score for row in known}
    new = [score for score in dict.fromkeys(scores) if score not in names]
    if new and not db.info.get("dry"):
        _name(db, new, [row.title for row in known])
        if all(row.is_added for row in known if row.title):  # else `add_waiting` has rows to fill
            add_waiting(db)
        known = db.execute(sa.select(t.wide_columns)).all()
    return {row.score: t.wide_column(row.place) for row in known if row.is_added}


def add_waiting(db: Connection) -> list[str]:
    """Add the columns that are only named, unless a query is reading. Returns their scores."""
    column = t.wide_columns.c
    is_waiting = column.title.is_not(None) & ~column.is_added
    scores = list(db.scalars(sa.select(column.score).where(is_waiting)))

    def add() -> None:
        db.execute(t.wide_columns.update().where(is_waiting).values(is_added=True))
        define_wide_view(db)

    return scores if scores and without_waiting(db, add) else []


def _name(db: Connection, scores: list[str], earlier: list[str | None]) -> None:
    taken = {*t.wide_rows.c.keys(), *_NOT_NAMES, *(title.lower() for title in earlier if title)}
    room, rows = MAX_COLUMNS - len(t.wide_rows.c), []
    for place, score in enumerate(scores, len(earlier)):
        title = _free_title(score, taken) if place < room else None
        rows.append({"score": score, "place": place, "title": title, "is_added": False})
        if title:
            taken.add(title.lower())
        if title not in (score, None):
            _log.warning("In results_wide, the score %r is the column %r.", score, title)
    db.execute(t.wide_columns.insert(), rows)
    if left_out := [row["score"] for row in rows if not row["title"]]:
        _log.warning(
            "results_wide holds at most %s columns. Further scores, such as %r, are in `results`.",
            MAX_COLUMNS,
            left_out[0],
        )


def _free_title(score: str, taken: Collection[str]) -> str:
    """SQLite does not tell names apart by case."""
    stem = score.encode()[: _MAX_NAME_BYTES - len("_score_1000")].decode(errors="ignore")
    numbered = (f"{stem}_score_{number}" for number in itertools.count(2))
    return next(
        name
        for name in itertools.chain([score, f"{stem}_score"], numbered)
        if name.lower() not in taken and 0 < len(name.encode()) <= _MAX_NAME_BYTES
    )
