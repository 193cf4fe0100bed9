"""Refuses an unknown name in double quotes, which SQLite would read as text.

SQLite never does so for a name in backticks. So it is asked to compile the query, without running
it, with backticks in their place.
"""

import functools
import sqlite3
from collections import defaultdict
from collections.abc import Iterable, Iterator
from contextlib import suppress
from typing import Any

import sqlglot
from sqlglot import exp
from sqlglot.errors import ErrorLevel, SqlglotError
from sqlglot.tokens import Token

from disbench.storage.index.views import quoted

_UNKNOWN = "no such column: "


def check_quoted_names(connection: sqlite3.Connection, query: str) -> list[str]:
    """Raises ValueError, or returns warnings: `study = "mine"` was released, and still works."""
    names = {each.start: each for each in _tokens(query) if query[each.start] == '"'}

    def first_unknown(starts: Iterable[int]) -> str | None:
        try:
            connection.execute("EXPLAIN " + _in_backticks(query, [names[each] for each in starts]))
        except sqlite3.Error as error:  # any other error is found when the query runs
            if str(error).startswith(_UNKNOWN):
                return str(error).removeprefix(_UNKNOWN)
        return None

    @functools.cache
    def is_column(start: int) -> bool:
        return start not in names or first_unknown([start]) is None

    if (first := first_unknown(names)) is None:
        return []
    values = {start for start, others in _compared(query).items() if any(map(is_column, others))}
    if (unknown := first_unknown(names.keys() - values)) is not None:
        raise ValueError(_UNKNOWN + unknown)
    text = quoted(first, "'")
    return [
        f'"{first}" is not a column, so it was read as text. If that is what you meant, put text '
        f"in single quotes: {text}."
    ]


def _tokens(query: str) -> list[Token]:
    try:
        return sqlglot.tokenize(query + "\n/**/", read="sqlite")  # SQLite allows an open comment
    except SqlglotError:
        raise ValueError("a quotation mark or bracket is never closed") from None


def _in_backticks(query: str, names: list[Token]) -> str:
    characters = list(query)
    for name in sorted(names, key=lambda each: -each.start):
        characters[name.start : name.end + 1] = quoted(name.text, "`")
    return "".join(characters)


def _compared(query: str) -> dict[int, list[int]]:
    """Where a name starts in the query → where the names start that it is compared with."""
    others = defaultdict(list)
    with suppress(SqlglotError):
        tree = sqlglot.parse_one(query, read="sqlite", error_level=ErrorLevel.IGNORE)
        for one, other in (pair for node in tree.walk() for pair in _comparisons(node)):
            for value, column in ((_bare(one), _source(other)), (_bare(other), _source(one))):
                if isinstance(value, exp.Column) and isinstance(column, exp.Column):
                    others[value.this.meta.get("start")].append(column.this.meta.get("start"))
    return others


def _comparisons(node: Any) -> Iterator[tuple[Any, Any]]:
    values = []
    if isinstance(node, exp.In):
        values = node.expressions
    elif isinstance(node, exp.Between):
        values = [node.args.get("low"), node.args.get("high")]
    elif isinstance(node, exp.Case):
        values = [when.this for when in node.args["ifs"]]
    elif isinstance(node, exp.Predicate):
        values = [node.expression]
    for value in values:
        if isinstance(node.this, exp.Tuple) and isinstance(value, exp.Tuple):
            yield from zip(node.this.expressions, value.expressions, strict=False)
        else:
            yield node.this, value


def _bare(node: Any) -> Any:
    return _bare(node.this) if isinstance(node, exp.Paren | exp.Collate) else node


def _source(node: Any) -> Any:
    """`lower(study)` and `axes ->> 'prior'` count as the columns that they read."""
    node = _bare(node)
    reads = isinstance(node, exp.Func) and not isinstance(node, exp.AggFunc)
    return _source(node.this) if reads else node
