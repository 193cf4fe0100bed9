"""Pixels as they are stored, turned into the channels-first bytes of a Source."""

import math
from collections.abc import Iterator
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from disbench.benchmark.datasets.formats.arrays import StoredArray
from disbench.benchmark.datasets.prepared import CHUNK_PIXELS, Source, size_problem
from disbench.benchmark.errors import InputError

MAX_SIDE = 512
SIDE = 64  # of the images that the papers' models see


def shrunk(picture: Image.Image) -> NDArray[np.uint8]:
    """[channels, 64, 64], by Lanczos resampling in bytes, as in disentanglement_lib."""
    pixels = np.asarray(picture.resize((SIDE, SIDE), Image.Resampling.LANCZOS))
    return pixels.reshape(SIDE, SIDE, -1).transpose(2, 0, 1)


def in_chunks(images: NDArray[Any]) -> Iterator[NDArray[Any]]:
    rows = max(1, CHUNK_PIXELS // math.prod(images.shape[1:]))
    return (images[start : start + rows] for start in range(0, len(images), rows))


def grid_factors(sizes: dict[str, int]) -> dict[str, NDArray[Any]]:
    """The labels of a complete grid in row-major order."""
    return dict(zip(sizes, np.indices(tuple(sizes.values())).reshape(len(sizes), -1), strict=True))


def count_images(images: StoredArray, channels: Literal[1, 3]) -> int:
    """Checks the shape in the array's header. Three channels come last, and one has no axis."""
    shape, last_axis = images.shape, (3,) if channels == 3 else ()
    if len(shape) < 3 or shape[3:] != last_axis or min(shape) < 1 or max(shape[1:]) > MAX_SIDE:
        axes = "images, height, width, 3" if last_axis else "images, height, width"
        raise InputError(
            f"{images} has the shape {shape}, but should be ({axes}), "
            f"with at least one image and sides of at most {MAX_SIDE} pixels."
        )
    if problem := size_problem(shape[0], (channels, shape[1], shape[2])):
        raise InputError(f"{images}: {problem}. Import a subset.")
    return shape[0]


def colour_source(images: StoredArray, factors: dict[str, NDArray[Any]]) -> Source:
    def chunks() -> Iterator[NDArray[np.uint8]]:
        for chunk in images.chunks(CHUNK_PIXELS // math.prod(images.shape[1:])):
            if chunk.dtype != np.uint8:
                raise InputError(
                    f"{images} has the type {chunk.dtype}, but should be uint8, from 0 to 255. "
                    "Use the publisher's file."
                )
            yield chunk.transpose(0, 3, 1, 2)

    return Source((3, images.shape[1], images.shape[2]), factors, chunks())
