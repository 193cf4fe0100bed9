"""The BetaVAE and FactorVAE scores, against plain loops that follow the protocol's wording."""

import numpy as np
import pytest
from sklearn.linear_model import LogisticRegression
from sklearn.multiclass import OneVsRestClassifier

from disbench.benchmark.metrics.interventions.base import FactorGroups
from disbench.benchmark.metrics.interventions.beta_vae_score import BetaVaeScore
from disbench.benchmark.metrics.interventions.factor_vae_score import FactorVaeScore
from disbench.benchmark.metrics.learners.logistic import one_versus_rest_logits
from support.metrics import FactorImages, LinearModel, model_inputs, score

SIZES = (3, 4, 6, 8)
POINTS = 3000
# Entangled, noisy, and with a last latent that only the sampled representation finds active.
WEIGHTS = np.array([[1, 0.8, 0.7, 0], [0.9, -0.7, 0.9, 0], [0.8, 0.9, -0.6, 0], [0.7, 0.6, 1, 0.1]])
DEVIATION = [0.5, 0.3, 0.6, 1.0]


class Plain:
    def __init__(self, sampled):
        self.random = np.random.default_rng(1)
        self.sampled = sampled

    def factors(self, count):
        return self.random.integers(SIZES, size=(count, len(SIZES)))

    def codes(self, factors):
        mean = (factors + 1) / SIZES @ WEIGHTS
        return mean + self.sampled * self.random.normal(0, DEVIATION, mean.shape)

    def beta_vae_score(self):
        features, labels = [], self.random.integers(len(SIZES), size=2 * POINTS)
        for k in labels:
            first, second = self.factors(64), self.factors(64)
            second[:, k] = first[:, k]
            features.append(np.abs(self.codes(first) - self.codes(second)).mean(axis=0))
        classifier = OneVsRestClassifier(LogisticRegression(solver="liblinear"))
        classifier.fit(features[:POINTS], labels[:POINTS])
        return classifier.score(features[POINTS:], labels[POINTS:])

    def factor_vae_score(self):
        overall = self.codes(self.factors(10_000)).var(axis=0, ddof=1)
        kept = np.sqrt(overall) >= 0.05
        train, test = np.zeros((2, kept.sum(), len(SIZES)))
        for votes in (train, test):
            for k in self.random.integers(len(SIZES), size=POINTS):
                factors = self.factors(64)
                factors[:, k] = factors[0, k]
                ratios = self.codes(factors).var(axis=0, ddof=1) / overall
                votes[ratios[kept].argmin(), k] += 1
        return sum(test[j, train[j].argmax()] for j in range(len(test))) / POINTS


@pytest.mark.parametrize("representation", ["mean", "sampled"])
@pytest.mark.parametrize("name", ["beta_vae_score", "factor_vae_score"])
def test_agrees_with_a_plain_loop(name, representation):
    expected = getattr(Plain(representation == "sampled"), name)()
    assert 0.3 < expected < 0.9  # away from chance and from 1, where any code would agree
    inputs = model_inputs(LinearModel(WEIGHTS, DEVIATION), FactorImages(SIZES))
    found = [
        score(name, inputs, representation, num_train=POINTS, num_test=POINTS, seed=seed).value
        for seed in range(4)
    ]
    # Either side varies by 0.01 to 0.02 between seeds: the fitted classifier varies too.
    assert np.mean(found) == pytest.approx(expected, abs=0.04)


def test_pairs_share_their_own_value_and_votes_share_one():
    factors = FactorImages(SIZES).factors
    groups, fixed = FactorGroups(factors), np.arange(40) % len(SIZES)
    first, second = factors[BetaVaeScore().draw(groups, fixed, np.random.RandomState(0)), fixed]
    np.testing.assert_array_equal(first, second)
    assert np.ptp(first, axis=0).min() > 0
    shared = factors[FactorVaeScore().draw(groups, fixed, np.random.RandomState(0)), fixed]
    assert shared.shape == (64, 40)
    assert np.ptp(shared, axis=0).max() == 0


def test_draws_are_uniform_within_a_group_of_an_incomplete_grid():
    factors = np.array([[5, 0], [0, 1], [5, 1], [2, 1], [5, 0], [0, 1]], np.uint8)
    for factor, anchor, members in [(0, 2, [0, 2, 4]), (0, 3, [3]), (1, 5, [1, 2, 3, 5])]:
        rows = FactorGroups(factors).sharing(
            np.full(200, factor), np.full(200, anchor), np.random.RandomState(0)
        )
        found, counts = np.unique(rows, return_counts=True)
        assert found.tolist() == members
        np.testing.assert_allclose(counts / rows.size, 1 / len(members), atol=0.02)


def test_the_classifier_penalises_its_intercept():
    labels = np.array([0, 0, 0, 0, 1, 2])
    intercepts = one_versus_rest_logits(np.zeros((6, 1)), labels, np.zeros((1, 1)))[0]
    # At the optimum of ½b² + the log loss, b = positives − rows·sigmoid(b).
    np.testing.assert_allclose(intercepts, [4, 1, 1] - 6 / (1 + np.exp(-intercepts)), atol=1e-3)


@pytest.mark.parametrize(("deviation", "expected"), [(0.045, 0), (0.055, 1)])
def test_factor_vae_score_keeps_latents_by_standard_deviation(deviation, expected):
    images = FactorImages()
    inputs = model_inputs(LinearModel(np.diag(deviation / images.pixels.std(axis=0))), images)
    assert score("factor_vae_score", inputs, num_train=200, num_test=200).value == expected


@pytest.mark.parametrize("jitter", [0, 0.05])
@pytest.mark.parametrize("name", ["beta_vae_score", "factor_vae_score"])
def test_perfect_means_score_one_and_drowned_samples_score_chance(name, jitter):
    inputs = model_inputs(LinearModel(np.eye(3), 50.0), FactorImages(jitter=jitter))
    assert score(name, inputs, num_train=300, num_test=600).value == 1
    drowned = score(name, inputs, "sampled", num_train=300, num_test=600)
    assert drowned.value == pytest.approx(1 / 3, abs=0.06)


@pytest.mark.parametrize("name", ["beta_vae_score", "factor_vae_score"])
def test_one_factor_leaves_nothing_to_classify(name):
    found = score(name, model_inputs(LinearModel([[1.0]]), FactorImages([5])))
    assert found.value is None
    assert "two factors" in found.reason


def test_beta_vae_score_needs_two_classes_to_train_on():
    inputs = model_inputs(LinearModel(np.eye(2)), FactorImages([3, 3]))
    found = [score("beta_vae_score", inputs, num_train=2, num_test=2, seed=s) for s in range(12)]
    assert {each.value is None for each in found} == {True, False}
    assert all("num_train" in each.reason for each in found if each.value is None)
