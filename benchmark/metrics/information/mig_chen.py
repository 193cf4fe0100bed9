"""Mutual information gap, in the sample-based form of Chen et al. (2018)."""

import re
from typing import Any

import numpy as np
from numpy.typing import NDArray
from pydantic import field_validator

from disbench.benchmark.metrics.information.mig import Mig
from disbench.benchmark.scoring.draws import generator
from disbench.benchmark.scoring.inputs import Codes, Undefined
from disbench.benchmark.scoring.matrices import Matrix, entropy, factor_classes, gaps, require_two
from disbench.benchmark.scoring.metric import METRICS, TableMetric
from disbench.benchmark.scoring.posteriors import Draws, Mixture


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
        return [float(gaps(np.stack(shares, axis=1)).mean())]

    def _factors(self, codes: Codes) -> list[NDArray[np.intp]]:
        factors = dict(enumerate(codes.shared(factor_classes)))
        for number in self.skipped_factors():
            if factors.pop(number, None) is None:
                raise Undefined(
                    f"skip_factors names position {number}, from 0, which the table lacks"
                )
        if not factors:
            raise Undefined("there are no factors to score")
        for number, classes in factors.items():
            if not classes.any():
                raise Undefined(f"factor_{number} has one value in all training rows")
        return list(factors.values())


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
