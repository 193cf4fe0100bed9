"""Yang et al. 2020: correlated posterior noise."""

from disbench.reports.papers.paper import Paper
from disbench.reports.papers.yang2020 import claims, correlated_noise, infogan

PAPER = Paper(
    citation="Yang et al. 2020",
    judges=claims.JUDGES,
    scale=claims.SCALE,
    sections=[correlated_noise, infogan],
)
