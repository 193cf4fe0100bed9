"""A user's folder of image files."""

import math
import os
import re
import struct
import unicodedata
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

import numpy as np
from PIL import Image, ImageOps

from disbench.benchmark.datasets.own.pixels import Bytes, Warn, is_mask, require_size, resized
from disbench.benchmark.datasets.prepared import CHUNK_PIXELS, Source
from disbench.benchmark.errors import InputError

_SUFFIXES = (".png", ".jpg", ".jpeg", ".bmp", ".gif", ".tif", ".tiff", ".webp", ".pgm", ".ppm")
_DECODERS = ("PNG", "JPEG", "BMP", "GIF", "TIFF", "WEBP", "PPM")
_CLUTTER = ("thumbs.db", "desktop.ini", "__macosx", "@eadir")
_GREY, _COLOUR = ("1", "L", "LA"), ("P", "PA", "RGB", "RGBA", "CMYK", "YCbCr")
_DEEP = ("I;16", "I;16B", "I;16L")
_TWELVE_BITS = 4095  # cameras put 10 or 12 bits into 16 without scaling them
_DAMAGE = (OSError, SyntaxError, ValueError, TypeError, EOFError, struct.error)


def image_files(folder: Path, warn: Warn) -> list[Path]:
    """The images in the folder and its subfolders, in the same order on every system."""

    def refuse(error: OSError) -> None:
        raise InputError(
            f"cannot read {error.filename}: {error.strerror}. Give the path of a folder of images."
        )

    images, others, seen = [], [], set()
    for parent, folders, names in os.walk(folder, onerror=refuse, followlinks=True):
        if (real := os.path.realpath(parent)) in seen:
            raise InputError(f"links lead to {real} twice, once as {parent}. Remove one.")
        seen.add(real)
        folders[:] = filter(_is_visible, folders)
        for path in (Path(parent, name) for name in names if _is_visible(name)):
            if path.suffix.lower() in _SUFFIXES:
                images.append(path)
            elif path.suffix.lower() != ".csv":
                others.append(path)
    if not images:
        raise InputError(
            f"{folder} holds no images. Give a folder with files that end in "
            f"{', '.join(_SUFFIXES)}."
        )
    if others:
        ignored = some_of(sorted(others))
        warn(f"These files are ignored, since they are of no known image type: {ignored}.")
    return sorted(images, key=lambda path: unicodedata.normalize("NFC", path.as_posix()))


def some_of(names: Sequence[object]) -> str:
    shown = ", ".join(repr(str(name)) for name in names[:3])
    return shown if len(names) <= 3 else f"{shown} and {len(names) - 3:,} more"


def read_images(
    folder: Path, files: Sequence[Path], resolution: int | None, background: str | None, warn: Warn
) -> Source:
    """The images are in colour if any file is. `background` lies behind transparent pixels."""
    sizes: dict[tuple[int, int], list[Path]] = {}
    is_colour, deep, brightest = False, [], 0
    for path in files:
        with _opened(path) as image:
            if _is_deep(image):
                deep.append(path)
                if brightest <= _TWELVE_BITS:
                    brightest = max(brightest, _brightest_of_deep(image))
            is_colour = is_colour or _is_colour(image)
            if resolution is None:
                sizes.setdefault(ImageOps.exif_transpose(image).size, []).append(path)
    if len(sizes) > 1:
        commonest = sorted(sizes.items(), key=lambda item: -len(item[1]))[:4]
        raise InputError(
            f"the images in {folder} have {len(sizes):,} sizes (width×height, once upright): "
            + "; ".join(f"{w}×{h} in {some_of(paths)}" for (w, h), paths in commonest)
            + ". Remove the odd ones, or crop and resize all with --resolution 64, say."
        )
    if deep and brightest <= _TWELVE_BITS:
        raise InputError(
            f"the 16-bit images in {folder} have no value above {_TWELVE_BITS:,}, so they would "
            f"be nearly black: {some_of(deep)}. Scale them so that white is 65,535, or save them "
            "in 8 bits."
        )
    if deep:
        warn(f"16-bit images are reduced to 8 bits, with 65,535 as white: {some_of(deep)}.")
    width, height = (resolution, resolution) if resolution else next(iter(sizes))
    shape, mode = (3 if is_colour else 1, height, width), "RGB" if is_colour else "L"
    require_size(folder, len(files), shape)

    def decoded() -> Iterator[Image.Image]:
        return (_decode(path, background).convert(mode) for path in files)

    one_is_white = is_mask(folder, map(np.asarray, decoded()))
    if one_is_white:
        warn(f"Every pixel in {folder} is 0 or 1, so 1 is taken as white.")

    def chunks() -> Iterator[Bytes]:
        batch: list[Bytes] = []
        for image in decoded():
            scaled = image.point(lambda value: 255 * value) if one_is_white else image
            batch.append(resized(scaled, resolution))
            if len(batch) * math.prod(shape) >= CHUNK_PIXELS:
                yield np.stack(batch)
                batch = []
        if batch:
            yield np.stack(batch)

    return Source(shape, {}, chunks())


