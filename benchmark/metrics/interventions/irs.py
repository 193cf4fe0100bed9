"""Interventional robustness score."""

from typing import Annotated

import numpy as np
from numpy.typing import NDArray
from pydantic import Field

from disbench.benchmark.scoring.inputs import Codes, Undefined
from disbench.benchmark.scoring.matrices import BINS, Matrix, varying
from disbench.benchmark.scoring.metric import METRICS, TableMetric


@METRICS.register
class Irs(TableMetric):
    """How little a latent moves while its best factor is held and the others change."""

    name = "irs"
    scores = ("irs",)
    label = "IRS"
    kind = "disentanglement"
    higher_is_better = True
    range = (-1, 1)
    place = 120
    numeric_factors = BINS
    in_protocol = True
    citation = (
        "Suter et al. (2019), Robustly Disentangled Causal Mechanisms: Validating Deep"
        " Representations for Interventional Robustness"
    )

    quantile: Annotated[float, Field(gt=0, le=1)] = 0.99  # of the deviations within a bin

    def measure(self, codes: Codes) -> list[float]:
        if codes.train_factors.shape[1] == 0:
            raise Undefined("there are no factors")
        live = codes.train[:, varying(codes.train)].astype(np.float64)
        if live.shape[1] == 0:
            return [0.0]  # by the protocol's definition
        held = np.min([self._deviation(live, factor) for factor in codes.train_factors.T], axis=0)
        # The mean of 1 − held/free, weighted by free
        free = _distances(live).max(axis=0)
        return [1 - float(held.sum() / free.sum())]

    def _deviation(self, live: Matrix, factor: NDArray[np.integer]) -> Matrix:
        """[latents]: the mean over the factor's occupied bins."""
        edges = np.linspace(float(factor.min()), float(factor.max()), BINS + 1)
        bins = np.searchsorted(edges[1:-1], factor, side="right")
        within = [
            np.quantile(_distances(live[bins == each]), self.quantile, axis=0)
            for each in np.unique(bins)
        ]
        return np.asarray(np.mean(within, axis=0))


def _distances(codes: Matrix) -> Matrix:
    return np.asarray(np.abs(codes - codes.mean(axis=0)))
