"""Tables as CSV that a spreadsheet will not run."""

import csv
import io
import re
from collections.abc import Iterable
from typing import TYPE_CHECKING, TextIO

if TYPE_CHECKING:
    import pandas as pd

_ROWS_AT_ONCE = 5_000
_FORMULA = re.compile(r"\s*[=+\-@]|[\t\r]")
_NUMBER = re.compile(r"[+-]?\d+(\.\d*)?(e[+-]?\d+)?|-inf")


def write_csv(file: TextIO, rows: Iterable[Iterable[object]], line_end: str) -> None:
    """The first row is the header. None becomes an empty cell."""
    csv.writer(file, lineterminator=line_end).writerows(map(_inert, row) for row in rows)


def render_csv(frame: "pd.DataFrame") -> bytes:
    file = io.StringIO()
    write_csv(file, [frame.columns], "\r\n")
    for start in range(0, len(frame), _ROWS_AT_ONCE):
        columns = (
            _cells(column) for _, column in frame.iloc[start : start + _ROWS_AT_ONCE].items()
        )
        csv.writer(file).writerows(zip(*columns, strict=True))
    return file.getvalue().encode(errors="backslashreplace")


def _cells(column: "pd.Series") -> list[object]:
    cells = (
        column.tolist() if column.dtype == float else list(map(_inert, column.astype(str).tolist()))
    )
    for row in column.isna().to_numpy().nonzero()[0]:
        cells[row] = None
    return list(cells)


def _inert(cell: object) -> object:
    """Puts an apostrophe before text that would be read as a formula. -0.5 stays a number."""
    if isinstance(cell, str) and _FORMULA.match(cell) and not _NUMBER.fullmatch(cell):
        return f"'{cell}"
    return cell
