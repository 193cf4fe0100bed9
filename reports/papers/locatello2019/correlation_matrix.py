"""Rank correlations of some scores with the disentanglement metrics, as a frame and a heat map."""

from collections.abc import Callable, Iterable, Sequence
from itertools import product

import pandas as pd
from matplotlib.axes import Axes

from disbench.reports.content import Data, Note, Source
from disbench.reports.facets import Facet
from disbench.reports.figures import charts, plotting
from disbench.reports.statistics.descriptive import MIN_CORRELATED_RUNS, rank_correlations
from disbench.reports.study import Study

NEEDS = f"at least {MIN_CORRELATED_RUNS} runs with both scores, neither of them constant"


def against_metrics(
    study: Study, name: str, facets: Sequence[Facet], scores_of: Callable[[Facet], pd.DataFrame]
) -> tuple[list[pd.DataFrame], Data]:
    """Each facet's Spearman's ρ as [score, metric], and all of them as one table."""
    matrices, rows = [], []
    for facet in facets:
        scores = scores_of(facet)
        rho, runs = rank_correlations(scores.join(study.oriented(facet.mean[facet.metrics])))
        matrices.append(rho.loc[list(scores), facet.metrics])
        pairs = product(scores, facet.metrics)
        rows += [[*facet.place, a, b, rho.loc[a, b], runs.loc[a, b]] for a, b in pairs]
    frame = study.frame(rows, ["score", "metric", "spearman", "runs"])
    return matrices, Data(name, frame, Source(scores=sorted({*frame.score, *frame.metric})))


def draw(ax: Axes, rho: pd.DataFrame, rows: Sequence[str], columns: Iterable[str]) -> None:
    """`rows` and `columns` are the labels."""
    charts.draw_matrix(
        ax,
        rho.to_numpy(),
        [[f"{value:z.2f}" for value in row] for row in rho.to_numpy()],
        rows,
        [plotting.fit(label, 24, lines=1) for label in columns],
        signed=True,
        scale_label="Spearman's ρ",
    )


def not_shown(facet: Facet, scores: Iterable[str]) -> Note:
    text = f"{facet.title}: not shown, because a correlation needs {NEEDS}."
    return Note(text, source=facet.source(scores))


def reversal(study: Study, metrics: Iterable[str]) -> str:
    """A caption's sentence on what `Study.oriented` has changed, if anything."""
    lower = ", ".join(study.score_label(name) for name in metrics if study.sign(name) < 0)
    return f" The sign of {lower} is reversed first, so that more is better." * bool(lower)


def dashes(rho: pd.DataFrame, needs: str = NEEDS) -> str:
    """A caption's sentence on undefined cells, if there are any."""
    sentence = f" A dash marks an undefined correlation. A correlation needs {needs}."
    return sentence if rho.isna().any(axis=None) else ""
