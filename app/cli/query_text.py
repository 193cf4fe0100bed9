"""The query of `disbench sql`: typed, or read from a file or standard input."""

import io
import os
import re
import sys
from pathlib import Path

from disbench.benchmark.errors import InputError
from disbench.lazy import lazy_import

chardet = lazy_import("chardet")

_ENCODINGS = ("utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32", "cp1252")


def refuse_option(query: str | None) -> str | None:
    """Unknown options arrive as the query, since a comment also begins with two dashes."""
    if query and re.fullmatch(r"--?\w\S*", query):
        raise InputError(f"sql has no option {query}. See: disbench sql --help")
    return query


def read_query(given: str | None) -> str:
    if given is None and sys.stdin.isatty():
        raise InputError('give a query or its file, as in: disbench sql "SELECT * FROM results"')
    if given is None or given == "-":
        return _text(sys.stdin.buffer.read())
    if os.path.exists(given) and not Path(given).is_dir():  # noqa: PTH110  (False if too long)
        return _text(Path(given).read_bytes())
    if re.fullmatch(r"\S+\.sql", given):
        raise InputError(f"there is no file {given}.")
    return given


def _text(content: bytes) -> str:
    found = chardet.detect(content, include_encodings=_ENCODINGS, compat_names=False)
    return io.TextIOWrapper(io.BytesIO(content), found["encoding"] or "utf-8", "replace").read()
