"""Means with their intervals over seeds, for series that are not methods."""

from collections.abc import Iterable, Iterator
from itertools import cycle
from typing import Any

import pandas as pd
from matplotlib.axes import Axes

from disbench.reports import labels
from disbench.reports.content import Note

# Tol's bright palette, which is colour-blind-safe and shares no colour with the methods.
COLOURS = ["#4477AA", "#EE6677", "#228833", "#AA3377", "#777777", "#66CCEE", "#CCBB44"]
MARKERS = "os^Dv<>P"
MAX_PARTS = 24  # drawn in one section
INTERVALS = "Bars are 95% intervals over seeds. A point with only one seed has no bar."


def in_setting_order(names: Iterable[str]) -> list[str]:
    """Distinct labels such as "sparse, gamma = 0.9", with their numbers in order."""
    return sorted(
        set(names),
        key=lambda name: [labels.setting_order(word) for word in name.replace(",", "").split()],
    )


def colours_of(names: Iterable[str]) -> dict[str, str]:
    return dict(zip(in_setting_order(names), cycle(COLOURS)))


def reach(summary: pd.DataFrame, prefix: str = "") -> list[pd.Series]:
    """The lengths of error bars."""
    mean, low, high = (summary[prefix + name] for name in ("mean", "low", "high"))
    return [(mean - low).fillna(0), (high - mean).fillna(0)]


def draw_means(ax: Axes, x: pd.Series, summary: pd.DataFrame, **style: Any) -> None:
    style.setdefault("marker", "o")
    ax.errorbar(x, summary["mean"], reach(summary), ms=3.5, lw=1.2, elinewidth=0.7, **style)
    ax.locator_params(axis="y", nbins=4)
    ax.grid(True, axis="y")


def left_out(count: int, data: str) -> Iterator[Note]:
    if count > MAX_PARTS:
        yield Note(
            f"Only the first {MAX_PARTS} of {count:,} combinations of dataset and further "
            f"settings are drawn. All of them are in tables/{data}.csv."
        )
