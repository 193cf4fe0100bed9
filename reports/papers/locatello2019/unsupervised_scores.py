"""Scores that need no labels against the disentanglement metrics (Locatello et al.)."""

from collections.abc import Iterator, Sequence
from functools import partial

import pandas as pd

from disbench.reports import labels
from disbench.reports.content import Block, Drawing, Figure, Note
from disbench.reports.facets import Facet, shared_caption, shared_source
from disbench.reports.figures import plotting
from disbench.reports.papers.locatello2019 import correlation_matrix
from disbench.reports.study import Study

TITLE = "Unsupervised scores"

MAX_ROWS = 12


def unsupervised(facet: Facet) -> pd.DataFrame:
    """A column for each that the facet has. TC is that of the sampled representation."""
    names = ("reconstruction_loss", "gaussian_tc", "kl", "elbo", "udr")
    frames = {name: facet.sampled if name == "gaussian_tc" else facet.mean for name in names}
    columns = {name: frame[name] for name, frame in frames.items() if name in frame}
    return pd.DataFrame(columns, index=facet.runs.index)


def blocks(study: Study) -> Iterator[Block | Drawing]:
    facets = [facet for facet in study.facets if facet.metrics and unsupervised(facet).size]
    if not facets:
        return
    yield Note(
        "Without labels, a model can only be chosen by scores such as these. Such a score is "
        "useful if it correlates strongly with the disentanglement metrics. The correlation must "
        "also keep its sign from one dataset to the next."
    )
    matrices, data = correlation_matrix.against_metrics(
        study, "unsupervised_scores", facets, unsupervised
    )
    # With one metric, a figure for each facet would have one column.
    together = len(facets) > 1 and len({name for facet in facets for name in facet.metrics}) == 1
    gathered = []
    for facet, rho in zip(facets, matrices, strict=True):
        if rho.isna().all(axis=None):
            yield correlation_matrix.not_shown(facet, [*rho.index, *rho.columns])
        elif together:
            gathered.append((facet, rho))
        else:
            yield partial(_figure, study, facet, rho)
    for suffix, part in labels.batches(gathered, MAX_ROWS):
        yield partial(_one_metric_figure, study, part, f"unsupervised_scores{suffix}")
    yield data


def _names(study: Study, scores: pd.Index, facet: Facet | None = None) -> list[str]:
    return [study.heading(name, facet) + " (sampled)" * (name == "gaussian_tc") for name in scores]


def _one_metric_figure(
    study: Study, found: Sequence[tuple[Facet, pd.DataFrame]], name: str
) -> Figure:
    facets = [facet for facet, _ in found]
    (metric,) = facets[0].metrics
    rho = pd.DataFrame([own[metric] for _, own in found])  # [facet, score]
    titles = [plotting.fit(facet.title, 40, lines=4) for facet in facets]
    row_height = max(0.12 * (title.count("\n") + 2.5) for title in titles)
    figure = plotting.new_figure(
        f"Unsupervised scores against {study.heading(metric)}",
        height=0.9 + max(row_height * len(facets), 0.9),
        width=min(plotting.WIDTH, 4.0 + 0.6 * rho.shape[1]),
    )
    correlation_matrix.draw(figure.add_subplot(), rho, titles, _names(study, rho.columns))
    caption = shared_caption(
        facets,
        "Spearman rank correlation between scores that use no labels (columns) and "
        f"{study.score_label(metric)} of the mean representation. Each row uses its runs of all "
        f"methods and strengths.{correlation_matrix.dashes(rho)}"
        f"{correlation_matrix.reversal(study, [metric])}",
    )
    return plotting.finish(figure, name, caption, shared_source(facets, [*rho.columns, metric]))


def _figure(study: Study, facet: Facet, rho: pd.DataFrame) -> Figure:
    figure = plotting.new_figure(
        f"Unsupervised scores against metrics: {facet.title}",
        height=0.9 + 0.3 * max(len(rho), 3),
        width=min(plotting.WIDTH, max(4.5, 2.6 + 0.5 * rho.shape[1])),
    )
    rows, columns = (_names(study, names, facet) for names in rho.axes)
    correlation_matrix.draw(figure.add_subplot(), rho, rows, columns)
    caption = (
        "Spearman rank correlation between scores that use no labels (rows) and disentanglement "
        "metrics of the mean representation (columns). The runs of all methods and strengths are "
        "used."
    )
    caption = facet.caption(
        caption + correlation_matrix.dashes(rho) + correlation_matrix.reversal(study, rho)
    )
    source = facet.source([*rho.index, *rho.columns])
    return plotting.finish(figure, f"unsupervised_scores-{facet.slug}", caption, source)
