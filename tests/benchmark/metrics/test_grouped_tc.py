import numpy as np
import pytest

from disbench.benchmark.metrics.dependence.grouped_tc import GroupedTc
from disbench.benchmark.scoring.inputs import Codes


@pytest.mark.parametrize("size", [1, 2])
def test_gaussian_codes_give_the_closed_form(size):
    covariance = np.array([[4, 3.6, 1, 0], [3.6, 4, 1, 0], [1, 1, 1, 0], [0, 0, 0, 0.5]])
    means = np.random.default_rng(0).multivariate_normal(np.zeros(4), covariance, 2000)
    factors = np.zeros((len(means), 0), int)
    logvar = np.full_like(means, np.log(0.8))
    codes = Codes(means, factors, means[:0], factors[:0], train_logvar=logvar, group_size=size)
    between, within, share = GroupedTc(num_samples=2000).measure(codes)

    total = np.cov(means.T) + 0.8 * np.eye(4)

    def entropy(width):
        starts = range(0, 4, width)
        return sum(np.linalg.slogdet(total[i : i + width, i : i + width])[1] for i in starts) / 2

    assert between == pytest.approx(entropy(size) - entropy(4), abs=0.04)
    assert within == pytest.approx(entropy(1) - entropy(size), abs=0.04)
    kl = (np.diag(total) - 1 - np.log(0.8)) / 2
    assert share == pytest.approx(kl.reshape(-1, size).sum(1).max() / kl.sum(), abs=0.01)
