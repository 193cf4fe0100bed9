"""Weights and pictures as Parquet.

A tensor is one row, with little-endian, row-major bytes. A sheet of pictures is one row with a PNG,
so that reports need no model.
"""

import io
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray
from PIL import Image

from disbench.storage.workspace.files import (
    read_header,
    read_parquet,
    read_row_group,
    write_parquet,
    write_parquet_parts,
)

Arrays = Mapping[str, NDArray[Any]]
_SCHEMA = pa.schema(
    {
        "name": pa.string(),
        "dtype": pa.string(),
        "shape": pa.list_(pa.int64()),
        "data": pa.large_binary(),
    }
)
# Trained weights do not compress.
_PLAIN: dict[str, Any] = {"compression": "none", "use_dictionary": False, "write_statistics": False}


def write_tensors(path: Path, arrays: Arrays, header: Mapping[str, Any] | None = None) -> None:
    write_parquet(path, _as_table(arrays), header, **_PLAIN)


def read_tensors(path: Path) -> tuple[dict[str, NDArray[Any]], dict[str, Any]]:
    table, header = read_parquet(path)
    return _as_arrays(table), header


def pack_tensors(path: Path, steps: Sequence[int], arrays_at: Callable[[int], Arrays]) -> None:
    """The weights of several steps in one file, with a row group for each step."""
    column = pa.field("step", pa.int64())

    def part(step: int) -> pa.Table:
        table = _as_table(arrays_at(step))
        return table.append_column(column, [[step] * len(table)])

    write_parquet_parts(path, _SCHEMA.append(column), map(part, steps), {"steps": steps}, **_PLAIN)


def read_packed_tensors(path: Path, step: int) -> dict[str, NDArray[Any]]:
    return _as_arrays(read_row_group(path, read_header(path)["steps"].index(step)))


def _as_table(arrays: Arrays) -> pa.Table:
    rows = [
        {
            "name": name,
            "dtype": array.dtype.name,
            "shape": array.shape,
            "data": array.astype(array.dtype.newbyteorder("<"), copy=False).tobytes(),
        }
        for name, array in arrays.items()
    ]
    return pa.Table.from_pylist(rows, _SCHEMA)


def _as_arrays(table: pa.Table) -> dict[str, NDArray[Any]]:
    return {
        row["name"]: np.frombuffer(row["data"], np.dtype(row["dtype"]).newbyteorder("<"))
        .astype(row["dtype"])
        .reshape(row["shape"])
        for row in table.to_pylist()
    }


@dataclass(frozen=True, eq=False)
class Sheet:
    tiles: NDArray[np.uint8]  # [rows, columns, height, width, 1 or 3 channels]
    row_labels: list[str]


def write_pictures(path: Path, sheets: Mapping[str, Sheet]) -> None:
    rows = [
        {
            "name": name,
            "row_labels": sheet.row_labels,
            "columns": sheet.tiles.shape[1],
            "png": _encode(sheet.tiles),
        }
        for name, sheet in sheets.items()
    ]
    write_parquet(path, pa.Table.from_pylist(rows), compression="none", write_statistics=False)


def read_pictures(path: Path) -> dict[str, Sheet]:
    return as_sheets(read_parquet(path)[0])


def as_sheets(table: pa.Table) -> dict[str, Sheet]:
    return {
        row["name"]: Sheet(
            _decode(row["png"], len(row["row_labels"]), row["columns"]), row["row_labels"]
        )
        for row in table.to_pylist()
    }


def _encode(tiles: NDArray[np.uint8]) -> bytes:
    rows, columns, height, width, channels = tiles.shape
    pixels = tiles.swapaxes(1, 2).reshape(rows * height, columns * width, channels)
    png = io.BytesIO()
    Image.fromarray(pixels[..., 0] if channels == 1 else pixels).save(png, "PNG")
    return png.getvalue()


def _decode(png: bytes, rows: int, columns: int) -> NDArray[np.uint8]:
    pixels = np.asarray(Image.open(io.BytesIO(png), formats=["PNG"]), np.uint8)
    height, width = pixels.shape[0] // rows, pixels.shape[1] // columns
    return pixels.reshape(rows, height, columns, width, -1).swapaxes(1, 2)
