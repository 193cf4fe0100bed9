"""Arrays stored as a short header and raw values, gzipped or not: MNIST's and NORB's formats."""

import gzip
import io
import struct
from abc import ABC, abstractmethod
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, BinaryIO, ClassVar

import numpy as np
from numpy.typing import NDArray

from disbench.benchmark.datasets.formats.files import raw_chunks, reading

Header = tuple[np.dtype[Any], tuple[int, ...]]
Stream = BinaryIO | io.BufferedIOBase


class Matrix(ABC):
    """Only the header is read at first, so check `dtype` and `shape` next."""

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
            yield from raw_chunks(stream, self.dtype, self.shape, rows)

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
