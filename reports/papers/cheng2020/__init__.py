"""Cheng et al. 2020: the total correlation of means and of samples."""

from disbench.reports.papers.cheng2020 import claims, latent_structure, tc_estimators, tc_gap
from disbench.reports.papers.paper import Paper

PAPER = Paper(
    citation="Cheng et al. 2020",
    judges=claims.JUDGES,
    sections=[tc_gap, tc_estimators, latent_structure],
)
