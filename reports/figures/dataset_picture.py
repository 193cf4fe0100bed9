"""The picture of a dataset that `disbench data show` writes."""

import math
from collections.abc import Mapping, Sequence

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


def with_joint_tables(
    picture: Image.Image, tables: Mapping[tuple[str, str], NDArray[np.floating]]
) -> Image.Image:
    """Adds a map of each pair of factors' shares of training, [first's values, second's]."""
    side, across = _TILE * 2, max(1, picture.width // (_TILE * 2 + 8 * _GAP))
    width, height = side + 8 * _GAP, side + 3 * _LINE
    size = picture.width, picture.height + _LINE + height * math.ceil(len(tables) / across)
    sheet = Image.new("RGB", size, "#e8e8e8")
    sheet.paste(picture, (0, size[1] - picture.height))
    pen, font = ImageDraw.Draw(sheet), ImageFont.truetype(REGULAR, 15)
    pen.text(
        (_GAP, _GAP), "What training sees: darker is more often, and orange is never", "black", font
    )
    for number, (names, shares) in enumerate(tables.items()):
        left, top = _GAP + number % across * width, _GAP + _LINE + number // across * height
        colours = 255 - (shares / shares.max())[..., None] * (247, 207, 148)
        colours[shares == 0] = (213, 94, 0)
        cells = Image.fromarray(colours.astype(np.uint8))
        sheet.paste(cells.resize((side, side), Image.Resampling.NEAREST), (left, top + 2 * _LINE))
        for line, (way, name, count) in enumerate(zip("↓→", names, shares.shape, strict=True)):
            words = f"{way} {printable(name):.18}: 0 to {count - 1}"
            pen.text((left, top + line * _LINE), words, "#444444", font)
    return sheet
