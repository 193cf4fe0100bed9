"""Disentanglement against reconstruction, by prior (Mathieu et al., figure 2)."""

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import cycle
from typing import Any

import pandas as pd
from matplotlib.axes import Axes

from disbench.reports import labels
from disbench.reports.content import Block, Data, Drawing, Figure, Note, Source
from disbench.reports.figures import charts, plotting
from disbench.reports.papers.mathieu2019.decomposition import LOSS, METHODS, SCORE, prior_parts
from disbench.reports.statistics.contrasts import (
    MAX_PARTS,
    Part,
    left_out,
    source_of,
    stacked,
    summarise,
)
from disbench.reports.study import Study

TITLE = "Priors"

NAME = "priors"
MAX_PANELS = 6


@dataclass(frozen=True)
class _Panel:
    title: str
    points: pd.DataFrame  # with `series`, and `along`: the number that labels the point


def blocks(study: Study) -> Iterator[Block | Drawing]:
    if not any(axis.partition(".")[0] == "prior" for axis in study.axes):
        return
    parts = prior_parts(study, [SCORE, LOSS], any_method=True)
    parts = [part for part in parts if part.runs[[SCORE, LOSS]].notna().all(axis=1).any()]
    if not parts:
        yield Note(f"Not shown: no run has both {SCORE} and {LOSS}.")
        return
    yield Note(
        "An isotropic prior stays the same when the latents are rotated, and the other priors do "
        "not. Stronger regularisation makes reconstructions worse, so compare the priors at equal "
        "reconstruction loss. Points that are higher and further left are better."
    )
    points = [_points(study, part.runs) for part in parts]
    yield from left_out(len(parts), NAME)
    panels = [
        (part, panel)
        for part, own in list(zip(parts, points, strict=True))[:MAX_PARTS]
        for panel in _panels(study, part, own.dropna(subset="score_mean"))
    ]
    colours = charts.colours_of(name for _, p in panels for name in p.points["series"])
    for suffix, batch in labels.batches(panels, MAX_PANELS):
        source = source_of(study, [part for part, _ in batch], [SCORE, LOSS])
        yield partial(_figure, [panel for _, panel in batch], colours, NAME + suffix, source)
    yield Data(NAME, stacked(parts, points), source_of(study, parts, [SCORE, LOSS]))


def _points(study: Study, runs: pd.DataFrame) -> pd.DataFrame:
    """Both means of a point are over the same runs."""
    keys = ["label", "degrees", "alpha", "beta"]
    both = runs[[SCORE, LOSS]].notna().all(axis=1)
    runs = runs.assign(**{name: runs[name].where(both) for name in (SCORE, LOSS)})
    score, loss = (
        summarise(runs, name, keys, study.range(name)).set_index([*keys, "seeds"])
        for name in (SCORE, LOSS)
    )
    columns = {f"score_{name}": score[name].to_numpy() for name in score}
    columns |= {f"loss_{name}": loss[name].to_numpy() for name in loss}
    points = score.index.to_frame(index=False).assign(**columns)
    return points.rename(columns={"label": "prior"})


def _panels(study: Study, part: Part, points: pd.DataFrame) -> Iterator[_Panel]:
    method = part.runs["method"].iloc[0]
    weight = "β" if method in METHODS else study.strength_name(method)
    alpha = points["alpha"].map(", α = {:g}".format) if points["alpha"].nunique() > 1 else ""
    along_degrees = points["degrees"].notna() & (part.runs["degrees"].nunique() > 1)
    if not along_degrees.all():
        own = points.assign(series=points["prior"] + alpha, along=points["beta"])
        yield _Panel(f"{part.title}: along {weight}", own[~along_degrees])
    if along_degrees.any():
        normal = (points["prior"] == "normal") & points["beta"].isin(points["beta"][along_degrees])
        strength = points["beta"].map(lambda value: f", {weight} = {labels.strength_text(value)}")
        own = points.assign(
            series=("student_t" + strength).mask(normal, "normal") + alpha,
            along=points["degrees"].mask(normal, math.inf),
        )
        yield _Panel(f"{part.title}: along ν", own[along_degrees | normal])


def _figure(
    panels: Sequence[_Panel], colours: Mapping[str, str], name: str, source: Source
) -> Figure:
    series = labels.in_setting_order(s for p in panels for s in p.points["series"])
    title, legend = (
        "Disentanglement against reconstruction, by prior",
        0.17 * math.ceil(len(series) / 2),
    )
    figure, axes = plotting.panel_figure(title, len(panels), 2, 2.5, extra=legend)
    markers = dict(zip(colours, cycle(charts.MARKERS)))
    handles = {}
    for ax, panel in zip(axes, panels, strict=True):
        for label, points in panel.points.sort_values("along").groupby("series"):
            _draw_series(ax, points, colours[label], markers[label])
            handles[label] = ax.containers[-1][0]
        ax.set_title(plotting.fit(panel.title, 44, 3), size=8)
        ax.set(xlabel="Reconstruction loss (nats)", ylabel="FactorVAE score")
        ax.locator_params(nbins=5)
        ax.margins(0.12)
        ax.grid(True)
    names = [plotting.fit(label, 48, 1) for label in series]
    plotting.legend_below(figure, [handles[label] for label in series], names, ncols=2)
    caption = (
        "FactorVAE score against reconstruction loss. Each point is the mean over the seeds of "
        "one setting. The number beside it is its value of the setting that the panel's title "
        f"names. The normal prior counts as ν = ∞. {charts.INTERVALS}"
    )
    return plotting.finish(figure, name, caption, source)


def _draw_series(ax: Axes, points: pd.DataFrame, colour: str, marker: str) -> None:
    ax.errorbar(
        points["loss_mean"],
        points["score_mean"],
        charts.reach(points, "score_"),
        charts.reach(points, "loss_"),
        color=colour,
        marker=marker,
        markersize=3.5,
        linewidth=1.2,
        elinewidth=0.6,
    )
    # Labels take the corners in turn, since large values of ν give nearly the same point.
    rows = points[["along", "loss_mean", "score_mean"]].to_numpy()
    for (along, x, y), (right, up) in zip(rows, cycle([(1, 1), (-1, -1), (-1, 1), (1, -1)])):
        text = "∞" if math.isinf(along) else labels.strength_text(along)
        align = {"ha": "left" if right > 0 else "right", "va": "bottom" if up > 0 else "top"}
        style: dict[str, Any] = {"textcoords": "offset points", "size": 6, "color": colour, **align}
        ax.annotate(text, (x, y), (3 * right, 2 * up), **style)
