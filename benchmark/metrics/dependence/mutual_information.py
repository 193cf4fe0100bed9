"""Mean mutual information between all latents, or between the active ones."""

from itertools import combinations

import numpy as np

from disbench.benchmark.draws import generator
from disbench.benchmark.metrics.dependence.gaussian_tc import GaussianTc
from disbench.benchmark.metrics.posterior.active_latents import ActiveOnlyMetric
from disbench.benchmark.metrics.posterior.factor_disintegration import FactorDisintegration
from disbench.benchmark.scoring.inputs import Codes
from disbench.benchmark.scoring.matrices import binned, information, latent_information, require_two
from disbench.benchmark.scoring.metric import METRICS, TableMetric

_SHUFFLES = 2  # each with its inverse, so that the order within a pair changes nothing


@METRICS.register
class MutualInformation(TableMetric):
    """Dependence of any shape between two binned latents, in nats, averaged over the pairs."""

    name = "mutual_information"
    scores = ("mutual_information",)
    label = "Mutual information"
    kind = "diagnostic"
    higher_is_better = False
    range = (0, None)
    place = 240
    reads_factors = False
    in_protocol = True
    citation = GaussianTc.citation

    def measure(self, codes: Codes) -> list[float]:
        latents = codes.train.shape[1]
        require_two(latents, "latents")
        return [float(codes.shared(latent_information).sum()) / (latents * (latents - 1))]


@METRICS.register
class MutualInformationActive(ActiveOnlyMetric):
    """Dependence of any shape between two active latents, in nats, less what shuffled rows show."""

    name = "mutual_information_active"
    scores = ("mutual_information_active",)
    label = "Mutual information (active)"
    kind = "diagnostic"
    higher_is_better = False
    place = 250
    reads_factors = False
    citation = FactorDisintegration.citation

    def measure(self, codes: Codes) -> list[float]:
        require_two(codes.train.shape[1], "active latents")
        random = generator(self.seed, self.name)
        orders = [random.permutation(len(codes.train)) for _ in range(_SHUFFLES)]
        orders += [order.argsort() for order in orders]
        pairs = list(combinations(map(binned, codes.train.T), 2))
        found = np.mean([information(a, b) for a, b in pairs])
        by_chance = np.mean([information(a, b[order]) for a, b in pairs for order in orders])
        return [float(found - by_chance)]
