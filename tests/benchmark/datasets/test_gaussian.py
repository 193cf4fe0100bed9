import numpy as np
import pytest
import torch

from disbench.benchmark.datasets.generated.gaussian import Gaussian
from disbench.benchmark.errors import InputError
from disbench.benchmark.randomness import Streams
from support.datasets import opened


@pytest.mark.parametrize(("dimensions", "determinant"), [(2, 1), (2, 1e-6), (4, 0.5), (20, 0.01)])
def test_the_covariance_is_equicorrelated_with_the_determinant(tmp_path, dimensions, determinant):
    data = opened("gaussian", tmp_path, dimensions=dimensions, determinant=determinant)
    assert (data.shape, data.factors.shape) == ((1, 1, dimensions), (100_000, 0))
    points = data.images(torch.arange(len(data)), Streams.of(0)).flatten(1).numpy()
    covariance = np.cov(points.T)
    np.testing.assert_allclose(np.diag(covariance), 1, atol=0.02)
    assert np.ptp(covariance[np.triu_indices(dimensions, 1)]) < 0.03
    assert np.linalg.slogdet(covariance)[1] == pytest.approx(np.log(determinant), abs=0.06)


def test_the_stream_is_frozen():
    (points,) = Gaussian(determinant=0.75, points=2).source().chunks  # a correlation of ½
    shared, *own = 1.764052, 0.400157, 0.978738  # NumPy's first three at seed 0
    np.testing.assert_allclose(points[0, 0], np.add(own, shared) / np.sqrt(2), atol=2e-6)


@pytest.mark.parametrize(
    "settings",
    [{"determinant": 0}, {"determinant": 1.1}, {"determinant": 1e-12}, {"dimensions": 1}],
)
def test_bad_settings_are_refused(settings):
    with pytest.raises(InputError, match=next(iter(settings))):
        Gaussian.parse(settings, "datasets.gaussian")
