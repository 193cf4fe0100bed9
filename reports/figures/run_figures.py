"""Figures of single runs: curves, pictures, matrices and animated traversals."""

import io
import math
from collections.abc import Mapping, Sequence
from dataclasses import replace

import matplotlib.figure
import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from numpy.typing import NDArray
from PIL import Image, ImageDraw, ImageFont

from disbench.reports.content import Figure, Source
from disbench.reports.figures import charts, fonts, plotting
from disbench.reports.figures.plotting import fit, with_palette
from disbench.storage.workspace.arrays import Sheet

SHEETS = {
    "reconstructions": "Images of the dataset, and their reconstructions from the encoder's mean.",
    "held_out": "Images that training never saw, and their reconstructions.",
    "samples": "Images decoded from random draws of the prior.",
    "traversals": "Traversals. Each row moves one latent from its 1st to its 99th percentile. "
    "The latents whose means vary most come first.",
    "plane": "Images decoded from a grid over two latents. "
    "The first latent runs from −2 to 2 from left to right, and the second from top to bottom.",
}
MATRICES = {
    "mutual_information": "Mutual information (nats)",
    "r2": "R²",
    "importance": "DCI importance",
}
_TILE, _GAP, _LABEL = 64, 4, 14  # pixels of an animation
_FRAME_MS = 140
_GAP_COLOUR = 255
_MARKED_POINTS = 40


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


def draw_curve(ax: Axes, curves: pd.DataFrame, term: str, colour: str) -> None:
    marker = "o" if len(curves) < _MARKED_POINTS else None
    ax.plot(curves["step"], curves[term], color=colour, linewidth=1, marker=marker, markersize=2)
    ax.grid(axis="y")


def curves_figure(curves: pd.DataFrame, source: Source) -> Figure:
    caption = (
        "The terms of the loss on the training batches. Each point is the average over the steps "
        "since the previous point."
    )
    return plotting.finish(_against_steps("Training curves", curves), "curves", caption, source)


def evaluations_figure(scores: pd.DataFrame, source: Source) -> Figure:
    caption = "The scores of the mean representation, at each step at which the run was evaluated."
    figure = _against_steps("Scores along training", scores)
    return plotting.finish(figure, "evaluations", caption, source)


def _against_steps(title: str, table: pd.DataFrame) -> matplotlib.figure.Figure:
    names = [name for name in table if name != "step"]
    figure, axes = plotting.panel_figure(title, len(names), 3, 1.6, extra=0.2)
    for ax, name in zip(axes, names, strict=True):
        draw_curve(ax, table[["step", name]].dropna(), name, charts.INK)
        charts.step_axis(ax, table["step"])
        ax.set_ylabel(fit(name, 22))
        if table[name].isna().all():
            charts.mark_empty(ax)
    return figure


def sheet_figure(name: str, sheet: Sheet, source: Source) -> Figure:
    rows, columns, height, width, _ = sheet.tiles.shape
    tile = min(5.8 / columns * height / width, 5.5 / rows)  # inches high
    figure = plotting.new_figure(name.capitalize().replace("_", " "), 0.1 + rows * tile)
    draw_sheet(figure.add_subplot(), sheet)
    drawn = plotting.finish(figure, name, SHEETS.get(name, name), source)
    return replace(drawn, gif=animation({"": sheet})) if name == "traversals" else drawn


def matrices_figure(
    matrices: Mapping[str, NDArray[np.float64]], factors: Sequence[str], source: Source
) -> Figure:
    latents = max(len(matrix) for matrix in matrices.values())
    width = min(plotting.WIDTH, 3.5 * len(matrices))
    figure = plotting.new_figure("Latents against factors", 1.2 + 0.18 * min(latents, 20), width)
    axes = plotting.panels(figure, len(matrices), len(matrices))
    for ax, (name, matrix) in zip(axes, matrices.items(), strict=True):
        rows, columns = matrix.shape
        names = factors if len(factors) == columns else [f"factor {i}" for i in range(columns)]
        top = matrix[np.isfinite(matrix)].max(initial=0) or 1
        image = ax.imshow(matrix, "Blues", vmin=0, vmax=top, aspect="auto", interpolation="none")
        figure.colorbar(image, ax=ax, label=fit(MATRICES.get(name, name), 30), use_gridspec=False)
        ticks = range(0, columns, math.ceil(columns / 12))
        ax.set_xticks(ticks, [fit(names[i], 16, lines=1) for i in ticks], rotation=90)
        ticks = range(0, rows, math.ceil(rows / 20))
        ax.set_yticks(ticks, [f"z{latent}" for latent in ticks])
        ax.set(xlabel="Factor", ylabel="Latent")
    caption = "How much the mean of each latent (row) tells about each factor (column)."
    return plotting.finish(figure, "matrices", caption, source)


def animation(traversals: Mapping[str, Sheet], and_back: bool = True) -> bytes:
    """A GIF with a row for each named sheet, whose latents move side by side."""
    font = ImageFont.truetype(fonts.REGULAR, 11)
    sheets = list(traversals.values())
    left = max(math.ceil(font.getlength(name)) for name in traversals) + _GAP
    size = (
        left + max(len(sheet.tiles) for sheet in sheets) * (_TILE + _GAP),
        len(sheets) * (_TILE + _LABEL + _GAP),
    )
    count = min(sheet.tiles.shape[1] for sheet in sheets)
    film = Image.new("RGB", (size[0], count * size[1]), "white")  # all frames share a palette
    pen = ImageDraw.Draw(film)
    for step in range(count):
        for row, (name, sheet) in enumerate(traversals.items()):
            top = step * size[1] + row * (_TILE + _LABEL + _GAP)
            pen.text((0, top + _LABEL + _TILE // 2), name, charts.INK, font, anchor="lm")
            for column, label in enumerate(sheet.row_labels):
                x = left + column * (_TILE + _GAP)
                pen.text((x, top), fit(label, 9, lines=1), charts.INK, font)
                film.paste(_enlarged(sheet.tiles[column, step]), (x, top + _LABEL))
    film = with_palette(film)
    frames = [film.crop((0, i * size[1], size[0], (i + 1) * size[1])) for i in range(count)]
    gif = io.BytesIO()
    later = frames[1:] + (frames[-2:0:-1] if and_back else [])
    frames[0].save(gif, "GIF", save_all=True, append_images=later, duration=_FRAME_MS, loop=0)
    return gif.getvalue()


def _enlarged(tile: NDArray[np.uint8]) -> Image.Image:
    zoom = max(1, _TILE // max(tile.shape[:2]))  # whole, so that pixels stay equal squares
    pixels = tile.repeat(zoom, axis=0).repeat(zoom, axis=1)
    return Image.fromarray(pixels[..., 0] if tile.shape[2] == 1 else pixels)
