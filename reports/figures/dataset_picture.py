"""The picture of a dataset that `disbench data show` writes."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageDraw, ImageFont

from disbench.reports.figures.fonts import REGULAR, printable

_COLUMNS = 10
_TILE, _GAP, _LINE, _PLOT = 128, 6, 22, 640  # pixels


def draw_strips(strips: Sequence[tuple[str, NDArray[np.uint8], Sequence[str]]]) -> Image.Image:
    """Each strip is a title, its tiles [tiles, H, W, 3] and a caption for each tile."""
    strip_height = _TILE + 2 * _LINE + _GAP
    size = (_GAP + _COLUMNS * (_TILE + _GAP), _GAP + len(strips) * strip_height)
    sheet = Image.new("RGB", size, "#e8e8e8")  # neither black nor white, so tiles show their edges
    pen, font = ImageDraw.Draw(sheet), ImageFont.truetype(REGULAR, 15)
    for number, (title, tiles, captions) in enumerate(strips):
        top = _GAP + number * strip_height
        pen.text((_GAP, top), printable(title), "black", font)
        for column, (pixels, caption) in enumerate(zip(tiles, captions, strict=True)):
            left, tile = _GAP + column * (_TILE + _GAP), Image.fromarray(pixels)
            width, height = (max(1, side * _TILE // max(tile.size)) for side in tile.size)
            method = Image.Resampling.BOX if width < tile.width else Image.Resampling.NEAREST
            sheet.paste(tile.resize((width, height), method), (left, top + _LINE))
            pen.text((left, top + _LINE + height + 2), caption, "#444444", font)
    return sheet


def draw_points(points: NDArray[np.floating], hues: NDArray[np.floating]) -> Image.Image:
    """`points` is [rows, 2], and each hue is between 0 and 1."""
    centres = _PLOT / 2 + 0.47 * _PLOT * points * (1, -1) / (np.abs(points).max() or 1)
    sheet = Image.new("RGB", (_PLOT, _PLOT), "white")
    pen = ImageDraw.Draw(sheet)
    for centre, hue in zip(centres.tolist(), hues, strict=True):
        pen.circle(centre, 3, f"hsl({round(360 * hue)}, 70%, 45%)")
    return sheet
