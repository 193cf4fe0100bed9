"""Opens a bundle, which is untrusted. Sizes are checked before anything is read.

Only files with the layout's names are opened, so no path in a bundle is ever followed.
"""

import hashlib
import shutil
import tempfile
import zipfile
import zlib
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path, PurePosixPath
from typing import IO, Any

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq
from pydantic import ValidationError
from pydantic_core import from_json

from disbench.storage.errors import StorageError
from disbench.storage.exchange.bundles import layout
from disbench.storage.exchange.bundles.layout import MANIFEST, SCHEMAS, Manifest
from disbench.storage.workspace.files import digest

MAX_MANIFEST_BYTES = 32_000_000
MAX_PART_BYTES = 2_000_000_000  # of a row group, and of the rows that are read at once
MAX_PART_VALUES = 50_000_000  # in one column of a row group
MAX_TEXT_BYTES = 16_000  # of one cell
MAX_INFLATION = 100  # of a Parquet file in a zip
_ROWS_AT_ONCE = 8192
_UNREADABLE = (pa.ArrowException, zipfile.BadZipFile, zlib.error, EOFError, NotImplementedError)


class Unsound(ValueError):
    """What is wrong with a bundle. It follows "cannot be imported:"."""


def require(holds: object, problem: str) -> None:
    if not holds:
        raise Unsound(problem)


def parse_json(text: str | bytes) -> Any:
    """Refuses what a database would: NaN, infinity and the character NUL."""
    content = text.encode() if isinstance(text, str) else text
    require(rb"\u0000" not in content.replace(rb"\\", b""), "it holds the character NUL")
    try:
        return from_json(content, allow_inf_nan=False)
    except ValueError as error:
        raise Unsound(f"some of its JSON cannot be read ({error})") from None


@dataclass(frozen=True)
class Bundle:
    manifest: Manifest
    files: dict[str, IO[bytes]]  # each has been found to match its checksum

    def batches(self, name: str) -> Iterator[pa.Table]:
        """The file's rows, a few at a time, with the layout's types."""
        if name not in self.files:
            return
        schema = SCHEMAS[name]
        metadata = pq.read_metadata(self.files[name])
        check_sizes(name, metadata)
        # As dictionaries, so that a long text cannot be multiplied before it is measured.
        leaves = (metadata.schema.column(number) for number in range(metadata.num_columns))
        texts = [leaf.path for leaf in leaves if leaf.logical_type.type == "STRING"]
        file = pq.ParquetFile(self.files[name], read_dictionary=texts, pre_buffer=False)
        require(set(schema.names) <= set(file.schema_arrow.names), f"{name} lacks a column")
        size = 1 if pa.binary() in schema.types else _ROWS_AT_ONCE
        for group in range(file.num_row_groups):
            for batch in file.iter_batches(size, [group], schema.names, use_threads=False):
                for column in batch.columns:
                    _check_texts(name, column)
                table = pa.Table.from_batches([batch]).select(schema.names).cast(schema)
                require(not table["run_id"].null_count, f"a row of {name} names no run")
                yield table

    def parts(self, name: str, parts: Iterable[list[str]]) -> Iterator[pa.Table]:
        """The file's rows for each list of runs. Those lists are in order, and hold all runs."""
        disorder = f"{name} is not sorted by run_id, or names a run that is not there"
        batches, nothing = self.batches(name), SCHEMAS[name].empty_table()
        ahead: pa.Table | None = nothing
        for run_ids in parts:
            due, size = [nothing], 0
            while ahead is not None:
                is_due = pc.less_equal(ahead["run_id"], run_ids[-1])
                due.append(ahead.filter(is_due))
                size += due[-1].nbytes
                require(size <= MAX_PART_BYTES, f"{name} has too many rows for each run")
                if len(ahead := ahead.filter(pc.invert(is_due))):
                    break
                ahead = next(batches, None)
            rows = pa.concat_tables(due)
            ids = rows["run_id"]
            for holds in (pc.is_in(ids, pa.array(run_ids)), pc.less_equal(ids[:-1], ids[1:])):
                require(pc.all(holds, min_count=0).as_py(), disorder)
            yield rows
        require(ahead is None, disorder)

    def run_files(self, extra: str) -> Iterator[tuple[str, bytes]]:
        """Each run's id, and its weights or its table."""
        for batch in self.batches(f"{extra}.parquet"):
            yield from ((row["run_id"], row["file"]) for row in batch.to_pylist())


def check_sizes(name: str, metadata: pq.FileMetaData) -> None:
    for group in map(metadata.row_group, range(metadata.num_row_groups)):
        columns = list(map(group.column, range(group.num_columns)))
        require(
            sum(each.total_uncompressed_size for each in columns) <= MAX_PART_BYTES
            and all(each.num_values <= MAX_PART_VALUES for each in columns),
            f"a row group of {name} is over the limit of {MAX_PART_BYTES:,} bytes, or of "
            f"{MAX_PART_VALUES:,} values in a column",
        )


def _check_texts(name: str, column: pa.Array) -> None:
    while pa.types.is_list(column.type) or pa.types.is_large_list(column.type):
        column = column.flatten()
    if pa.types.is_dictionary(column.type):
        texts = column.dictionary
        texts.validate(full=True)
        longest = pc.max(pc.binary_length(texts)).as_py() or 0
        require(
            longest <= MAX_TEXT_BYTES and longest * len(column) <= MAX_PART_BYTES,
            f"a text in {name} is over the limit of {MAX_TEXT_BYTES:,} bytes",
        )
        require(not pc.any(pc.match_substring(texts, "\0")).as_py(), f"{name} holds a NUL")


