import numpy as np

from disbench.benchmark.draws import Floats
from disbench.benchmark.metrics.interventions.base import (
    DRAWS_PER_POINT,
    FactorGroups,
    FreeCodes,
    Integers,
    InterventionMetric,
    Points,
    ResampledMetric,
)
from disbench.benchmark.metrics.learners.logistic import one_versus_rest_logits
from disbench.benchmark.scoring.inputs import Codes, Undefined
from disbench.benchmark.scoring.metric import METRICS


@METRICS.register
class BetaVaeScore(InterventionMetric):
    """How well the mean |z − z′| over pairs of images tells which factor the pairs share."""

    name = "beta_vae_score"
    scores = ("beta_vae_score",)
    label = "BetaVAE score"
    kind = "disentanglement"
    higher_is_better = True
    range = (0, 1)
    place = 10
    in_protocol = True
    citation = (
        "Higgins et al. (2017), β-VAE: Learning Basic Visual Concepts with a Constrained"
        " Variational Framework"
    )

    def draw(
        self, groups: FactorGroups, fixed: Integers, random: np.random.RandomState
    ) -> Integers:
        # Each pair has its own value of the fixed factor.
        first = random.randint(groups.num_rows, size=(DRAWS_PER_POINT, len(fixed)), dtype=np.int64)
        return np.stack([first, groups.sharing(fixed, first, random)])

    def features(self, codes: Floats) -> Floats:
        distances = codes[0] - codes[1]
        return np.asarray(np.abs(distances, out=distances).mean(axis=0))

    def accuracy(self, train: Points, test: Points, free: FreeCodes) -> float:
        return logistic_accuracy(train, test, "num_train")


def logistic_accuracy(train: Points, test: Points, setting: str) -> float:
    """`setting` is the one that counts the training points."""
    factors = np.unique(train.fixed)
    if len(factors) < 2:
        raise Undefined(f"every training point fixes the same factor: raise {setting}")
    logits = one_versus_rest_logits(train.features, train.fixed, test.features)
    return float(np.mean(factors[logits.argmax(axis=1)] == test.fixed))


@METRICS.register
class BetaVaeScoreTable(ResampledMetric):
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
        train, test = self.points(BetaVaeScore(seed=self.seed), codes)
        return [logistic_accuracy(train, test, "train_points")]
