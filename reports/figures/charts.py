"""The kinds of chart that several sections draw."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import cycle
from typing import Any

import numpy as np
import pandas as pd
import seaborn as sns
from matplotlib.axes import Axes
from matplotlib.collections import PolyCollection
from matplotlib.ticker import (
    EngFormatter,
    LogLocator,
    MaxNLocator,
    NullLocator,
    PercentFormatter,
)
from numpy.typing import ArrayLike

from disbench.reports import labels
from disbench.reports.doubts import is_constant
from disbench.reports.figures.plotting import is_narrow
from disbench.reports.statistics.intervals import shown_ends

MIN_VIOLIN_RUNS = 10
INK = "#222222"
# For series that are not methods: Tol's bright palette, which is colour-blind-safe and shares no
# colour with the methods.
SERIES_COLOURS = ["#4477AA", "#EE6677", "#228833", "#AA3377", "#777777", "#66CCEE", "#CCBB44"]
MARKERS = "os^Dv<>P"
INTERVALS = "Bars are 95% intervals over seeds. With two seeds, a bar joins their values."
_WIDE_SPAN = 50  # the last step over the first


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
