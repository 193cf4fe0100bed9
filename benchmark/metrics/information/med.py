"""Disentanglement from mutual information and its entropy."""

import numpy as np
from pydantic import Field

from disbench.benchmark.scoring.inputs import Codes, Undefined
from disbench.benchmark.scoring.matrices import (
    concentration,
    mutual_information,
    require_two,
    require_varying_factors,
    row_concentrations,
)
from disbench.benchmark.scoring.metric import METRICS, TableMetric


@METRICS.register
class Med(TableMetric):
    """DCI disentanglement of MIG's matrix: of all latents, and of each factor's best ones."""

    name = "med"
    scores = ("med", "med_top")
    label = {"med": "MED", "med_top": "MED (top k)"}
    kind = "disentanglement"
    higher_is_better = True
    range = (0, 1)
    place = 144
    citation = (
        "Cao et al. (2022), An Empirical Study on Disentanglement of Negative-free Contrastive"
        " Learning"
    )

    top_k: int = Field(1, ge=1)

    def measure(self, codes: Codes) -> list[float | Undefined]:
        require_varying_factors(codes)
        require_two(codes.train_factors.shape[1], "factors")
        information = codes.shared(mutual_information)
        shares = information / np.where(information.any(axis=0), information.sum(axis=0), 1)
        ranked = np.argsort(-row_concentrations(shares), kind="stable")
        ranked = ranked[shares[ranked].any(axis=1)]
        owners = shares[ranked].argmax(axis=1)
        kept = [latent for each in set(owners) for latent in ranked[owners == each][: self.top_k]]
        return [concentration(shares, "factors"), concentration(shares[kept], "factors")]
