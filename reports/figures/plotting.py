"""The look of every figure, and the marks that several sections draw."""

import io
import math
import re
import textwrap
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass
from itertools import cycle
from typing import Any

import matplotlib.figure
import matplotlib.style
import numpy as np
import pandas as pd
import seaborn as sns
from matplotlib.axes import Axes
from matplotlib.axis import Axis
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.collections import PolyCollection, QuadMesh
from matplotlib.layout_engine import ConstrainedLayoutEngine
from matplotlib.text import Text
from matplotlib.ticker import (
    EngFormatter,
    LogLocator,
    MaxNLocator,
    NullLocator,
    PercentFormatter,
)
from numpy.typing import ArrayLike
from PIL import Image

from disbench.reports import labels
from disbench.reports.content import EVERYTHING, Figure, Source
from disbench.reports.doubts import is_constant
from disbench.reports.figures.fonts import printable
from disbench.reports.statistics.intervals import shown_ends

WIDTH = 7.0  # inches: the text width of the PDF
NARROW = 4.5  # for a single panel
DPI = 200
MIN_VIOLIN_RUNS = 10
INK = "#222222"
# For series that are not methods: Tol's bright palette, which is colour-blind-safe and shares no
# colour with the methods.
SERIES_COLOURS = ["#4477AA", "#EE6677", "#228833", "#AA3377", "#777777", "#66CCEE", "#CCBB44"]
MARKERS = "os^Dv<>P"
INTERVALS = "Bars are 95% intervals over seeds. With two seeds, a bar joins their values."
_PAPER_HEIGHT = 8.0  # inches: a page of text, less a caption
_CHARACTER_INCHES = 0.056  # at 7 points
_WIDE_SPAN = 50  # the last step over the first

_STYLE = {
    "font.family": "DejaVu Sans",
    "font.size": 8,
    "axes.titlesize": 9,
    "axes.titley": 1.0,  # to place it, matplotlib would measure every tick label at every draw
    "axes.labelsize": 8,
    "xtick.labelsize": 7,
    "ytick.labelsize": 7,
    "figure.labelsize": 8,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.formatter.useoffset": False,
    "axes.linewidth": 0.6,
    "grid.color": "#e6e6e6",
    "grid.linewidth": 0.5,
    "text.parse_math": False,  # "$" in a name is a dollar sign
    "pdf.fonttype": 42,  # publishers refuse the default, Type 3
}
_SMALL_TYPE = {  # for one of a paper's two columns
    **dict.fromkeys(("font.size", "axes.titlesize", "axes.labelsize", "figure.labelsize"), 7),
    **dict.fromkeys(("xtick.labelsize", "ytick.labelsize", "legend.fontsize"), 6),
}
_paper_width: ContextVar[float | None] = ContextVar("paper_width", default=None)


@contextmanager
def report_style(width: float | None = None) -> Iterator[None]:
    """Sets aside the user's matplotlib settings. With `width`, every figure has those inches."""
    before = _paper_width.set(width)
    styles: list[Any] = ["default", sns.axes_style("ticks"), _STYLE, *[_SMALL_TYPE] * is_narrow()]
    try:
        with matplotlib.style.context(styles):
            yield
    finally:
        _paper_width.reset(before)


def is_narrow() -> bool:
    """Whether figures must fit one of a paper's two columns."""
    return (_paper_width.get() or WIDTH) < NARROW


def columns_that_fit(columns: int, row_height: float) -> int:
    """Fewer in a narrow figure, so that a panel is not much taller than wide."""
    width = _paper_width.get()
    return max(1, min(columns, int(width / (0.85 * row_height)))) if width else columns


def fit(text: str, width: int, lines: int = 2) -> str:
    """A name wrapped to `width` characters. One that is too long loses its middle."""
    text = re.sub(" (?=[↓†])", "\N{NBSP}", printable(text))  # a mark stays with its label
    keep = width * lines // 2
    shown = text
    while len(wrapped := textwrap.wrap(shown, width)) > lines:
        keep -= 1
        shown = f"{text[:keep]}…{text[-keep:]}"
    return "\n".join(wrapped).replace("\N{NBSP}", " ")


