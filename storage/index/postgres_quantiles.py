"""Writes `median` and `quantile` in the words that PostgreSQL has for them.

Only a superuser could add a quantile aggregate whose time does not grow with the rows squared.
"""

import sqlglot
from sqlglot.errors import SqlglotError
from sqlglot.tokenizer_core import Token, TokenType

_DEPTH = {
    TokenType.L_PAREN: 1,
    TokenType.L_BRACKET: 1,
    TokenType.R_PAREN: -1,
    TokenType.R_BRACKET: -1,
}


def with_percentiles(query: str) -> str:
    try:
        tokens = sqlglot.tokenize(query, read="postgres")
    except SqlglotError:  # PostgreSQL will say what is wrong
        return query
    for at in reversed(range(1, len(tokens) - 1)):  # one call at a time, since they may be nested
        name = tokens[at]
        typed = query[name.start : name.end + 1].lower()
        is_call = typed in ("median", "quantile") and tokens[at + 1].text == "("
        if is_call and tokens[at - 1].token_type not in (TokenType.DOT, TokenType.ALIAS):
            match typed, _arguments(query, tokens[at + 1 :]):
                case "median", ([value], end):
                    share = "0.5"
                case "quantile", ([value, share], end):
                    pass
                case _:
                    continue
            if not query[end:].lstrip().lower().startswith(("as (", "as(")):  # WITH median(x) AS
                call = f"percentile_cont({share}) WITHIN GROUP (ORDER BY {value})"
                return with_percentiles(query[: name.start] + call + query[end:])
    return query


def _arguments(query: str, tokens: list[Token]) -> tuple[list[str], int]:
    """The texts in the brackets that the tokens begin with, and where the brackets end."""
    texts, start, depth = [], tokens[0].end + 1, 0
    for token in tokens:
        depth += _DEPTH.get(token.token_type, 0)
        if depth == 0 or (depth == 1 and token.token_type is TokenType.COMMA):
            texts.append(query[start : token.start])
            start = token.end + 1
        if depth == 0:
            return texts, start
    return [], start
