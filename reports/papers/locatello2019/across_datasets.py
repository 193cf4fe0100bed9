"""Whether a metric orders the settings alike on different datasets (Locatello et al.)."""

from collections.abc import Iterator
from functools import partial
from itertools import combinations

import pandas as pd

from disbench.reports import labels
from disbench.reports.content import Block, Data, Drawing, Figure, Note, Source
from disbench.reports.figures import plotting
from disbench.reports.papers.locatello2019 import correlation_matrix, transfer
from disbench.reports.statistics.descriptive import MIN_CORRELATED_RUNS, rank_correlations
from disbench.reports.study import Study

TITLE = "Across datasets"

MAX_PAIRS = 21  # those of seven datasets
NEEDS = f"at least {MIN_CORRELATED_RUNS} settings scored on both datasets, with scores that vary"


def blocks(study: Study) -> Iterator[Block | Drawing]:
    datasets = sorted(study.runs["dataset"].unique())
    metrics = study.metrics
    if len(datasets) < 2 or not metrics:
        return
    keys = [transfer.setting_numbers(study), study.runs["dataset"]]
    rows = []
    for metric in metrics:
        rho, settings = rank_correlations(study.score(metric).groupby(keys).mean().unstack())
        pairs = combinations(datasets, 2)
        rows += [[a, b, metric, rho.loc[a, b], settings.loc[a, b]] for a, b in pairs]
    frame = pd.DataFrame(rows, columns=["dataset_a", "dataset_b", "metric", "spearman", "settings"])
    rho = frame.pivot(index=["dataset_a", "dataset_b"], columns="metric", values="spearman")
    rho = rho[metrics]
    if rho.isna().all(axis=None):
        yield Note(f"Not shown: a correlation needs {NEEDS}.")
    else:
        yield Note(
            "Do the settings that are good on one dataset do well on another? A correlation near "
            "1 means that they do. Scores are first averaged over seeds, so this says nothing "
            "about how to pick a good seed."
        )
        for suffix, positions in labels.batches(range(len(rho)), MAX_PAIRS):
            yield partial(_figure, study, rho.iloc[list(positions)], suffix)
    yield Data("across_datasets", frame, Source(scores=metrics))


def _figure(study: Study, rho: pd.DataFrame, suffix: str) -> Figure:
    figure = plotting.new_figure(
        "Rank correlation of each metric across datasets",
        height=0.9 + max(0.28 * len(rho), 0.9),
        width=min(plotting.WIDTH, 4.0 + 0.5 * rho.shape[1]),
    )
    names = [" and ".join(plotting.fit(name, 18, lines=1) for name in pair) for pair in rho.index]
    correlation_matrix.draw(figure.add_subplot(), rho, names, map(study.heading, rho))
    caption = (
        "Spearman rank correlation between the scores on two datasets, over the settings that "
        "both datasets have. Scores are those of the mean representation, averaged over each "
        f"setting's seeds. {transfer.setting_words(study)}{correlation_matrix.dashes(rho, NEEDS)}"
    )
    source = Source(sorted({name for pair in rho.index for name in pair}), list(rho.columns))
    return plotting.finish(figure, f"across_datasets{suffix}", caption, source)
