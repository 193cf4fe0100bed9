"""Atomic, versioned JSON and Parquet files."""

import hashlib
import json
import os
import secrets
import stat
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any, BinaryIO

from disbench.lazy import lazy_import
from disbench.storage.errors import DamagedFile, StorageError

if TYPE_CHECKING:
    import pyarrow as pa
else:
    pa = lazy_import("pyarrow")
pq = lazy_import("pyarrow.parquet")

FORMAT_VERSION = 1
_METADATA_KEY = b"disbench"


def token() -> str:
    return secrets.token_hex(4)


@contextmanager
def writing(path: Path, durable: bool = True) -> Iterator[BinaryIO]:
    """Write beside `path`, sync and rename: readers see the old file or all of the new one."""
    path.parent.mkdir(parents=True, exist_ok=True)
    private = path.with_name(f".{token()}.part")
    try:
        with private.open("wb") as file:
            yield file
            if durable:
                file.flush()
                os.fsync(file.fileno())
        private.replace(path)
    except OSError as error:
        raise OSError(error.errno, error.strerror or str(error), str(path)) from error
    finally:
        private.unlink(missing_ok=True)


def visible_names(folder: Path) -> list[str]:
    """A folder's entries, less unfinished writes and other hidden files. It may be absent."""
    try:
        return [name for name in os.listdir(folder) if not name.startswith(".")]  # noqa: PTH208
    except (FileNotFoundError, NotADirectoryError):
        return []


def tail_of(path: Path, limit: int) -> str:
    """The text of a log's last `limit` bytes. It starts with "…" if there is more."""
    with path.open("rb") as file:
        skipped = file.seek(max(0, file.seek(0, os.SEEK_END) - limit))
        return "…" * bool(skipped) + file.read(limit).decode(errors="replace").replace("\0", "")


def size_of(path: Path) -> int:
    """The bytes of a file, or of all files in a folder. No link is followed."""
    with suppress(OSError):  # what is gone has none
        status = path.lstat()
        return sum(map(size_of, path.iterdir())) if stat.S_ISDIR(status.st_mode) else status.st_size
    return 0


def is_there(path: Path) -> bool:
    """For a file that another host may just have written.

    NFS remembers a failed look-up for up to a minute. Listing the folder makes it ask again.
    """
    return path.exists() or (is_there(path.parent) and path.name in visible_names(path.parent))


def write_json(path: Path, content: Mapping[str, Any], durable: bool = True) -> None:
    with writing(path, durable) as file:
        file.write(json.dumps({"format_version": FORMAT_VERSION, **content}).encode())


def read_json(path: Path) -> dict[str, Any]:
    return _versioned(path, path.read_bytes())


def write_parquet(
    path: Path, table: "pa.Table", header: Mapping[str, Any] | None = None, **options: Any
) -> None:
    write_parquet_parts(path, table.schema, [table], header, **options)


def write_parquet_parts(
    path: Path,
    schema: "pa.Schema",
    parts: Iterable["pa.Table"],
    header: Mapping[str, Any] | None = None,
    durable: bool = True,
    **options: Any,
) -> None:
    """Each part starts a row group, and only one part is in memory at a time."""
    metadata = json.dumps({"format_version": FORMAT_VERSION, **(header or {})})
    schema = schema.with_metadata({_METADATA_KEY: metadata})
    options.setdefault("compression", "zstd")
    with (
        writing(path, durable) as file,
        pq.ParquetWriter(file, schema, write_page_checksum=True, **options) as writer,
    ):
        for part in parts:
            writer.write_table(part)


def read_parquet(path: Path) -> tuple["pa.Table", dict[str, Any]]:
    """The table and its header. An OSError means the file system failed, not the content."""
    with _opened(path, pa.BufferReader(path.read_bytes())) as parquet:
        return parquet.read(use_threads=False), _header(path, parquet)


def read_header(path: Path) -> dict[str, Any]:
    with path.open("rb") as file, _opened(path, file) as parquet:
        return _header(path, parquet)


def read_row_group(path: Path, number: int) -> "pa.Table":
    with path.open("rb") as file, _opened(path, file) as parquet:
        return parquet.read_row_group(number, use_threads=False)


def row_group_maxima(path: Path) -> list[Any]:
    """The greatest value of the first column, in each row group."""
    with path.open("rb") as file, _opened(path, file) as parquet:
        groups = map(parquet.metadata.row_group, range(parquet.num_row_groups))
        return [group.column(0).statistics.max for group in groups]


@contextmanager
def _opened(path: Path, source: Any) -> Iterator[Any]:
    try:
        yield pq.ParquetFile(source, page_checksum_verification=True)
    except (pa.ArrowException, OSError) as error:
        if isinstance(error, MemoryError) or getattr(error, "errno", None):
            raise
        raise DamagedFile(path, "not a whole Parquet file") from error


def _header(path: Path, parquet: Any) -> dict[str, Any]:
    return _versioned(path, (parquet.schema_arrow.metadata or {}).get(_METADATA_KEY, b""))


def _versioned(path: Path, text: bytes) -> dict[str, Any]:
    try:
        content = dict(json.loads(text))
        version = int(content.pop("format_version"))
    except (ValueError, TypeError, KeyError) as error:
        raise DamagedFile(path, "no readable header") from error
    if version > FORMAT_VERSION:
        raise StorageError(
            f"{path} has format version {version}, but this disbench reads up to "
            f"{FORMAT_VERSION}. Upgrade disbench to open it."
        )
    return content


def digest(content: object) -> str:
    """Ids and variants are made of this, so it must never change."""
    text = json.dumps(content, sort_keys=True, separators=(",", ":"), allow_nan=False)
    return hashlib.sha256(text.encode()).hexdigest()[:20]
