"""Sparsity, activity, disintegration and InfoMEC, against answers worked out by other means."""

import numpy as np
import pytest
from scipy.optimize import minimize
from scipy.special import log_softmax
from scipy.stats import entropy
from sklearn.feature_selection import mutual_info_classif

from support.metrics import FactorImages, metric, score, table_inputs

pytestmark = pytest.mark.filterwarnings("error")

GRID = np.tile(FactorImages((3, 4, 16)).factors.astype(int), (3, 1))
FIRST, SECOND, THIRD = GRID.T


def found(name, mean, factors=GRID, **settings):
    """The mean representation's scores, in order."""
    inputs = table_inputs(factors[: len(mean)], mean)
    scores = metric(name, num_train=len(mean), **settings).evaluate(inputs)
    return [each for each in scores if each.representation == "mean"]


def values(name, mean, factors=GRID, **settings):
    return [each.value for each in found(name, mean, factors, **settings)]


@pytest.mark.parametrize(
    ("mean", "rescale", "expected"),
    [
        (np.diag([1, -2, 3, 4]), True, 1),
        ([[1, -1, 1, 1], [-1, 1, -1, -1]], True, 0),
        ([[3, 400], [-3, -400]], True, 0),
        ([[3, 4], [-3, -4]], False, (np.sqrt(2) - 7 / 5) / (np.sqrt(2) - 1)),
        ([[1, 0], [0, 0], [1, 1]], False, 1 / 2),
        ([[1, 0, 5], [0, 1, 5]], True, 1),
        ([[0, 0], [0, 0]], False, None),
        ([[1, 5], [0, 5]], True, None),
    ],
)
def test_hoyer_sparsity(mean, rescale, expected):
    assert values("hoyer_sparsity", mean, rescale=rescale) == [pytest.approx(expected, abs=1e-12)]


def test_a_latent_is_active_by_the_variance_of_its_mean():
    mean = GRID / GRID.std(axis=0) * [0.09, 0.11, 2] + 7
    assert values("active_latents", mean) == [2]
    assert values("active_latents", mean, min_variance=1) == [1]
    assert values("active_latents", np.full((600, 2), 0.1)[:500], min_variance=0) == [0]


def test_both_representations_drop_the_latents_whose_means_are_inactive():
    random = np.random.default_rng(0)
    mean = random.normal(size=(5000, 2)) @ [[1, 0.6, 0.09], [0, 0.8, 0]]
    mean[:, 2] += 1e-3 * random.normal(size=5000)
    inputs = table_inputs(np.empty((5000, 0), int), mean, np.tile([0, 0, -3], (5000, 1)))
    for kind, correlation in [("mean", 0.6), ("sampled", 0.3)]:
        active, whole = (
            score(name, inputs, kind, num_train=5000).value
            for name in ("gaussian_tc_active", "gaussian_tc")
        )
        assert active == pytest.approx(-np.log(1 - correlation**2) / 2, abs=0.015)
        assert whole > active + 0.02
    assert "variance" in score("gaussian_tc_active", inputs, num_train=50, min_variance=9).reason


@pytest.mark.parametrize(
    ("latents", "settings", "expected"),
    [
        ([FIRST, SECOND, THIRD], {}, 0),
        ([FIRST, SECOND, THIRD // 4, THIRD % 4], {}, 1),
        ([SECOND // 2, SECOND % 2, THIRD // 4, THIRD // 2 % 2, THIRD % 2], {}, 2),
        ([THIRD, -THIRD], {}, 0),  # copies are redundant, not independent
        ([THIRD, -THIRD], {"max_overlap": 1.1}, 1),
        ([THIRD // 4, THIRD % 4 / 100], {}, 0),  # collapsed
        ([THIRD // 2, THIRD % 2], {"min_share": 0.24}, 1),  # one bit of four
        ([THIRD // 2, THIRD % 2], {"min_share": 0.26}, 0),
    ],
)
def test_factor_disintegration(latents, settings, expected):
    assert values("factor_disintegration", np.stack(latents, 1), **settings) == [expected]


@pytest.mark.parametrize(
    ("latents", "modularity", "compactness"),
    [
        ([FIRST, SECOND, THIRD], 1, 1),
        ([FIRST, SECOND, THIRD, THIRD / 21], 1, 1),  # too narrow to be active
        ([FIRST, SECOND, THIRD, THIRD / 19], 1, ((1 + 1 + 1 / 2) / 3 - 1 / 4) / (1 - 1 / 4)),
        ([FIRST * 4 + SECOND, THIRD], ((1 / 2 + 1) / 2 - 1 / 3) / (1 - 1 / 3), 1),
        ([FIRST, SECOND], 1, 2 / 3),
        ([THIRD], 1, None),
    ],
)
def test_infomec_of_discrete_latents(latents, modularity, compactness):
    scores = values("infomec", np.stack(latents, 1), discrete_latents=True)
    assert scores[::2] == pytest.approx([modularity, compactness], abs=1e-9)


def plain_explicitness(latents, factor):
    design = np.column_stack([latents, np.ones(len(latents))])
    counts = np.bincount(factor)

    def losses(weights):
        logits = design @ weights.reshape(-1, len(counts))
        return -log_softmax(logits, axis=1)[np.arange(len(factor)), factor]

    start = np.zeros(design.shape[1] * len(counts))
    best = minimize(lambda weights: losses(weights) @ (1 / counts[factor]), start).x
    return 1 - losses(best).mean() / losses(start).mean()


def test_infomec_agrees_with_a_plain_loop():
    random = np.random.default_rng(0)
    factors = np.stack([random.choice(3, 600, p=[0.6, 0.3, 0.1]), random.integers(4, size=600)], 1)
    mean = factors @ [[1, 0.4, 0.9], [0.3, 1, 0]] + 0.5 * random.normal(size=(600, 3))
    mean = mean.astype(np.float32).astype(float)
    shares = np.array(
        [
            mutual_info_classif(mean, factor, n_neighbors=10, random_state=0)
            / entropy(np.bincount(factor))
            for factor in factors.T
        ]
    )
    expected = [
        (np.mean(shares.max(axis=0) / shares.sum(axis=0)) - 1 / 2) / (1 - 1 / 2),
        np.mean([plain_explicitness(mean, factor) for factor in factors.T]),
        (np.mean(shares.max(axis=1) / shares.sum(axis=1)) - 1 / 3) / (1 - 1 / 3),
    ]
    assert values("infomec", mean, factors) == pytest.approx(expected, abs=0.002)


def test_infomec_refuses_to_count_values_that_do_not_repeat():
    noise = np.random.default_rng(0).normal(size=GRID.shape)
    assert "discrete_latents" in found("infomec", noise, discrete_latents=True)[0].reason
    assert "two rows per value" in found("infomec", noise, np.arange(len(GRID))[:, None])[0].reason
