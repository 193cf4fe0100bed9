"""Mutual information gap between groups of adjacent latents."""

import numpy as np
from numpy.typing import NDArray
from pydantic import Field

from disbench.benchmark.metrics.posterior.omniscient_latents import OmniscientLatents
from disbench.benchmark.scoring.draws import Floats
from disbench.benchmark.scoring.inputs import Codes, Undefined
from disbench.benchmark.scoring.matrices import (
    Matrix,
    binned,
    entropy,
    factor_classes,
    gaps,
    information,
    mutual_information,
    require_two,
    require_varying_factors,
    varying,
)
from disbench.benchmark.scoring.metric import METRICS, TableMetric

_ROUNDING = 1e-5  # of the largest singular value; a smaller one is mostly float32 rounding


@METRICS.register
class MigGroups(TableMetric):
    """How much more the best group of latents says about a factor than the second best.

    Joint bins would outnumber the rows. So a group counts as its most informative line, binned
    as `mig` bins a latent: one of its latents, or Fisher's discriminant for the factor.
    """

    name = "mig_groups"
    scores = ("mig_groups",)
    label = "MIG (groups)"
    kind = "disentanglement"
    higher_is_better = True
    range = (0, 1)
    place = 70
    citation = OmniscientLatents.citation

    group_size: int | None = Field(None, ge=1)  # by default the table's own

    def measure(self, codes: Codes) -> list[float]:
        require_varying_factors(codes)
        size, latents = self.group_size or codes.group_size, codes.train.shape[1]
        if latents % size:
            raise Undefined(f"group_size is {size}, which does not divide the {latents} latents")
        count = latents // size
        require_two(count, "groups")
        factors = codes.shared(factor_classes)
        best_latent = codes.shared(mutual_information).reshape(count, size, -1).max(axis=1)
        discriminant = [
            _discriminant_information(group, factors) for group in np.hsplit(codes.train, count)
        ]
        entropies = [entropy(classes) for classes in factors]
        return [float(np.mean(gaps(np.maximum(best_latent, discriminant)) / entropies))]


def _discriminant_information(group: Floats, factors: list[NDArray[np.intp]]) -> list[float]:
    """[factors]; zeros if the group has no line besides its latents."""
    live = group[:, varying(group)].astype(np.float64)
    if live.shape[1] < 2:
        return [0.0] * len(factors)
    standard = (live - live.mean(axis=0)) / live.std(axis=0)
    basis, spreads, _ = np.linalg.svd(standard, full_matrices=False)
    white = basis[:, spreads > _ROUNDING * spreads[0]]
    return [information(binned(_discriminant(white, classes)), classes) for classes in factors]


def _discriminant(white: Matrix, classes: NDArray[np.intp]) -> Floats:
    """[rows]: whitened codes along the direction in which the class means vary most."""
    sums = np.stack([np.bincount(classes, column) for column in white.T], axis=1)
    between = sums.T @ (sums / np.bincount(classes)[:, None])
    return np.asarray(white @ np.linalg.eigh(between).eigenvectors[:, -1], dtype=np.float32)
