"""Downstream accuracy and efficiency against the metrics (Locatello et al., figures 5 and 6)."""

from collections.abc import Iterator
from functools import partial

import pandas as pd
from matplotlib.axes import Axes
from matplotlib.lines import Line2D

from disbench.reports.content import Block, Drawing, Figure, Note
from disbench.reports.facets import Facet
from disbench.reports.figures import plotting
from disbench.reports.papers.locatello2019 import correlation_matrix
from disbench.reports.study import Study

TITLE = "Downstream tasks"

CLASSIFIERS = ("downstream_trees", "downstream_logistic")
SCORES = [f"{each}_{n}" for each in CLASSIFIERS for n in (10, 100, 1_000, 10_000, "efficiency")]
EFFICIENCIES = [f"{each}_efficiency" for each in CLASSIFIERS]
MAX_POINTS = 2_000


def blocks(study: Study) -> Iterator[Block | Drawing]:
    facets = [f for f in study.facets if f.metrics and any(name in f.mean for name in SCORES)]
    if not facets:
        return
    yield Note(
        "In a downstream task, a classifier learns to predict the factors from n labelled codes. "
        "The classifier is boosted trees or logistic regression. Efficiency is its accuracy at n "
        "= 100 divided by its accuracy at n = 10,000. Read efficiency together with accuracy. A "
        "code that carries little information is equally poor at both sizes, and so looks "
        "efficient."
    )
    matrices, data = correlation_matrix.against_metrics(
        study, "downstream", facets, lambda facet: facet.mean.filter(SCORES)
    )
    for facet, rho in zip(facets, matrices, strict=True):
        if rho.isna().all(axis=None):
            yield correlation_matrix.not_shown(facet, [*rho.index, *rho.columns])
        else:
            yield partial(_figure, study, facet, rho)
    yield data


def _figure(study: Study, facet: Facet, rho: pd.DataFrame) -> Figure:
    colours = {method: study.colour(method) for method in facet.methods}
    defined = rho.dropna(how="all").dropna(how="all", axis=1)
    efficiencies = [name for name in EFFICIENCIES if name in defined.index]
    heights = [0.9 + 0.22 * max(len(rho), 4)]
    if efficiencies:
        heights.append(2.1 + 0.18 * -(-len(colours) // 4))
    figure = plotting.new_figure(f"Downstream tasks against metrics: {facet.title}", sum(heights))
    parts = figure.subfigures(len(heights), height_ratios=heights, squeeze=False)[:, 0]
    rows, columns = ([study.heading(name, facet) for name in names] for names in rho.axes)
    correlation_matrix.draw(parts[0].add_subplot(), rho, rows, columns)
    caption = (
        "Spearman rank correlation between downstream scores (rows) and disentanglement metrics "
        "(columns). Both are computed on the mean representation. The runs of all methods, "
        f"strengths and seeds are used.{correlation_matrix.dashes(rho)}"
        f"{correlation_matrix.reversal(study, rho)}"
    )
    if efficiencies:
        metric = "factor_vae_score" if "factor_vae_score" in defined else defined.columns[0]
        # Shuffled, so that no method covers the others.
        runs = facet.runs.sample(min(len(facet.runs), MAX_POINTS), random_state=0)
        axes = parts[1].subplots(1, len(efficiencies), squeeze=False)[0]
        for ax, efficiency in zip(axes, efficiencies, strict=True):
            points = facet.mean.loc[runs.index, [metric, efficiency]]
            _scatter(study, ax, points, [colours[method] for method in runs["method"]])
        marks = [Line2D([], [], color=colour, marker="o", ls="") for colour in colours.values()]
        names = [plotting.fit(study.method_label(method), 18, lines=1) for method in colours]
        plotting.legend_below(parts[1], marks, names, ncols=4)
        shown = "each run" if len(runs) == len(facet.runs) else f"{MAX_POINTS:,} random runs"
        caption += (
            f" The lower panels plot the efficiency of {shown} against {study.score_label(metric)}."
        )
    source = facet.source([*rho.index, *rho.columns])
    return plotting.finish(figure, f"downstream-{facet.slug}", facet.caption(caption), source)


def _scatter(study: Study, ax: Axes, points: pd.DataFrame, colours: list[str]) -> None:
    metric, efficiency = points.columns
    many = len(points) > 300
    size = 4 if many else 14
    ax.scatter(points[metric], points[efficiency], size, colours, linewidths=0, rasterized=many)
    ax.set_title(study.score_label(efficiency).removesuffix(" (efficiency)"), weight="bold")
    ax.set_xlabel(plotting.fit(study.heading(metric), 40, lines=1))
    ax.set_ylabel("Efficiency (ratio)")
    ax.locator_params(nbins=5)
