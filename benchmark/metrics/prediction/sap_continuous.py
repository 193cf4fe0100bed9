"""Separated attribute predictability, with the factors taken as numbers."""

import numpy as np

from disbench.benchmark.metrics.prediction.sap import Sap
from disbench.benchmark.scoring.inputs import Codes
from disbench.benchmark.scoring.matrices import Matrix, gaps, require_varying_factors
from disbench.benchmark.scoring.metric import METRICS, NamedMatrix, TableMetric

_CONSTANT_VARIANCE = 1e-12


@METRICS.register
class SapContinuous(TableMetric):
    """How much more of a factor's variance the best latent explains than the second best."""

    name = "sap_continuous"
    scores = ("sap_continuous",)
    label = "SAP (continuous)"
    kind = "disentanglement"
    higher_is_better = True
    range = (0, 1)
    place = 110
    numeric_factors = 2
    in_protocol = True
    citation = Sap.citation

    def measure(self, codes: Codes) -> list[float]:
        require_varying_factors(codes)
        return [float(gaps(codes.shared(squared_correlation)).mean())]

    def matrix(self, codes: Codes) -> NamedMatrix:
        require_varying_factors(codes)
        return NamedMatrix("r2", codes.shared(squared_correlation))


def squared_correlation(codes: Codes) -> Matrix:
    """[latents, factors]: Pearson's r² on the training rows, 0 for a constant latent."""
    latents = codes.train.shape[1]
    covariance = np.cov(codes.train, codes.train_factors, rowvar=False, dtype=np.float64)
    of_latents, of_factors = np.split(np.diag(covariance), [latents])
    of_latents = np.where(of_latents > _CONSTANT_VARIANCE, of_latents, np.inf)
    return np.asarray(covariance[:latents, latents:] ** 2 / np.outer(of_latents, of_factors))
