"""The table variants against plain loops over the same table."""

import numpy as np
import pytest
from sklearn.linear_model import LogisticRegression
from sklearn.multiclass import OneVsRestClassifier

from support.metrics import score, table_inputs

POINTS, ROWS = 1_500, 1_000
RANDOM = np.random.default_rng(0)
FACTORS = RANDOM.integers((3, 5, 8), size=(2 * ROWS, 3))
CODES = FACTORS / FACTORS.std(axis=0) + RANDOM.normal(scale=2, size=FACTORS.shape)


def examples(rows, feature, random):
    factors, codes = FACTORS[rows], CODES[rows]
    groups = [[np.flatnonzero(column == value) for value in range(8)] for column in factors.T]
    fixed = random.integers(3, size=POINTS)
    return np.array([feature(codes, factors[:, k], groups[k], random) for k in fixed]), fixed


def pair_distances(codes, factor, groups, random):
    first = random.integers(ROWS, size=64)
    chosen = zip(factor[first], random.random(64), strict=True)
    second = [groups[value][int(share * len(groups[value]))] for value, share in chosen]
    return np.abs(codes[first] - codes[second]).mean(axis=0)


def stillest(codes, factor, groups, random):
    batch = codes[random.choice(groups[random.choice(factor)], 64)]
    return np.argmin(batch.var(axis=0) / CODES[:ROWS].var(axis=0))


def found(name, factors=FACTORS):
    sizes = {"num_train": ROWS, "num_test": ROWS, "train_points": POINTS, "test_points": POINTS}
    return score(name, table_inputs(factors, CODES, num_test=ROWS), **sizes)


def splits(feature):
    random = np.random.default_rng(1)
    return (examples(rows, feature, random) for rows in (slice(ROWS), slice(ROWS, None)))


def test_beta_vae_score_table():
    train, test = splits(pair_distances)
    model = OneVsRestClassifier(LogisticRegression(solver="liblinear")).fit(*train)
    assert 0.45 < (expected := model.score(*test)) < 0.9
    assert found("beta_vae_score_table").value == pytest.approx(expected, abs=0.05)


def test_factor_vae_score_table():
    (votes, fixed), (test_votes, test_fixed) = splits(stillest)
    majority = np.array([np.bincount(fixed[votes == latent]).argmax() for latent in range(3)])
    assert 0.45 < (expected := np.mean(majority[test_votes] == test_fixed)) < 0.9
    assert found("factor_vae_score_table").value == pytest.approx(expected, abs=0.05)


@pytest.mark.parametrize("name", ["beta_vae_score_table", "factor_vae_score_table"])
def test_values_that_seldom_repeat_give_no_score(name):
    rare = np.column_stack([FACTORS, np.arange(2 * ROWS) // 2])
    assert "factor_3 has 500 values" in found(name, rare).reason
