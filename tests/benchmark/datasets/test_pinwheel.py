import numpy as np
import pytest
import torch
from scipy import stats

from disbench.benchmark.errors import InputError
from disbench.benchmark.randomness import Streams
from support.datasets import opened
from support.studies import tiny_plan


def test_the_points_follow_the_formula(tmp_path):
    """Against an independent draw, written with complex numbers."""
    assert np.bincount(opened("pinwheel", tmp_path).factors[:, 0]).tolist() == [100] * 4
    data = opened("pinwheel", tmp_path, points=2000)
    points = data.images(torch.arange(8000), Streams.of(0)).reshape(-1, 2).numpy() @ [1, 1j]
    random = np.random.default_rng(1)
    a, b = random.normal(1, 0.3, 20_000), random.normal(0, 0.1, 20_000)
    for arm in range(4):
        expected = (a + 1j * b) * np.exp(-1j * (np.pi * arm / 2 + 0.25 * np.exp(a)))
        for view in (np.real, np.imag, np.abs, np.angle):
            found = view(points[data.factors[:, 0] == arm])
            assert stats.ks_2samp(found, view(expected)).pvalue > 1e-3


def test_a_bernoulli_decoder_is_refused_at_planning():
    with pytest.raises(InputError, match=r"pinwheel has values outside \[0, 1\].*bernoulli"):
        tiny_plan(datasets=["pinwheel"])
