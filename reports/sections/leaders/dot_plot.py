"""Entries in rows and scores in panels, each with a dot and its interval or values."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import matplotlib.figure
import numpy as np

from disbench.reports.figures import plotting
from disbench.reports.statistics.intervals import Estimate
from disbench.reports.study import Study


@dataclass(frozen=True)
class Dot:
    estimate: Estimate
    values: np.ndarray  # if there are any, they take the interval's place


def dot_plot(
    study: Study,
    title: str,
    entries: Mapping[str, str],
    scores: Sequence[str],
    dots: Mapping[tuple[str, str], Dot],
) -> matplotlib.figure.Figure:
    """The true factors are left out, since beside their score the others would look alike."""
    entries = {k: v for k, v in entries.items() if not study.is_oracle(v)} or entries
    names = [plotting.fit(label, 22 if plotting.is_narrow() else 34) for label in entries]
    most = 2 if plotting.is_narrow() else 6 if max(map(len, names)) <= 18 else 4
    rows = math.ceil(len(scores) / most)
    columns = math.ceil(len(scores) / rows)
    line = 0.3 if any("\n" in name for name in names) else 0.2
    width = plotting.NARROW if columns == 1 else plotting.WIDTH
    figure = plotting.new_figure(title, rows * (0.75 + line * len(entries)), width)
    axes = plotting.panels(figure, len(scores), columns)
    for number, (ax, score) in enumerate(zip(axes, scores, strict=True)):
        for row, (label, method) in enumerate(entries.items()):
            colour = study.colour(method)
            if (dot := dots.get((label, score))) is None:
                continue
            if len(dot.values):
                hollow = {"facecolors": "none", "edgecolors": colour, "linewidths": 0.7}
                ax.scatter(dot.values, [row] * len(dot.values), s=11, **hollow)  # type: ignore[arg-type]
            else:
                ax.hlines(row, dot.estimate.low, dot.estimate.high, colour, linewidth=1.4)
            ax.plot(dot.estimate.value, row, "o", color=colour, markersize=4.5)
        ax.set_title(
            plotting.fit(study.heading(score), 15 if columns > 4 else 18, 3), size="medium"
        )
        ax.set_yticks(range(len(names)), names if number % columns == 0 else [""] * len(names))
        ax.set_ylim(len(names) - 0.5, -0.5)
        ax.margins(x=0.08)
        ax.locator_params(axis="x", nbins=3)
        ax.tick_params(axis="y", length=0)
        ax.spines["left"].set_visible(False)
        ax.grid(axis="y")
    return figure
