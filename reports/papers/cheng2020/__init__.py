"""Cheng et al. 2020: the total correlation of means and of samples."""

from disbench.reports.papers.cheng2020 import (
    claims,
    disintegration,
    latent_structure,
    shutdown,
    tc_estimators,
    tc_gap,
)
from disbench.reports.papers.paper import Paper, Scale

PAPER = Paper(
    citation="Cheng et al. 2020",
    judges=claims.JUDGES,
    sections=[tc_gap, tc_estimators, shutdown, latent_structure, disintegration],
    scale=Scale(64, None, None, ["cheng"], ["dsprites", "shapes3d", "cars3d"]),
)
