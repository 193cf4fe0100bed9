"""Mutual information gap: binned as in Locatello et al. (2019), by sampling, and between groups."""

import re
from typing import Any

import numpy as np
from numpy.typing import NDArray
from pydantic import Field, field_validator

from disbench.benchmark.draws import Floats, generator
from disbench.benchmark.metrics.posterior.omniscient_latents import OmniscientLatents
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
from disbench.benchmark.scoring.metric import METRICS, NamedMatrix, TableMetric
from disbench.benchmark.scoring.posteriors import Draws, Mixture

_ROUNDING = 1e-5  # of the largest singular value; a smaller one is mostly float32 rounding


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


@METRICS.register
class MigChen(TableMetric):
    """The gap in mutual information under the posteriors' own densities, without bins."""

    name = "mig_chen"
    scores = ("mig_chen",)
    label = "MIG (Chen)"
    kind = "disentanglement"
    higher_is_better = True
    range = (0, 1)
    place = 60
    reads_posterior = True
    kinds = ("mean",)
    citation = Mig.citation

    num_samples: Draws = 10_000
    skip_factors: str = ""  # their numbers, as in 0 or "0 3"

    @field_validator("skip_factors", mode="before")
    @classmethod
    def _in_one_spelling(cls, value: Any) -> str:
        if not isinstance(value, int | str) or not re.fullmatch(r"[0-9, ]*", str(value)):
            raise ValueError('should be the numbers of factors, such as 0 or "0 3"')
        numbers = {int(number) for number in re.findall(r"[0-9]+", str(value))}
        return " ".join(map(str, sorted(numbers)))

    def skipped_factors(self) -> tuple[int, ...]:
        return tuple(map(int, self.skip_factors.split()))

    def measure(self, codes: Codes) -> list[float]:
        mixture = Mixture.of(codes)
        require_two(codes.train.shape[1], "latents")
        factors = self._factors(codes)
        rows, samples = mixture.draw(generator(self.seed, self.name), self.num_samples)
        # I(z; v) = H(z) − H(z | v). Both use the same samples, so most of their noise cancels.
        marginal = -mixture.log_marginals(samples).mean(axis=0)
        shares = [
            np.maximum(0, marginal - _conditional_entropy(mixture, classes, rows, samples))
            / entropy(classes)
            for classes in factors
        ]
        # If the samples favour rare classes, the estimate of I(z; v) can exceed H(v).
        return [min(1.0, float(gaps(np.stack(shares, axis=1)).mean()))]

    def _factors(self, codes: Codes) -> list[NDArray[np.intp]]:
        factors = dict(enumerate(codes.shared(factor_classes)))
        for number in self.skipped_factors():
            if factors.pop(number, None) is None:
                raise Undefined(
                    f"skip_factors names position {number}, from 0, which the table lacks"
                )
        if not (scored := [classes for classes in factors.values() if classes.any()]):
            raise Undefined("there are no factors to score")
        return scored


def _conditional_entropy(
    mixture: Mixture, classes: NDArray[np.intp], rows: NDArray[np.intp], samples: Matrix
) -> Matrix:
    """[latents]: each sample is scored under the mixture of the rows of its own class."""
    drawn = classes[rows]
    log_densities = [
        mixture.part(classes == each).log_marginals(samples[drawn == each])
        for each in np.unique(drawn)
    ]
    return np.asarray(-np.concatenate(log_densities).mean(axis=0))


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
