"""Tells a file's format from its content, whatever its name."""

from collections.abc import Mapping
from pathlib import Path

from disbench.storage.errors import StorageError
from disbench.storage.exchange.tables.binary import read_npz_table, read_parquet_table
from disbench.storage.exchange.tables.delimited import read_delimited
from disbench.storage.exchange.tables.table import MAX_BYTES, Table, Wanted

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
) -> Table:
    """The columns whose plain names are `wanted`; there may be none.

    `blocks` maps the names of an npz file's 2-D arrays to prefixes for their columns.
    `landmarks` are the names that mark a text file's header, where `wanted` is too wide to.
    """
    source = str(path)
    content = _content(path)
    if not content or content.isspace():
        raise StorageError(f"{source} is empty. Save the table again.")
    if content.startswith(b"PAR1"):
        return read_parquet_table(source, content, wanted)
    if content.startswith((b"PK\x03\x04", b"PK\x05\x06")):
        return read_npz_table(source, content, wanted, blocks or {})
    for signatures, kind in _FOREIGN.items():
        if content.startswith(signatures):
            raise StorageError(f"{source} is {kind}. Save the table as plain CSV, Parquet or npz.")
    return read_delimited(source, content, wanted, landmarks or wanted)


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
