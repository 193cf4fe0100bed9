"""Numeric arrays streamed out of npz and HDF5 files, which may be larger than memory.

Nothing is unpickled, and nothing outside the given file is read.
"""

import math
import zipfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO, Any

import h5py
import numpy as np
from numpy.lib import format as npy
from numpy.typing import NDArray

from disbench.benchmark.datasets.formats.files import raw_chunks, reading
from disbench.benchmark.errors import InputError

MAX_SLAB_BYTES = 2**28  # of an HDF5 array, read at once


class NpzArray:
    """One array of an npz file. Only its header is read at first, so check `shape` next."""

    def __init__(self, path: Path, key: str) -> None:
        self._path, self._key = path, key
        with self._member() as stream:
            self.shape, self._fortran_order, self._dtype = npy_header(stream)
        if self._dtype.kind not in "biuf":
            raise InputError(
                f"{self} has the type {self._dtype}, but should hold plain numbers. "
                "Save it again as an array of integers."
            )

    def __str__(self) -> str:
        return f"{self._key!r} in {self._path}"

    def whole(self) -> NDArray[Any]:
        with self._member() as stream:
            return npy.read_array(stream, allow_pickle=False)

    def chunks(self, rows: int) -> Iterator[NDArray[Any]]:
        """The array, `rows` rows at a time. NumPy itself can only read all of it at once."""
        if self._fortran_order:
            raise InputError(
                f"{self} is in Fortran order, which cannot be read row by row. "
                "Save it again after numpy.ascontiguousarray."
            )
        with self._member() as stream:
            npy_header(stream)
            yield from raw_chunks(stream, self._dtype, self.shape, rows)

    @contextmanager
    def _member(self) -> Iterator[IO[bytes]]:
        with reading(self._path, "an npz file") as file, zipfile.ZipFile(file) as archive:
            if f"{self._key}.npy" not in archive.namelist():
                keys = [name.removesuffix(".npy") for name in archive.namelist()]
                raise InputError(
                    f"{self._path} has no array {self._key!r}, only {keys!r:.200}. "
                    "Check that it is the right file for this format."
                )
            with archive.open(f"{self._key}.npy") as stream:
                yield stream


def npy_header(stream: IO[bytes]) -> tuple[tuple[int, ...], bool, np.dtype[Any]]:
    """The shape, whether the values are in Fortran order, and their type."""
    if npy.read_magic(stream) == (1, 0):
        return npy.read_array_header_1_0(stream)
    return npy.read_array_header_2_0(stream)


class Hdf5Array:
    """One array of an HDF5 file. Only its header is read at first, so check `shape` next."""

    def __init__(self, path: Path, key: str) -> None:
        self._path, self._key = path, key
        with self._dataset() as dataset:
            self.shape: tuple[int, ...] = dataset.shape or ()
            if dataset.dtype.kind not in "biuf":
                raise InputError(
                    f"{self} has the type {dataset.dtype}, but should hold plain numbers. "
                    "Save it again as an array of integers."
                )

    def __str__(self) -> str:
        return f"{self._key!r} in {self._path}"

    def whole(self) -> NDArray[Any]:
        with self._dataset() as dataset:
            values: NDArray[Any] = dataset[...]
        return values

    def chunks(self, rows: int) -> Iterator[NDArray[Any]]:
        """The array, at most `rows` rows at a time."""
        with self._dataset() as dataset:
            # The published files compress a few pixels of some 20,000 images together. Reading
            # in slabs as tall as these blocks decompresses each once, not hundreds of times.
            block = dataset.chunks[0] if dataset.chunks else 1
            row_bytes = math.prod(self.shape[1:]) * dataset.dtype.itemsize
            height = min(math.ceil(rows / block) * block, max(1, MAX_SLAB_BYTES // row_bytes))
            for top in range(0, self.shape[0], height):
                slab = dataset[top : top + height]
                for start in range(0, len(slab), rows):
                    yield slab[start : start + rows]

    @contextmanager
    def _dataset(self) -> Iterator[Any]:
        # Given an open file, HDF5 takes no lock, which many cluster file systems refuse.
        with (
            reading(self._path, "an HDF5 file") as file,
            h5py.File(file, "r") as root,
        ):
            node = root
            for name in self._key.split("/"):
                names = list(node) if isinstance(node, h5py.Group) else []
                if name not in names:
                    raise InputError(
                        f"{self._path} has no array {self._key!r}, only {names!r:.200}. "
                        "Check that it is the right file for this format."
                    )
                if not isinstance(node.get(name, getlink=True), h5py.HardLink):
                    raise self._elsewhere("is a link")
                node = node[name]
            if not isinstance(node, h5py.Dataset):
                raise InputError(f"{self} is not an array. Check that it is the right file.")
            if node.external or node.is_virtual:
                raise self._elsewhere("keeps its values in other files")
            yield node

    def _elsewhere(self, problem: str) -> InputError:
        return InputError(
            f"{self} {problem}, and only arrays stored in place are read. "
            "Save the values themselves under that name."
        )


StoredArray = NpzArray | Hdf5Array
