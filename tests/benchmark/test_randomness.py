import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import stats

from disbench.benchmark.randomness import Streams, stable_hash


def splitmix64(state):
    """The published algorithm's next output, in Python's own integers."""
    z = (state + 0x9E3779B97F4A7C15) % 2**64
    z = (z ^ z >> 30) * 0xBF58476D1CE4E5B9 % 2**64
    z = (z ^ z >> 27) * 0x94D049BB133111EB % 2**64
    return z ^ z >> 31


def test_the_reference_is_splitmix64():
    assert splitmix64(0) == 0xE220A8397B1DCDAF


@settings(derandomize=True, max_examples=30, deadline=None)
@given(st.integers(0, 2**31 - 1), st.integers(0, 10**9), st.text("abc/", max_size=5))
def test_draws_are_splitmix64s(seed, step, purpose):
    start = stable_hash("seed", seed) + stable_hash("purpose", purpose)
    outputs = [splitmix64(start + (step * 2**32 + i - 1) * 0x9E3779B97F4A7C15) for i in range(4)]
    expected = [(((output >> 41) ^ 2**22) + 0.5) / 2**23 for output in outputs]
    assert Streams.of(seed).after(step).uniform(purpose, (4,)).tolist() == expected


def test_streams_never_change():
    """Run ids promise these numbers. A change needs a new ENGINE_VERSION."""
    assert Streams.of(7).after(3).integers("batch", (4,), 1000).tolist() == [189, 796, 543, 959]


def test_a_stack_draws_what_each_run_draws_alone():
    together = Streams.of([5, 9]).after(12).normal("noise", (3, 2))
    for index, seed in enumerate([5, 9]):
        assert torch.equal(together[index], Streams.of(seed).after(12).normal("noise", (3, 2)))


@pytest.mark.parametrize("name", ["uniform", "normal"])
def test_distributions(name):
    draws = getattr(Streams.of(0), name)("test", (50_000,)).numpy()
    assert stats.kstest(draws, {"normal": "norm"}.get(name, name)).pvalue > 0.01


def test_integers_and_permutations_are_uniform():
    random = Streams.of(1)
    counts = np.bincount(random.integers("rows", (70_000,), 7).numpy())
    assert len(counts) == 7 and stats.chisquare(counts).pvalue > 0.01
    orders, counts = np.unique(random.permutations("order", 6000, 3), axis=0, return_counts=True)
    assert len(orders) == 6 and stats.chisquare(counts).pvalue > 0.01


def test_seeds_steps_and_purposes_are_uncorrelated():
    keys = [(0, 0, "a"), (1, 0, "a"), (0, 1, "a"), (0, 0, "b")]
    draws = [Streams.of(s).after(t).normal(p, (40_000,)).numpy() for s, t, p in keys]
    assert np.abs(np.corrcoef(draws) - np.eye(4)).max() < 0.02


@pytest.mark.parametrize("count", [1, 6, 8])
def test_coarse_draws_are_the_quarters_of_splitmix64s(count):
    start = stable_hash("seed", 3) + stable_hash("purpose", "pixels")
    outputs = [splitmix64(start + (9 * 2**32 + i - 1) * 0x9E3779B97F4A7C15) for i in range(2)]
    quarters = [output >> shift & 0xFFFF for output in outputs for shift in (0, 16, 32, 48)]
    expected = [((quarter ^ 2**15) + 0.5) / 2**16 for quarter in quarters[:count]]
    assert Streams.of([0, 3]).after(9).coarse_uniform("pixels", (count,))[1].tolist() == expected
