"""Locatello et al. 2019: common assumptions in unsupervised disentanglement."""

from disbench.reports.papers.locatello2019 import (
    across_datasets,
    claims,
    downstream,
    metric_agreement,
    published,
    total_correlation,
    transfer,
    unsupervised_scores,
    variance_explained,
)
from disbench.reports.papers.paper import Paper, Scale

PAPER = Paper(
    citation="Locatello et al. 2019",
    judges=claims.JUDGES,
    sections=[unsupervised_scores, across_datasets, transfer, downstream],
    opening_sections=[total_correlation, metric_agreement, variance_explained],
    scale=Scale(64, 300_000, 50, ["locatello"], list(published.IMAGES)),
)
