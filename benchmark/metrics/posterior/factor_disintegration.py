from itertools import combinations
from typing import Annotated

import numpy as np
from pydantic import Field

from disbench.benchmark.metrics.posterior.active_latents import ActivityMetric
from disbench.benchmark.scoring.inputs import Codes
from disbench.benchmark.scoring.matrices import (
    entropy,
    factor_classes,
    latent_information,
    mutual_information,
    require_varying_factors,
)
from disbench.benchmark.scoring.metric import METRICS


@METRICS.register
class FactorDisintegration(ActivityMetric):
    """How many factors are carried by two active latents that say little about each other."""

    name = "factor_disintegration"
    scores = ("factor_disintegration",)
    label = "Disintegrated factors"
    kind = "diagnostic"
    range = (0, None)
    place = 300
    kinds = ("mean",)
    citation = (
        "Cheng et al. (2020), Revisiting Factorizing Aggregated Posterior in Learning Disentangled"
        " Representations"
    )

    # A latent carries a factor if their mutual information is this share of the factor's entropy.
    min_share: Annotated[float, Field(gt=0, le=1)] = 0.1
    # Two carriers' mutual information, over what the weaker one has with the factor
    max_overlap: Annotated[float, Field(ge=0)] = 0.5

    def measure(self, codes: Codes) -> list[float]:
        require_varying_factors(codes)
        active, between = self.active(codes), codes.shared(latent_information)
        count = 0
        for carried, classes in zip(
            codes.shared(mutual_information).T, codes.shared(factor_classes), strict=True
        ):
            carriers = np.flatnonzero(active & (carried >= self.min_share * entropy(classes)))
            count += any(
                between[i, j] <= self.max_overlap * min(carried[i], carried[j])
                for i, j in combinations(carriers, 2)
            )
        return [float(count)]
