"""What factors split over several latents do to MIG and SAP (Cheng et al., section 6.4)."""

from collections.abc import Iterator, Sequence
from functools import partial

import numpy as np
import pandas as pd

from disbench.reports import labels
from disbench.reports.content import Block, Drawing, Figure, Note
from disbench.reports.facets import Facet, shared_caption, shared_source
from disbench.reports.figures import charts, plotting
from disbench.reports.statistics import jackknife
from disbench.reports.statistics.intervals import Estimate, seeds_of
from disbench.reports.study import Study

TITLE = "Split factors and the metrics"

SPLIT = "factor_disintegration"
METRICS = ("mig", "sap_continuous")
MAX_PANELS = 9


def within_settings(study: Study, runs: pd.DataFrame, metric: str) -> pd.DataFrame:
    """Each run's `split`, `score` and `seed`, and the number of its `setting`."""
    settings = runs.groupby(["method", "strength", *study.axes], dropna=False).ngroup()
    scores = {"split": study.score(SPLIT)[runs.index], "score": study.score(metric)[runs.index]}
    return pd.DataFrame({**scores, "setting": settings, "seed": seeds_of(runs)}).dropna()


def _centred(points: pd.DataFrame) -> pd.DataFrame:
    """Less the setting's means, so that neither method nor strength can pass for an effect."""
    values = points[["split", "score"]]
    return values - values.groupby(points["setting"]).transform("mean")


def slope(points: pd.DataFrame) -> Estimate:
    """The change in the score for each split factor, among runs that differ only in their seed."""

    def fitted(omitted: np.ndarray) -> float:
        x, y = _centred(points[~points["seed"].isin(omitted)]).to_numpy().T
        return float(x @ y / (x @ x)) if x @ x > 1e-9 else np.nan

    return jackknife.interval(jackknife.leave_out(fitted, points["seed"]))


def blocks(study: Study) -> Iterator[Block | Drawing]:
    panels = [
        (facet, metric, points)
        for facet in study.facets
        for metric in METRICS
        if {SPLIT, metric} <= set(facet.mean)
        and len(points := within_settings(study, facet.runs, metric))
    ]
    if not panels:
        return
    yield Note(
        "MIG and SAP reward a factor's best latent for its lead over the second best. If two "
        "latents share a factor, that lead should shrink, even where the latents are independent."
    )
    for suffix, part in labels.batches(panels, MAX_PANELS):
        yield partial(_figure, study, part, f"split_factors{suffix}")


def _figure(study: Study, panels: Sequence[tuple[Facet, str, pd.DataFrame]], name: str) -> Figure:
    title = "Scores against the number of split factors"
    figure, axes = plotting.panel_figure(title, len(panels), 3, 2.2, narrow=len(panels) == 1)
    for ax, (facet, metric, points) in zip(axes, panels, strict=True):
        centred = _centred(points)
        groups = dict(iter(centred["score"].groupby(centred["split"].round())))
        samples = [charts.Sample(count, "#88CCEE", own) for count, own in groups.items()]
        charts.draw_distributions(ax, samples, 0.8)
        ax.axhline(0, color=charts.INK, linewidth=0.5)
        ax.set_xticks(list(groups), [f"{count:zg}" for count in groups])
        ax.set_xlim(min(groups) - 0.6, max(groups) + 0.6)
        ax.set_title(plotting.fit(f"{study.score_label(metric)}: {facet.title}", 24, 3))
    figure.supxlabel("Split factors less the setting's mean")
    figure.supylabel("Score less the setting's mean")
    facets = [facet for facet, _, _ in panels]
    caption = (
        "Each run's score against the number of factors that it splits over independent latents. "
        "The mean over the seeds of its setting is taken from both, and the number is rounded. "
        "The runs of all methods are shown. Bars mark the medians. Each panel has its own scale."
    )
    source = shared_source(facets, [SPLIT, *dict.fromkeys(metric for _, metric, _ in panels)])
    return plotting.finish(figure, name, shared_caption(facets, caption), source)
