"""dSprites, and the reader of its npz and HDF5 files, whole or thinned."""

import math
from collections.abc import Iterator
from pathlib import Path
from typing import Any, ClassVar

import numpy as np
from numpy.typing import NDArray

from disbench.benchmark.datasets.base import DATASETS
from disbench.benchmark.datasets.formats.arrays import Hdf5Array, NpzArray, StoredArray
from disbench.benchmark.datasets.formats.files import located, reading
from disbench.benchmark.datasets.formats.pictures import count_images
from disbench.benchmark.datasets.prepared import CHUNK_PIXELS, Source
from disbench.benchmark.datasets.published.base import Download, Published
from disbench.benchmark.errors import InputError

FILE = "dsprites_ndarray_co1sh3sc6or40x32y32_64x64"


@DATASETS.register
class DSprites(Published):
    """737,280 binary images of a square, an ellipse or a heart."""

    name = "dsprites"
    content = "dsprites-64x64"
    shape = (1, 64, 64)
    binary = True
    factor_sizes: ClassVar = {"shape": 3, "scale": 6, "orientation": 40, "x": 32, "y": 32}
    downloads = (
        Download(
            f"https://github.com/deepmind/dsprites-dataset/raw/master/{FILE}.hdf5",
            "b331c4447a651c44bf5e8ae09022e230",
        ),
    )
    citation = (
        "Matthey, Higgins, Hassabis and Lerchner (2017). "
        "dSprites: Disentanglement testing Sprites dataset."
    )

    @classmethod
    def read(cls, path: Path) -> Source:
        return read_dsprites(located(path, f"{FILE}.hdf5", f"{FILE}.npz"))


def read_dsprites(path: Path) -> Source:
    """Check the headers and the labels now; the images are read as the source is consumed."""
    images, labels = _arrays(path)
    rows = count_images(images, channels=1)
    _, height, width = images.shape
    return Source((1, height, width), _factors(labels, rows), _binary_chunks(images))


def _arrays(path: Path) -> tuple[StoredArray, StoredArray]:
    with reading(path, "an npz or HDF5 file") as file:
        is_hdf5 = file.read(4) == b"\x89HDF" or path.suffix in (".h5", ".hdf5")
    if is_hdf5:
        return Hdf5Array(path, "imgs"), Hdf5Array(path, "latents/classes")
    return NpzArray(path, "imgs"), NpzArray(path, "latents_classes")


def _factors(labels: StoredArray, rows: int) -> dict[str, NDArray[Any]]:
    names = list(DSprites.factor_sizes)
    if labels.shape not in ((rows, 5), (rows, 6)):
        raise InputError(
            f"{labels} has the shape {labels.shape}, but should have a row for each of the "
            f"{rows:,} images, and the columns colour (optional), {', '.join(names)}."
        )
    columns = labels.whole().T
    if columns.dtype.kind == "f":
        whole = np.isfinite(columns) & (columns == np.round(columns))
        if not whole.all():
            raise InputError(f"{labels} holds {columns[~whole][0]}, but should be whole numbers.")
    varies = columns.min(axis=1) < columns.max(axis=1)
    if len(columns) == 6 and varies[0]:
        raise InputError(
            f"the first of the six columns of {labels} varies, but should be dSprites' single "
            f"colour. The columns after it are {', '.join(names)}."
        )
    if not varies.any():
        raise InputError(f"{labels} is the same for every image, but some factor should vary.")
    return dict(zip(names, columns[-5:], strict=True))


def _binary_chunks(images: StoredArray) -> Iterator[NDArray[np.bool_]]:
    for chunk in images.chunks(CHUNK_PIXELS // math.prod(images.shape[1:])):
        on = chunk != 0
        other = chunk != on
        if other.any():
            raise InputError(
                f"{images} holds the value {chunk[other][0]}, but dSprites' pixels are 0 or 1. "
                "Threshold the images and save them again."
            )
        yield on
