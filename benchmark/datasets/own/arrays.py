"""A user's array of images, in whichever layout and type."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from disbench.benchmark.datasets.formats.arrays import StoredArray
from disbench.benchmark.datasets.own.pixels import Bytes, Warn, is_mask, require_size, resized
from disbench.benchmark.datasets.prepared import CHUNK_PIXELS, Source
from disbench.benchmark.errors import InputError

_MAX_STORED_PIXELS = 2**26  # in one image, before it is resized
_CHANNELS = (1, 3)
_ROUNDING = 1e-4  # how far a float may stray from [0, 1]


def read_image_array(
    array: StoredArray, channels: str | None, resolution: int | None, warn: Warn
) -> Source:
    axes = _axes(array, channels)
    rows, depth, height, width = ((*array.shape, 1)[axis] for axis in axes)
    if depth * height * width > _MAX_STORED_PIXELS:
        raise InputError(f"{array} has over {_MAX_STORED_PIXELS:,} values an image. Shrink them.")
    shape = (depth, resolution or height, resolution or width)
    require_size(array, rows, shape)
    length = max(1, CHUNK_PIXELS // (depth * max(height * width, shape[1] * shape[2])))

    one_is_white = is_mask(array, array.chunks(length))
    dtype = next(array.chunks(1)).dtype
    if dtype.kind not in "bf" and one_is_white:
        warn(f"Every value of {array} is 0 or 1, so 1 is taken as white.")
    elif dtype.kind not in "bf" and dtype != np.uint8:
        raise InputError(
            f"{array} holds {dtype}, whose white is unknown. Save the images as uint8 from 0 to "
            "255, as floats from 0 to 1, or as booleans."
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


def _axes(array: StoredArray, channels: str | None) -> tuple[int, int, int, int]:
    """Where the rows, channels, height and width are. Three axes get a channel at the end."""
    shape, first, last = array.shape, (0, 1, 2, 3), (0, 3, 1, 2)
    if len(shape) == 3 and min(shape) > 0:
        if shape[2] in _CHANNELS:
            raise InputError(
                f"{array} has the shape {shape}, which looks like one image, or flattened ones. "
                "Make it (images, height, width, channels)."
            )
        return last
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
