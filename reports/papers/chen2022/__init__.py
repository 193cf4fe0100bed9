"""Chen, Wang and Zou 2022: grouped total correlation and capacity."""

from disbench.reports.papers.chen2022 import capacity, claims, needs
from disbench.reports.papers.paper import Paper

PAPER = Paper(
    citation="Chen, Wang and Zou 2022",
    judges=claims.JUDGES,
    sections=[capacity],
    scale=needs.SCALE,
)
