"""How much of each score's variance the method and its strength explain."""

import math
from collections.abc import Iterator, Sequence
from functools import partial

import numpy as np

from disbench.reports import labels
from disbench.reports.content import Block, Data, Drawing, Figure, Note, Source, Table
from disbench.reports.facets import Facet, shared_caption, shared_source
from disbench.reports.figures import charts, plotting
from disbench.reports.papers.locatello2019.published import published_r2
from disbench.reports.statistics.descriptive import (
    VarianceExplained,
    permutation_p_value,
    variance_explained,
)
from disbench.reports.statistics.intervals import seeds_of
from disbench.reports.study import Study

TITLE = "Variance explained"

PREDICTORS = {"method": ["method"], "method_strength": ["method", "strength"]}
NUMBERS = ["r2", "r2_adjusted", "r2_low", "r2_high", "p_value", "r2_published"]
MAX_ROWS = 7
MAX_COLUMNS = 8

Key = tuple[str, str, str]  # facet slug, metric and predictors
Fits = dict[Key, VarianceExplained]


def blocks(study: Study) -> Iterator[Block | Drawing]:
    fits: Fits = {}
    p_values: dict[Key, float] = {}
    rows = []
    for facet in study.facets:
        groups = {
            predictors: facet.runs.groupby(columns, dropna=False).ngroup().to_numpy()
            for predictors, columns in PREDICTORS.items()
        }
        for metric in facet.metrics:
            scores = facet.mean[metric].to_numpy()
            repeated = seeds_of(facet.runs)[~np.isnan(scores)].nunique() > 1
            for predictors, group in groups.items():
                key = facet.slug, metric, predictors
                fit = fits[key] = variance_explained(scores, group, interval=repeated)
                p_values[key] = math.nan if fit.reason else permutation_p_value(scores, group)
                place = [*facet.place, metric, predictors]
                numbers = [fit.r2, fit.r2_adjusted, fit.low, fit.high, p_values[key]]
                rows.append([*place, *numbers, published_r2(facet.dataset, metric, predictors)])

    metrics = study.metrics
    if not fits:
        yield Note("Not shown: no run has a disentanglement score.")
    elif all(fit.reason for fit in fits.values()):
        yield Note(f"Not shown. {_reasons(fits)}")
    else:
        yield Note(
            "R² says how much of a score's variance is explained by the choice of method, or by "
            "the choice of method and strength. The rest of the variance lies among runs that "
            "share that choice. With few seeds, R² is large by chance alone. Adjusted R² allows "
            "for that, and can be negative."
        )
        if study.scored_runs["seed"].nunique(dropna=False) == 1:
            yield Note(
                "The study has scores from one seed. The unexplained variance therefore comes "
                "from the settings, not from seeds."
            )
        shown = list(PREDICTORS)
        if all(
            facet.runs.groupby("method")["strength"].nunique(dropna=False).max() == 1
            for facet in study.facets
        ):
            yield Note(
                "Each method has one strength, so method × strength explains no more than the "
                "method alone."
            )
            shown = ["method"]
        for row_part, facets in labels.batches(study.facets, MAX_ROWS):
            for column_part, names in labels.batches(metrics, MAX_COLUMNS):
                suffix = row_part + column_part.replace("part", "metrics")
                yield partial(
                    _figure, study, facets, names, fits, shown, f"variance_explained{suffix}"
                )
        for predictors in shown:
            yield from _table(study, fits, p_values, predictors)
    frame = study.frame(rows, ["metric", "predictors", *NUMBERS])
    yield Data("variance_explained", frame, Source(scores=metrics))


