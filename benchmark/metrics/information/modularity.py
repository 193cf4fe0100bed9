import numpy as np

from disbench.benchmark.scoring.inputs import Codes
from disbench.benchmark.scoring.matrices import mutual_information, require_two
from disbench.benchmark.scoring.metric import METRICS, TableMetric


@METRICS.register
class Modularity(TableMetric):
    """How nearly each latent informs about one factor alone."""

    name = "modularity"
    scores = ("modularity",)
    label = "Modularity"
    kind = "disentanglement"
    higher_is_better = True
    range = (0, 1)
    place = 90
    in_protocol = True
    citation = (
        "Ridgeway and Mozer (2018), Learning Deep Disentangled Embeddings with the F-Statistic Loss"
    )

    def measure(self, codes: Codes) -> list[float]:
        factors = codes.train_factors.shape[1]
        require_two(factors, "factors")
        squared = codes.shared(mutual_information) ** 2
        informative = squared[squared.any(axis=1)]  # the other latents count as 0
        top = informative.max(axis=1)
        per_latent = 1 - (informative.sum(axis=1) - top) / (top * (factors - 1))
        return [float(np.sum(per_latent)) / len(squared)]
