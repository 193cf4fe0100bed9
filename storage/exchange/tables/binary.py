"""Parquet and npz files. Sizes are checked before unpacking, and nothing is unpickled."""

import io
import lzma
import math
import tokenize
import zipfile
import zlib
from collections.abc import Mapping
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from numpy.lib import format as npy
from numpy.typing import NDArray

from disbench.storage.errors import StorageError
from disbench.storage.exchange.tables.table import (
    MAX_BYTES,
    Column,
    Table,
    Wanted,
    array_column,
    check_size,
    plain_name,
)

# What zipfile, its decompressors and NumPy's header parser raise on damaged input.
_NPZ_DAMAGE = (
    zipfile.BadZipFile,
    zlib.error,
    lzma.LZMAError,
    tokenize.TokenError,
    EOFError,
    OSError,
    RuntimeError,
    SyntaxError,
    TypeError,
    ValueError,
)


def read_parquet_table(source: str, content: bytes, wanted: Wanted) -> Table:
    try:
        file = pq.ParquetFile(pa.BufferReader(content), page_checksum_verification=True)
        titles = file.schema_arrow.names
        kept = list(dict.fromkeys(title for title in titles if wanted(plain_name(title))))
        check_size(source, file.metadata.num_rows, len(kept))
        found = file.read(kept, use_threads=False)
    except (pa.ArrowException, OSError, UnicodeDecodeError) as error:
        raise _damaged(source, "Parquet", error) from None
    columns = [
        Column(source, title, plain_name(title), cells)
        for title, cells in zip(found.column_names, found.columns, strict=True)
    ]
    return Table(source, columns, [title for title in titles if title not in kept])


def read_npz_table(source: str, content: bytes, wanted: Wanted, blocks: Mapping[str, str]) -> Table:
    """An array named in `blocks` gives the columns prefix_0, prefix_1, …; any other gives one."""
    columns: list[Column] = []
    others = []
    try:
        with zipfile.ZipFile(io.BytesIO(content)) as archive:
            _require_npz(source, archive.namelist())
            names = [plain_name(member.removesuffix(".npy")) for member in archive.namelist()]
            # Beside `factors`, an array such as factor_names describes it and is no column.
            taken = tuple(blocks[name] for name in names if name in blocks)
            for member, name in zip(archive.namelist(), names, strict=True):
                title = member.removesuffix(".npy")
                if name in blocks:
                    values = _array(source, archive, member, len(columns), dimensions=2)
                    columns += block_columns(source, title, blocks[name], values)
                elif wanted(name) and not name.startswith(taken):
                    values = _array(source, archive, member, len(columns), dimensions=1)
                    columns.append(array_column(source, title, name, values))
                else:
                    others.append(title)
    except _NPZ_DAMAGE as error:
        raise _damaged(source, "npz", error) from None
    return Table(source, columns, others)


def block_columns(source: str, title: str, prefix: str, values: NDArray[Any]) -> list[Column]:
    """[rows] or [rows, columns] → the columns prefix_0, prefix_1, …"""
    if values.ndim == 1:
        return [array_column(source, title, f"{prefix}_0", values)]
    return [
        array_column(source, f"{title}[:, {index}]", f"{prefix}_{index}", column)
        for index, column in enumerate(values.T)
    ]


def check_shape(source: str, title: str, shape: tuple[int, ...], dimensions: int) -> None:
    if not 1 <= len(shape) <= dimensions or (len(shape) == 2 and 0 < shape[0] < shape[1] > 1000):
        form = "[rows]" if dimensions == 1 else "[rows, columns]"
        raise StorageError(f"{source}: {title} has the shape {shape}. Make it {form}.")


def _require_npz(source: str, members: list[str]) -> None:
    if all(member.endswith(".npy") for member in members):
        return
    kind = "a zip archive"
    if "xl/workbook.xml" in members or "content.xml" in members:
        kind = "a spreadsheet (xlsx or ods)"
    elif any(member.endswith("data.pkl") for member in members):
        kind = "a PyTorch file, which would have to be unpickled"
    raise StorageError(f"{source} is {kind}. Save the table as CSV, Parquet or npz.")


def _array(
    source: str, archive: zipfile.ZipFile, member: str, columns_so_far: int, dimensions: int
) -> NDArray[Any]:
    title = member.removesuffix(".npy")
    with archive.open(member) as stream:
        is_first_format = npy.read_magic(stream) == (1, 0)
        read_header = npy.read_array_header_1_0 if is_first_format else npy.read_array_header_2_0
        shape, _, dtype = read_header(stream)
    if dtype.hasobject:
        raise StorageError(
            f"{source}: {title} holds Python objects, which would have to be unpickled. "
            "Save it again after .astype(float), or .astype(str) for text."
        )
    check_shape(source, title, shape, dimensions)
    check_size(source, shape[0], columns_so_far + math.prod(shape[1:]))
    if math.prod(shape) * dtype.itemsize > MAX_BYTES:
        raise StorageError(f"{source}: {title} is over the limit of {MAX_BYTES >> 20} MiB.")
    with archive.open(member) as stream:
        return np.asarray(npy.read_array(stream, allow_pickle=False))


def _damaged(source: str, kind: str, error: Exception) -> StorageError:
    return StorageError(
        f"{source} is a truncated or damaged {kind} file ({str(error).strip():.120}). "
        "Copy or save it again."
    )
