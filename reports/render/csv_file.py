"""Tables as CSV that a spreadsheet will not run."""

import csv
import io
import re
from collections.abc import Iterable
from typing import TYPE_CHECKING, TextIO

if TYPE_CHECKING:
    import pandas as pd

_FORMULA = re.compile(r"\s*[=+\-@]|[\t\r]")
_NUMBER = re.compile(r"[+-]?\d+(\.\d*)?(e[+-]?\d+)?|-inf")


def write_csv(file: TextIO, rows: Iterable[Iterable[object]], line_end: str) -> None:
    """The first row is the header. None becomes an empty cell."""
    csv.writer(file, lineterminator=line_end).writerows(map(_inert, row) for row in rows)


def render_csv(frame: "pd.DataFrame") -> bytes:
    file = io.StringIO()
    cells = frame.astype(str).to_numpy(object, copy=True)
    cells[frame.isna().to_numpy(bool)] = None
    write_csv(file, [frame.columns, *cells], "\r\n")
    return file.getvalue().encode(errors="backslashreplace")


def _inert(cell: object) -> object:
    """Puts an apostrophe before text that would be read as a formula. -0.5 stays a number."""
    if isinstance(cell, str) and _FORMULA.match(cell) and not _NUMBER.fullmatch(cell):
        return f"'{cell}"
    return cell
