import numpy as np

from disbench.benchmark.metrics.dependence.gaussian_tc import GaussianTc
from disbench.benchmark.scoring.inputs import Codes
from disbench.benchmark.scoring.metric import METRICS, TableMetric


@METRICS.register
class WassersteinCorrelation(TableMetric):
    """The squared Wasserstein distance from the fitted Gaussian to the product of its marginals."""

    name = "wasserstein_correlation"
    scores = ("wasserstein_correlation",)
    label = "Wasserstein correlation"
    kind = "diagnostic"
    higher_is_better = False
    range = (0, None)
    place = 230
    reads_factors = False
    in_protocol = True
    citation = GaussianTc.citation

    def measure(self, codes: Codes) -> list[float]:
        centred = codes.train - codes.train.mean(axis=0, dtype=np.float64)
        centred /= np.sqrt(len(centred) - 1)
        variances = np.sum(centred**2, axis=0)
        # With C = XᵀX, tr (VC)^½ is the sum of the singular values of X·V^½. Unlike a matrix
        # square root, they stay accurate where C is singular.
        root_trace = np.linalg.svdvals(centred * np.sqrt(variances)).sum()
        return [max(0.0, 2 * float(variances.sum() - root_trace))]
