"""Whether the estimators of TC favour collapsed latents (Cheng et al., appendix 1.3.2)."""

from collections.abc import Iterator
from functools import partial

import pandas as pd
from matplotlib.lines import Line2D

from disbench.reports import labels
from disbench.reports.content import Block, Data, Drawing, Figure, Note, Source
from disbench.reports.figures import plotting
from disbench.reports.papers.cheng2020.tc_estimators import LINES, TRUTH, estimates
from disbench.reports.study import Study

TITLE = "Estimators and collapsed latents"

FORMS = ["tc_mws", "tc_mss0", "tc_mss1"]  # the constants of MWS cancel in a change
MAX_PANELS = 6


def changes(study: Study) -> pd.DataFrame:
    """Each estimator's error, less that on the same Gaussian with no dimension collapsed.

    It has a row for each Gaussian with such a partner, and one for the partner.
    """
    runs = estimates(study)
    if runs.empty or not runs["collapsed"].any():
        return runs.iloc[:0]
    same = ["dataset", "method", "strength", *(a for a in study.axes if a != "dataset.collapsed")]
    alike = runs.groupby(same, dropna=False).ngroup()
    collapsed = runs["collapsed"].groupby(alike)
    errors = runs[FORMS].sub(runs[TRUTH], axis="index")
    errors -= errors[runs["collapsed"] == 0].reindex(runs.index).groupby(alike).transform("mean")
    return runs.assign(**errors)[(collapsed.transform("min") == 0) & collapsed.transform("any")]


def blocks(study: Study) -> Iterator[Block | Drawing]:
    runs = changes(study)
    if runs.empty or not runs["exact"].any():
        return
    yield Note(
        "A collapsed latent's mean hardly varies. If an estimator's error falls as latents "
        "collapse, then a model that is penalised by it gains from shutting latents down."
    )
    means = runs[runs["exact"]].groupby(["dimensions", "collapsed"])[FORMS].mean().reset_index()
    source = Source(sorted(runs["dataset"].unique()), [*FORMS, TRUTH])
    for suffix, sizes in labels.batches(sorted(means["dimensions"].unique()), MAX_PANELS):
        part = means[means["dimensions"].isin(sizes)]
        yield partial(_figure, part, f"tc_shutdown{suffix}", source)
    yield Data("tc_shutdown", means, source)


def _figure(means: pd.DataFrame, name: str, source: Source) -> Figure:
    count = means["dimensions"].nunique()
    title = "Estimates of TC as latents collapse"
    figure, axes = plotting.panel_figure(title, count, 3, 2.2, extra=0.3, narrow=count == 1)
    for ax, (dimensions, own) in zip(axes, means.groupby("dimensions"), strict=True):
        for form in FORMS:
            ax.plot(own["collapsed"], own[form], linewidth=1.1, markersize=4, **LINES[form])
        ax.locator_params(nbins=5, integer=True)
        ax.grid(axis="y")
        ax.set(title=f"D = {dimensions:g}", xlabel="Collapsed latents")
    figure.supylabel("Change in the error (nats)")
    marks = [Line2D([], [], linewidth=1.1, markersize=4, **LINES[form]) for form in FORMS]
    plotting.legend_below(figure, marks, [LINES[form]["label"] for form in FORMS], ncols=3)
    caption = (
        "Each estimator's error on Gaussians in D dimensions, less its error when no latent has "
        "collapsed. The error is the estimate minus the true TC. All forms of MWS give the same "
        "line. A point is the mean over the Gaussians with that many collapsed latents."
    )
    return plotting.finish(figure, name, caption, source)
