"""The mean correlation coefficient."""

from typing import Literal

import numpy as np
import scipy

from disbench.benchmark.scoring.inputs import Codes, Undefined
from disbench.benchmark.scoring.matrices import Matrix, require_varying_factors, varying
from disbench.benchmark.scoring.metric import METRICS, TableMetric


@METRICS.register
class Mcc(TableMetric):
    """The mean absolute correlation of the factors with latents, matched one to one."""

    name = "mcc"
    scores = ("mcc",)
    label = "MCC"
    kind = "disentanglement"
    higher_is_better = True
    range = (0, 1)
    place = 143
    numeric_factors = 2
    citation = (
        "Klindt et al. (2021), Towards Nonlinear Disentanglement in Natural Data with Temporal"
        " Sparse Coding"
    )

    correlation: Literal["spearman", "pearson"] = "spearman"

    def measure(self, codes: Codes) -> list[float]:
        require_varying_factors(codes)
        latents, factors = codes.train.shape[1], codes.train_factors.shape[1]
        if latents < factors:
            raise Undefined(f"needs a latent for each of the {factors} factors, but has {latents}")
        live = self._standard(codes.train[:, varying(codes.train)])  # a constant one counts as 0
        matrix = np.abs(live.T @ self._standard(codes.train_factors)) / len(live)
        matched = matrix[scipy.optimize.linear_sum_assignment(matrix, maximize=True)]
        return [min(1.0, float(matched.sum()) / factors)]

    def _standard(self, columns: np.ndarray) -> Matrix:
        values = columns.astype(np.float64)
        if self.correlation == "spearman" and values.size:
            values = scipy.stats.rankdata(values, axis=0)
        return np.asarray((values - values.mean(axis=0)) / values.std(axis=0))
