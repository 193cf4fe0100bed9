"""Total correlation of a small mixture of posteriors."""

from typing import Annotated

import numpy as np
from pydantic import Field

from disbench.benchmark.scoring.draws import generator
from disbench.benchmark.scoring.inputs import Codes, Undefined
from disbench.benchmark.scoring.metric import METRICS, TableMetric
from disbench.benchmark.scoring.posteriors import Mixture


@METRICS.register
class MonteCarloTc(TableMetric):
    """The total correlation of a mixture of a few posteriors, in nats, by sampling it.

    As in its source, the densities are diagonal even where the samples' noise is correlated.
    """

    name = "monte_carlo_tc"
    scores = ("monte_carlo_tc",)
    label = "Monte Carlo TC"
    kind = "diagnostic"
    higher_is_better = False
    place = 200
    reads_factors = False
    kinds = ("mean",)
    citation = (
        "Yang et al. (2020), Towards Better Understanding of Disentangled Representations via"
        " Mutual Information"
    )

    num_posteriors: Annotated[int, Field(ge=2, le=10_000)] = 64
    num_draws: Annotated[int, Field(ge=1, le=1_000)] = 30  # from each posterior

    def measure(self, codes: Codes) -> list[float]:
        mixture = Mixture.of(codes)
        if len(mixture) < self.num_posteriors:  # fewer would give a smaller number, not a noisier
            raise Undefined(
                f"num_posteriors is {self.num_posteriors}, but there are {len(mixture)} rows"
            )
        random = generator(self.seed, self.name)
        mixture = mixture.part(random.permutation(len(mixture))[: self.num_posteriors])
        ratios = []
        for _ in range(self.num_draws):
            _, samples = mixture.draw(random, len(mixture))
            ratios.append(
                np.mean(mixture.log_density(samples) - mixture.log_marginals(samples).sum(axis=1))
            )
        return [float(np.mean(ratios))]