def new_figure(title: str, height: float, width: float = WIDTH) -> matplotlib.figure.Figure:
    """A figure that suits these inches. pyplot and its backends stay out of it."""
    if given := _paper_width.get():
        width, height = given, min(height * (given / width) ** 0.3, _PAPER_HEIGHT)
    figure = matplotlib.figure.Figure((width, height), dpi=1.5 * DPI if is_narrow() else DPI)
    FigureCanvasAgg(figure)
    figure.set_label(title)
    return figure


def panels(figure: matplotlib.figure.Figure, count: int, columns: int) -> list[Axes]:
    grid = figure.add_gridspec(math.ceil(count / columns), min(count, columns))
    return [figure.add_subplot(grid[i]) for i in range(count)]


def is_leftmost(ax: Axes) -> bool:
    cell = ax.get_subplotspec()
    return cell is None or cell.is_first_col()


def panel_figure(
    title: str, count: int, columns: int, row_height: float, extra: float = 0, narrow: bool = False
) -> tuple[matplotlib.figure.Figure, list[Axes]]:
    """A figure and its panels. `extra` is the height for what they share, such as a legend."""
    columns = columns_that_fit(columns, row_height)
    height = extra + row_height * math.ceil(count / columns)
    figure = new_figure(title, height, NARROW if narrow else WIDTH)
    return figure, panels(figure, count, columns)


def legend_below(
    figure: matplotlib.figure.Figure | matplotlib.figure.SubFigure,
    marks: Iterable[Any],
    names: Iterable[str],
    **style: Any,
) -> None:
    """With up to `ncols` columns, as many as fit."""
    entries, style = (list(marks), list(names)), style | {"frameon": False}
    for columns in range(style.pop("ncols", 1), 0, -1):
        legend = figure.legend(*entries, loc="outside lower center", ncols=columns, **style)
        if columns == 1 or legend.get_window_extent().width < 0.98 * figure.bbox.width:
            break
        legend.remove()


def labelled_marks(figure: matplotlib.figure.Figure) -> dict[str, Any]:
    """One mark for each label that any panel uses."""
    return {
        label: mark
        for ax in figure.axes
        for mark, label in zip(*ax.get_legend_handles_labels(), strict=True)
    }


def finish(
    figure: matplotlib.figure.Figure, name: str, caption: str, source: Source = EVERYTHING
) -> Figure:
    canvas = FigureCanvasAgg(figure)  # first, so that texts are measured once
    axes = [axis for ax in figure.axes for axis in (ax.xaxis, ax.yaxis)]
    _pin_labels(axis for axis in axes if not axis.label.get_text())
    layout = ConstrainedLayoutEngine(h_pad=0.05, w_pad=0.05)
    if is_narrow():
        _wrap_headings(figure)
    layout.execute(figure)  # once, for both formats
    if is_narrow() and _hide_crowded_numbers(figure):
        caption += " At this width the cells have no room for their numbers."
    canvas.draw()
    pictures = any(ax.images for ax in figure.axes)
    image = Image.fromarray(np.asarray(canvas.buffer_rgba()))
    png = render_png(image, int(figure.dpi), lossless=pictures)
    pdf = io.BytesIO()
    figure.savefig(pdf, format="pdf", metadata={"CreationDate": None})
    size = float(figure.get_figwidth()), float(figure.get_figheight())
    return Figure(name, caption, pdf.getvalue(), png, size, source, title=str(figure.get_label()))


def _wrap_headings(figure: matplotlib.figure.Figure) -> None:
    """Titles and labels that were made for wider panels."""
    for ax in figure.axes:
        if (cell := ax.get_subplotspec()) is None:
            continue
        across = len(cell.colspan) / cell.get_gridspec().ncols
        for text in (ax.title, ax.xaxis.label):
            text.set_fontsize(min(7, float(text.get_fontsize())))
            width = max(9, int(across * (figure.get_figwidth() - 0.3) / _CHARACTER_INCHES))
            text.set_text("\n".join(fit(line, width, 3) for line in text.get_text().splitlines()))


