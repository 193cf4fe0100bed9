"""Numeric arrays streamed out of an HDF5 file. Nothing outside that file is ever read."""

import math
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import h5py
from numpy.typing import NDArray

from disbench.benchmark.datasets.formats.files import reading
from disbench.benchmark.errors import InputError

MAX_SLAB_BYTES = 2**28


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
