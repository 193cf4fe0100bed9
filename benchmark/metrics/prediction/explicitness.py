import numpy as np
import scipy

from disbench.benchmark.metrics.information.modularity import Modularity
from disbench.benchmark.metrics.learners.logistic import one_versus_rest_logits
from disbench.benchmark.scoring.inputs import Codes, Undefined
from disbench.benchmark.scoring.matrices import Matrix, require_classes, varying
from disbench.benchmark.scoring.metric import METRICS, HeldOutMetric
from disbench.lazy import lazy_import

sklearn = lazy_import("sklearn")


@METRICS.register
class Explicitness(HeldOutMetric):
    """The test ROC AUC of a logistic regression, averaged over classes and then factors."""

    name = "explicitness"
    scores = ("explicitness",)
    label = "Explicitness"
    kind = "informativeness"
    higher_is_better = True
    range = (0, 1)
    place = 130
    in_protocol = True
    citation = Modularity.citation

    def measure(self, codes: Codes) -> list[float]:
        require_classes(codes, len(codes.train))
        live = varying(codes.train)
        if not live.any():
            raise Undefined("every latent is constant")
        train, test = (each[:, live].astype(np.float64) for each in (codes.train, codes.test))
        centre, deviation = train.mean(axis=0), train.std(axis=0)
        train, test = (train - centre) / deviation, (test - centre) / deviation
        factors = range(codes.train_factors.shape[1])
        return [float(np.mean([_mean_area(codes, train, test, factor) for factor in factors]))]


def _mean_area(codes: Codes, train: Matrix, test: Matrix, factor: int) -> float:
    """Over the classes that both splits have. The others' test rows count as negatives."""
    labels, truth = codes.train_factors[:, factor], codes.test_factors[:, factor]
    values = np.unique(labels)
    if (truth == truth[0]).all():
        raise Undefined(f"factor_{factor} has one value in all test rows")
    if not (common := np.flatnonzero(np.isin(values, truth))).size:
        raise Undefined(f"no value of factor_{factor} is in both the training and the test rows")
    # The logarithm of each class's sigmoid over their sum, which is its probability in 0.20.
    ranking = scipy.special.log_expit(one_versus_rest_logits(train, labels.astype(np.int64), test))
    ranking -= scipy.special.logsumexp(ranking, axis=1, keepdims=True)
    return float(
        np.mean([sklearn.metrics.roc_auc_score(truth == values[k], ranking[:, k]) for k in common])
    )
