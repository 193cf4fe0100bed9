"""A query's answer on standard output."""

import json
import math
import sys
from collections import Counter
from enum import StrEnum
from typing import TYPE_CHECKING, Any

from disbench.benchmark.errors import InputError
from disbench.lazy import lazy_import
from disbench.reports.render.csv_file import write_csv

if TYPE_CHECKING:
    from disbench.storage.index.sql import Answer

pa, pq = lazy_import("pyarrow"), lazy_import("pyarrow.parquet")
tabulate = lazy_import("tabulate")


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

    rows = [map(text, row) for row in answer.rows]
    print(tabulate.tabulate(rows, answer.columns, disable_numparse=True))


def _csv(answer: "Answer") -> None:
    write_csv(sys.stdout, [answer.columns, *answer.rows], "\n")


def _json(answer: "Answer") -> None:
    def cell(value: Any) -> Any:
        return None if isinstance(value, float) and not math.isfinite(value) else value

    rows = [dict(zip(answer.columns, map(cell, row), strict=True)) for row in answer.rows]
    print(json.dumps(rows, default=str))


def _parquet(answer: "Answer") -> None:
    columns = {}
    for index, name in enumerate(answer.columns):
        try:
            columns[name] = pa.array([row[index] for row in answer.rows])
        except pa.ArrowException:
            raise InputError(f"the column {name} mixes types. Choose one with CAST.") from None
    pq.write_table(pa.table(columns), sys.stdout.buffer)
