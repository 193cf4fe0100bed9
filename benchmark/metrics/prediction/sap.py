"""Separated attribute predictability, with the factors taken as classes or as numbers."""

import numpy as np

from disbench.benchmark.metrics.learners import line_svm
from disbench.benchmark.scoring.inputs import Codes
from disbench.benchmark.scoring.matrices import (
    Matrix,
    factor_classes,
    gaps,
    require_varying_factors,
)
from disbench.benchmark.scoring.metric import METRICS, HeldOutMetric, NamedMatrix, TableMetric

_CONSTANT_VARIANCE = 1e-12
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


@METRICS.register
class SapContinuous(TableMetric):
    """How much more of a factor's variance the best latent explains than the second best."""

    name = "sap_continuous"
    scores = ("sap_continuous",)
    label = "SAP (continuous)"
    kind = "disentanglement"
    higher_is_better = True
    range = (0, 1)
    place = 110
    numeric_factors = 2
    in_protocol = True
    citation = Sap.citation

    def measure(self, codes: Codes) -> list[float]:
        require_varying_factors(codes)
        return [float(gaps(codes.shared(squared_correlation)).mean())]

    def matrix(self, codes: Codes) -> NamedMatrix:
        require_varying_factors(codes)
        return NamedMatrix("r2", codes.shared(squared_correlation))


def squared_correlation(codes: Codes) -> Matrix:
    """[latents, factors]: Pearson's r² on the training rows, 0 for a constant latent."""
    latents = codes.train.shape[1]
    covariance = np.cov(codes.train, codes.train_factors, rowvar=False, dtype=np.float64)
    of_latents, of_factors = np.split(np.diag(covariance), [latents])
    of_latents = np.where(of_latents > _CONSTANT_VARIANCE, of_latents, np.inf)
    return np.asarray(covariance[:latents, latents:] ** 2 / np.outer(of_latents, of_factors))