def _hide_crowded_numbers(figure: matplotlib.figure.Figure) -> bool:
    """Those of the heat maps, if they do not fit their cells."""
    maps = [ax for ax in figure.axes if any(isinstance(each, QuadMesh) for each in ax.collections)]
    if is_crowded := any(_overlap(ax.texts) for ax in maps):
        for text in (text for ax in maps for text in ax.texts):
            text.set_visible(False)
    return is_crowded


def _overlap(texts: Iterable[Text]) -> bool:
    boxes = [text.get_window_extent() for text in texts if text.get_text()]
    return any(box.count_overlaps(boxes) > 1 for box in boxes)


def _pin_labels(axes: Iterable[Axis]) -> None:
    """Spares matplotlib from measuring every tick label again, only to place an empty label."""
    for axis in axes:
        axis.set_label_coords(0.5, 0.5)


def render_png(image: Image.Image, dpi: int, lossless: bool) -> bytes:
    """Charts have few colours, and with a palette they take a third of the bytes."""
    file = io.BytesIO()
    (image.convert("RGB") if lossless else with_palette(image)).save(file, "png", dpi=(dpi, dpi))
    return file.getvalue()


def with_palette(image: Image.Image) -> Image.Image:
    """Of Pillow's methods, this one keeps white exact and moves rare colours the least."""
    return image.convert("RGB").quantize(method=Image.Quantize.MAXCOVERAGE)


def step_axis(ax: Axes, steps: ArrayLike) -> None:
    """Makes x the training step. It is logarithmic where that is needed to see early training."""
    steps = np.asarray(steps, dtype=float)
    if len(steps) and 0 < _WIDE_SPAN * steps.min() <= steps.max():
        ax.set_xscale("log")
        ax.xaxis.set_major_locator(LogLocator(numticks=4))
        ax.xaxis.set_minor_locator(NullLocator())
        ax.set_xlabel("Step (log scale)")
    else:
        ax.xaxis.set_major_locator(MaxNLocator(4, integer=True, steps=[1, 2, 5, 10]))
        ax.set_xlabel("Step")
    ax.xaxis.set_major_formatter(EngFormatter(sep=""))  # 300k


def mark_empty(ax: Axes) -> None:
    ax.text(0.5, 0.5, "no defined value", transform=ax.transAxes, ha="center", color="#666666")
    ax.set_yticks([])


@dataclass(frozen=True)
class Sample:
    position: float
    colour: str
    values: pd.Series


def draw_distributions(ax: Axes, samples: Sequence[Sample], width: float) -> None:
    """A violin for each large sample, the points of each small one, and a bar at each median."""
    samples = [Sample(s.position, s.colour, s.values.dropna()) for s in samples]
    samples = [sample for sample in samples if len(sample.values)]
    if not samples:
        mark_empty(ax)
        return
    violins = [s for s in samples if len(s.values) >= MIN_VIOLIN_RUNS and not is_constant(s.values)]
    if violins:
        _draw_violins(ax, violins, width)
    if few := [s for s in samples if not any(s is violin for violin in violins)]:
        # Points are spread evenly: seaborn's jitter would draw on the global random state.
        offsets = [np.linspace(-0.4, 0.4, len(s.values) + 2)[1:-1] * width for s in few]
        ax.scatter(
            np.concatenate([s.position + offset for s, offset in zip(few, offsets, strict=True)]),
            np.concatenate([s.values for s in few]),
            c=[s.colour for s in few for _ in s.values],
            s=11,
            linewidths=0,
            zorder=3,
        )
    positions = np.array([sample.position for sample in samples])
    medians = [sample.values.median() for sample in samples]
    ax.hlines(medians, positions - 0.35 * width, positions + 0.35 * width, INK, linewidth=0.9)
    ax.locator_params(axis="y", nbins=4)
    ax.grid(axis="y")


