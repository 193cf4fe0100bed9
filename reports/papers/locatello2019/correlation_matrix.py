"""Rank correlations of some scores with the disentanglement metrics, as a frame and a heat map."""

from collections.abc import Iterable, Sequence

import pandas as pd
from matplotlib.axes import Axes

from disbench.reports.figures import plotting
from disbench.reports.statistics.descriptive import MIN_CORRELATED_RUNS, rank_correlations
from disbench.reports.study import Facet

COLUMNS = ["score", "metric", "spearman", "runs"]
NEEDS = f"at least {MIN_CORRELATED_RUNS} runs with both scores, neither of them constant"


def against_metrics(facet: Facet, scores: pd.DataFrame) -> tuple[pd.DataFrame, list[list[object]]]:
    """Spearman's ρ as [score, metric], and as rows of the facet's place and `COLUMNS`."""
    rho, runs = rank_correlations(scores.join(facet.mean[facet.metrics]))
    rows = [
        [facet.dataset, *facet.axis_values.values(), a, b, rho.loc[a, b], runs.loc[a, b]]
        for a in scores
        for b in facet.metrics
    ]
    return rho.loc[list(scores), facet.metrics], rows


def draw(ax: Axes, rho: pd.DataFrame, rows: Sequence[str], columns: Iterable[str]) -> None:
    """`rows` and `columns` are the labels."""
    plotting.draw_matrix(
        ax,
        rho.to_numpy(),
        [[f"{value:z.2f}" for value in row] for row in rho.to_numpy()],
        rows,
        [plotting.fit(label, 24, lines=1) for label in columns],
        signed=True,
        scale_label="Spearman's ρ",
    )


def not_shown(facet: Facet) -> str:
    return f"{facet.title}: not shown, because a correlation needs {NEEDS}."


def dashes(rho: pd.DataFrame, needs: str = NEEDS) -> str:
    """A caption's sentence on undefined cells, if there are any."""
    return f" A dash marks an undefined correlation. A correlation needs {needs}." * bool(
        rho.isna().any(axis=None)
    )
