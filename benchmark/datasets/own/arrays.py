"""A user's npz or HDF5 file of images, in any layout and type, with their factors."""

import math
import zipfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import h5py
import numpy as np
from numpy.lib import format as npy
from numpy.typing import NDArray
from PIL import Image

from disbench.benchmark.datasets.formats.arrays import Hdf5Array, NpzArray, StoredArray, npy_header
from disbench.benchmark.datasets.formats.files import reading
from disbench.benchmark.datasets.own.folder import some_of
from disbench.benchmark.datasets.own.pixels import Bytes, Warn, is_mask, require_size, resized
from disbench.benchmark.datasets.prepared import CHUNK_PIXELS, Source
from disbench.benchmark.errors import InputError

_IMAGES, _FACTORS, _NAMES = "images", ("factors", "labels", "latents_classes"), "factor_names"
_MAX_FACTOR_CELLS = 50_000_000
_MAX_NAMES_BYTES = 2**16
_MAX_STORED_PIXELS = 2**26  # in one image, before it is resized
_CHANNELS = (1, 3)
_SMALLEST_FLAT = 16  # pixels of a flattened image
_TALLEST = 4  # one image's height, in widths
_ROUNDING = 1e-4  # how far a float may stray from [0, 1]

Headers = dict[str, tuple[tuple[int, ...], np.dtype[Any]]]


class ArrayFile:
    """Finds which arrays of the file hold the images, the factors and the factors' names."""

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


def read_image_array(
    array: StoredArray, channels: str | None, resolution: int | None, warn: Warn
) -> Source:
    axes = _axes(array, channels, warn)
    rows, depth, height, width = ((*array.shape, 1)[axis] for axis in axes)
    if depth * height * width > _MAX_STORED_PIXELS:
        raise InputError(f"{array} has over {_MAX_STORED_PIXELS:,} values per image. Shrink them.")
    shape = (depth, resolution or height, resolution or width)
    require_size(array, rows, shape)
    length = max(1, CHUNK_PIXELS // (depth * max(height * width, shape[1] * shape[2])))

    one_is_white = is_mask(array, array.chunks(length))
    dtype = next(array.chunks(1)).dtype
    if dtype.kind not in "bf" and one_is_white:
        warn(f"Every value of {array} is 0 or 1, so 1 is taken as white.")
    elif dtype.kind not in "bf" and dtype != np.uint8:
        raise InputError(
            f"{array} holds {dtype}, so the value of white is unknown. Save the images as uint8 "
            "from 0 to 255, as floats from 0 to 1, or as booleans."
        )
    elif dtype.kind == "f" and not one_is_white:
        warn(f"The floats of {array} are rounded to 256 levels.")

    def chunks() -> Iterator[Bytes]:
        for stored in array.chunks(length):
            is_bytes = dtype == np.uint8 and not one_is_white
            chunk = stored if is_bytes else _from_unit_range(array, stored)
            chunk = (chunk[..., None] if chunk.ndim == 3 else chunk).transpose(axes)
            if resolution is not None:
                last = chunk[:, 0] if depth == 1 else chunk.transpose(0, 2, 3, 1)
                chunk = np.stack([resized(Image.fromarray(each), resolution) for each in last])
            yield chunk

    return Source(shape, {}, chunks())


def _axes(array: StoredArray, channels: str | None, warn: Warn) -> tuple[int, int, int, int]:
    """Where the rows, channels, height and width are. Three axes get a channel at the end."""
    shape, first, last = array.shape, (0, 1, 2, 3), (0, 3, 1, 2)
    if len(shape) == 3 and min(shape) > 0:
        if channels != "none":
            _check_grey(array, warn)
        return last
    if channels == "none":
        raise InputError(
            f"{array} has the shape {shape}, but --channels none is for (images, height, width)."
        )
    fitting = {}
    if len(shape) == 4 and min(shape) > 0:
        layouts = {"first": first, "last": last}
        fitting = {
            word: axes
            for word, axes in layouts.items()
            if shape[axes[1]] in _CHANNELS and channels in (None, word)
        }
    if len(fitting) == 2:
        raise InputError(
            f"{array} has the shape {shape}, so its channels could be on either side. "
            "Add --channels first or --channels last."
        )
    if not fitting:
        raise InputError(
            f"{array} has the shape {shape}. Make it (images, height, width), with an optional "
            f"axis of 1 or 3 channels {channels or 'first or last'} in each image, and no alpha."
        )
    return fitting.popitem()[1]


def _check_grey(array: StoredArray, warn: Warn) -> None:
    """An axis of 1 or 3 among three may be the channels of one image, or of flattened ones."""
    rows, height, width = array.shape
    grey = f"{rows:,} grey images of {height}×{width} pixels"
    may_be_flat = height >= _SMALLEST_FLAT and math.isqrt(height) ** 2 == height
    if width in _CHANNELS and (may_be_flat or (height > 3 and rows <= _TALLEST * height)):
        raise InputError(
            f"{array} has the shape {array.shape}, which looks like one image, or flattened ones. "
            f"Make it (images, height, width, channels). If it is {grey}, add --channels none."
        )
    if width in _CHANNELS or rows == 3:
        warn(f"{array} has the shape {array.shape}, and is read as {grey}.")


def _from_unit_range(array: StoredArray, chunk: NDArray[Any]) -> Bytes:
    if chunk.dtype.kind != "f":  # a mask
        return np.where(chunk, np.uint8(255), np.uint8(0))
    values = chunk.astype(np.float64)
    inside = (values >= -_ROUNDING) & (values <= 1 + _ROUNDING)
    if not inside.all():
        raise InputError(
            f"{array} holds the value {values[~inside][0]:g}, but floats should lie in [0, 1]. "
            "Rescale the images (from 0 to 255, divide by 255) and save them again."
        )
    return np.asarray(np.rint(values * 255), np.uint8)
