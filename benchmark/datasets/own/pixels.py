"""What all of a user's own images go through, whatever file they came in."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageOps

from disbench.benchmark.datasets.base import ImageShape
from disbench.benchmark.datasets.formats.pictures import MAX_SIDE
from disbench.benchmark.datasets.prepared import Source, size_problem
from disbench.benchmark.errors import InputError

Bytes = NDArray[np.uint8]
Warn = Callable[[str], None]
_NEARLY_BLACK = 16


def require_size(where: object, rows: int, shape: ImageShape) -> None:
    if max(shape[1:]) > MAX_SIDE:
        raise InputError(
            f"{where} has images {shape[2]} pixels wide and {shape[1]} high, over the limit of "
            f"{MAX_SIDE} a side. Shrink them with --resolution 64, say."
        )
    if problem := size_problem(rows, shape):
        raise InputError(f"{where}: {problem}. Import fewer, or shrink them with --resolution.")


def resized(image: Image.Image, resolution: int | None) -> Bytes:
    """[C, H, W]. With a resolution, the largest central square at that size."""
    if resolution is not None:
        image = ImageOps.fit(image, (resolution, resolution), Image.Resampling.LANCZOS)
    return np.atleast_3d(np.asarray(image)).transpose(2, 0, 1)


def is_mask(where: object, chunks: Iterator[NDArray[Any]]) -> bool:
    """Whether every value is 0 or 1. Reads only until another turns up."""
    is_black = True
    for chunk in chunks:
        if not ((chunk == 0) | (chunk == 1)).all():
            return False
        is_black = is_black and not chunk.any()
    if is_black:
        raise InputError(f"every image of {where} is black. Check how they were saved.")
    return True


def with_brightness_checked(where: object, source: Source, warn: Warn) -> Source:
    """Masks, label maps and floats that were scaled twice all end up nearly black."""

    def chunks() -> Iterator[NDArray[Any]]:
        brightest, masks = 0, 0
        for chunk in source.chunks:
            peaks = chunk.reshape(len(chunk), -1).max(axis=1) * (255 if chunk.dtype == bool else 1)
            brightest, masks = max(brightest, int(peaks.max())), masks + int((peaks == 1).sum())
            yield chunk
        if not brightest:
            raise InputError(f"every image of {where} is black in 8 bits. Scale them to 0-255.")
        if brightest <= _NEARLY_BLACK:
            warn(f"{where} is nearly black: its brightest value is {brightest} of 255.")
        elif masks:
            warn(f"{masks:,} images of {where} hold only 0 and 1 of 255, so they are nearly black.")

    return replace(source, chunks=chunks())
