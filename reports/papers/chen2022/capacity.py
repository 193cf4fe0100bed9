"""Groupings of the latents against capacity (Chen, Wang and Zou, figures 2 to 4)."""

from collections.abc import Iterator
from dataclasses import asdict
from functools import partial

import pandas as pd

from disbench.reports import labels
from disbench.reports.content import Block, Data, Drawing, Note
from disbench.reports.figures import series_marks
from disbench.reports.papers.chen2022 import figures, groupings
from disbench.reports.papers.chen2022.groupings import CONTEST, GROUPED, MIGS, UNGROUPED, Parabola
from disbench.reports.statistics.contrasts import Part, source_of, stacked, summarise
from disbench.reports.study import Study

TITLE = "Capacity and grouping"

FLAG = "omniscient_latents"
OMNISCIENT_SHARE = 0.99
MAX_STRENGTHS = 6
MAX_ROWS = 3
MAX_MODELS = 12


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
    yield from series_marks.left_out(len(parts), "best_grouping")
    shown = list(zip(parts, paths, strict=True))[: series_marks.MAX_PARTS]
    for number, (part, path) in enumerate(shown, 1):
        source = source_of(study, [part], ["elbo", FLAG])
        for suffix, rows in labels.batches(range(len(path.fits)), MAX_STRENGTHS):
            name = f"best_grouping-{number}{suffix}"
            yield partial(figures.trajectory, study, part.title, path, rows, name, source)


def _trajectory(runs: pd.DataFrame) -> figures.Trajectory:
    won = groupings.winners(runs)
    points = groupings.balanced_means(won, "coefficient", ["strength", "capacity"], ["latent_dim"])
    points.insert(2, "width", points["capacity"].map(runs.groupby("capacity")["width"].first()))
    fits = []
    for strength, own in points.groupby("strength", dropna=False):
        curve = Parabola.through(own["capacity"], own["mean"])
        same = (runs["strength"] == strength) | (runs["strength"].isna() & pd.isna(strength))
        single, chance = groupings.reference_levels(runs[same])
        vertex = {"vertex_capacity": curve.vertex, "vertex_coefficient": curve(curve.vertex)}
        levels = {"beta_tc_vae": single, "chance": chance}
        fits.append({"strength": strength} | asdict(curve) | vertex | levels)
    flagged = runs.assign(flagged=(runs[FLAG] > 0).astype(float).where(runs[FLAG].notna()))
    settings = flagged.groupby([*CONTEST, "width", "group_size", "coefficient"], dropna=False)
    flags = settings["flagged"].agg(planned="size", scored="count", share="mean").reset_index()
    flags["omniscient"] = flags["share"] >= OMNISCIENT_SHARE
    return figures.Trajectory(points, pd.DataFrame(fits), flags)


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
    yield from series_marks.left_out(len(parts), name)
    for suffix, batch in labels.batches(means[: series_marks.MAX_PARTS], MAX_ROWS):
        rows = [(part.title, own) for part, own in batch]
        source = source_of(study, [part for part, _ in batch], MIGS)
        yield partial(figures.mig_by_capacity, study, rows, name + suffix, source)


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
    yield from series_marks.left_out(len(parts), name)
    rows = []
    for part in parts[: series_marks.MAX_PARTS]:
        order = part.runs["method"].map([GROUPED, *groupings.BASELINES].index)
        runs = part.runs.assign(order=order).sort_values(["order", "latent_dim", "group_size"])
        for _, models in labels.batches(list(runs["model"].unique()), MAX_MODELS):
            rows.append(Part(part.dataset, part.settings, runs[runs["model"].isin(models)]))
    for suffix, batch in labels.batches(rows, MAX_ROWS):
        yield partial(figures.violins, study, batch, name + suffix, source_of(study, batch, MIGS))
