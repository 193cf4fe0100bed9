"""Logistic regression as scikit-learn 0.20 did it by default."""

import warnings

import numpy as np
from numpy.typing import NDArray

from disbench.lazy import lazy_import

sklearn = lazy_import("sklearn")


def one_versus_rest_logits(
    train: NDArray[np.float64], labels: NDArray[np.int64], test: NDArray[np.float64]
) -> NDArray[np.float64]:
    """[test rows, sorted distinct labels]: liblinear, C = 1, the intercept penalised too."""

    # The solver draws nothing, but scikit-learn would take a seed from the global generator.
    model = sklearn.linear_model.LogisticRegression(
        solver="liblinear", C=1.0, tol=1e-4, max_iter=100, intercept_scaling=1, random_state=0
    )
    with warnings.catch_warnings():
        warnings.simplefilter(
            "ignore", sklearn.exceptions.ConvergenceWarning
        )  # the limit is part of the definition
        logits = [
            model.fit(train, labels == label).decision_function(test) for label in np.unique(labels)
        ]
    return np.stack(logits, axis=1)