def _table(
    study: Study, fits: Fits, p_values: dict[Key, float], predictors: str
) -> Iterator[Table]:
    facets = study.facets
    shown = [
        (facet, metric)
        for facet in facets
        for metric in facet.metrics
        if not fits[facet.slug, metric, predictors].reason
    ]
    if not shown:
        return
    header = ["Dataset", "Metric", "R²", "Adjusted", "95% interval", "p"]
    rows = []
    for facet, metric in shown:
        key = facet.slug, metric, predictors
        fit = fits[key]
        interval = "none: one seed" if math.isnan(fit.low) else f"{fit.low:.0%} to {fit.high:.0%}"
        shares = [f"{fit.r2:.0%}", f"{fit.r2_adjusted:z.0%}", interval]
        rows.append([facet.title, study.heading(metric, facet), *shares, f"{p_values[key]:.3f}"])
    sentences = [
        f"Variance explained by {_words(predictors)}, for the mean representation. The interval "
        "is for the R² that infinitely many seeds would give. It comes from the noncentral F "
        "distribution. The column p gives the share of random shuffles of the scores that reach "
        "as large an R². The interval and p both assume that the runs are independent."
    ]
    published = [published_r2(facet.dataset, metric, predictors) for facet, metric in shown]
    if not np.isnan(published).all():
        header.insert(3, "Published")
        for row, r2 in zip(rows, published, strict=True):
            row.insert(3, labels.UNDEFINED if math.isnan(r2) else f"{r2:.0%}")
        sentences.append(
            "The column “Published” gives the R² of Locatello et al. (2019) for the dataset of "
            "the same name. They used 6 methods × 6 strengths × 50 seeds. Other images, networks "
            "or grids give other values."
        )
    source = shared_source((f for f, _ in shown), dict.fromkeys(metric for _, metric in shown))
    caption = shared_caption(facets, *sentences)
    yield Table(caption, header, rows, 2, f"variance_explained_by_{predictors}", source)


def _words(predictors: str) -> str:
    return " × ".join(PREDICTORS[predictors])


def _reasons(fits: Fits) -> str:
    sentences = []
    for predictors in PREDICTORS:
        reasons = {fit.reason for key, fit in fits.items() if key[2] == predictors and fit.reason}
        if reasons:
            where = ", or ".join(sorted(reasons))
            sentences.append(f"R² by {_words(predictors)} is undefined where {where}.")
    return " ".join(sentences)


def _figure(
    study: Study,
    facets: Sequence[Facet],
    metrics: Sequence[str],
    fits: Fits,
    kinds: Sequence[str],
    name: str,
) -> Figure:
    absent = VarianceExplained(reason="no run has this score")
    shown = {
        (facet.slug, metric, predictors): fits.get((facet.slug, metric, predictors), absent)
        for facet in facets
        for metric in metrics
        for predictors in kinds
    }
    defined = {predictors for (_, _, predictors), fit in shown.items() if not fit.reason}
    kinds = [predictors for predictors in kinds if predictors in defined] or kinds
    titles = [plotting.fit(facet.title, 32, lines=10) for facet in facets]
    row_height = max(0.38, *(0.12 * (title.count("\n") + 2) for title in titles))
    figure = plotting.new_figure(
        "Variance explained: R², with adjusted R² in brackets",
        height=len(kinds) * (1.1 + max(row_height * len(facets), 0.6)),
        width=min(plotting.WIDTH, 4.6 + 0.5 * len(metrics)),
    )
    for ax, predictors in zip(plotting.panels(figure, len(kinds), 1), kinds, strict=True):
        grid = [[shown[facet.slug, metric, predictors] for metric in metrics] for facet in facets]
        charts.draw_matrix(
            ax,
            np.array([[fit.r2 for fit in row] for row in grid]),
            [[f"{fit.r2:.0%}\n({fit.r2_adjusted:z.0%})" for fit in row] for row in grid],
            titles,
            [plotting.fit(study.heading(metric), 24, lines=1) for metric in metrics],
            signed=False,
            percent=True,
            scale_label="R²",
        )
        ax.set_title(f"By {_words(predictors)}", weight="bold")
    caption = shared_caption(
        facets,
        "The share of each score's variance that a least-squares fit explains, for the mean "
        "representation. The fit has one term for each method, or one for each pair of method and "
        "strength.",
        _reasons(shown),
    )
    return plotting.finish(figure, name, caption, shared_source(facets, metrics))
