"""Reads a table from a Parquet, npz or text file. The content tells the format, not the name.

Nothing is ever unpickled.
"""

import io
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from numpy.typing import NDArray

from disbench.storage.errors import StorageError
from disbench.storage.exchange.tables.delimited import read_delimited
from disbench.storage.exchange.tables.table import (
    MAX_BYTES,
    MAX_COLUMNS,
    Column,
    Table,
    Wanted,
    array_column,
    check_size,
    plain_name,
)
from disbench.tokens import TooLarge, token_axes

_FOREIGN = {
    (b"\x1f\x8b", b"BZh9", b"\xfd7zXZ", b"\x28\xb5\x2f\xfd"): "compressed",
    (b"\xd0\xcf\x11\xe0",): "an Excel workbook (xls)",
    (b"\x89HDF",): "an HDF5 file",
    (b"\x93NUMPY",): "a single NumPy array (npy)",
    (b"\x80\x02", b"\x80\x03", b"\x80\x04", b"\x80\x05"): "a pickle, which is never loaded",
    (b"ARROW1",): "a Feather file",
    (b'{"', b"[{", b"{\n", b"[\n"): "JSON",
}


def read_table(
    path: Path,
    wanted: Wanted,
    blocks: Mapping[str, str] | None = None,
    landmarks: Wanted | None = None,
    repeatable: Wanted | None = None,
) -> Table:
    """Reads the columns whose plain names are `wanted`. The table may have none of them.

    `blocks` maps the names of an npz file's 2-D arrays to prefixes for their columns.
    `landmarks` are the names by which a text file's header is found. The default is `wanted`.
    `repeatable` are the names that several columns of a text file may have.
    """
    source = str(path)
    content = _content(path)
    if not content or content.isspace():
        raise StorageError(f"{source} is empty. Save the table again.")
    if content.startswith(b"PAR1"):
        return _read_parquet(source, content, wanted)
    if content.startswith((b"PK\x03\x04", b"PK\x05\x06")):
        return _read_npz(source, content, wanted, blocks or {})
    for signatures, kind in _FOREIGN.items():
        if content.startswith(signatures):
            raise StorageError(f"{source} is {kind}. Save the table as plain CSV, Parquet or npz.")
    return read_delimited(source, content, wanted, landmarks or wanted, repeatable)


def _read_parquet(source: str, content: bytes, wanted: Wanted) -> Table:
    with _decoding(source, "Parquet"):
        file = pq.ParquetFile(pa.BufferReader(content), page_checksum_verification=True)
        titles = file.schema_arrow.names
        kept = list(dict.fromkeys(title for title in titles if wanted(plain_name(title))))
        check_size(source, file.metadata.num_rows, len(kept))
        found = file.read(kept, use_threads=False)
    columns = [
        Column(source, title, plain_name(title), cells)
        for title, cells in zip(found.column_names, found.columns, strict=True)
    ]
    return Table(source, columns, [title for title in titles if title not in kept])


def _read_npz(source: str, content: bytes, wanted: Wanted, blocks: Mapping[str, str]) -> Table:
    """An array named in `blocks` gives the columns prefix_0, prefix_1, …; any other gives one."""
    columns: list[Column] = []
    others = []
    with _decoding(source, "npz"), np.load(io.BytesIO(content), allow_pickle=False) as arrays:
        _require_npz(source, arrays.zip.namelist())
        # Beside `factors`, an array such as factor_names describes it and is no column.
        taken = tuple(blocks[name] for name in map(plain_name, arrays) if name in blocks)
        for title, member in zip(arrays, arrays.zip.infolist(), strict=True):
            name = plain_name(title)
            if name not in blocks and (not wanted(name) or name.startswith(taken)):
                others.append(title)
                continue
            if member.file_size > MAX_BYTES:
                raise StorageError(f"{source}: {title} is over the limit of {MAX_BYTES >> 20} MiB.")
            values = without_tokens(source, title, blocks.get(name), arrays[title])
            check_shape(source, title, values.shape, dimensions=2 if name in blocks else 1)
            check_size(source, len(values), len(columns) + values[:1].size)
            if name in blocks:
                columns += block_columns(source, title, blocks[name], values)
            else:
                columns.append(array_column(source, title, name, values))
    return Table(source, columns, others)


