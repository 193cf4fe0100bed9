"""Hsu et al. 2024: Tripod, and quantised latents against the VAEs."""

from disbench.reports.papers.hsu2024 import claims
from disbench.reports.papers.paper import Paper

PAPER = Paper(citation="Hsu et al. 2024", judges=claims.JUDGES, scale=claims.SCALE, sections=[])
