"""A table of codes as a file."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import pyarrow as pa

from disbench.benchmark.scoring.representation import CONSTANTS, Representation
from disbench.storage.workspace.files import read_parquet, write_parquet


def write_table(path: Path, table: Representation, header: Mapping[str, Any] | None = None) -> None:
    columns = table.to_columns()
    repetitive = [name for name in columns if columns[name].dtype.kind != "f" or name in CONSTANTS]
    write_parquet(path, pa.table(columns), header, use_dictionary=repetitive)


def read_table(path: Path) -> Representation:
    table, _ = read_parquet(path)
    return Representation.from_columns(
        {name: table[name].to_numpy() for name in table.column_names}
    )
