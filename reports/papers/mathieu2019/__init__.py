"""Mathieu et al. 2019: priors, overlap and decomposition."""

from disbench.reports.papers.mathieu2019 import aggregate_posterior, claims, priors, sparsity
from disbench.reports.papers.paper import Paper

PAPER = Paper(
    citation="Mathieu et al. 2019",
    judges=claims.JUDGES,
    scale=claims.SCALE,
    sections=[priors, aggregate_posterior, sparsity],
)
