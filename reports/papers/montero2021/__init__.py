"""Montero et al. 2021: disentanglement, and combinations that training never saw."""

from disbench.reports.papers.montero2021 import claims
from disbench.reports.papers.paper import Paper, Scale

PAPER = Paper(
    citation="Montero et al. 2021",
    judges=claims.JUDGES,
    scale=Scale(64, None, None, datasets=["dsprites", "shapes3d"]),
    sections=[],
    is_about_shifts=True,
)
