"""The figures of the section on capacity and grouping."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd
from matplotlib.axes import Axes

from disbench.reports import labels
from disbench.reports.content import Figure, Source
from disbench.reports.figures import plotting, series_marks
from disbench.reports.papers.chen2022.groupings import GROUPED, UNGROUPED
from disbench.reports.statistics.contrasts import Part
from disbench.reports.study import Study

MIG_LABELS = {"mig": "MIG per dimension", "mig_groups": "MIG per group"}
OMNISCIENT_COLOUR = "#F8C2C9"


@dataclass(frozen=True)
class Trajectory:
    points: pd.DataFrame  # a row per strength and capacity
    fits: pd.DataFrame  # a row per strength
    flags: pd.DataFrame  # a row per setting


def trajectory(
    study: Study, title: str, path: Trajectory, rows: Sequence[int], name: str, source: Source
) -> Figure:
    heading = f"Grouping with the best ELBO: {title}"
    figure, axes = plotting.panel_figure(heading, len(rows), 2, 2.1, extra=0.5)
    for ax, row in zip(axes, rows, strict=True):
        fit = path.fits.iloc[row]
        points, flags = (
            frame[frame["strength"].isin([fit["strength"]])] for frame in (path.points, path.flags)
        )
        _draw_trajectory(study, ax, points, fit, flags[flags["omniscient"]])
        ax.set_title(f"β = {labels.strength_text(fit['strength'])}")
        ax.set_ylabel("Grouping coefficient")
    marks = plotting.labelled_marks(figure)
    plotting.legend_below(figure, marks.values(), marks, ncols=6)
    caption = (
        f"{title}: the grouping coefficient with the best ELBO. A winner is chosen for each seed "
        "and latent size, and the winners' coefficients are averaged. A diverged run loses. A "
        "point is missing until every latent size has a seed with all its runs. "
        f"{series_marks.INTERVALS} If the winners were random, the points would lie at the chance "
        "level. A vertex in the fitted curve is not evidence for a claim, and neither are points "
        "above β-TCVAE's line. "
    )
    if path.flags["scored"].any():
        caption += (
            "Squares mark settings where at least 99% of the scored runs have an omniscient latent."
        )
        if not path.flags["omniscient"].any():
            caption += " This study has no such setting."
    else:
        caption += (
            "No run has the score omniscient_latents, so settings with such latents are not marked."
        )
    return plotting.finish(figure, name, caption, source)


def _draw_trajectory(
    study: Study, ax: Axes, points: pd.DataFrame, fit: pd.Series, region: pd.DataFrame
) -> None:
    ink = study.colour(GROUPED)
    series_marks.draw_means(ax, points["capacity"], points, color=ink, ls="", label="best ELBO")
    if pd.notna(fit["a"]):
        known = points["capacity"][points["mean"].notna()]
        x = np.linspace(known.min(), known.max(), 50)
        ax.plot(x, np.polyval(fit[["a", "b", "c"]], x), color=ink, lw=1, label="fitted quadratic")
        if x[0] <= fit["vertex_capacity"] <= x[-1]:
            vertex = fit["vertex_capacity"], fit["vertex_coefficient"]
            ax.plot(*vertex, "*", color="#E69F00", mec=plotting.INK, mew=0.4, ms=9, label="vertex")
    ax.axhline(fit["beta_tc_vae"], color=study.colour(UNGROUPED), ls="--", lw=1, label="β-TCVAE")
    ax.axhline(fit["chance"], color="#555555", ls=":", lw=1, label="chance")
    if len(region):
        cells = region.drop_duplicates(["capacity", "coefficient"])
        where = cells["capacity"], cells["coefficient"]
        ax.plot(*where, "s", color=OMNISCIENT_COLOUR, ms=8, mew=0, zorder=1, label="omniscient")
    ax.set_ylim(0, 1.06)
    ax.set_yticks([0, 0.25, 0.5, 0.75, 1])
    _capacity_axis(ax, points)


def mig_by_capacity(
    study: Study, rows: Sequence[tuple[str, pd.DataFrame]], name: str, source: Source
) -> Figure:
    figure = plotting.new_figure("MIG against capacity", 0.3 + 1.9 * len(rows))
    axes = iter(plotting.panels(figure, 2 * len(rows), 2))
    for title, means in rows:
        for (score, label), ax in zip(MIG_LABELS.items(), axes, strict=False):
            own = means[means["metric"] == score]
            for method, marker in ((GROUPED, "o"), (UNGROUPED, "s")):
                line = own[own["method"] == method]
                style = {"color": study.colour(method), "label": study.method_label(method)}
                series_marks.draw_means(ax, line["capacity"], line, marker=marker, **style)
            if own["mean"].isna().all():
                plotting.mark_empty(ax)
            ax.set_title(plotting.fit(title, 44), size=8)
            ax.set_ylabel(label)
            _capacity_axis(ax, own)
    marks = plotting.labelled_marks(figure)
    plotting.legend_below(figure, marks.values(), marks, ncols=6)
    caption = (
        "MIG of the mean representation, averaged over latent sizes, strengths and group sizes "
        "above one. Coefficient 1 is left out, because the gap is distorted when there are only "
        "two groups. Each latent size has the same weight in both lines. A point is missing until "
        f"each of its settings has a score. {series_marks.INTERVALS}"
    )
    return plotting.finish(figure, name, caption, source)


def violins(study: Study, parts: Sequence[Part], name: str, source: Source) -> Figure:
    figure = plotting.new_figure("MIG by model", 2.1 * len(parts) + 0.3)
    axes = iter(plotting.panels(figure, 2 * len(parts), 2))
    for part in parts:
        models = dict(iter(part.runs.groupby("model", sort=False)))
        names = [model.replace(" in groups of ", "/").replace(" latents", "") for model in models]
        for (score, label), ax in zip(MIG_LABELS.items(), axes, strict=False):
            samples = [
                plotting.Sample(position, study.colour(runs["method"].iloc[0]), runs[score])
                for position, runs in enumerate(models.values())
            ]
            plotting.draw_distributions(ax, samples, width=0.8)
            ax.set_xticks(range(len(names)), names, rotation=30, ha="right", rotation_mode="anchor")
            ax.set(xlim=(-0.6, len(names) - 0.4), ylabel=label)
            ax.set_title(plotting.fit(part.title, 44), size=8)
    figure.supxlabel("Method, latent size / group size")
    caption = (
        "MIG of the mean representation, pooled over seeds, widths, strengths and each method's "
        "own settings. For β-STCVAE, groups of one and coefficient 1 are left out. Each point is "
        f"a run. Where there are {plotting.MIN_VIOLIN_RUNS} or more runs and they differ, a "
        "violin is drawn instead. Bars mark the medians."
    )
    return plotting.finish(figure, name, caption, source)


def _capacity_axis(ax: Axes, points: pd.DataFrame) -> None:
    widths = points.groupby("capacity")["width"].first()
    ticks = widths.iloc[:: math.ceil(len(widths) / 8)]
    ax.set_xticks(ticks.index, [f"{index:g}\n{width:g}" for index, width in ticks.items()], size=6)
    ax.set_xlim(widths.index[0] - 0.5, widths.index[-1] + 0.5)
    ax.set_xlabel("Capacity index, and width")
