"""Total correlation of the mean and the sampled representation (Locatello et al., figure 1)."""

import math
from collections.abc import Iterator, Sequence
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
import seaborn as sns
from matplotlib.axes import Axes
from matplotlib.lines import Line2D

from disbench.reports import labels
from disbench.reports.content import Block, Data, Drawing, Figure, Note, Source
from disbench.reports.facets import Facet
from disbench.reports.figures import charts, plotting
from disbench.reports.study import Study

TITLE = "Total correlation"

SCORE = "gaussian_tc"
MAX_PANELS = 12
LINES: dict[str, dict[str, Any]] = {
    "mean": {"linestyle": "-", "marker": "o", "linewidth": 1.8, "markersize": 5},
    "sampled": {"linestyle": "--", "marker": "s", "linewidth": 1.2, "markersize": 5},
}
SAMPLED_COLOUR = "#555555"
LINEAR_BELOW = 1e-3  # nats. The two lines often lie a hundredfold apart, and TC may be 0


def blocks(study: Study) -> Iterator[Block | Drawing]:
    if not study.scores["metric"].eq(SCORE).any():
        return
    yield Note(
        "Total correlation (TC) is zero when the latent dimensions are independent. Most "
        "regularisers act on codes that are sampled from the encoder. But the representation that "
        "people use is the encoder's mean. Where the solid line lies above the dashed one, the "
        "means are more correlated than the samples suggest."
    )
    rows = []
    for facet in study.facets:
        tc = pd.DataFrame(
            {"mean": facet.mean.get(SCORE), "sampled": facet.sampled.get(SCORE)},
            index=facet.runs.index,
            dtype=float,
        )
        if tc.isna().all(axis=None):
            text = f"{facet.title}: not shown, because no run has a defined {SCORE}."
            yield Note(text, source=facet.source([SCORE]))
            continue
        for suffix, methods in labels.batches(facet.methods, MAX_PANELS):
            name = f"total_correlation-{facet.slug}{suffix}"
            yield partial(_figure, study, facet, methods, tc, name)
        for representation in tc:
            groups = tc[representation].groupby(
                [facet.runs["method"], facet.runs["strength"]], dropna=False
            )
            points = groups.agg(["count", "mean", "std"]).reset_index().itertuples(index=False)
            rows += [[*facet.place, representation, *point] for point in points]
    columns = ["representation", "method", "strength", "runs", "mean", "std"]
    yield Data("total_correlation", study.frame(rows, columns), Source(scores=[SCORE]))


def _figure(
    study: Study, facet: Facet, methods: Sequence[str], tc: pd.DataFrame, name: str
) -> Figure:
    title = f"Total correlation against regularisation strength: {facet.title}"
    figure, axes = plotting.panel_figure(
        title, len(methods), 3, 1.8, extra=0.3, narrow=len(methods) == 1
    )
    for ax, method in zip(axes, methods, strict=True):
        own = facet.runs["method"] == method
        _draw_panel(ax, facet.runs.loc[own, "strength"], tc[own], study.colour(method))
        ax.set_title(plotting.fit(study.method_label(method), 20), weight="bold")
        ax.set_xlabel(plotting.fit(labels.symbol(study.strength_name(method)), 24))
    figure.supylabel("Gaussian TC (nats)")
    marks = [
        Line2D([], [], color=study.colour(methods[0]), **LINES["mean"]),
        Line2D([], [], color=SAMPLED_COLOUR, **LINES["sampled"]),
    ]
    names = ["mean representation (in colour)", "sampled representation"]
    plotting.legend_below(figure, marks, names, ncols=2, handlelength=3)
    caption = (
        "total correlation of a Gaussian fitted to the mean representation (solid) and to the "
        "sampled one (dashed). Each marker is the mean over the runs at one strength, and "
        "the band or bar spans their range. Each panel has its own scales. TC is on a "
        f"logarithmic scale above {LINEAR_BELOW:g}, and so are strengths if they are all positive."
    )
    if "annealed_vae" in methods:
        caption += " AnnealedVAE's strength is a capacity, so larger values constrain it less."
    return plotting.finish(figure, name, facet.caption(caption), facet.source([SCORE], methods))


def _draw_panel(ax: Axes, strengths: pd.Series, tc: pd.DataFrame, colour: str) -> None:
    levels = np.sort(strengths.dropna().unique())
    if strengths.isna().any():  # no number line holds "none", so the levels are spaced evenly
        levels = np.append(levels, np.nan)
        ticks = np.arange(len(levels), dtype=float)
        x = np.searchsorted(levels, strengths).astype(float)
    elif levels[0] > 0:
        ticks, x = np.log(levels), np.log(strengths.to_numpy())
    else:
        ticks, x = levels, strengths.to_numpy()

    for representation, ink in (("sampled", SAMPLED_COLOUR), ("mean", colour)):
        if tc[representation].notna().any():
            values = tc[representation].to_numpy()
            style = {"color": ink, "clip_on": False, **LINES[representation]}
            sns.lineplot(x=x, y=values, errorbar=None, ax=ax, **style)
            ends = pd.Series(values).groupby(x).agg(["min", "max"]).dropna()
            if len(ends) > 1:
                ax.fill_between(
                    ends.index, ends["min"], ends["max"], color=ink, alpha=0.2, linewidth=0
                )
            else:
                ax.vlines(ends.index, ends["min"], ends["max"], ink, linewidth=1)
    if tc.isna().all(axis=None):
        charts.mark_empty(ax)
    else:
        _log_scale(ax)
        ax.grid(axis="y")

    span = ticks[-1] - ticks[0] or 1.0
    ax.set_xlim(ticks[0] - 0.07 * span, ticks[-1] + 0.07 * span)
    names = [labels.strength_text(level) for level in levels]
    shown: list[int] = []
    for i in [0, *range(len(ticks) - 1, 0, -1)]:  # both ends, then whichever fit between
        # A character takes about a 28th of the axis.
        gaps = (abs(ticks[i] - ticks[j]) * 28 / span - len(names[i] + names[j]) / 2 for j in shown)
        if all(gap >= 0.5 for gap in gaps):
            shown = sorted([*shown, i])
    ax.set_xticks(ticks[shown], [names[i] for i in shown])


def _log_scale(ax: Axes) -> None:
    """From the power of ten below the marks to the one above them."""
    least, most = ax.dataLim.intervaly
    ax.set_yscale("symlog", linthresh=LINEAR_BELOW, linscale=0.4)
    first, last = np.log10(np.maximum([least, most], LINEAR_BELOW))
    powers = np.arange(np.floor(first), max(np.ceil(last), np.floor(first) + 1) + 1)
    ticks = [*[0.0] * bool(least < LINEAR_BELOW), *10.0**powers]
    shown = ticks[:: math.ceil(len(ticks) / 6)]
    ax.set_yticks(shown, [f"{tick:g}" for tick in shown])
    ax.set_ylim(min(least, ticks[0]), ticks[-1])
    ax.minorticks_off()