def _is_visible(name: str) -> bool:
    return not name.startswith(".") and name.lower() not in _CLUTTER


@contextmanager
def _opened(path: Path) -> Iterator[Image.Image]:
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")  # of odd metadata
            warnings.simplefilter("error", Image.DecompressionBombWarning)
            with Image.open(path, formats=_DECODERS) as image:
                # A camera's JPEG (MPO) may carry previews after the photograph.
                if getattr(image, "is_animated", False) and image.format != "MPO":
                    raise InputError(f"{path} holds several frames. Save each as its own file.")
                if image.mode not in _GREY + _COLOUR + _DEEP:
                    raise InputError(
                        f"{path} has pixels of the kind {image.mode!r}, so the value of white is "
                        "unknown. Save it as an 8-bit or 16-bit PNG."
                    )
                tags = getattr(image, "tag_v2", {})  # TIFF's SampleFormat and Photometric
                if 2 in tags.get(339, ()) or (image.mode in _DEEP and tags.get(262) == 0):
                    raise InputError(f"{path} has signed or inverted pixels. Save it as a PNG.")
                yield image
    except InputError:
        raise
    except (Image.DecompressionBombError, Image.DecompressionBombWarning):
        raise InputError(f"{path} has over {Image.MAX_IMAGE_PIXELS:,} pixels. Shrink it.") from None
    except _DAMAGE as error:
        raise InputError(
            f"{path} is truncated, damaged or not an image ({error!s:.200}). Replace or remove it."
        ) from None


def _is_deep(image: Image.Image) -> bool:
    """Pillow gives 16-bit colour as its upper 8 bits, and only the decoder's arguments tell."""
    return image.mode in _DEEP or bool(re.search(";16[BLN]", str(getattr(image, "tile", ""))))


def _brightest_of_deep(image: Image.Image) -> int:
    if image.mode in _DEEP:
        return int(np.asarray(image).max())
    return 257 * int(np.asarray(image.convert("RGB")).max())


def _is_colour(image: Image.Image) -> bool:
    if image.mode == "P":
        palette = np.reshape(image.getpalette() or [], (-1, 3))
        return bool((palette != palette[:, :1]).any())
    return image.mode in _COLOUR


def _decode(path: Path, background: str | None) -> Image.Image:
    """Returns the image upright, opaque and in 8 bits."""
    with _opened(path) as stored:
        image = ImageOps.exif_transpose(stored)
        if image.mode in _DEEP:
            values = np.asarray(image)
            grey = np.rint(values / 257).astype(np.uint8)  # Pillow's convert() would clip
            clear = values == image.info.get("transparency", -1)
            image = Image.fromarray(np.dstack([grey, ~clear * np.uint8(255)]))
        if not image.has_transparency_data:
            return image
        image = image.convert("RGBA")
        if background is None and np.asarray(image)[..., 3].min() < 255:
            raise InputError(
                f"{path} has transparent pixels. Say what lies behind them, with "
                "--background black or --background white."
            )
        return Image.alpha_composite(Image.new("RGBA", image.size, background or "black"), image)
