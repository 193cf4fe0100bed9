"""Disentanglement, completeness and informativeness, from boosted trees."""

import numpy as np

from disbench.benchmark.metrics.learners.boosting import boosted_factors
from disbench.benchmark.metrics.prediction.base import SlowClassifierMetric
from disbench.benchmark.scoring.inputs import Codes, Undefined
from disbench.benchmark.scoring.matrices import (
    Matrix,
    concentration,
    mean_accuracy,
    require_classes,
)
from disbench.benchmark.scoring.metric import METRICS, NamedMatrix


@METRICS.register
class Dci(SlowClassifierMetric):
    """Whether each latent serves one factor, and each factor needs one latent, in boosted trees."""

    name = "dci"
    scores = ("dci_disentanglement", "dci_completeness", "dci_informativeness")
    label = {
        "dci_disentanglement": "DCI disentanglement",
        "dci_completeness": "DCI completeness",
        "dci_informativeness": "DCI informativeness",
    }
    kind = {
        "dci_disentanglement": "disentanglement",
        "dci_completeness": "disentanglement",
        "dci_informativeness": "informativeness",
    }
    higher_is_better = True
    range = (0, 1)
    place = 80
    in_protocol = True
    citation = (
        "Eastwood and Williams (2018), A Framework for the Quantitative Evaluation of"
        " Disentangled Representations"
    )

    def tested_scores(self) -> dict[str, int]:
        return {"dci_informativeness": self.num_train}

    def measure(self, codes: Codes) -> list[float | Undefined]:
        weights = importance(codes)
        accuracy = mean_accuracy([fit.predicted for fit in codes.shared(boosted_factors)], codes)
        return [concentration(weights, "factors"), concentration(weights.T, "latents"), accuracy]

    def matrix(self, codes: Codes) -> NamedMatrix:
        return NamedMatrix("importance", importance(codes))


def importance(codes: Codes) -> Matrix:
    """[latents, factors]: each latent's share of the impurity that a factor's trees remove."""
    require_classes(codes, len(codes.train))
    return np.stack([fit.importance for fit in codes.shared(boosted_factors)], axis=1)