@contextmanager
def open_bundle(path: Path, scratch: Path) -> Iterator[Bundle]:
    """A zip is unpacked into nameless files on the disk of `scratch`.

    Whatever is found wrong within the block becomes a StorageError.
    """
    try:
        with ExitStack() as held:
            sizes, open_file = _list_folder(path) if path.is_dir() else _list_zip(path, held)
            limit = f"{MANIFEST} is over the limit of {MAX_MANIFEST_BYTES:,} bytes"
            require(sizes[MANIFEST] <= MAX_MANIFEST_BYTES, limit)
            with open_file(MANIFEST) as file:
                manifest = _read_manifest(file.read(MAX_MANIFEST_BYTES))
            for name, listed in manifest.files.items():
                require(name in sizes, f"{name} is missing")
                require(
                    sizes[name] == listed.size,
                    f"{name} was edited or cut short, since it has {sizes[name]:,} bytes instead "
                    f"of {listed.size:,}",
                )
            _require_room(scratch, sum(sizes.values()) * (1 if path.is_dir() else 2))
            files = {}
            for name, listed in manifest.files.items():
                file = files[name] = held.enter_context(open_file(name))
                if not path.is_dir():
                    files[name] = held.enter_context(tempfile.TemporaryFile(dir=scratch))
                    shutil.copyfileobj(file, files[name])
                    files[name].seek(0)
                found = hashlib.file_digest(files[name], "sha256").hexdigest()  # type: ignore[call-overload]
                require(found == listed.sha256, f"the checksum of {name} has changed")
            yield Bundle(manifest, files)
    except (Unsound, ValidationError, OSError, *_UNREADABLE) as error:
        if isinstance(error, OSError) and error.errno:  # Arrow's own have no number
            raise
        raise StorageError(
            f"{path} cannot be imported: {_describe(error)}. Nothing was changed. Copy the bundle "
            "again, or have it made anew with `disbench export`."
        ) from None


def _describe(error: Exception) -> str:
    if isinstance(error, ValidationError):
        first = error.errors()[0]
        return f"{'.'.join(map(str, first['loc'])):.80} is not valid ({first['msg']})"
    return str(error) if isinstance(error, Unsound) else f"it is damaged ({error!s:.200})"


Listing = tuple[dict[str, int], Callable[[str], IO[bytes]]]  # sizes by name, and how to open one


def _list_folder(folder: Path) -> Listing:
    """The bundle may lie one folder down, as it does after a zip of it was unpacked."""
    found = [*folder.glob(MANIFEST)] or [*folder.glob(f"*/{MANIFEST}")]
    require(len(found) == 1, f"it should hold one {MANIFEST}, but has {len(found)}")
    paths = {name: found[0].with_name(name) for name in (MANIFEST, *SCHEMAS)}
    present = {name: path for name, path in paths.items() if path.is_symlink() or path.exists()}
    for name, path in present.items():
        require(not path.is_symlink(), f"{name} is a link (`cp -rL` makes a copy without links)")
        require(path.is_file(), f"{name} is no plain file")
    sizes = {name: path.stat().st_size for name, path in present.items()}
    return sizes, lambda name: paths[name].open("rb")


def _list_zip(path: Path, held: ExitStack) -> Listing:
    """Finder and Windows put the files into a top folder, and Windows may write backslashes."""
    require(path.is_file() and zipfile.is_zipfile(path), "it is neither a folder nor a whole zip")
    archive = held.enter_context(zipfile.ZipFile(path))
    entries = {PurePosixPath(each.filename.replace("\\", "/")): each for each in archive.infolist()}
    for name in entries:
        is_inside = not name.is_absolute() and ".." not in name.parts
        require(is_inside, f"its entry {str(name)!r:.80} points outside it")
    tops = [name.parent for name in entries if name.name == MANIFEST]
    require(len(tops) == 1, f"it should hold one {MANIFEST}, but has {len(tops)}")
    own = {n: entries[tops[0] / n] for n in (MANIFEST, *SCHEMAS) if tops[0] / n in entries}
    for key, entry in own.items():
        require(not entry.flag_bits & 1, "it is encrypted")
        require(
            key == MANIFEST or entry.file_size <= MAX_INFLATION * entry.compress_size,
            f"{key} unpacks to over {MAX_INFLATION} times its size",
        )
    return {key: each.file_size for key, each in own.items()}, lambda name: archive.open(own[name])


def _read_manifest(text: bytes) -> Manifest:
    content = parse_json(text)
    version = content.get("format_version") if isinstance(content, dict) else None
    require(isinstance(version, int), f"its {MANIFEST} is not a bundle's")
    if version != layout.FORMAT_VERSION:
        raise StorageError(
            f"the bundle has format version {version}, but this disbench reads version "
            f"{layout.FORMAT_VERSION}. Upgrade disbench to import it."
        )
    manifest = Manifest.model_validate(content)
    for name in manifest.files.keys() - SCHEMAS.keys():
        raise Unsound(f"its manifest lists {name!r:.80}, which is no file of a bundle")
    for name in {layout.RUNS, layout.SCORES} - manifest.files.keys():
        raise Unsound(f"its manifest does not list {name}")
    try:
        is_whole = digest(manifest.definition) == manifest.definition_checksum
    except ValueError:  # a number that is too large
        is_whole = False
    require(is_whole, "the checksum of its study has changed")
    return manifest


def _require_room(folder: Path, size: int) -> None:
    if size > (free := shutil.disk_usage(folder).free):
        raise StorageError(
            f"the import needs {size:,} bytes, but {folder} has {free:,} free. Free some space, "
            "or ask for a bundle without weights and representations."
        )
