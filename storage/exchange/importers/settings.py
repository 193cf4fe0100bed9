"""A column of settings, whose cells may be numbers, lists such as 64,128, or names."""

import re

import numpy as np
import pyarrow as pa

from disbench.storage.exchange.importers.findings import Setting, as_setting, unescaped
from disbench.storage.exchange.importers.roles import is_known_setting
from disbench.storage.exchange.tables.numbers import AMBIGUOUS, NUMBER, decimal_marks, matches
from disbench.storage.exchange.tables.table import IN_DOUBT, Column

_THOUSANDS = re.compile(r"(\w+_)?(steps?|iterations|iters|samples|images|updates)")  # as a rule
_WHOLE = re.compile(r"(\w+_)?((batch|hidden)_size|width|dim|latents|units|seed)|(num|n)_\w+")
_LIST = re.compile(r"(0|[1-9]\d*)([, ](0|[1-9]\d*))+")  # 300,000 is none, by its zeros
_LIKE_THOUSANDS = re.compile(r"\d{1,3}([, ]\d{3})+")


def read_settings(column: Column, notes: list[str]) -> list[Setting | None]:
    """An empty cell gives None. The word "none" is kept, since it may be a real setting."""
    texts = column.texts()
    cells = pa.chunked_array([texts], pa.string())
    is_number = matches(cells, NUMBER) & ~matches(cells, r"^0\d+$")
    names = np.zeros(len(texts), bool)
    if (~is_number & np.not_equal(texts, "")).any() and not is_known_setting(column):
        names = matches(cells, r"^\d+[eE]\d+$")  # among words, 1e5 is one too
    is_number &= ~names
    if lists := _lists(column, texts):
        is_number &= [text not in lists for text in texts]
        if doubtful := sorted(filter(_LIKE_THOUSANDS.fullmatch, lists)):
            notes.append(
                f"{column.title} is kept as text, since {doubtful[0]!r} may be a list. If it is "
                "one number, remove its thousands separator."
            )
    rows = np.flatnonzero(is_number)
    numbers = dict(zip(rows.tolist(), _numbers(column.filled("").only(rows)), strict=True))

    def setting(row: int, text: str) -> Setting | None:
        if not text or text.lower() == "nan":
            return None
        if names[row]:
            return text
        return as_setting(text if text.isdigit() else numbers.get(row, unescaped(text)))

    return [setting(row, text) for row, text in enumerate(texts)]


def _lists(column: Column, texts: list[str]) -> set[str]:
    """The cells that may list several numbers."""
    distinct = set(texts)
    lists = set(filter(_LIST.fullmatch, distinct))
    if column.table_marks == {","}:
        lists = {text for text in lists if text.count(",") != 1}
    is_one_number = _THOUSANDS.fullmatch(column.name) or (
        is_known_setting(column) and column.name not in ("width", "architecture", "study")
    )
    if is_one_number or any(re.sub("[, ]", "", text) in distinct for text in lists):
        return set()
    grouped = set(filter(_LIKE_THOUSANDS.fullmatch, distinct))
    return set() if lists < grouped else lists


def _numbers(column: Column) -> list[float]:
    counts = _THOUSANDS.fullmatch(column.name)
    numbers = column.numbers(whole=bool(counts or _WHOLE.fullmatch(column.name)))
    if counts and not decimal_marks(column.cells):
        for row in np.flatnonzero(matches(column.cells, AMBIGUOUS) & (numbers < 1000)):
            raise column.fault(int(row), IN_DOUBT)  # 300.000 steps are hardly 300
    return list((numbers + 0.0).tolist())  # −0 + 0 is 0
