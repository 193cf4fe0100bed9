"""A query's answer on standard output."""

import json
import math
import sys
import tempfile
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from enum import StrEnum
from itertools import chain, islice
from pathlib import Path
from typing import Any

from disbench.benchmark.errors import InputError
from disbench.lazy import lazy_import
from disbench.reports.render.csv_file import write_csv
from disbench.storage.index.answer import Answer, rows_at_once

pa, pq = lazy_import("pyarrow"), lazy_import("pyarrow.parquet")
tabulate = lazy_import("tabulate")

_BATCHES_IN_A_ROW_GROUP = 6


class Format(StrEnum):
    table = "table"
    csv = "csv"
    json = "json"
    parquet = "parquet"


def write_answer(answer: Answer, output: Format) -> None:
    if output in (Format.json, Format.parquet):
        for name, times in Counter(answer.columns).items():
            if times > 1:
                raise InputError(f"two columns are called {name}. Rename one with AS.")
    {"table": _table, "csv": _csv, "json": _json, "parquet": _parquet}[output](answer)


def _batches(answer: Answer) -> Iterator[list[tuple[Any, ...]]]:
    rows = iter(answer.rows)
    return iter(lambda: list(islice(rows, rows_at_once(answer.columns))), [])


def _table(answer: Answer) -> None:
    """The first batch of rows decides how wide the columns are."""

    def text(value: Any) -> str:
        return "NULL" if value is None else f"{value:.6g}" if type(value) is float else str(value)

    batches = ([map(text, row) for row in rows] for rows in _batches(answer))
    start = tabulate.tabulate(next(batches, []), answer.columns, disable_numparse=True)
    print(start)
    rules = (line.split() for line in start.splitlines() if not line.strip("- "))
    count = len(answer.columns)
    widths = next((list(map(len, rule)) for rule in rules if len(rule) == count), [0] * count)
    for rows in batches:  # tabulate would take longer than the query
        print("\n".join("  ".join(map(str.ljust, row, widths)).rstrip() for row in rows))


def _csv(answer: Answer) -> None:
    write_csv(sys.stdout, chain([answer.columns], answer.rows), "\n")


def _json(answer: Answer) -> None:
    def cell(value: Any) -> Any:
        return None if isinstance(value, float) and not math.isfinite(value) else value

    print("[", end="")
    for number, rows in enumerate(_batches(answer)):
        objects = [dict(zip(answer.columns, map(cell, row), strict=True)) for row in rows]
        print(", " if number else "", json.dumps(objects, default=str)[1:-1], sep="", end="")
    print("]")


def _parquet(answer: Answer) -> None:
    """Only the last row settles a column's type, so the batches wait in temporary files."""
    types = dict.fromkeys(answer.columns, pa.null())
    with tempfile.TemporaryDirectory() as folder:
        paths: list[Path] = []
        for rows in _batches(answer):
            columns = {}
            for name, values in zip(answer.columns, zip(*rows, strict=True), strict=True):
                with _naming_mixed_types(name):
                    columns[name] = pa.array(values)
                    both = [pa.schema({name: each}) for each in (types[name], columns[name].type)]
                    types[name] = pa.unify_schemas(both, promote_options="permissive").types[0]
            paths.append(Path(folder, str(len(paths))))
            pq.write_table(pa.table(columns), paths[-1])
        schema = pa.schema(types)
        with pq.ParquetWriter(sys.stdout.buffer, schema) as writer:
            for start in range(0, len(paths), _BATCHES_IN_A_ROW_GROUP):
                group = paths[start : start + _BATCHES_IN_A_ROW_GROUP]
                tables = [pq.ParquetFile(path).read().cast(schema, safe=False) for path in group]
                writer.write_table(pa.concat_tables(tables))


@contextmanager
def _naming_mixed_types(column: str) -> Iterator[None]:
    try:
        yield
    except pa.ArrowException:
        raise InputError(f"the column {column} mixes types. Choose one with CAST.") from None
