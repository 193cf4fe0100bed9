"""Mutual information gap, in the binned form of Locatello et al. (2019)."""

import numpy as np

from disbench.benchmark.scoring.inputs import Codes
from disbench.benchmark.scoring.matrices import (
    entropy,
    factor_classes,
    gaps,
    mutual_information,
    require_varying_factors,
)
from disbench.benchmark.scoring.metric import METRICS, NamedMatrix, TableMetric


@METRICS.register
class Mig(TableMetric):
    """How much more the best latent says about a factor than the second best."""

    name = "mig"
    scores = ("mig",)
    label = "MIG"
    kind = "disentanglement"
    higher_is_better = True
    range = (0, 1)
    place = 50
    in_protocol = True
    citation = "Chen et al. (2018), Isolating Sources of Disentanglement in VAEs"

    def measure(self, codes: Codes) -> list[float]:
        require_varying_factors(codes)
        entropies = [entropy(classes) for classes in codes.shared(factor_classes)]
        return [float(np.mean(gaps(codes.shared(mutual_information)) / entropies))]

    def matrix(self, codes: Codes) -> NamedMatrix:
        return NamedMatrix("mutual_information", codes.shared(mutual_information))
