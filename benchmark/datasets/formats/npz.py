"""Numeric arrays streamed out of an npz file. Nothing is ever unpickled."""

import lzma
import math
import tokenize
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO, Any

import numpy as np
from numpy.lib import format as npy
from numpy.typing import NDArray

from disbench.benchmark.errors import InputError

# What zipfile, its decompressors and NumPy's header parser raise on damaged input.
_DAMAGE = (
    zipfile.BadZipFile,
    zlib.error,
    lzma.LZMAError,
    tokenize.TokenError,
    EOFError,
    OSError,
    RuntimeError,
    SyntaxError,
    TypeError,
    ValueError,
)


class NpzArray:
    """One array of an npz file. Only its header is read at first, so check `shape` next."""

    def __init__(self, path: Path, key: str) -> None:
        self._path, self._key = path, key
        with self._member() as stream:
            self.shape, self._fortran_order, self._dtype = self._header(stream)
        if self._dtype.kind not in "biuf":
            raise InputError(
                f"{self} has the type {self._dtype}, but should hold plain numbers. "
                "Save it again as an array of integers."
            )

    def __str__(self) -> str:
        return f"{self._key!r} in {self._path}"

    def whole(self) -> NDArray[Any]:
        (values,) = self._blocks(math.prod(self.shape))
        return values.reshape(self.shape, order="F" if self._fortran_order else "C")

    def chunks(self, rows: int) -> Iterator[NDArray[Any]]:
        """The array, `rows` rows at a time."""
        if self._fortran_order:
            raise InputError(
                f"{self} is in Fortran order, which cannot be read row by row. "
                "Save it again after numpy.ascontiguousarray."
            )
        for values in self._blocks(rows * math.prod(self.shape[1:])):
            yield values.reshape(-1, *self.shape[1:])

    def _blocks(self, length: int) -> Iterator[NDArray[Any]]:
        total = math.prod(self.shape)
        with self._member() as stream:
            self._header(stream)
            for start in range(0, total, length):
                size = min(length, total - start) * self._dtype.itemsize
                data = stream.read(size)
                if len(data) < size:
                    raise EOFError(f"{self._key!r} ends early")
                yield np.frombuffer(data, self._dtype)
            if stream.read(1):  # zipfile checks the CRC only at the end
                raise ValueError(f"{self._key!r} is longer than its header says")

    @staticmethod
    def _header(stream: IO[bytes]) -> tuple[tuple[int, ...], bool, np.dtype[Any]]:
        if npy.read_magic(stream) == (1, 0):
            return npy.read_array_header_1_0(stream)
        return npy.read_array_header_2_0(stream)

    @contextmanager
    def _member(self) -> Iterator[IO[bytes]]:
        try:
            file = self._path.open("rb")
        except OSError as error:
            raise InputError(
                f"cannot read {self._path}: {error.strerror}. Give the path of an npz file."
            ) from None
        try:
            with file, zipfile.ZipFile(file) as archive:
                if f"{self._key}.npy" not in archive.namelist():
                    keys = [name.removesuffix(".npy") for name in archive.namelist()]
                    raise InputError(
                        f"{self._path} has no array {self._key!r}, only {keys!r:.200}. "
                        "Check that it is the right file for this format."
                    )
                with archive.open(f"{self._key}.npy") as stream:
                    yield stream
        except InputError:
            raise
        except _DAMAGE as error:
            raise InputError(
                f"{self._path} is truncated, damaged or not an npz file ({error!s:.200}). "
                "Check the path, or download or copy the file again."
            ) from None
