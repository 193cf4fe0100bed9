"""The BetaVAE and FactorVAE scores with a table's rows in place of fresh images.

A table repeats its rows, and each row has one posterior sample, so these are other numbers than
the protocol's and have other names.
"""

import numpy as np
from numpy.typing import NDArray

from disbench.benchmark.metrics.interventions.base import FactorGroups, InterventionMetric, Points
from disbench.benchmark.metrics.interventions.beta_vae_score import BetaVaeScore, logistic_accuracy
from disbench.benchmark.metrics.interventions.factor_vae_score import FactorVaeScore, vote_accuracy
from disbench.benchmark.metrics.interventions.independence import FEWEST_ROWS_PER_VALUE
from disbench.benchmark.scoring.draws import Floats
from disbench.benchmark.scoring.inputs import Codes, Undefined
from disbench.benchmark.scoring.matrices import require_two
from disbench.benchmark.scoring.metric import METRICS, HeldOutMetric, SampleSize


class _Resampled(HeldOutMetric):
    """Training points come from the training rows, and test points from the test rows."""

    train_points: SampleSize = 10_000
    test_points: SampleSize = 5_000

    def points(self, original: InterventionMetric, codes: Codes) -> tuple[Points, Points]:
        require_two(codes.train_factors.shape[1], "factors")
        return (
            _points(original, codes.train, codes.train_factors, "train", self.train_points),
            _points(original, codes.test, codes.test_factors, "test", self.test_points),
        )


def _points(
    original: InterventionMetric,
    codes: Floats,
    factors: NDArray[np.integer],
    split: str,
    count: int,
) -> Points:
    classes = np.stack([np.unique(each, return_inverse=True)[1] for each in factors.T], axis=1)
    sizes = classes.max(axis=0) + 1
    if len(codes) < FEWEST_ROWS_PER_VALUE * sizes.max():
        raise Undefined(
            f"factor_{sizes.argmax()} has {sizes.max()} values in {len(codes)} {split} rows, and "
            f"resampling needs {FEWEST_ROWS_PER_VALUE} rows for each"
        )
    groups = FactorGroups(classes)
    return original.points(groups, lambda rows, _: [("mean", codes[rows])], split, count)["mean"]


@METRICS.register
class BetaVaeScoreTable(_Resampled):
    """The BetaVAE score, from pairs of a table's rows that share a factor value."""

    name = "beta_vae_score_table"
    scores = ("beta_vae_score_table",)
    label = "BetaVAE score (table)"
    kind = "disentanglement"
    higher_is_better = True
    range = (0, 1)
    place = 20
    citation = BetaVaeScore.citation

    def measure(self, codes: Codes) -> list[float]:
        return [
            logistic_accuracy(*self.points(BetaVaeScore(seed=self.seed), codes), "train_points")
        ]


@METRICS.register
class FactorVaeScoreTable(_Resampled):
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
