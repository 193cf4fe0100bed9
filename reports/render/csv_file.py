"""Tables as CSV that a spreadsheet will not run."""

import re

import pandas as pd

FORMULA = re.compile(r"\s*[=+\-@]|[\t\r]")
NUMBER = re.compile(r"[+-]?\d+(\.\d*)?(e[+-]?\d+)?")


def render_csv(frame: pd.DataFrame) -> bytes:
    safe = frame.rename(columns=_as_text).copy()
    for position, dtype in enumerate(frame.dtypes):  # by position, since names may repeat
        if not pd.api.types.is_numeric_dtype(dtype):
            safe.isetitem(position, frame.iloc[:, position].map(_as_text))
    text = safe.to_csv(index=False, lineterminator="\r\n")
    return str(text).encode(errors="backslashreplace")


def _as_text(cell: object) -> object:
    """Puts an apostrophe before text that would be read as a formula."""
    if isinstance(cell, str) and FORMULA.match(cell) and not NUMBER.fullmatch(cell):
        return f"'{cell}"
    return cell
