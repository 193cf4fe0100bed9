"""The bottom-up decomposition of the Gaussian total correlation."""

import numpy as np

from disbench.benchmark.metrics.dependence.gaussian_tc import correlation_tc, varying_correlation
from disbench.benchmark.metrics.posterior.omniscient_latents import OmniscientLatents
from disbench.benchmark.scoring.inputs import Codes
from disbench.benchmark.scoring.matrices import Matrix, varying
from disbench.benchmark.scoring.metric import METRICS, TableMetric

_ROUNDS = 4  # with a score of their own


@METRICS.register
class TcDecomposition(TableMetric):
    """The mutual information, in nats, within each round of merging adjacent latents in pairs."""

    name = "tc_decomposition"
    scores = (*(f"tc_round_{number + 1}" for number in range(_ROUNDS)), "tc_later_rounds")
    label = {
        "tc_round_1": "TC (round 1)",
        "tc_round_2": "TC (round 2)",
        "tc_round_3": "TC (round 3)",
        "tc_round_4": "TC (round 4)",
        "tc_later_rounds": "TC (later rounds)",
    }
    kind = "diagnostic"
    range = (0, None)
    place = 210
    reads_factors = False
    citation = OmniscientLatents.citation

    def measure(self, codes: Codes) -> list[float]:
        # A constant latent keeps its place, and depends on nothing.
        live = varying(codes.train)
        correlation = np.eye(len(live))
        correlation[np.ix_(live, live)] = varying_correlation(codes.train)
        # An odd group out waits for the next round, so after round r all but the last hold 2ʳ
        # latents. I(a; b) = TC(a ∪ b) − TC(a) − TC(b), so a round's term is what it adds within.
        sizes = [*(2**number for number in range(_ROUNDS + 1)), len(live)]
        within = [_within_groups(correlation, size) for size in sizes]
        return [max(0.0, float(term)) for term in np.diff(within)]


def _within_groups(correlation: Matrix, size: int) -> float:
    groups = [slice(start, start + size) for start in range(0, len(correlation), size)]
    return sum(correlation_tc(correlation[group, group]) for group in groups)
