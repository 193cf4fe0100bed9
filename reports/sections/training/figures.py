"""The figures of scores along training."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.lines import Line2D

from disbench.reports import labels
from disbench.reports.content import Figure, Source
from disbench.reports.facets import Facet
from disbench.reports.figures import charts, plotting
from disbench.reports.figures.plotting import fit
from disbench.reports.sections.training.histories import Histories
from disbench.reports.statistics.early_ranking import SETTLED, EarlyRanking
from disbench.reports.statistics.intervals import shown_ends

MAX_NAMED_STRENGTHS = 6  # in a legend
MAX_MARKERS = 12  # on a line


def against_steps(
    study: Histories,
    facet: Facet,
    curves: Mapping[str, pd.DataFrame],
    methods: Sequence[str],
    name: str,
) -> Figure:
    """A row for each score's `mean_curves`, and a column for each method."""
    width = plotting.NARROW if len(methods) == 1 else plotting.WIDTH
    height = (1.3 if plotting.is_narrow() else 0.9) + 1.45 * len(curves)
    figure = plotting.new_figure(f"Scores along training: {facet.title}", height, width)
    grid = figure.subplots(len(curves), len(methods), sharex=True, sharey="row", squeeze=False)
    shown = {score: own[own["method"].isin(methods)] for score, own in curves.items()}
    for axes, method in zip(grid.T, methods, strict=True):
        strengths = np.unique(facet.runs.loc[facet.runs["method"] == method, "strength"])
        colours = colormaps["viridis"](np.linspace(0.05, 0.85, len(strengths)))
        for ax, own in zip(axes, shown.values(), strict=True):
            for strength, curve in own[own["method"] == method].groupby("strength", dropna=False):
                _draw_curve(ax, curve, colours[np.searchsorted(strengths, strength)])
            ax.locator_params(axis="y", nbins=4)
            ax.grid(axis="y")
        _legend(axes[0], study, method, strengths, colours, 6 if len(methods) == 1 else 3)
    everything = pd.concat(shown.values())
    for ax in grid[-1]:
        charts.step_axis(ax, everything["step"])
    for ax, (score, own) in zip(grid[:, 0], shown.items(), strict=True):
        # With few seeds, the whole of a band would flatten the lines.
        least, most = own["mean"].min(), own["mean"].max()
        if most > least:
            (low, high), room = ax.get_ylim(), 0.3 * (most - least)
            ax.set_ylim(max(low, least - room), min(high, most + room))
        ax.set_ylabel(fit(_heading(study, facet, score), 20))
    figure.align_ylabels()

    caption = (
        "scores against training steps, with a line for each strength. A line is the mean over "
        "seeds. Where the seeds differ, a band or bar gives its 95% interval, which may run off "
        "the panel. With two seeds, it joins their values. Scores are those of the mean "
        "representation, unless marked as sampled."
    )
    if (everything["runs"] < everything["planned"]).any():
        caption += (
            " Hollow markers and dashed lines show means that lack some of the setting's runs, "
            "such as those that are still training or have diverged. A line is broken wherever "
            "its runs change, because the mean can jump for that reason alone."
        )
    source = _source(study, facet, curves, methods)
    return plotting.finish(figure, name, facet.caption(caption), source)


def early_rankings(
    study: Histories, facet: Facet, rankings: Mapping[str, EarlyRanking], name: str
) -> Figure:
    title = f"Agreement with the final ranking: {facet.title}"
    figure, axes = plotting.panel_figure(
        title, len(rankings), 3, 1.7, extra=0.2, narrow=len(rankings) == 1
    )
    colour = charts.SERIES_COLOURS[0]
    for ax, (score, ranking) in zip(axes, rankings.items(), strict=True):
        curve = ranking.correlations.rename(columns={"spearman": "mean"})
        _draw_stretch(ax, curve.assign(step=curve.index), colour, whole=True, alone=True)
        ax.axhline(SETTLED, color=charts.INK, linewidth=0.6, linestyle=":")
        ax.set_title(f"{fit(_heading(study, facet, score), 24)}\n{ranking.runs:,} runs", size=8)
        ax.set_ylim(min(0, curve.min(axis=None)) - 0.05, 1.05)
        ax.set_ylabel("Spearman's ρ" if plotting.is_leftmost(ax) else "")
        charts.step_axis(ax, [*curve.index, ranking.length])
        ax.set_xlim(right=ranking.length)
    caption = (
        "the rank correlation between the runs' scores at each step and their final scores. A "
        "panel uses the same finished runs at every step, of all methods, strengths and seeds. The "
        "band is a 95% interval that takes the runs as independent. The dotted line marks "
        f"{SETTLED}. A step at which all runs have the same score has no point."
    )
    return plotting.finish(
        figure, name, facet.caption(caption), _source(study, facet, rankings, ())
    )


def _heading(study: Histories, facet: Facet, score: str) -> str:
    return study.heading(score, facet) + ", sampled" * (study.representation(score) == "sampled")


def _source(
    study: Histories, facet: Facet, scores: Mapping[str, object], methods: Sequence[str]
) -> Source:
    return replace(facet.source(scores, methods), rows="evaluations", data=[study.results.data])


def _draw_curve(ax: Axes, curve: pd.DataFrame, colour: Any) -> None:
    for _, stretch in curve.groupby("stretch"):
        whole = stretch["runs"].iloc[0] == stretch["planned"].iloc[0]
        _draw_stretch(ax, stretch, colour, whole, alone=len(stretch) == len(curve))


def _draw_stretch(ax: Axes, points: pd.DataFrame, colour: Any, whole: bool, alone: bool) -> None:
    """`whole` if no run is lacking, and `alone` if the line has no other stretch."""
    step, (low, high) = points["step"], shown_ends(points)
    few = len(points) <= MAX_MARKERS
    style: dict[str, Any] = {"markevery": None if few else [0, -1], "markersize": 3}
    style |= {"marker": "o" if few or not (whole and alone) else "", "markeredgewidth": 0.7}
    if not whole:
        style |= {"linestyle": "--", "markerfacecolor": "white"}
    ax.plot(step, points["mean"], color=colour, linewidth=1.1, **style)
    if len(points) > 1:
        ax.fill_between(step, low, high, color=colour, alpha=0.13, linewidth=0)
    else:
        ax.vlines(step, low, high, color=colour, alpha=0.4, linewidth=1)


def _legend(
    ax: Axes, study: Histories, method: str, strengths: np.ndarray, colours: Any, columns: int
) -> None:
    """Above the panel, with the method's name as its title."""
    count = min(len(strengths), MAX_NAMED_STRENGTHS)
    named = np.linspace(0, len(strengths) - 1, count).round().astype(int)
    title = f"{study.method_label(method)}: {study.strength_name(method)}"
    is_tight = plotting.is_narrow() and columns < MAX_NAMED_STRENGTHS
    ax.legend(
        [Line2D([], [], color=colours[index], linewidth=2) for index in named],
        [labels.strength_text(strengths[index]) for index in named],
        title=fit(title, 15 if is_tight else 30),
        loc="lower center",
        bbox_to_anchor=(0.5, 1),
        ncols=2 if is_tight else columns,
        frameon=False,
        fontsize=6 if is_tight else 7,
        handlelength=0.6 if is_tight else 1.2,
        columnspacing=1,
        handletextpad=0.5,
    )
