"""Against liblinear, run to a tight tolerance."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from sklearn.svm import LinearSVC

from disbench.benchmark.metrics.learners import line_svm


def problem(seed, rows, num_classes, noise):
    random = np.random.default_rng(seed)
    shares = random.dirichlet(np.full(num_classes, 2.0))  # unbalanced, so that weights matter
    classes = np.concatenate([np.arange(num_classes), random.choice(num_classes, rows, p=shares)])
    x = classes / num_classes + noise * random.normal(size=len(classes))
    order = np.argsort(x)
    return x[order], classes[order]


@pytest.mark.parametrize("dual", [True, False])
@pytest.mark.parametrize("num_classes", [2, 3, 12, 183])
def test_lines_and_predictions_equal_liblinears(num_classes, dual):
    x, classes = problem(0, 1000, num_classes, noise=0.05)
    x = 6 * x - 2
    oracle = LinearSVC(C=0.01, class_weight="balanced", dual=dual, tol=1e-9, random_state=0)
    oracle.fit(x[:, None], classes)
    lines = line_svm.fit(x, classes, 0.01)
    compared = lines[:, 1:] if num_classes == 2 else lines
    np.testing.assert_allclose(compared, [oracle.coef_[:, 0], oracle.intercept_], atol=1e-6)
    np.testing.assert_array_equal(line_svm.predict(lines, x), oracle.predict(x[:, None]))


@settings(derandomize=True, deadline=None, max_examples=150)
@given(
    seed=st.integers(0, 1000),
    rows=st.sampled_from([0, 5, 300, 3000]),
    num_classes=st.integers(3, 8),
    noise=st.sampled_from([0, 0.01, 1]),
    scale=st.sampled_from([0, 1e-8, 0.01, 1, 30, 1e4, 1e12]),
    offset=st.sampled_from([0, -1, 500]),
)
def test_gradient_vanishes_at_any_scale(seed, rows, num_classes, noise, scale, offset):
    x, classes = problem(seed, rows, num_classes, noise)
    x = scale * (x - 0.4) + offset
    design = np.stack([x, np.ones_like(x)])
    for label, line in enumerate(line_svm.fit(x, classes, 0.01).T):
        own = classes == label
        y = np.where(own, 1, -1)
        cost = 0.01 * np.where(own, len(x) / (num_classes * own.sum()), 1)
        gradient = line - 2 * design @ (cost * y * np.maximum(0, 1 - y * (line @ design)))
        size = np.sqrt(1 + design**2 @ cost)
        assert np.all(np.abs(gradient) < 1e-5 * size)
