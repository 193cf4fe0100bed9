"""How much the prediction of one factor changes when only another factor does."""

import math

import numpy as np
from numpy.typing import NDArray

from disbench.benchmark.draws import draw_rows, generator
from disbench.benchmark.metrics.interventions.base import free_factors
from disbench.benchmark.metrics.learners.boosting import boost
from disbench.benchmark.scoring.inputs import MetricInputs, Undefined, without_constant_factors
from disbench.benchmark.scoring.matrices import require_classes
from disbench.benchmark.scoring.metric import METRICS, Metric, SampleSize, Score

_MAX_IMAGES = 200_000


@METRICS.register
class Unfairness(Metric):
    """The mean total variation of boosted trees' predictions, as another factor is set."""

    name = "unfairness"
    scores = ("unfairness",)
    label = "Unfairness"
    kind = "informativeness"
    higher_is_better = False
    range = (0, 1)
    place = 175
    kinds = ("mean",)
    citation = "Locatello et al. (2019), On the Fairness of Disentangled Representations"

    num_train: SampleSize = 10_000
    num_points: SampleSize = 100  # factor vectors, in each of which a factor takes every value

    def evaluate(self, inputs: MetricInputs) -> list[Score]:
        return self.record("mean", lambda: [self._measure(inputs)])

    def _measure(self, inputs: MetricInputs) -> float:
        factors, _ = free_factors(inputs.inference.images)
        rows = self._interventions(factors)
        codes = without_constant_factors(inputs.codes("mean", self.seed, self.num_train, 0))
        if codes.train_factors.shape[1] < len(rows):
            raise Undefined("a factor has one value in all training rows")
        require_classes(codes, self.num_train)
        flat = np.concatenate([each.ravel() for each in rows])
        test = inputs.inference.posteriors(flat, self.seed, self.name)[0]
        distances = []
        for target, labels in enumerate(codes.train_factors.T):
            predicted = boost(codes.train, labels, test).predicted
            parts = np.split(predicted, np.cumsum([each.size for each in rows[:-1]]))
            del parts[target]
            distances += [total_variation(each.reshape(-1, self.num_points)) for each in parts]
        return float(np.mean(distances))

    def _interventions(self, factors: NDArray[np.integer]) -> list[NDArray[np.int64]]:
        """For each factor, rows [its values, points]. In a column, only that factor changes."""
        ranks = np.stack([np.unique(each, return_inverse=True)[1] for each in factors.T])
        sizes = (ranks.max(axis=1) + 1).tolist()
        is_small = math.prod(sizes) <= len(factors)
        cells = np.ravel_multi_index(tuple(ranks), sizes) if is_small else ranks[0]
        if not is_small or len(np.unique(cells)) < math.prod(sizes):
            raise Undefined("some combinations of the factors have no image, so none can be set")
        if (count := self.num_points * sum(sizes)) > _MAX_IMAGES:
            raise Undefined(f"needs {count:,} images, over the limit of {_MAX_IMAGES:,}")
        order, counts = cells.argsort(kind="stable"), np.bincount(cells)
        found = []
        for factor, size in enumerate(sizes):
            purpose = f"{self.name}/{factor}"
            points = draw_rows(len(factors), self.seed, purpose, self.num_points)
            steps = np.arange(size)[:, None] - ranks[factor, points]
            moved = cells[points] + steps * math.prod(sizes[factor + 1 :])
            # A cell has several rows if a factor has no labels.
            within = generator(self.seed, f"{purpose}/row").random_sample(self.num_points)
            found.append(order[counts.cumsum()[moved] - 1 - (within * counts[moved]).astype(int)])
        return found


def total_variation(predicted: NDArray[np.integer]) -> float:
    """[values, points] → the mean distance of each value's predictions from the pooled ones."""
    shares = (predicted[..., None] == np.unique(predicted)).mean(axis=1)
    return float(np.abs(shares - shares.mean(axis=0)).sum(axis=1).mean() / 2)