def _draw_violins(ax: Axes, samples: list[Sample], width: float) -> None:
    """The shapes of seaborn's violinplot(cut=0, density_norm="width"), in a 20th of its time."""
    outlines = []
    for sample in samples:
        values = sample.values.to_numpy(float)
        heights = np.linspace(values.min(), values.max(), 40)
        bandwidth = values.std(ddof=1) * len(values) ** -0.2  # Scott's rule
        density = np.exp(-0.5 * ((heights[:, None] - values) / bandwidth) ** 2).sum(axis=1)
        half = 0.5 * width * density / density.max()
        sides = sample.position + np.concatenate([half, -half[::-1]])
        outlines.append(np.column_stack([sides, np.concatenate([heights, heights[::-1]])]))
    colours = [sample.colour for sample in samples]
    ax.add_collection(PolyCollection(outlines, facecolors=colours, linewidths=0))
    ax.autoscale_view()


def colours_of(names: Iterable[str]) -> dict[str, str]:
    return dict(zip(labels.in_setting_order(names), cycle(SERIES_COLOURS)))


def reach(summary: pd.DataFrame, prefix: str = "") -> list[pd.Series]:
    """The lengths of error bars."""
    mean, (low, high) = summary[prefix + "mean"], shown_ends(summary, prefix)
    return [(mean - low).fillna(0).clip(lower=0), (high - mean).fillna(0).clip(lower=0)]


def draw_means(ax: Axes, x: pd.Series, summary: pd.DataFrame, **style: Any) -> None:
    style.setdefault("marker", "o")
    ax.errorbar(x, summary["mean"], reach(summary), ms=3.5, lw=1.2, elinewidth=0.7, **style)
    ax.locator_params(axis="y", nbins=4)
    ax.grid(True, axis="y")


def draw_matrix(
    ax: Axes,
    values: np.ndarray,
    cells: Sequence[Sequence[str]],
    rows: Sequence[str],
    columns: Sequence[str],
    *,
    signed: bool,
    scale_label: str,
    percent: bool = False,
) -> None:
    """A heat map from 0 (or -1) to 1, with text in each cell. Undefined cells are grey.

    With `percent`, the scale calls 1 "100%".
    """
    ax.set_facecolor("#eeeeee")
    mesh = ax.pcolormesh(
        values,
        cmap=sns.color_palette("vlag" if signed else "Blues", as_cmap=True),
        vmin=-1 if signed else 0,
        vmax=1,
        edgecolors="white",
        linewidth=0.8,
    )
    is_tight = is_narrow() and len(columns) > 6
    scale = ax.figure.colorbar(
        mesh,
        ax=ax,
        label=scale_label,
        fraction=0.04,
        pad=0.02,
        aspect=14,
        use_gridspec=False,
        location="top" if is_tight else "right",
    )
    scale.set_ticks([-1, -0.5, 0, 0.5, 1] if signed else [0, 0.5, 1])
    if percent:
        scale.formatter = PercentFormatter(xmax=1, decimals=0)
    for (row, column), value in np.ndenumerate(values):
        text = labels.UNDEFINED if np.isnan(value) else cells[row][column]
        ax.text(
            column + 0.5,
            row + 0.5,
            re.sub(r"\b0(?=\.)|(?<=^1)\.00", "", text) if is_tight else text,
            ha="center",
            va="center",
            size=6 if is_narrow() else min(7, 104 / len(columns)),
            color="white" if abs(value) > 0.65 else INK,
            in_layout=False,
        )
    ax.set_xticks(
        np.arange(len(columns)) + 0.5, columns, rotation=35, ha="right", rotation_mode="anchor"
    )
    ax.set_yticks(np.arange(len(rows)) + 0.5, rows)
    ax.invert_yaxis()
    ax.tick_params(length=0)
    ax.spines[:].set_visible(False)
