"""The gap between the TC of means and samples, and SAP's trade-offs (Cheng et al., section 6)."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import asdict
from functools import partial

import pandas as pd
from matplotlib.lines import Line2D

from disbench.reports import labels
from disbench.reports.content import Block, Data, Drawing, Figure, Note, Table
from disbench.reports.facets import Facet, shared_caption, shared_source
from disbench.reports.figures import charts, plotting
from disbench.reports.labels import number_text
from disbench.reports.statistics.contrasts import seed_means
from disbench.reports.statistics.intervals import interval_text, over_seeds
from disbench.reports.study import Study

TITLE = "Gap between means and samples"

TC = "gaussian_tc"
SAP = "sap_continuous"
AGAINST = {
    "reconstruction_loss": "Reconstruction loss (nats per image)",
    TC: "Gaussian TC of the means (nats)",
}
MAX_PANELS = 9
MAX_POINTS = 600  # in a panel
MARKERS = "os^vDP<>Xph*d"


def blocks(study: Study) -> Iterator[Block | Drawing]:
    if study.score(TC).isna().all():
        return
    gap = tc_gap(study)
    if facets := _having(study, gap):
        yield Note(
            "A run's gap is the Gaussian total correlation (TC) of its means minus that of its "
            "samples. Independent noise can only lower TC, so a small positive gap is usual. A "
            "large gap shows that the noise hides correlated means."
        )
        for suffix, part in labels.batches(facets, MAX_PANELS):
            yield partial(_gap_figure, study, part, gap, f"tc_gap{suffix}")
        yield from _tables(study, facets, gap)
    else:
        yield Note(f"The gap is not shown: no run has a defined {TC} for both representations.")
    for score in AGAINST:
        points = pd.DataFrame({"x": study.score(score), "y": study.score(SAP)})
        for suffix, part in labels.batches(_having(study, points["x"] + points["y"]), MAX_PANELS):
            yield partial(_sap_figure, study, part, points, score, f"sap_against_{score}{suffix}")


def tc_gap(study: Study) -> pd.Series:
    return study.score(TC) - study.score(TC, "sampled")


def _having(study: Study, values: pd.Series) -> list[Facet]:
    return [facet for facet in study.facets if values[facet.runs.index].notna().any()]


def _tables(study: Study, facets: Sequence[Facet], gap: pd.Series) -> Iterator[Block]:
    records, rows = [], []
    for facet in facets:
        for method in facet.methods:
            gaps = seed_means(study, facet.runs[facet.runs["method"] == method], gap)
            estimate = over_seeds(gaps)
            keys = {"dataset": facet.dataset, **facet.axis_values, "method": method}
            records.append({**keys, "seeds": len(gaps), **asdict(estimate)})
            numbers = [str(len(gaps)), number_text(estimate.value), interval_text(estimate)]
            rows.append([facet.title, study.method_label(method), *numbers])
    caption = (
        "The mean gap of each method, in nats. Each seed's gaps are first averaged over the "
        "method's strengths. A seed is left out if it lacks a strength that other seeds have."
    )
    header = ["Dataset", "Method", "Seeds", "Gap", "95% interval"]
    source = shared_source(facets, [TC])
    yield Table(shared_caption(facets, caption), header, rows, 2, "tc_gap", source)
    yield Data("tc_gap", pd.DataFrame(records), source)


def _gap_figure(study: Study, facets: Sequence[Facet], gap: pd.Series, name: str) -> Figure:
    columns = 3 if len(study.methods) <= 7 else 2
    title = "Total correlation of the means less that of the samples"
    figure, axes = plotting.panel_figure(title, len(facets), columns, 2.2, narrow=len(facets) == 1)
    for ax, facet in zip(axes, facets, strict=True):
        gaps = gap[facet.runs.index]
        samples = [
            charts.Sample(position, study.colour(method), gaps[facet.runs["method"] == method])
            for position, method in enumerate(facet.methods)
        ]
        charts.draw_distributions(ax, samples, 0.8)
        ax.axhline(0, color=charts.INK, linewidth=0.5)
        names = [plotting.fit(study.method_label(method), 16, 1) for method in facet.methods]
        ax.set_xticks(range(len(names)), names, rotation=35, ha="right", rotation_mode="anchor")
        ax.set_xlim(-0.6, len(names) - 0.4)
        if len(study.facets) > 1:
            ax.set_title(plotting.fit(facet.title, 24, 3))
    figure.supylabel("Gap in Gaussian TC (nats)")
    caption = (
        "The gap of each run, by method and pooled over strengths. Bars mark the medians. Each "
        "panel has its own scale."
    )
    return plotting.finish(
        figure, name, shared_caption(facets, caption), shared_source(facets, [TC])
    )


def _sap_figure(
    study: Study, facets: Sequence[Facet], points: pd.DataFrame, score: str, name: str
) -> Figure:
    methods = study.declarations.ordered_methods(m for facet in facets for m in facet.methods)
    markers = {method: MARKERS[i % len(MARKERS)] for i, method in enumerate(study.methods)}
    figure = plotting.new_figure(
        f"SAP against {'total correlation' if score == TC else 'reconstruction loss'}",
        height=max(0.4 + 1.8 * math.ceil(len(facets) / 3), 0.2 * len(methods)),
        width=plotting.WIDTH if len(facets) > 1 else plotting.NARROW,
    )
    caption = (
        "Continuous SAP of the mean representation. Each point is a run, and all strengths are "
        "shown together."
    )
    thinned = False
    for ax, facet in zip(plotting.panels(figure, len(facets), 3), facets, strict=True):
        shown = points.loc[facet.runs.index].dropna()
        if len(shown) > MAX_POINTS:
            shown, thinned = shown.sample(MAX_POINTS, random_state=0), True
        for method, own in shown.groupby(facet.runs["method"]):
            colour, marker = study.colour(method), markers[method]
            ax.plot(own["x"], own["y"], marker, color=colour, ms=3.5, mew=0, alpha=0.75)
        ax.locator_params(nbins=4)
        ax.grid()
        if len(study.facets) > 1:
            ax.set_title(plotting.fit(facet.title, 20, 3))
    figure.supxlabel(AGAINST[score])
    figure.supylabel(study.score_label(SAP))
    figure.legend(
        [Line2D([], [], ls="", mew=0, color=study.colour(m), marker=markers[m]) for m in methods],
        [plotting.fit(study.method_label(method), 14, 1) for method in methods],
        loc="outside right center",
        frameon=False,
        handletextpad=0,
    )
    if thinned:
        caption += f" A panel shows at most {MAX_POINTS} runs, chosen at random."
    source = shared_source(facets, [SAP, score])
    return plotting.finish(figure, name, shared_caption(facets, caption), source)
