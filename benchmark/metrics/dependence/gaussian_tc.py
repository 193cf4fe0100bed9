"""Total correlation of a Gaussian fitted to all latents, or to the active ones."""

import numpy as np

from disbench.benchmark.metrics.posterior.active_latents import ActiveOnlyMetric
from disbench.benchmark.scoring.draws import Floats
from disbench.benchmark.scoring.inputs import Codes, Undefined
from disbench.benchmark.scoring.matrices import Matrix, varying
from disbench.benchmark.scoring.metric import METRICS, TableMetric

_SINGULAR = 1e-12  # a smaller eigenvalue of the correlation matrix is mostly float32 rounding


@METRICS.register
class GaussianTc(TableMetric):
    """Linear dependence between the latents, in nats."""

    name = "gaussian_tc"
    scores = ("gaussian_tc",)
    label = "Gaussian TC"
    kind = "diagnostic"
    higher_is_better = False
    range = (0, None)
    place = 180
    reads_factors = False
    in_protocol = True
    citation = (
        "Locatello et al. (2019), Challenging Common Assumptions in the Unsupervised Learning of"
        " Disentangled Representations"
    )

    def measure(self, codes: Codes) -> list[float]:
        return [gaussian_total_correlation(codes.train)]


def gaussian_total_correlation(codes: Floats) -> float:
    return correlation_tc(varying_correlation(codes))


def varying_correlation(codes: Floats) -> Matrix:
    """The correlation matrix of the latents that are not constant."""
    live = codes[:, varying(codes)]
    if live.shape[1] == 0:
        raise Undefined("every latent is constant")
    return np.atleast_2d(np.corrcoef(live.astype(np.float64), rowvar=False))


def correlation_tc(correlation: Matrix) -> float:
    """½(Σ log C_jj − log det C) = −½ log det of the correlation matrix."""
    eigenvalues = np.linalg.eigvalsh(correlation)
    if eigenvalues[0] < _SINGULAR:
        raise Undefined("the latents are linearly dependent, so the value is infinite")
    return max(0.0, -0.5 * float(np.log(eigenvalues).sum()))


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
