"""Roth et al. 2023: correlated factors, and Hausdorff factorised support."""

from disbench.reports.papers.paper import Paper, Scale
from disbench.reports.papers.roth2023 import claims

PAPER = Paper(
    citation="Roth et al. 2023",
    judges=claims.JUDGES,
    scale=Scale(64, 300_000, 10, ["locatello"], ["shapes3d", "dsprites", "mpi3d_real"]),
    sections=[],
    is_about_shifts=True,
)
