"""A query's answer on standard output."""

import csv
import json
import math
import sys
from collections import Counter
from enum import StrEnum
from typing import TYPE_CHECKING, Any

from disbench.benchmark.errors import InputError

if TYPE_CHECKING:
    from disbench.storage.index.sql import Answer


class Format(StrEnum):
    table = "table"
    csv = "csv"
    json = "json"
    parquet = "parquet"


def write_answer(answer: "Answer", output: Format) -> None:
    if output in (Format.json, Format.parquet):
        for name, times in Counter(answer.columns).items():
            if times > 1:
                raise InputError(f"two columns are called {name}. Rename one with AS.")
    {"table": _table, "csv": _csv, "json": _json, "parquet": _parquet}[output](answer)


def _table(answer: "Answer") -> None:
    def text(value: Any) -> str:
        return "NULL" if value is None else f"{value:.6g}" if type(value) is float else str(value)

    rows = [answer.columns, *([text(value) for value in row] for row in answer.rows)]
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    rows.insert(1, ["-" * width for width in widths])
    for row in rows:
        print("  ".join(map(str.ljust, row, widths)).rstrip())


def _csv(answer: "Answer") -> None:
    def cell(value: Any) -> Any:
        # A spreadsheet would run such text as a formula.
        is_formula = isinstance(value, str) and value.startswith(("=", "+", "-", "@", "\t", "\r"))
        return f"'{value}" if is_formula else value

    rows = (map(cell, row) for row in (answer.columns, *answer.rows))
    csv.writer(sys.stdout, lineterminator="\n").writerows(rows)


def _json(answer: "Answer") -> None:
    def cell(value: Any) -> Any:
        return None if isinstance(value, float) and not math.isfinite(value) else value

    rows = [dict(zip(answer.columns, map(cell, row), strict=True)) for row in answer.rows]
    print(json.dumps(rows, default=str))


def _parquet(answer: "Answer") -> None:
    import pyarrow as pa
    import pyarrow.parquet as pq

    columns = {}
    for index, name in enumerate(answer.columns):
        try:
            columns[name] = pa.array([row[index] for row in answer.rows])
        except pa.ArrowException:
            raise InputError(f"the column {name} mixes types. Choose one with CAST.") from None
    pq.write_table(pa.table(columns), sys.stdout.buffer)
