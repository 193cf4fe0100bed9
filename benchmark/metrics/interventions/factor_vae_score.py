from collections.abc import Callable
from typing import TYPE_CHECKING, Annotated

import numpy as np
from numpy.typing import NDArray

from disbench.benchmark.components import Neutral
from disbench.benchmark.draws import Floats
from disbench.benchmark.metrics.interventions.base import (
    FactorGroups,
    FreeCodes,
    Integers,
    InterventionMetric,
    Points,
    ResampledMetric,
)
from disbench.benchmark.scoring.inputs import Codes
from disbench.benchmark.scoring.metric import METRICS, SampleSize
from disbench.benchmark.scoring.posteriors import gaussianiser

if TYPE_CHECKING:
    from disbench.benchmark.scoring.inference import Inference

_ACTIVE_DEVIATION = 0.05
_PRIOR_DRAWS = 100_000


@METRICS.register
class FactorVaeScore(InterventionMetric):
    """How well the latent that varies least over some images tells which factor they share."""

    name = "factor_vae_score"
    scores = ("factor_vae_score",)
    label = "FactorVAE score"
    kind = "disentanglement"
    higher_is_better = True
    range = (0, 1)
    place = 30
    in_protocol = True
    citation = "Kim and Mnih (2018), Disentangling by Factorising"

    num_variance: SampleSize = 10_000  # draws for each latent's overall variance
    # Map each latent to a standard normal through its prior's CDF (Mathieu et al. 2019)
    gaussianise: Annotated[bool, Neutral(False)] = False

    def draw(
        self, groups: FactorGroups, fixed: Integers, random: np.random.RandomState
    ) -> Integers:
        anchors = random.randint(groups.num_rows, size=len(fixed), dtype=np.int64)
        return groups.sharing(fixed, anchors, random)

    def features(self, codes: Floats) -> NDArray[np.float64]:
        return _variance(codes)

    def accuracy(self, train: Points, test: Points, free: FreeCodes) -> float:
        overall = _variance(free(f"{self.name}/variance", self.num_variance))
        return vote_accuracy(train, test, overall)

    def transform(self, inference: "Inference") -> Callable[[Floats], Floats]:
        if not self.gaussianise:
            return super().transform(inference)
        return gaussianiser(inference.draw_prior(self.seed, self.name, _PRIOR_DRAWS))


def vote_accuracy(train: Points, test: Points, overall: NDArray[np.float64]) -> float:
    """`overall` is each latent's variance with no factor held."""
    active = np.sqrt(overall) >= _ACTIVE_DEVIATION
    if not active.any():
        return 0.0  # by the protocol's definition

    def stillest(points: Points) -> NDArray[np.intp]:
        return np.asarray(np.argmin(points.features[:, active] / overall[active], axis=1))

    votes = np.zeros((active.sum(), train.fixed.max() + 1), dtype=np.int64)
    np.add.at(votes, (stillest(train), train.fixed), 1)
    return float(np.mean(votes.argmax(axis=1)[stillest(test)] == test.fixed))


def _variance(codes: Floats) -> NDArray[np.float64]:
    """Along the first axis, with ddof 1. Equal values give exactly 0, so they tie."""
    centred = codes.astype(np.float64)
    centred -= centred.mean(axis=0)
    return np.asarray(np.einsum("i...,i...->...", centred, centred) / (len(codes) - 1))


@METRICS.register
class FactorVaeScoreTable(ResampledMetric):
    """The FactorVAE score, from groups of a table's rows that share a factor value."""

    name = "factor_vae_score_table"
    scores = ("factor_vae_score_table",)
    label = "FactorVAE score (table)"
    kind = "disentanglement"
    higher_is_better = True
    range = (0, 1)
    place = 40
    citation = FactorVaeScore.citation

    def measure(self, codes: Codes) -> list[float]:
        overall = codes.train.var(axis=0, ddof=1, dtype=np.float64)
        return [vote_accuracy(*self.points(FactorVaeScore(seed=self.seed), codes), overall)]
