import math
from itertools import permutations

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.stats import f_oneway, ncf, spearmanr

from disbench.reports.statistics.descriptive import (
    RankedScores,
    permutation_p_value,
    rank_correlations,
    variance_explained,
)

seeded = settings(derandomize=True, deadline=None, max_examples=40)


@seeded
@given(st.integers(0, 10**6), st.integers(2, 8), st.sampled_from([1e-9, 1, 1e9]))
def test_variance_explained_matches_least_squares(seed, k, scale):
    random = np.random.default_rng(seed)
    groups = np.concatenate([np.arange(k), random.integers(k, size=20)])
    y = scale * (5 + random.normal(size=k)[groups] + random.normal(size=len(groups)))
    design = np.eye(k)[groups]
    residual = np.sum((y - design @ np.linalg.lstsq(design, y)[0]) ** 2)

    # One more run, alone in its group and without a score, must count for nothing.
    fit = variance_explained(np.array([*y, math.nan]), np.array([*groups, k]))

    assert fit.r2 == pytest.approx(1 - residual / (len(y) * y.var()))
    assert fit.r2_adjusted == pytest.approx(1 - residual / (len(y) - k) / y.var(ddof=1))


@pytest.mark.parametrize(
    ("scores", "groups", "reason"),
    [
        ([math.nan, math.nan], [0, 1], "no run"),
        ([1, 2, 3], [0, 0, 0], "one group"),
        ([1, 2, 3], [0, 1, 2], "one run"),
        ([0, 0, 0], [0, 0, 1], "constant"),
        ([0.3, 0.3, 0.1 + 0.2], [0, 0, 1], "constant"),
    ],
)
def test_undefined_variance_has_a_reason(scores, groups, reason):
    fit = variance_explained(np.array(scores, dtype=float), np.array(groups))
    assert math.isnan(fit.r2)
    assert math.isnan(fit.r2_adjusted)
    assert math.isnan(fit.low)
    assert reason in fit.reason


@pytest.mark.parametrize("effect", [0.5, 3, 100, 1000])
def test_interval_puts_the_observed_f_in_either_tail(effect):
    groups = np.repeat(np.arange(4), 6)
    y = effect * groups + np.random.default_rng(0).normal(size=24)
    fit, f = variance_explained(y, groups), f_oneway(*y.reshape(4, 6)).statistic
    tails = [ncf.cdf(f, 3, 20, 24 * r2 / (1 - r2)) for r2 in (fit.low, fit.high)]
    assert tails == pytest.approx([0.975, 0.025], abs=1e-5)


@pytest.mark.parametrize("runs", [4, 20_000])
@pytest.mark.parametrize("noise", [0, 1e-14, 1e-6, 3e-3, 0.1])
def test_interval_of_a_nearly_perfect_fit_is_near_one(runs, noise):
    groups = np.arange(runs) % 2
    fit = variance_explained(groups + noise * np.random.default_rng(0).normal(size=runs), groups)
    assert 1 - 10 * noise - 1e-12 <= fit.low <= fit.high <= 1


def test_noise_seldom_gives_a_small_p_value_or_an_interval_above_zero():
    groups = np.repeat(np.arange(12), 3)
    trials = np.random.default_rng(0).normal(size=(400, 36))
    assert 0.02 < np.mean([permutation_p_value(y, groups) <= 0.05 for y in trials]) < 0.075
    assert 0 < np.mean([variance_explained(y, groups).low > 0 for y in trials]) < 0.05


def test_p_value_matches_all_permutations_with_ties_gaps_and_unequal_groups():
    y, groups = np.array([0.1, 0.7, 0.1, 0.3, 0.7, 0.3]), np.array([3, 0, 3, 0, 0, 0])
    differences = [abs(a + b - y.sum() / 3) for a, b, *_ in permutations(y)]
    exact = np.mean(np.array(differences) >= abs(0.2 - y.sum() / 3) - 1e-9)
    found = permutation_p_value(np.append(y, math.nan), np.append(groups, 1))
    assert found == pytest.approx(exact, abs=0.03)


def test_p_value_is_never_zero():
    groups = np.repeat([0, 1], 30)
    assert permutation_p_value(groups.astype(float), groups) == 0.001


@seeded
@given(st.integers(0, 10**6))
def test_rank_correlation_matches_scipy_with_ties_and_gaps(seed):
    random = np.random.default_rng(seed)
    scores = pd.DataFrame(random.integers(6, size=(40, 3)) ** 3, columns=list("abc"), dtype=float)
    scores = scores.mask(random.random(scores.shape) < 0.2)
    rho, runs = rank_correlations(scores)
    for a, b in ("ab", "ac", "cb"):
        both = scores[[a, b]].dropna()
        assert rho.loc[a, b] == pytest.approx(spearmanr(both[a], both[b]).statistic)
        assert runs.loc[a, b] == len(both)


def test_rank_correlation_is_undefined_for_constants_and_two_runs():
    scores = pd.DataFrame({"a": [1, 2, 3], "flat": [0.3, 0.3, 0.1 + 0.2], "two": [1, 2, None]})
    rho, _ = rank_correlations(scores)
    assert rho.loc["a", ["flat", "two"]].isna().all()


@pytest.mark.parametrize("runs", [0, 2, 6, 300])
def test_ranking_once_gives_the_correlations_of_pandas_exactly(runs):
    random = np.random.default_rng(runs)
    scores = random.normal(size=(runs, 6))
    scores[:, 1], scores[:, 2], scores[:, 3] = scores[:, 1].round(), 0.5, math.nan
    scores[:, 1:5][random.random((runs, 4)) < 0.2] = math.nan
    ranked = RankedScores(scores)
    for share in (1, 0.7):
        kept = random.random(runs) < share
        expected = pd.DataFrame(scores[kept]).corr("spearman", min_periods=3)
        np.testing.assert_array_equal(ranked.correlations(kept), expected)
