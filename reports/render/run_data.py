"""A table of runs as the JSON that templates/runs.js reads."""

import base64

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from disbench.reports import labels
from disbench.reports.content import Column, RunTable


def run_data(table: RunTable) -> dict[str, object]:
    curves = [
        {"key": each.key, "label": each.label, "frames": list(map(_frame, each.frames))}
        for each in table.curves
    ]
    return {
        "columns": list(map(_column, table.columns)),
        "curves": curves,
        "stacks": _packed(table.stacks),
        "settings": table.settings,
        "traversals": {
            row: base64.b64encode(png).decode() for row, png in table.traversals.items()
        },
    }


def _packed(numbers: ArrayLike) -> str:
    """float32 in base64, which a browser need not parse until it is used. NaN is a gap."""
    with np.errstate(over="ignore"):
        singles = np.asarray(numbers, dtype=float).astype("<f4")
    singles[np.isinf(singles)] = np.nan
    return base64.b64encode(singles.tobytes()).decode()


def _frame(frame: pd.DataFrame) -> dict[str, object]:
    return {"steps": frame.columns.tolist(), "rows": _packed(frame.index), "values": _packed(frame)}


def _column(column: Column) -> dict[str, object]:
    """A column of words is its distinct `levels` in order, and each run's place among them."""
    entry: dict[str, object] = {"key": column.key, "label": column.label, "role": column.role}
    if column.role == "id":
        return entry | {"values": column.values.tolist()}
    if column.role == "score":
        entry |= {"score": column.score, "sign": column.sign, "in_table": column.in_table}
        return entry | {"values": _packed(column.values)}
    levels = list(column.colours) or sorted(column.values.unique(), key=labels.setting_order)
    entry |= {"levels": levels, "colours": list(column.colours.values()) or None}
    return entry | {"values": _packed(pd.Index(levels).get_indexer(column.values))}
