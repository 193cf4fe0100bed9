"""Published datasets: declared in full, so that a study can be planned without their files."""

import logging
import math
from pathlib import Path
from typing import Any, ClassVar, NamedTuple
from urllib.parse import urlsplit

import numpy as np

from disbench.benchmark.datasets.base import DATASETS, ImageShape
from disbench.benchmark.datasets.formats.files import md5, reading
from disbench.benchmark.datasets.prepared import Prepared, Source
from disbench.benchmark.datasets.resizable import Resizable
from disbench.benchmark.errors import InputError

_HDF5, _ZIP = b"\x89HDF", b"PK"
_MAGIC = {".gz": b"\x1f\x8b", ".h5": _HDF5, ".hdf5": _HDF5, ".npz": _ZIP, ".zip": _ZIP}

logger = logging.getLogger(__name__)


class Download(NamedTuple):
    url: str
    md5: str | None  # None where no checksum is known
    former_md5: str | None = None  # at an earlier host, whose file this may no longer be

    @property
    def file_name(self) -> str:
        return urlsplit(self.url).path.rpartition("/")[2]


class Published(Resizable):
    """Its name is also its format in `disbench data import`."""

    content: ClassVar[str]  # the fixed label in run ids: never change it
    shape: ClassVar[ImageShape]
    factor_sizes: ClassVar[dict[str, int]]  # the scored factors; {} for unlabelled data
    nuisance_sizes: ClassVar[dict[str, int]] = {}
    downloads: ClassVar[tuple[Download, ...]] = ()  # none: the files must be imported
    binary: ClassVar[bool] = False
    source: ClassVar[str] = "the publisher's files"

    @classmethod
    def read(cls, path: Path) -> Source:
        """`path` is the file, or the folder that holds the downloads under their own names."""
        raise NotImplementedError(f"{cls.__name__} has no reader")

    @classmethod
    def difference(cls, path: Path, source: Source) -> str | None:
        """How the files differ from the published dataset, or None if they do not.

        Run ids name a published dataset without hashing its pixels, so this is the only check.
        A dataset whose rows do not form a grid overrides it.
        """
        return _grid_difference(cls, source) or _checksum_difference(cls, path)

    @classmethod
    def prepared(cls, folder: Path) -> Prepared:
        return Prepared(folder / "published" / cls.name)

    @classmethod
    def state(cls, folder: Path) -> str:
        return "ready" if cls.prepared(folder).exists() else "not imported"

    def identity(self) -> dict[str, Any]:
        settings = super().identity()
        if (self.resolution, self.resolution) == self.shape[1:]:
            del settings["resolution"]
        return settings

    def content_label(self, folder: Path) -> str:
        return self.content

    def original_shape(self, folder: Path) -> ImageShape:
        return self.shape

    def count_images(self, folder: Path) -> int:
        return math.prod([*self.factor_sizes.values(), *self.nuisance_sizes.values()])

    def known_sizes(self, folder: Path) -> dict[str, int]:
        return self.factor_sizes

    def is_binary(self, folder: Path) -> bool:
        return self.binary

    def original(self, folder: Path) -> Prepared:
        if not self.prepared(folder).exists():
            fetch = f"Run: disbench data fetch {self.name}\nWithout internet, copy"
            raise InputError(
                f"the dataset {self.name!r} is not in {folder}. "
                f"{fetch if self.downloads else 'Get'} {self.source} and run: "
                f"disbench data import {self.name} PATH"
            )
        return self.prepared(folder)


def published_formats() -> dict[str, type[Published]]:
    datasets = DATASETS.all().values()
    return {each.name: each for each in datasets if issubclass(each, Published)}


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
