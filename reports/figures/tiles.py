"""Draws a stored sheet of tiles."""

import numpy as np
from matplotlib.axes import Axes
from numpy.typing import NDArray

from disbench.reports.figures.plotting import fit
from disbench.storage.workspace.pictures import Sheet

_GAP_COLOUR = 255


def mosaic(tiles: NDArray[np.uint8]) -> NDArray[np.uint8]:
    """[rows, columns, height, width, channels] → one RGB image, with gaps between the tiles."""
    rows, columns, height, width, _ = tiles.shape
    gap = _gap(tiles)
    cells = np.full((rows, height + gap, columns, width + gap, 3), _GAP_COLOUR, np.uint8)
    cells[:, :height, :, :width] = tiles.swapaxes(1, 2)
    return cells.reshape(rows * (height + gap), columns * (width + gap), 3)[:-gap, :-gap]


def draw_sheet(ax: Axes, sheet: Sheet) -> None:
    """One image with sharp pixels, and each row's label on its left."""
    # "none" embeds the pixels themselves in a PDF, and means "nearest" in a PNG.
    ax.imshow(mosaic(sheet.tiles), interpolation="none")
    height = sheet.tiles.shape[2]
    centres = np.arange(len(sheet.tiles)) * (height + _gap(sheet.tiles)) + (height - 1) / 2
    ax.set_yticks(centres, [fit(label, 16, lines=1) for label in sheet.row_labels])
    ax.set_xticks([])
    ax.tick_params(length=0, pad=2)
    ax.spines[:].set_visible(False)


def _gap(tiles: NDArray[np.uint8]) -> int:
    return max(1, int(tiles.shape[2]) // 20)
