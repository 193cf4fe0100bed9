"""Rewrites calls in a user's query, so that PostgreSQL answers them as SQLite does.

Only a superuser could add a quantile aggregate whose time does not grow with the rows squared.
"""

import sqlglot
from sqlglot.errors import SqlglotError
from sqlglot.tokenizer_core import Token, TokenType

# By name and number of arguments. `rows` is the call's FILTER. A CASE gets the title of its ELSE.
_CALLS = {
    ("median", 1): "percentile_cont(0.5) WITHIN GROUP (ORDER BY {0}){rows}",
    ("quantile", 2): "percentile_cont({1}) WITHIN GROUP (ORDER BY {0}){rows}",
    # PostgreSQL's rounding errors give a constant such as 0.1 a spread, and so a correlation.
    ("corr", 2): """CASE WHEN corr({0}, {1}){rows} = 'NaN'
        OR min(({0}) + 0 * ({1})){rows} = max(({0}) + 0 * ({1})){rows}
        OR min(({1}) + 0 * ({0})){rows} = max(({1}) + 0 * ({0})){rows}
        THEN NULL ELSE corr({0}, {1}){rows} END""",
    ("stddev", 1): """CASE WHEN stddev({0}){rows} = 'NaN' THEN NULL
        WHEN min({0}){rows} = max({0}){rows} THEN 0 * stddev({0}){rows}
        ELSE stddev({0}){rows} END""",
    ("round", 2): "round(CAST({0} AS numeric), {1})",
}
_DEPTH = {
    TokenType.L_PAREN: 1,
    TokenType.L_BRACKET: 1,
    TokenType.R_PAREN: -1,
    TokenType.R_BRACKET: -1,
}


def rewritten(query: str) -> str:
    try:
        tokens = sqlglot.tokenize(query, read="postgres")
    except SqlglotError:  # PostgreSQL will say what is wrong
        return query
    starts = [
        name.start
        for before, name, after in zip(tokens, tokens[1:], tokens[2:], strict=False)
        if any(query[name.start : name.end + 1].lower() == each for each, _ in _CALLS)
        and after.token_type is TokenType.L_PAREN
        and before.token_type not in (TokenType.DOT, TokenType.ALIAS)
    ]
    for start in reversed(starts):  # the inner calls first
        query = query[:start] + _first_call_rewritten(query[start:])
    return query


def _first_call_rewritten(text: str) -> str:
    name, *tokens = sqlglot.tokenize(text, read="postgres")
    arguments, closed = _in_brackets(text, tokens)
    end, rest = closed, [each for each in tokens if each.start >= closed]
    if [each.token_type for each in rest[:2]] == [TokenType.FILTER, TokenType.L_PAREN]:
        end = _in_brackets(text, rest[1:])[1]
    following = [each.token_type for each in rest if each.start >= end]
    is_window = following[:1] == [TokenType.OVER]
    is_table = following[:2] == [TokenType.ALIAS, TokenType.L_PAREN]  # WITH median(x) AS (…)
    call = _CALLS.get((name.text.lower(), len(arguments)))
    if not call or is_window or is_table:
        return text
    return call.format(*arguments, rows=text[closed:end]) + " " + text[end:]


def _in_brackets(text: str, tokens: list[Token]) -> tuple[list[str], int]:
    """The texts in the brackets that the tokens begin with, and where the brackets end."""
    texts, start, depth = [], tokens[0].end + 1, 0
    for token in tokens:
        depth += _DEPTH.get(token.token_type, 0)
        if depth == 0 or (depth == 1 and token.token_type is TokenType.COMMA):
            texts.append(text[start : token.start])
            start = token.end + 1
        if depth == 0:
            return texts, start
    return [], start
