"""Groupings of the latents against capacity (Chen, Wang and Zou, figures 2 to 4)."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np
import pandas as pd
from matplotlib.axes import Axes

from disbench.reports import labels
from disbench.reports.content import Block, Data, Drawing, Figure, Note, Source
from disbench.reports.figures import plotting
from disbench.reports.papers.chen2022 import groupings
from disbench.reports.papers.chen2022.groupings import CONTEST, GROUPED, MIGS, UNGROUPED
from disbench.reports.statistics.contrasts import (
    MAX_PARTS,
    Part,
    left_out,
    source_of,
    stacked,
    summarise,
)
from disbench.reports.study import Study

TITLE = "Capacity and grouping"

FLAG = "omniscient_latents"
OMNISCIENT_SHARE = 0.99
MAX_STRENGTHS = 6
MAX_ROWS = 3
MAX_MODELS = 12
MIG_LABELS = {"mig": "MIG per dimension", "mig_groups": "MIG per group"}
OMNISCIENT_COLOUR = "#F8C2C9"


@dataclass(frozen=True)
class Trajectory:
    points: pd.DataFrame  # a row per strength and capacity
    fits: pd.DataFrame  # a row per strength
    flags: pd.DataFrame  # a row per setting


def blocks(study: Study) -> Iterator[Block | Drawing]:
    if GROUPED not in study.methods:
        return
    yield Note(
        "β-STCVAE penalises dependence between groups of latents. With groups of one latent, it "
        "is β-TCVAE. The grouping coefficient is the group size divided by the largest proper "
        "divisor of the latent size. For example, 12 latents in groups of 3 give 3/6 = 0.5. "
        "Capacity is the setting model.width. The capacity index is a width's rank among the "
        "widths used on that dataset."
    )
    parts = groupings.capacity_parts(study, ["elbo", FLAG, *MIGS])
    parts = [part for part in parts if part.runs["capacity"].max() > 1]
    if parts:
        yield from _trajectories(study, parts)
        yield from _mig_by_capacity(study, parts)
    else:
        yield Note(
            "Nothing is shown against capacity. That needs runs of a shipped network that differ "
            "only in model.width."
        )
    yield from _mig_by_model(study)


def _trajectories(study: Study, parts: list[Part]) -> Iterator[Block | Drawing]:
    parts = [Part(part.dataset, part.settings, groupings.contested(part.runs)) for part in parts]
    parts = [part for part in parts if part.runs["elbo"].notna().any()]
    if not parts:
        yield Note(
            "The grouping with the best ELBO is not shown. That needs the ELBO of at least "
            f"{groupings.MIN_GROUPINGS} group sizes at one latent size."
        )
        return
    paths = [_trajectory(part.runs) for part in parts]
    source = source_of(study, parts, ["elbo", FLAG])
    yield Data("best_grouping", stacked(parts, [path.points for path in paths]), source)
    yield Data("best_grouping_fit", stacked(parts, [path.fits for path in paths]), source)
    yield Data("omniscient_region", stacked(parts, [path.flags for path in paths]), source)
    yield from left_out(len(parts), "best_grouping")
    shown = list(zip(parts, paths, strict=True))[:MAX_PARTS]
    for number, (part, path) in enumerate(shown, 1):
        source = source_of(study, [part], ["elbo", FLAG])
        for suffix, rows in labels.batches(range(len(path.fits)), MAX_STRENGTHS):
            name = f"best_grouping-{number}{suffix}"
            yield partial(_trajectory_figure, study, part.title, path, rows, name, source)


def _trajectory(runs: pd.DataFrame) -> Trajectory:
    won = groupings.winners(runs)
    points = groupings.balanced_means(won, "coefficient", ["strength", "capacity"], ["latent_dim"])
    points.insert(2, "width", points["capacity"].map(runs.groupby("capacity")["width"].first()))
    fits = []
    for strength, own in points.groupby("strength", dropna=False):
        curve = _parabola(own["capacity"], own["mean"])
        same = (runs["strength"] == strength) | (runs["strength"].isna() & pd.isna(strength))
        single, chance = groupings.reference_levels(runs[same])
        fits.append({"strength": strength, **curve, "beta_tc_vae": single, "chance": chance})
    flagged = runs.assign(flagged=(runs[FLAG] > 0).astype(float).where(runs[FLAG].notna()))
    settings = flagged.groupby([*CONTEST, "width", "group_size", "coefficient"], dropna=False)
    flags = settings["flagged"].agg(planned="size", scored="count", share="mean").reset_index()
    flags["omniscient"] = flags["share"] >= OMNISCIENT_SHARE
    return Trajectory(points, pd.DataFrame(fits), flags)


def _parabola(x: pd.Series, y: pd.Series) -> dict[str, float]:
    """a·x² + b·x + c, fitted by least squares, and its vertex."""
    known = y.notna()
    a, b, c = np.polyfit(x[known], y[known], 2) if known.sum() >= 3 else [math.nan] * 3
    vertex = -b / (2 * a) if abs(a) > 1e-12 else math.nan
    height = (a * vertex + b) * vertex + c
    return {"a": a, "b": b, "c": c, "vertex_capacity": vertex, "vertex_coefficient": height}


def _mig_by_capacity(study: Study, parts: list[Part]) -> Iterator[Block | Drawing]:
    means = [(part, _mig_means(part.runs)) for part in parts]
    means = [(part, own) for part, own in means if own["mean"].notna().any()]
    if not means:
        yield Note(
            "MIG is not shown against capacity. That needs the MIG of groups of one, and of "
            "larger groups with a coefficient below 1. Both must have the same latent size and "
            "strength."
        )
        return
    name = "mig_by_capacity"
    parts = [part for part, _ in means]
    yield Data(name, stacked(parts, [own for _, own in means]), source_of(study, parts, MIGS))
    yield from left_out(len(parts), name)
    for suffix, batch in labels.batches(means[:MAX_PARTS], MAX_ROWS):
        rows = [(part.title, own) for part, own in batch]
        source = source_of(study, [part for part, _ in batch], MIGS)
        yield partial(_capacity_figure, study, rows, name + suffix, source)


def _mig_means(runs: pd.DataFrame) -> pd.DataFrame:
    """Both lines average over the same groupings: each brings its own β-TCVAE run."""
    frames = {}
    for score in MIGS:
        pairs = groupings.gains_over_single(runs, score)
        pairs = pairs[groupings.has_proper_groups(pairs)]
        for method, column in ((GROUPED, score), (UNGROUPED, "single")):
            frames[score, method] = groupings.balanced_means(
                pairs, column, ["capacity", "width"], [*groupings.SERIES, "group_size"]
            )
    return pd.concat(frames, names=["metric", "method"]).reset_index(["metric", "method"])


def _mig_by_model(study: Study) -> Iterator[Block | Drawing]:
    parts = groupings.method_parts(study)
    parts = [part for part in parts if part.runs[list(MIGS)].notna().any(axis=None)]
    if not parts:
        return
    name = "mig_by_model"
    frames = [
        pd.concat(
            {score: summarise(part.runs, score, ["model"]) for score in MIGS}, names=["metric"]
        ).reset_index("metric")
        for part in parts
    ]
    yield Data(name, stacked(parts, frames), source_of(study, parts, MIGS))
    yield from left_out(len(parts), name)
    rows = []
    for part in parts[:MAX_PARTS]:
        order = part.runs["method"].map([GROUPED, *groupings.BASELINES].index)
        runs = part.runs.assign(order=order).sort_values(["order", "latent_dim", "group_size"])
        for _, models in labels.batches(list(runs["model"].unique()), MAX_MODELS):
            rows.append(Part(part.dataset, part.settings, runs[runs["model"].isin(models)]))
    for suffix, batch in labels.batches(rows, MAX_ROWS):
        yield partial(_model_figure, study, batch, name + suffix, source_of(study, batch, MIGS))


def _trajectory_figure(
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
        f"{plotting.INTERVALS} If the winners were random, the points would lie at the chance "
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
    plotting.draw_means(ax, points["capacity"], points, color=ink, ls="", label="best ELBO")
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


def _capacity_figure(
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
                plotting.draw_means(ax, line["capacity"], line, marker=marker, **style)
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
        f"each of its settings has a score. {plotting.INTERVALS}"
    )
    return plotting.finish(figure, name, caption, source)


def _model_figure(study: Study, parts: Sequence[Part], name: str, source: Source) -> Figure:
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
