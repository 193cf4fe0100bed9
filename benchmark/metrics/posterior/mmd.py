"""Maximum mean discrepancy between the aggregate posterior and the prior."""

from typing import Annotated

import numpy as np
import scipy
from pydantic import Field

from disbench.benchmark.draws import generator
from disbench.benchmark.metrics.posterior.hoyer_sparsity import HoyerSparsity
from disbench.benchmark.scoring.inputs import Codes
from disbench.benchmark.scoring.matrices import Matrix
from disbench.benchmark.scoring.metric import METRICS, TableMetric
from disbench.benchmark.scoring.posteriors import Mixture, sample_prior

_SCALES = (0.1, 0.2, 0.5, 1, 2, 5)


@METRICS.register
class Mmd(TableMetric):
    """How far the posteriors' samples are from the prior's: the unbiased squared MMD."""

    name = "mmd"
    scores = ("mmd",)
    label = "MMD to the prior"
    kind = "diagnostic"
    higher_is_better = False
    place = 260
    reads_posterior = True
    reads_factors = False
    kinds = ("mean",)
    citation = HoyerSparsity.citation

    num_samples: Annotated[int, Field(ge=2, le=5_000)] = 1_000  # of each; at most one per row
    per_latent: bool = True  # the sum over latents, as in the authors' code, or one joint kernel

    def measure(self, codes: Codes) -> list[float]:
        mixture = Mixture.of(codes)
        random = generator(self.seed, self.name)
        _, posterior = mixture.draw(random, min(self.num_samples, len(mixture)))
        prior = sample_prior(codes.train_prior, random, *posterior.shape)
        if not self.per_latent:
            return [squared_mmd(posterior, prior)]
        latents = range(posterior.shape[1])
        return [sum(squared_mmd(posterior[:, [j]], prior[:, [j]]) for j in latents)]


def squared_mmd(first: Matrix, second: Matrix) -> float:
    """Under the kernel Σ_s C/(C + ‖x − y‖²), with C = 2s × the number of columns."""

    def kernel(squared_distances: Matrix) -> float:
        widths = [2 * scale * first.shape[1] for scale in _SCALES]
        return sum(float(np.mean(width / (width + squared_distances))) for width in widths)

    within = sum(
        kernel(scipy.spatial.distance.pdist(each, "sqeuclidean")) for each in (first, second)
    )
    return within - 2 * kernel(scipy.spatial.distance.cdist(first, second, "sqeuclidean"))
