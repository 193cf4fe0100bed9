"""MIG against capacity, and by model (the paper's figures 3 and 4)."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial

import pandas as pd

from disbench.reports import labels
from disbench.reports.content import Block, Data, Drawing, Figure, Note, Source
from disbench.reports.figures import charts, plotting
from disbench.reports.papers.chen2022 import groupings
from disbench.reports.papers.chen2022.groupings import GROUPED, MIGS, UNGROUPED
from disbench.reports.papers.chen2022.trajectory_figure import capacity_axis
from disbench.reports.statistics.contrasts import (
    MAX_PARTS,
    Part,
    left_out,
    source_of,
    stacked,
    summarise,
)
from disbench.reports.study import Study

MAX_ROWS = 3
MAX_MODELS = 12
_BY_GROUP = "The paper counts a group as one latent, so its claims are about the MIG per group."
MIG_LABELS = {"mig_groups": "MIG per group", "mig": "MIG per dimension"}


def by_capacity(study: Study, parts: list[Part]) -> Iterator[Block | Drawing]:
    # An arm at one width would move that width's mean alone.
    parts = [replace(part, runs=groupings.with_widths(part.runs, 2)) for part in parts]
    means = [(part, _mig_means(study, part.runs)) for part in parts if len(part.runs)]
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


def _mig_means(study: Study, runs: pd.DataFrame) -> pd.DataFrame:
    """Both lines average over the same groupings: each brings its own β-TCVAE run."""
    frames = {}
    for score in MIGS:
        pairs = groupings.gains_over_single(runs, score)
        pairs = pairs[groupings.has_proper_groups(pairs)]
        for method, column in ((GROUPED, score), (UNGROUPED, "single")):
            frames[score, method] = groupings.balanced_means(
                pairs,
                column,
                ["capacity", "width"],
                [*groupings.SERIES, "group_size"],
                study.range(score),
            )
    return pd.concat(frames, names=["metric", "method"]).reset_index(["metric", "method"])


def by_model(study: Study) -> Iterator[Block | Drawing]:
    parts = groupings.method_parts(study)
    parts = [part for part in parts if part.runs[list(MIGS)].notna().any(axis=None)]
    if not parts:
        return
    name = "mig_by_model"
    frames = [
        pd.concat(
            {score: summarise(part.runs, score, ["model"], study.range(score)) for score in MIGS},
            names=["metric"],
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
                charts.draw_means(ax, line["capacity"], line, marker=marker, **style)
            if own["mean"].isna().all():
                charts.mark_empty(ax)
            ax.set_title(plotting.fit(title, 44), size=8)
            ax.set_ylabel(label)
            capacity_axis(ax, own)
    marks = plotting.labelled_marks(figure)
    plotting.legend_below(figure, marks.values(), marks, ncols=6)
    caption = (
        "MIG of the mean representation, averaged over latent sizes, strengths and group sizes "
        "above one. Coefficient 1 is left out, because the gap is distorted when there are only "
        "two groups. So is a strength that has only one width. Each latent size has the same "
        "weight in both lines. A point is missing until each of its settings has a score. "
        f"{charts.INTERVALS} {_BY_GROUP}"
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
                charts.Sample(position, study.colour(runs["method"].iloc[0]), runs[score])
                for position, runs in enumerate(models.values())
            ]
            charts.draw_distributions(ax, samples, width=0.8)
            ax.set_xticks(range(len(names)), names, rotation=30, ha="right", rotation_mode="anchor")
            ax.set(xlim=(-0.6, len(names) - 0.4), ylabel=label)
            ax.set_title(plotting.fit(part.title, 44), size=8)
    figure.supxlabel("Method, latent size / group size")
    caption = (
        "MIG of the mean representation, pooled over seeds, widths, strengths and each method's "
        "own settings. For β-STCVAE, groups of one and coefficient 1 are left out. Each point is "
        f"a run. Where there are {charts.MIN_VIOLIN_RUNS} or more runs and they differ, a "
        f"violin is drawn instead. Bars mark the medians. {_BY_GROUP}"
    )
    return plotting.finish(figure, name, caption, source)
