import math

import numpy as np
import pytest
from scipy import stats

from disbench.reports.statistics import jackknife


def means(values):
    seeds = np.arange(len(values))
    return jackknife.leave_out(lambda omitted: values[~np.isin(seeds, omitted)].mean(axis=0), seeds)


def student(values, level=0.95):
    return stats.ttest_1samp(values, 0).confidence_interval(level)


def test_interval_of_a_mean_is_students():
    values = np.random.default_rng(0).normal(size=7)
    found = jackknife.interval(means(values))
    assert (found.value, found.low, found.high) == pytest.approx((values.mean(), *student(values)))


def test_interval_also_surrounds_the_unbiased_value():
    values = np.random.default_rng(0).normal(size=7)
    replicates = jackknife.leave_out(lambda out: np.delete(values, out.astype(int)).var(), range(7))
    found = jackknife.interval(replicates)
    assert found.high - values.var(ddof=1) == pytest.approx(values.var() - found.low)


def test_only_the_lower_end_of_a_maximum_is_corrected():
    values = np.random.default_rng(0).normal([0, 1, 0.5], [0.1, 0.1, 5], size=(8, 3))
    values += [0, 1, 0.5] - values.mean(axis=0)
    index, found = jackknife.largest(means(values))
    assert (index, found.value) == (1, pytest.approx(1))
    assert found.low == pytest.approx(student(values[:, 1], 1 - 0.05 / 3).low)
    assert found.high == pytest.approx(student(values[:, 2]).high)


def test_many_seeds_are_each_left_out_once():
    left_out = []
    jackknife.leave_out(lambda omitted: left_out.append(omitted) or 0, range(120))
    assert len(left_out) == 1 + jackknife.MAX_FOLDS
    assert sorted(np.concatenate(left_out)) == list(range(120))


@pytest.mark.parametrize(
    ("replicates", "reason"),
    [
        ([math.nan] * 4, "too few runs"),
        ([1, 0, 2], "3 seeds"),
        ([1, 0, 2, math.nan], "one of the seeds is left out"),
        ([1, 1, 1, 1], "no spread"),
    ],
)
def test_a_missing_interval_has_a_reason(replicates, reason):
    found = jackknife.interval(np.array(replicates))
    assert reason in found.reason
    assert np.isnan([found.low, found.high]).all()
