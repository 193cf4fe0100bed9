"""Numeric arrays streamed out of npz, HDF5, IDX and NORB files, which may be larger than memory.

Nothing is unpickled, and nothing outside the given file is read.
"""

import gzip
import io
import math
import struct
import zipfile
from abc import ABC, abstractmethod
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO, Any, BinaryIO, ClassVar

import h5py
import numpy as np
from numpy.lib import format as npy
from numpy.typing import NDArray

from disbench.benchmark.datasets.formats.files import reading
from disbench.benchmark.errors import InputError

Header = tuple[np.dtype[Any], tuple[int, ...]]
Stream = BinaryIO | io.BufferedIOBase

MAX_SLAB_BYTES = 2**28  # of an HDF5 array, read at once


class _NamedArray:
    """One of a file's arrays. Only its header is read at first, so check `shape` next."""

    _path: Path
    _key: str

    def __str__(self) -> str:
        return f"{self._key!r} in {self._path}"

    def _require_numbers(self, dtype: np.dtype[Any]) -> None:
        if dtype.kind not in "biuf":
            raise InputError(
                f"{self} has the type {dtype}, but should hold plain numbers. "
                "Save it again as an array of integers."
            )

    def _not_among(self, keys: list[str]) -> InputError:
        return InputError(
            f"{self._path} has no array {self._key!r}, only {keys!r:.200}. "
            "Check that it is the right file for this format."
        )


class NpzArray(_NamedArray):
    def __init__(self, path: Path, key: str) -> None:
        self._path, self._key = path, key
        with self._member() as stream:
            self.shape, self._fortran_order, self._dtype = npy_header(stream)
        self._require_numbers(self._dtype)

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
            yield from _raw_chunks(stream, self._dtype, self.shape, rows)

    @contextmanager
    def _member(self) -> Iterator[IO[bytes]]:
        with reading(self._path, "an npz file") as file, zipfile.ZipFile(file) as archive:
            if f"{self._key}.npy" not in archive.namelist():
                raise self._not_among([name.removesuffix(".npy") for name in archive.namelist()])
            with archive.open(f"{self._key}.npy") as stream:
                yield stream


def npy_header(stream: IO[bytes]) -> tuple[tuple[int, ...], bool, np.dtype[Any]]:
    """The shape, whether the values are in Fortran order, and their type."""
    if npy.read_magic(stream) == (1, 0):
        return npy.read_array_header_1_0(stream)
    return npy.read_array_header_2_0(stream)


class Hdf5Array(_NamedArray):
    def __init__(self, path: Path, key: str) -> None:
        self._path, self._key = path, key
        with self._dataset() as dataset:
            self.shape: tuple[int, ...] = dataset.shape or ()
            self._require_numbers(dataset.dtype)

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
                    raise self._not_among(names)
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


class Matrix(ABC):
    """A header and raw values, gzipped or not. Only the header is read at first."""

    kind: ClassVar[str]

    def __init__(self, path: Path) -> None:
        self.path = path
        with self.stream() as stream:
            self.dtype, self.shape = self._header(stream)

    def __str__(self) -> str:
        return f"{self.path} holds {self.dtype} of the shape {self.shape}"

    def whole(self) -> NDArray[Any]:
        (values,) = self.chunks(self.shape[0])
        return values

    def chunks(self, rows: int) -> Iterator[NDArray[Any]]:
        """The array, `rows` rows at a time."""
        with self.stream() as stream:
            self._header(stream)
            yield from _raw_chunks(stream, self.dtype, self.shape, rows)

    @contextmanager
    def stream(self) -> Iterator[Stream]:
        """The uncompressed bytes. Browsers may unpack a download and keep its name."""
        with reading(self.path, self.kind) as file:
            compressed = file.read(2) == b"\x1f\x8b"
            file.seek(0)
            yield gzip.GzipFile(fileobj=file) if compressed else file

    @abstractmethod
    def _header(self, stream: Stream) -> Header: ...


class IdxMatrix(Matrix):
    """Big-endian int32: 0x0800 (for bytes) plus the number of axes, then their sizes."""

    kind = "an IDX file"

    def _header(self, stream: Stream) -> Header:
        (magic,) = struct.unpack(">I", stream.read(4))
        if magic not in (0x0801, 0x0803):
            raise ValueError(f"it starts with {magic:#010x}")
        axes = magic - 0x0800
        return np.dtype("u1"), struct.unpack(f">{axes}I", stream.read(4 * axes))


class NorbMatrix(Matrix):
    """Little-endian int32: the type, the number of axes, then at least three sizes."""

    kind = "a NORB matrix"
    _types: ClassVar = {0x1E3D4C55: "u1", 0x1E3D4C54: "<i4", 0x1E3D4C51: "<f4", 0x1E3D4C53: "<f8"}

    def _header(self, stream: Stream) -> Header:
        magic, axes = struct.unpack("<2I", stream.read(8))
        if magic not in self._types or not 1 <= axes <= 4:
            raise ValueError(f"it starts with {magic:#010x}, {axes}")
        stored = max(3, axes)
        sizes = struct.unpack(f"<{stored}I", stream.read(4 * stored))
        return np.dtype(self._types[magic]), sizes[:axes]


def _raw_chunks(
    stream: Any, dtype: np.dtype[Any], shape: tuple[int, ...], rows: int
) -> Iterator[NDArray[Any]]:
    """The rest of the stream as an array of this shape, `rows` rows at a time."""
    for start in range(0, shape[0], rows):
        size = min(rows, shape[0] - start) * math.prod(shape[1:]) * dtype.itemsize
        data = stream.read(size)
        if len(data) < size:
            raise EOFError("it ends early")
        yield np.frombuffer(data, dtype).reshape(-1, *shape[1:])
    if stream.read(1):  # gzip and zipfile check the CRC only at the end
        raise ValueError("it is longer than its header says")
