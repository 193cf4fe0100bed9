"""Gaussian total correlation without the collapsed latents."""

from disbench.benchmark.metrics.dependence.gaussian_tc import GaussianTc, gaussian_total_correlation
from disbench.benchmark.metrics.posterior.active_latents import ActiveOnlyMetric
from disbench.benchmark.scoring.inputs import Codes
from disbench.benchmark.scoring.metric import METRICS


@METRICS.register
class GaussianTcActive(ActiveOnlyMetric):
    """Linear dependence between the active latents, in nats."""

    name = "gaussian_tc_active"
    scores = ("gaussian_tc_active",)
    label = "Gaussian TC (active)"
    kind = "diagnostic"
    higher_is_better = False
    range = (0, None)
    place = 190
    reads_factors = False
    citation = GaussianTc.citation

    def measure(self, codes: Codes) -> list[float]:
        return [gaussian_total_correlation(codes.train)]
