"""Bring data into the data folder, as a published dataset or under the user's own name."""

import logging
import math
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Protocol, runtime_checkable

import numpy as np

from disbench.benchmark.datasets.base import DATASETS
from disbench.benchmark.datasets.catalog import NAME, Imported
from disbench.benchmark.datasets.formats.files import md5, reading
from disbench.benchmark.datasets.prepared import Manifest, Prepared, Source
from disbench.benchmark.datasets.published.base import Published
from disbench.benchmark.errors import InputError, unknown_name

_HDF5, _ZIP = b"\x89HDF", b"PK"
_MAGIC = {".gz": b"\x1f\x8b", ".h5": _HDF5, ".hdf5": _HDF5, ".npz": _ZIP, ".zip": _ZIP}

logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class ImportResult:
    name: str
    path: Path
    manifest: Manifest
    was_present: bool


@runtime_checkable
class _ChecksItself(Protocol):
    """A published dataset that checks its own files, because its rows do not form a grid."""

    @classmethod
    def difference(cls, path: Path, source: Source) -> str | None: ...


def published_formats() -> dict[str, type[Published]]:
    datasets = DATASETS.all().values()
    return {each.import_format: each for each in datasets if issubclass(each, Published)}


def import_dataset(file_format: str, path: Path, name: str | None, folder: Path) -> ImportResult:
    """Without a name, the files must be the whole published dataset."""
    formats = published_formats()
    if file_format not in formats:
        raise InputError(unknown_name("format", file_format, formats))
    published = formats[file_format]
    if name is not None:
        prepared = place_for(name, folder)
        return store(name, prepared, replace(published.read(path), citation=published.citation))
    source = published.read(path)
    if difference := _difference(published, path, source):
        raise InputError(
            f"{path} is not the published {published.name}: {difference}. If it should be, "
            "download it again. To import it under a name of its own, add --as NAME."
        )
    return store(published.name, published.prepared(folder), source)


def place_for(name: str, folder: Path) -> Prepared:
    if not NAME.fullmatch(name):
        raise InputError(
            f"{name!r:.80} cannot name a dataset. Use up to 64 ASCII letters, digits, '-', '_' "
            "and '.', starting with a letter or a digit, as in --as dsprites-small."
        )
    if name.lower() in DATASETS.all():
        raise InputError(
            f"the name {name!r} belongs to a registered dataset. Choose another, such as "
            f"--as my-{name}, or leave out --as if this is the whole published file."
        )
    return Imported.named(name).prepared(folder)


def store(name: str, prepared: Prepared, source: Source) -> ImportResult:
    """Writes the prepared form. If the name is taken, its content must be the same."""
    was_present = prepared.exists()
    manifest = prepared.write(source)
    if prepared.verify().content_hash != manifest.content_hash:
        raise InputError(
            f"the name {name!r} already stands for other content. Choose another with --as NAME, "
            f"or delete {prepared.path} first."
        )
    return ImportResult(name, prepared.path, manifest, was_present)


def _difference(published: type[Published], path: Path, source: Source) -> str | None:
    """How the files differ from the published dataset, or None if they do not.

    Run ids name a published dataset without hashing its pixels, so this is the only check.
    """
    if issubclass(published, _ChecksItself):
        return published.difference(path, source)
    return _grid_difference(published, source) or _checksum_difference(published, path)


def _grid_difference(published: type[Published], source: Source) -> str | None:
    sizes = (*published.factor_sizes.values(), *published.nuisance_sizes.values())
    if not sizes:
        return None
    columns = [*source.factors.values(), *source.nuisances.values()]
    rows = len(columns[0])
    if (rows, source.shape) != (math.prod(sizes), published.shape):
        return (
            f"it has {rows:,} images of {source.shape[1]}×{source.shape[2]} pixels instead of "
            f"{math.prod(sizes):,} of {published.shape[1]}×{published.shape[2]}"
        )
    ranks = (np.unique(column, return_inverse=True)[1] for column in columns)
    if not all(map(np.array_equal, ranks, np.unravel_index(np.arange(rows), sizes))):
        return f"its labels are not the {'×'.join(map(str, sizes))} grid in row-major order"
    return None


def _checksum_difference(published: type[Published], path: Path) -> str | None:
    unchecked = not published.downloads
    for download in published.downloads:
        name = download.file_name
        file = path / name if path.is_dir() else path
        known = download.md5 or download.former_md5
        if known is None or not file.is_file() or not _is_packed_like(file, name):
            unchecked = True
            continue
        with reading(file, "the publisher's file") as stream:
            found = md5(stream)
        if found == known:
            continue
        if download.md5:
            return f"{file.name} has the MD5 {found} instead of {download.md5}"
        if other := _other_dataset(published, file.name, found):
            return f"{file.name} is a file of {other}"
        logger.warning(
            f"{file.name} has the MD5 {found}, and had {known} at the publisher's former host. "
            "No checksum is known for the present one, so it is taken on trust."
        )
    if unchecked:
        logger.warning(f"No checksum is known for {path} in this form, so it is taken on trust.")
    return None


def _other_dataset(published: type[Published], name: str, checksum: str) -> str | None:
    """The dataset that a file belongs to. MPI3D's three differ only in names and checksums."""
    for other in published_formats().values():
        marks = {mark for each in other.downloads for mark in (each.file_name, *each[1:])}
        if other is not published and marks & {name, checksum}:
            return other.name
    return None


def _is_packed_like(file: Path, published_name: str) -> bool:
    """A renamed download is still checked; one that was unpacked or converted cannot be."""
    with reading(file, "the publisher's file") as stream:
        return stream.read(4).startswith(_MAGIC.get(Path(published_name).suffix, b""))
