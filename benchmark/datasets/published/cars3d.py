"""Cars3D, from the publisher's archive or its folder of MATLAB files."""

import gzip
import io
import tarfile
from collections.abc import Callable
from pathlib import Path, PurePosixPath
from typing import ClassVar

import numpy as np
import scipy
from numpy.typing import NDArray
from PIL import Image

from disbench.benchmark.datasets.base import DATASETS
from disbench.benchmark.datasets.formats.files import damaged, located, reading, require_inside
from disbench.benchmark.datasets.formats.pictures import SIDE, grid_factors, in_chunks, shrunk
from disbench.benchmark.datasets.prepared import Source
from disbench.benchmark.datasets.published.base import Download, Published
from disbench.benchmark.errors import InputError

ARCHIVE = "nips2015-analogy-data.tar.gz"
LIST = "list.txt"
STORED_SHAPE = (128, 128, 3, 24, 4)  # row, column, channel, azimuth, elevation
MAX_CARS = 400
MAX_FILE_BYTES = 2**24  # an uncompressed car takes 6 MB
MAX_ARCHIVED_BYTES = 2**29  # the cars of the publisher's archive take some 130 MB


@DATASETS.register
class Cars3D(Published):
    """183 rendered cars, each from 96 viewpoints."""

    name = "cars3d"
    content = "cars3d-183-64x64-lanczos"
    shape = (3, SIDE, SIDE)
    factor_sizes: ClassVar = {"elevation": 4, "azimuth": 24, "object": 183}
    downloads = (
        Download(f"http://www.scottreed.info/files/{ARCHIVE}", "4e866a7919c1beedf53964e6f7a23686"),
    )
    citation = "Reed, Zhang, Zhang and Lee (2015). Deep Visual Analogy-Making. NeurIPS."

    @classmethod
    def read(cls, path: Path) -> Source:
        """Objects are numbered as in list.txt, and rows cover the grid in row-major order."""
        path = located(path, ARCHIVE, LIST, f"cars/{LIST}", f"data/cars/{LIST}")
        if path.name == LIST:
            path = path.parent
        content = _folder_reader(path) if path.is_dir() else _archive_reader(path)
        names = _listed(content(LIST), path)
        sizes = cls.factor_sizes | {"object": len(names)}
        images = np.empty((*sizes.values(), *cls.shape), np.uint8)
        for number, name in enumerate(names):
            views = _views(content(f"{name}.mat"), f"{name}.mat in {path}")
            for elevation, azimuth in np.ndindex(views.shape[:2]):
                view = Image.fromarray(views[elevation, azimuth])
                images[elevation, azimuth, number] = shrunk(view)
        return Source(cls.shape, grid_factors(sizes), in_chunks(images.reshape(-1, *cls.shape)))


def _folder_reader(folder: Path) -> Callable[[str], bytes]:
    def content(name: str) -> bytes:
        with reading(folder / name, "the complete Cars3D folder") as file:
            data = file.read(MAX_FILE_BYTES + 1)
        if len(data) > MAX_FILE_BYTES:
            raise damaged(folder / name, "a file of Cars3D", f"over {MAX_FILE_BYTES:,} bytes")
        return data

    return content


def _archive_reader(path: Path) -> Callable[[str], bytes]:
    """One pass that keeps the cars' files in memory, since the list may come after them."""
    files: dict[str, bytes] = {}
    total = 0
    with reading(path, "the tar.gz archive of Cars3D") as file, gzip.open(file) as stream:
        with tarfile.open(fileobj=stream, mode="r:") as archive:
            for member in archive:
                require_inside(member.name, path)
                name = PurePosixPath(member.name)
                if name.parent.name != "cars" or not member.isfile():
                    continue
                total += member.size
                if total > MAX_ARCHIVED_BYTES:
                    raise ValueError(f"its cars take over {MAX_ARCHIVED_BYTES:,} bytes")
                if entry := archive.extractfile(member):
                    files[name.name] = entry.read()
        while stream.read(2**20):  # gzip checks the CRC only at the end
            pass

    def content(name: str) -> bytes:
        if name not in files:
            raise InputError(
                f"{path} holds no data/cars/{name}. Check that it is the whole of {ARCHIVE}."
            )
        return files[name]

    return content


def _listed(text: bytes, path: Path) -> list[str]:
    names = text.decode("ascii", errors="replace").split()
    if not 0 < len(names) <= MAX_CARS or len(set(names)) < len(names):
        raise InputError(
            f"{LIST} in {path} has {len(names):,} names, {len(set(names)):,} of them distinct, "
            f"but should name 1 to {MAX_CARS} cars, once each."
        )
    for name in names:
        require_inside(name, path / LIST)
        if not name.isprintable():
            raise damaged(f"{LIST} in {path}", "a list of names", f"it has {name!r}")
    return names


def _views(content: bytes, where: str) -> NDArray[np.uint8]:
    """[elevation, azimuth, row, column, channel]"""
    try:
        arrays = scipy.io.whosmat(io.BytesIO(content))
        found = {name: (shape, kind) for name, shape, kind in arrays}
        if found.get("im") != (STORED_SHAPE, "uint8"):
            raise ValueError(f"'im' should be uint8 {STORED_SHAPE}, but it holds {found}")
        stored = scipy.io.loadmat(io.BytesIO(content), variable_names=["im"])["im"]
    except Exception as error:  # SciPy raises many kinds on damaged input
        raise damaged(where, "a car's MATLAB file", error) from None
    return np.ascontiguousarray(stored.transpose(4, 3, 0, 1, 2))
