"""DCI as the papers on QLAE and Tripod compute it. Its values are not those of `dci`."""

import numpy as np

from disbench.benchmark.metrics.prediction.base import SlowClassifierMetric
from disbench.benchmark.metrics.prediction.dci import Dci
from disbench.benchmark.scoring.inputs import Codes, Undefined
from disbench.benchmark.scoring.matrices import (
    canonical_order,
    concentration,
    mean_accuracy,
    require_classes,
)
from disbench.benchmark.scoring.metric import METRICS, SampleSize
from disbench.lazy import lazy_import

sklearn = lazy_import("sklearn")
_TREES, _DEPTH = 100, 10
_PARTS = ("disentanglement", "completeness", "informativeness")


@METRICS.register
class DciForest(SlowClassifierMetric):
    """DCI from random forests, in place of boosted trees."""

    name = "dci_forest"
    scores = tuple(f"dci_forest_{part}" for part in _PARTS)
    label = {f"dci_forest_{part}": f"DCI {part} (forest)" for part in _PARTS}
    kind = dict(zip(scores, ("disentanglement", "disentanglement", "informativeness"), strict=True))
    higher_is_better = True
    range = (0, 1)
    place = 146
    citation = f"{Dci.citation}, as in Hsu et al. (2024), Tripod"

    num_train: SampleSize = 9_000
    num_test: SampleSize = 1_000

    def tested_scores(self) -> dict[str, int]:
        return {"dci_forest_informativeness": self.num_train}

    def measure(self, codes: Codes) -> list[float | Undefined]:
        require_classes(codes, len(codes.train))
        order = canonical_order(codes.train)
        train = codes.train[:, order].astype(np.float64)
        centre, deviation = train.mean(axis=0), train.std(axis=0)
        train, test = (
            (each - centre) / np.where(deviation > 0, deviation, 1)
            for each in (train, codes.test[:, order])
        )
        importances, predictions = [], []
        for factor in codes.train_factors.T:
            forest = sklearn.ensemble.RandomForestClassifier(
                _TREES, criterion="entropy", max_depth=_DEPTH, random_state=self.seed
            ).fit(train, factor)
            importances.append(forest.feature_importances_)
            predictions.append(forest.predict(test))
        weights = np.stack(importances, axis=1)
        accuracy = mean_accuracy(predictions, codes)
        return [concentration(weights, "factors"), concentration(weights.T, "latents"), accuracy]
