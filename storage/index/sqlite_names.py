"""Two places where SQLite would misread a name in a query, and give a wrong answer in silence."""

import functools
import re
import sqlite3
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from typing import Any

import sqlglot
from sqlglot import exp
from sqlglot.errors import ErrorLevel, SqlglotError
from sqlglot.tokenizer_core import Token, TokenType

from disbench.storage.index.views import quoted

_UNKNOWN = "no such column: "
_HAVE_DOTTED_KEYS = ("axes", "imported")


def with_whole_keys(query: str) -> str:
    """Older SQLite reads `axes ->> 'model.width'` as a path of two keys, and so finds NULL."""
    tokens = _tokens(query)
    paths = {
        key: quoted(f'$."{key.text}"', "'")
        for owner, arrow, key in zip(tokens, tokens[1:], tokens[2:], strict=False)
        if owner.text.lower() in _HAVE_DOTTED_KEYS
        and arrow.text in ("->", "->>")
        and key.token_type is TokenType.STRING
        and re.fullmatch(r'[^$"]*\.[^"]*', key.text)
    }
    return _replaced(query, paths)


def as_typed(title: str, query: str) -> str:
    """A column without an alias is named after its expression, which `with_whole_keys` changed."""
    return title if title in query else re.sub(r"""'\$\."(.*?)"'""", r"'\1'", title)


def check_quoted_names(connection: sqlite3.Connection, query: str) -> list[str]:
    """Raises ValueError for an unknown name in double quotes, which SQLite would read as text.

    It never does so for a name in backticks, so it is asked to compile the query with those.
    `study = "mine"` was released, and still works. For that, a warning is returned.
    """
    tokens = _tokens(query)
    identifiers = (each for each in tokens if each.token_type is TokenType.IDENTIFIER)
    names = {each.start: each for each in identifiers if query[each.start] == '"'}
    begin = next((each.start for each in tokens if each.token_type is not TokenType.SEMICOLON), 0)

    def first_unknown(starts: Iterable[int]) -> str | None:
        strict = _replaced(query, {names[at]: quoted(names[at].text, "`") for at in starts})
        try:
            connection.execute(f"EXPLAIN {strict[begin:]}")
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


def _replaced(query: str, texts: Mapping[Token, str]) -> str:
    characters = list(query)
    for token in sorted(texts, key=lambda each: -each.start):
        characters[token.start : token.end + 1] = texts[token]
    return "".join(characters)


def _compared(query: str) -> dict[int, list[int]]:
    """Where a name starts in the query → where the names start that it is compared with."""
    others = defaultdict(list)
    for one, other in (pair for node in _nodes(query) for pair in _comparisons(node)):
        for value, column in ((_bare(one), _source(other)), (_bare(other), _source(one))):
            if isinstance(value, exp.Column) and isinstance(column, exp.Column):
                others[value.this.meta.get("start")].append(column.this.meta.get("start"))
    return others


def _nodes(query: str) -> Iterator[Any]:
    """sqlglot gives up at syntax that it does not know, so it starts again at each WHERE."""
    tokens = _tokens(query)
    parser = sqlglot.Dialect.get_or_raise("sqlite").parser(error_level=ErrorLevel.IGNORE)
    wheres = [at for at, each in enumerate(tokens) if each.token_type is TokenType.WHERE]
    for at in (None, *wheres):
        with suppress(SqlglotError):
            part = tokens[at:]
            trees = parser.parse_into(exp.Where, part, query) if at else parser.parse(part, query)
            yield from (node for tree in trees if tree for node in tree.walk())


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