def without_tokens(
    source: str, title: str, prefix: str | None, values: NDArray[Any]
) -> NDArray[Any]:
    """Codes [rows, tokens, width] become each token's first principal component."""
    is_tokens = values.ndim == 3 and len(values) > 1  # a lone row is more likely a stray axis
    if prefix != "mean" or not is_tokens or values.dtype.kind not in "biuf" or not values.size:
        return values
    if not np.isfinite(values).all():
        place = np.argwhere(~np.isfinite(values))[0].tolist()
        raise StorageError(f"{source}: {title}{place} is not finite. Correct or remove that row.")
    flat = values.reshape(len(values), -1).astype(np.float64)
    try:
        return np.asarray((flat - flat.mean(axis=0)) @ token_axes(values))
    except TooLarge as error:
        raise StorageError(f"{source}: in {title}, {error}") from None


def block_columns(source: str, title: str, prefix: str, values: NDArray[Any]) -> list[Column]:
    """[rows] or [rows, columns] → the columns prefix_0, prefix_1, …"""
    if values.ndim == 1:
        return [array_column(source, title, f"{prefix}_0", values)]
    return [
        array_column(source, f"{title}[:, {index}]", f"{prefix}_{index}", column)
        for index, column in enumerate(values.T)
    ]


def check_shape(source: str, title: str, shape: tuple[int, ...], dimensions: int) -> None:
    if not 1 <= len(shape) <= dimensions:
        form = "[rows]" if dimensions == 1 else "[rows, columns]"
        raise StorageError(f"{source}: {title} has the shape {shape}. Make it {form}.")
    if len(shape) == 2 and shape[0] < shape[1] > MAX_COLUMNS:
        raise StorageError(
            f"{source}: {title} has {shape[1]:,} columns, over the limit of {MAX_COLUMNS:,}. "
            "Is it transposed? Each row should be one image."
        )


def _require_npz(source: str, members: list[str]) -> None:
    if all(member.endswith(".npy") for member in members):
        return
    kind = "a zip archive"
    if "xl/workbook.xml" in members or "content.xml" in members:
        kind = "a spreadsheet (xlsx or ods)"
    elif any(member.endswith("data.pkl") for member in members):
        kind = "a PyTorch file, which would have to be unpickled"
    raise StorageError(f"{source} is {kind}. Save the table as CSV, Parquet or npz.")


@contextmanager
def _decoding(source: str, kind: str) -> Iterator[None]:
    try:
        yield
    except StorageError:
        raise
    except Exception as error:  # Arrow, zipfile and NumPy raise a dozen kinds on damaged input
        if "allow_pickle" in str(error):
            raise StorageError(
                f"{source} holds an array of Python objects, which would have to be unpickled. "
                "Save it again after .astype(float), or .astype(str) for text."
            ) from None
        raise StorageError(
            f"{source} is a truncated or damaged {kind} file ({str(error).strip():.120}). "
            "Copy or save it again."
        ) from None


def _content(path: Path) -> bytes:
    try:
        if path.stat().st_size <= MAX_BYTES:
            with path.open("rb") as file:
                if len(content := file.read(MAX_BYTES + 1)) <= MAX_BYTES:  # a pipe has no size
                    return content
    except OSError as error:
        raise StorageError(
            f"cannot read {path}: {error.strerror}. Give the path of a CSV, Parquet or npz file."
        ) from None
    raise StorageError(f"{path} is over the limit of {MAX_BYTES >> 20} MiB. Save fewer rows.")
