"""Named arrays as Parquet: one row per tensor, with little-endian, row-major bytes."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from disbench.storage.workspace.files import read_parquet, write_parquet

Arrays = Mapping[str, NDArray[Any]]

_SCHEMA = pa.schema(
    {
        "name": pa.string(),
        "dtype": pa.string(),
        "shape": pa.list_(pa.int64()),
        "data": pa.large_binary(),
    }
)


def write_tensors(path: Path, arrays: Arrays, header: Mapping[str, Any] | None = None) -> None:
    rows = [
        {
            "name": name,
            "dtype": array.dtype.name,
            "shape": array.shape,
            "data": array.astype(array.dtype.newbyteorder("<"), copy=False).tobytes(),
        }
        for name, array in arrays.items()
    ]
    table = pa.Table.from_pylist(rows, _SCHEMA)
    # Trained weights do not compress.
    options = {"compression": "none", "use_dictionary": False, "write_statistics": False}
    write_parquet(path, table, header, **options)


def read_tensors(path: Path) -> tuple[dict[str, NDArray[Any]], dict[str, Any]]:
    table, header = read_parquet(path)
    arrays = {
        row["name"]: np.frombuffer(row["data"], np.dtype(row["dtype"]).newbyteorder("<"))
        .astype(row["dtype"])
        .reshape(row["shape"])
        for row in table.to_pylist()
    }
    return arrays, header
