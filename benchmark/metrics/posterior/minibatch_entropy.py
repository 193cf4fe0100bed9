"""The error of the entropy estimate in a minibatch penalty on KL(q(z) ‖ p(z))."""

from typing import Annotated

import numpy as np
from pydantic import Field

from disbench.benchmark.draws import generator
from disbench.benchmark.metrics.posterior.hoyer_sparsity import HoyerSparsity
from disbench.benchmark.scoring.inputs import Codes, Undefined
from disbench.benchmark.scoring.metric import METRICS, TableMetric
from disbench.benchmark.scoring.posteriors import Draws, Mixture


@METRICS.register
class MinibatchEntropy(TableMetric):
    """By how many nats a minibatch overestimates the aggregate posterior's entropy."""

    name = "minibatch_entropy"
    scores = ("minibatch_entropy_bias",)
    label = "Bias of the minibatch entropy"
    kind = "diagnostic"
    place = 225
    reads_posterior = True
    reads_factors = False
    kinds = ("mean",)
    citation = HoyerSparsity.citation

    batch_size: Annotated[int, Field(ge=2, le=100_000)] = 64
    num_samples: Draws = 1_000

    def measure(self, codes: Codes) -> list[float]:
        mixture = Mixture.of(codes)
        rows = len(mixture)
        if rows < self.batch_size:
            raise Undefined(f"batch_size is {self.batch_size}, but there are {rows} rows")
        if mixture.noise_correlation:
            raise Undefined("the densities would ignore that the posterior's noise is correlated")
        random = generator(self.seed, self.name)
        owners, samples = mixture.draw(random, self.num_samples)
        estimates = np.empty(len(samples))
        for at, owner in enumerate(owners):
            # Equation 10b: q̂(z) = q(z | own x)/n + (n − 1)/n · mean over the batch's others.
            others = (owner + 1 + random.permutation(rows - 1)[: self.batch_size - 1]) % rows
            own, rest = (
                mixture.part(part).log_density(samples[[at]])[0] for part in (owners[[at]], others)
            )
            estimates[at] = np.logaddexp(own, rest + np.log(rows - 1)) - np.log(rows)
        return [float(np.mean(mixture.log_density(samples) - estimates))]
