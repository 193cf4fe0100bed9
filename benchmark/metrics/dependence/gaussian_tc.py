"""Total correlation of a fitted Gaussian: of all latents, of the active ones, and by rounds."""

import numpy as np

from disbench.benchmark.draws import Floats
from disbench.benchmark.metrics.posterior.active_latents import ActiveOnlyMetric
from disbench.benchmark.metrics.posterior.omniscient_latents import OmniscientLatents
from disbench.benchmark.scoring.inputs import Codes, Undefined
from disbench.benchmark.scoring.matrices import Matrix, varying
from disbench.benchmark.scoring.metric import METRICS, TableMetric

_SINGULAR = 1e-12  # a smaller eigenvalue of the correlation matrix is mostly float32 rounding
_ROUNDS = 4  # with a score of their own


@METRICS.register
class GaussianTc(TableMetric):
    """Linear dependence between the latents, in nats."""

    name = "gaussian_tc"
    scores = ("gaussian_tc",)
    label = "Gaussian TC"
    kind = "diagnostic"
    higher_is_better = False
    range = (0, None)
    place = 180
    reads_factors = False
    in_protocol = True
    citation = (
        "Locatello et al. (2019), Challenging Common Assumptions in the Unsupervised Learning of"
        " Disentangled Representations"
    )

    def measure(self, codes: Codes) -> list[float]:
        return [gaussian_total_correlation(codes.train)]


def gaussian_total_correlation(codes: Floats) -> float:
    return correlation_tc(varying_correlation(codes))


def varying_correlation(codes: Floats) -> Matrix:
    """The correlation matrix of the latents that are not constant."""
    live = codes[:, varying(codes)]
    if live.shape[1] == 0:
        raise Undefined("every latent is constant")
    return np.atleast_2d(np.corrcoef(live.astype(np.float64), rowvar=False))


def correlation_tc(correlation: Matrix) -> float:
    """½(Σ log C_jj − log det C) = −½ log det of the correlation matrix."""
    eigenvalues = np.linalg.eigvalsh(correlation)
    if eigenvalues[0] < _SINGULAR:
        raise Undefined("the latents are linearly dependent, so the value is infinite")
    return max(0.0, -0.5 * float(np.log(eigenvalues).sum()))


@METRICS.register
class GaussianTcActive(ActiveOnlyMetric):
    """Linear dependence between the active latents, in nats."""

    name = "gaussian_tc_active"
    scores = ("gaussian_tc_active",)
    label = "Gaussian TC (active)"
    kind = "diagnostic"
    higher_is_better = False
    range = (0, None)
    place = 190
    reads_factors = False
    citation = GaussianTc.citation

    def measure(self, codes: Codes) -> list[float]:
        return [gaussian_total_correlation(codes.train)]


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
