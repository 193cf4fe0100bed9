"""Which arrays of a user's npz or HDF5 file are the images, the factors and their names."""

import math
import zipfile
from pathlib import Path
from typing import Any

import h5py
import numpy as np
from numpy.lib import format as npy
from numpy.typing import NDArray

from disbench.benchmark.datasets.formats.arrays import Hdf5Array, NpzArray, StoredArray, npy_header
from disbench.benchmark.datasets.formats.files import reading
from disbench.benchmark.datasets.own.folder import some_of
from disbench.benchmark.datasets.own.pixels import Warn
from disbench.benchmark.errors import InputError

_IMAGES, _FACTORS, _NAMES = "images", ("factors", "labels", "latents_classes"), "factor_names"
_MAX_FACTOR_CELLS = 50_000_000
_MAX_NAMES_BYTES = 2**16


class ArrayFile:
    def __init__(self, path: Path, is_npz: bool, warn: Warn) -> None:
        self._path, self._is_npz = path, is_npz
        self._headers = _npz_headers(path) if is_npz else _hdf5_headers(path)
        self._images_key = self._find_images(warn)
        self._factors_key = next((key for key in _FACTORS if key in self._headers), None)
        used = [self._images_key, *([self._factors_key, _NAMES] if self._factors_key else [])]
        if others := [key for key in self._headers if key not in used]:
            hint = "" if self._factors_key else " Factors are read from one called 'factors'."
            warn(f"These arrays of {path} are ignored: {some_of(others)}.{hint}")

    def images(self) -> StoredArray:
        return self._array(self._images_key)

    def factors(self, rows: int) -> tuple[NDArray[Any], list[str]]:
        """[rows, factors], and their names. There may be none."""
        if self._factors_key is None:
            return np.empty((rows, 0)), []
        array = self._array(self._factors_key)
        shape = array.shape
        if len(shape) not in (1, 2) or shape[0] != rows or 0 in shape:
            raise InputError(
                f"{array} has the shape {shape}, but should have a row for each of the {rows:,} "
                "images, and a column for each factor."
            )
        if math.prod(shape) > _MAX_FACTOR_CELLS:
            raise InputError(f"{array} has over {_MAX_FACTOR_CELLS:,} values. Save fewer factors.")
        values = array.whole().reshape(rows, -1)
        return values, self._names(values.shape[1])

    def _array(self, key: str) -> StoredArray:
        return (NpzArray if self._is_npz else Hdf5Array)(self._path, key)

    def _find_images(self, warn: Warn) -> str:
        if _IMAGES in self._headers:
            return _IMAGES
        candidates = [key for key, (shape, _) in self._headers.items() if len(shape) >= 3]
        if len(candidates) != 1:
            shapes = {key: shape for key, (shape, _) in self._headers.items()}
            raise InputError(
                f"{self._path} has {len(candidates)} arrays that could hold images, with three or "
                f"four axes, among {shapes!r:.300}. Call the right one {_IMAGES!r}."
            )
        warn(f"The images are taken from {candidates[0]!r} in {self._path}.")
        return candidates[0]

    def _names(self, count: int) -> list[str]:
        if _NAMES not in self._headers:
            return [f"factor_{index}" for index in range(count)]
        shape, dtype = self._headers[_NAMES]
        is_text = dtype.kind in "SU" if self._is_npz else h5py.check_string_dtype(dtype)
        if not is_text or shape != (count,) or count * dtype.itemsize > _MAX_NAMES_BYTES:
            raise InputError(
                f"{_NAMES!r} in {self._path} holds {dtype} in the shape {shape}, but should be "
                f"{count} texts, one for each factor. Save it as a list of short strings."
            )
        with reading(self._path, "a file of arrays") as file:
            with np.load(file, allow_pickle=False) if self._is_npz else h5py.File(file) as arrays:
                names = arrays[_NAMES][:].tolist()
            return [name.decode() if isinstance(name, bytes) else name for name in names]


Headers = dict[str, tuple[tuple[int, ...], np.dtype[Any]]]


def _npz_headers(path: Path) -> Headers:
    headers: Headers = {}
    with reading(path, "an npz file") as file:
        if file.read(len(npy.MAGIC_PREFIX)) == npy.MAGIC_PREFIX:
            raise InputError(f"{path} is a single array (npy). Save it with savez(path, images=…).")
        with zipfile.ZipFile(file) as archive:
            for member in archive.namelist():
                if not member.endswith(".npy"):
                    raise ValueError(f"it is a zip archive that holds {member!r}")
                with archive.open(member) as stream:
                    shape, _, dtype = npy_header(stream)
                headers[member.removesuffix(".npy")] = (shape, dtype)
    return headers


def _hdf5_headers(path: Path) -> Headers:
    headers: Headers = {}

    def note(key: str, node: object) -> None:
        if isinstance(node, h5py.Dataset):
            if key == _NAMES and (node.external or node.is_virtual):
                raise InputError(f"{key!r} in {path} is kept in other files. Save it in place.")
            headers[key] = (node.shape or (), node.dtype)

    with reading(path, "an HDF5 file") as file, h5py.File(file) as root:
        root.visititems(note)  # follows no link to another file
    return headers
