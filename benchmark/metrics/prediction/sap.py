"""Separated attribute predictability, with the factors taken as classes."""

import numpy as np

from disbench.benchmark.metrics.learners import line_svm
from disbench.benchmark.scoring.inputs import Codes
from disbench.benchmark.scoring.matrices import (
    Matrix,
    factor_classes,
    gaps,
    require_varying_factors,
)
from disbench.benchmark.scoring.metric import METRICS, HeldOutMetric

_SVM_PENALTY = 0.01


@METRICS.register
class Sap(HeldOutMetric):
    """How much better the best single latent classifies a factor than the second best."""

    name = "sap"
    scores = ("sap",)
    label = "SAP"
    kind = "disentanglement"
    higher_is_better = True
    range = (0, 1)
    place = 100
    in_protocol = True
    citation = (
        "Kumar et al. (2018), Variational Inference of Disentangled Latent Concepts from"
        " Unlabeled Observations"
    )

    def measure(self, codes: Codes) -> list[float]:
        require_varying_factors(codes)
        return [float(gaps(codes.shared(svm_accuracy)).mean())]


def svm_accuracy(codes: Codes) -> Matrix:
    """[latents, factors]: the test accuracy of a linear SVM on one unscaled latent."""
    values = [np.unique(factor) for factor in codes.train_factors.T]
    accuracy = np.empty((codes.train.shape[1], len(values)))
    for latent, (train, test) in enumerate(zip(codes.train.T, codes.test.T, strict=True)):
        order = np.argsort(train)
        train, test = train[order].astype(np.float64), test.astype(np.float64)
        for factor, classes in enumerate(codes.shared(factor_classes)):
            lines = line_svm.fit(train, classes[order], _SVM_PENALTY)
            predicted = values[factor][line_svm.predict(lines, test)]
            accuracy[latent, factor] = np.mean(predicted == codes.test_factors[:, factor])
    return accuracy
