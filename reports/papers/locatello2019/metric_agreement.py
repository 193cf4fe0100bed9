"""Rank correlation between the disentanglement metrics (Locatello et al., figure 2)."""

from collections.abc import Iterator
from functools import partial
from itertools import combinations

import pandas as pd

from disbench.reports.content import Block, Data, Drawing, Figure, Note
from disbench.reports.facets import Facet
from disbench.reports.figures import plotting
from disbench.reports.papers.locatello2019 import correlation_matrix
from disbench.reports.statistics.descriptive import rank_correlations
from disbench.reports.study import Study

TITLE = "Agreement between metrics"


def blocks(study: Study) -> Iterator[Block | Drawing]:
    if not any(len(facet.metrics) > 1 for facet in study.facets):
        return
    yield Note(
        "If two metrics put the runs in the same order, their rank correlation is near 1. If it "
        "is near 0, the choice of metric decides which run looks best."
    )
    rows = []
    for facet in study.facets:
        rho, runs = rank_correlations(study.oriented(facet.mean[facet.metrics]))
        pairs = list(combinations(facet.metrics, 2))
        rows += [[*facet.place, a, b, rho.loc[a, b], runs.loc[a, b]] for a, b in pairs]
        if counts := [runs.loc[pair] for pair in pairs if pd.notna(rho.loc[pair])]:
            yield partial(_figure, study, facet, rho, min(counts), max(counts))
        else:
            yield correlation_matrix.not_shown(facet, facet.metrics)
    yield Data("rank_correlation", study.frame(rows, ["metric_a", "metric_b", "spearman", "runs"]))


def _figure(study: Study, facet: Facet, rho: pd.DataFrame, fewest: int, most: int) -> Figure:
    side = min(1.3 + 0.4 * len(rho), 5.8)
    figure = plotting.new_figure(
        f"Rank correlation between metrics: {facet.title}", side, max(side + 1.2, 4.5)
    )
    headings = [study.heading(name, facet) for name in rho]
    names = [plotting.fit(heading, 24, lines=1) for heading in headings]
    correlation_matrix.draw(figure.add_subplot(), rho, names, headings)
    runs = f"{most:,}" if fewest == most else f"{fewest:,} to {most:,}"
    caption = (
        f"Spearman rank correlation between scores of the mean representation, over {runs} runs "
        f"of all methods and strengths.{correlation_matrix.dashes(rho)}"
        f"{correlation_matrix.reversal(study, rho)}"
    )
    name = f"rank_correlation-{facet.slug}"
    return plotting.finish(figure, name, facet.caption(caption), facet.source(rho.columns))
