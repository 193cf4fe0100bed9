"""Correlated factors and held-out combinations: what is drawn, and what can never be."""

import math

import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

from disbench.benchmark.datasets.base import ImageSet
from disbench.benchmark.datasets.distribution import UNIFORM, Distribution, held_out_of
from disbench.benchmark.errors import InputError
from disbench.benchmark.methods.base import METHODS
from disbench.benchmark.priors.base import PRIORS
from disbench.benchmark.randomness import Streams
from disbench.benchmark.scoring.inference import Inference
from disbench.benchmark.training.stack import Stack
from support.training import DEVICES, WEIGHTED, GreyImages, assert_same_state, small_run, updated


class Labels(ImageSet):
    """Each image is its own factors."""

    def __init__(self, device="cpu", **sizes):
        self.factor_names, self.factor_sizes = tuple(sizes), tuple(sizes.values())
        self.factors = np.indices(self.factor_sizes).reshape(len(sizes), -1).T
        self.shape, self.device = (1, 1, len(sizes)), torch.device(device)

    def images(self, rows, random):
        return torch.tensor(self.factors, device=self.device)[rows][..., None, None, :]


def parsed(**values):
    return Distribution.split(values, "data")[0]


def drawn(data, count=200_000):
    random = Streams.of(0, data.device)
    return data.images(data.draw(random, "rows", (count,)), random).flatten(1).cpu().numpy()


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize(
    ("sigma", "pearson", "equal"),
    [(0.1, 0.9507, 0.4735), (0.2, 0.8100, 0.2577), (0.4, 0.4575, 0.1550), (0.7, 0.1891, 0.1199)],
)
def test_roths_weights(sigma, pearson, equal, device):
    data = parsed(correlated={"a": "b"}, correlation_sigma=sigma).of(Labels(device, a=10, b=10))
    covariance = np.cov(data.factors.T, aweights=data.weights)
    assert covariance[0, 1] / covariance[0, 0] == pytest.approx(pearson, abs=6e-5)
    for a, b in (drawn(data).T, Inference(None, data).on_training().images.factors[
        Inference(None, data).on_training().draw_rows(0, "", 200_000)
    ].T):  # fmt: skip
        assert (np.corrcoef(a, b)[0, 1], np.mean(a == b)) == pytest.approx(
            (pearson, equal), abs=7e-3
        )


def test_the_weights_of_several_pairs_multiply():
    data = parsed(correlated={"a": ["b", "c"]}, correlation_sigma=0.5).of(Labels(a=3, b=4, c=2))
    plain = [math.exp(-2 * ((a / 2 - b / 3) ** 2 + (a / 2 - c) ** 2)) for a, b, c in data.factors]
    np.testing.assert_allclose(data.weights / data.weights.sum(), plain / np.sum(plain), rtol=1e-8)


@pytest.mark.parametrize(
    ("sizes", "rule", "count"),
    [
        ((3, 6, 40, 32, 32), {"d": {"from": 16}}, 368_640),
        ((3, 6, 40, 32, 32), {"a": 0, "d": {"from": 16}}, 122_880),
        ((10, 10, 10, 8, 4, 15), {"e": 1, "d": [5, 6, 7], "f": {"from": 12, "to": 14}}
         | {key: {"from": 8} for key in "abc"}, 72),
    ],
)  # fmt: skip
def test_monteros_splits(sizes, rule, count):
    whole = Labels(**dict(zip("abcdef", sizes, strict=False)))
    data = parsed(held_out=rule).of(whole)
    assert (len(held_out_of(data)), len(data)) == (count, len(whole) - count)


def test_spellings_of_one_distribution():
    assert parsed(correlated={"a": "b"}) == parsed(correlated={"b": ["a"]}, correlation_sigma=0.1)
    assert (
        parsed(correlated={"a": "b"}, correlation_sigma="inf") == parsed(held_out=None) == UNIFORM
    )
    text = {"held_out": "{shape: 0, x: {from: 8}}"}
    assert parsed(held_out={"x": {"from": 8}, "shape": [0, 0]}).settings() == text


@settings(max_examples=60, derandomize=True, deadline=None)
@given(
    st.lists(
        st.text(min_size=1) | st.sampled_from(["true", "null", "1", "é"]),
        min_size=2,
        max_size=2,
        unique=True,
    )
)
def test_any_factors_name_survives_being_stored(names):
    first = parsed(
        correlated={names[0]: names[1]}, held_out={names[0]: [1, 2], names[1]: {"to": 3}}
    )
    assert parsed(**first.settings()) == first


@pytest.mark.parametrize(
    ("values", "message"),
    [
        ({"correlated": {"shap": "x"}}, "Did you mean 'shape'"),
        ({"correlated": {"x": "x"}}, "another factor"),
        ({"correlated": "shape"}, "as in `correlated: {shape: scale}`"),
        ({"correlation_sigma": 0.1}, "names no factors"),
        ({"correlated": {"shape": "x"}, "correlation_sigma": 0}, "a number from 0.001"),
        ({"correlated": {"shape": "x"}, "correlation_sigma": math.nan}, "a number from 0.001"),
        ({"held_out": {}}, "should name factors"),
        ({"held_out": {"X": 1}}, "Did you mean 'x'"),
        ({"held_out": {"shape": "square"}}, "an index from 0"),
        ({"held_out": {"x": {"form": 1}}}, "a range such as"),
        ({"held_out": {"x": -1}}, "an index from 0"),
        (
            {"held_out": {"x": {"from": 2, "to": 4}}},
            "from 0 to 3. Both `from` and `to` are inclusive",
        ),
        ({"held_out": {"x": {"from": 2, "to": 1}}}, "holds out nothing"),
        ({"held_out": {"x": {"from": 0}, "shape": [0, 1, 2]}}, "holds out every image"),
        ({"held_out": {"x": 3, "shape": 2}}, "holds out nothing"),
    ],
)
def test_refusals(values, message):
    data = Labels(shape=3, x=4)
    data.factors = data.factors[:-1]
    with pytest.raises(InputError) as raised:
        parsed(**values).of(data)
    assert message in str(raised.value)


def poisoned():
    whole = GreyImages((1, 4, 4))
    whole.pixels[(whole.factors[:, 0] == 1) & (whole.factors[:, 2] >= 3)] = math.nan
    return whole


@pytest.mark.parametrize("method", METHODS.all())
def test_nothing_held_out_reaches_a_method(method):
    runs = [small_run(method, seed=seed, batch_size=64) for seed in range(2)]
    assert updated(runs, 3, WEIGHTED.of(poisoned())).history.diverged_at(3) == [None, None]
    assert updated(runs, 1, poisoned()).history.diverged_at(1) == [0, 0]


def test_nothing_held_out_reaches_a_prior():
    run = small_run("beta_vae", prior=PRIORS.get("anisotropic")(start="pca"))
    assert updated([run], 1, WEIGHTED.of(poisoned())).history.diverged_at(1) == [None]


def test_a_resumed_run_draws_the_same_images():
    runs, data = [small_run("slow_vae")], WEIGHTED.of(GreyImages())
    resumed = Stack(runs, WEIGHTED.of(GreyImages()))
    resumed.restore([updated(runs, 2, data).run_state(0)])
    resumed.update()
    assert_same_state(resumed.run_state(0), updated(runs, 3, data).run_state(0))


def pairs(method, data, count=200_000, **settings):
    random = Streams.of([0])
    rows = data.draw(random, "rows", (count,))
    second = METHODS.get(method)(**settings).observe(data, rows, random)["partners"][0].flatten(1)
    return data.factors[rows[0, : len(second)]], second.numpy()


def shares(factors, sizes):
    cells = np.ravel_multi_index(tuple(factors.T), sizes)
    return np.bincount(cells, minlength=math.prod(sizes)) / len(cells)


@pytest.mark.parametrize("kind", ["exact", "dlib"])
@pytest.mark.parametrize("k", [1, 2, "random"])
def test_redrawn_partners_have_the_training_distribution(k, kind):
    """Redrawing by the weights is a step of Gibbs sampling, which leaves them as they are."""
    data, sizes = WEIGHTED.of(Labels(a=2, b=4, c=5)), (2, 4, 5)
    first, second = pairs("ada_gvae", data, k=k, pairs=kind)
    np.testing.assert_allclose(shares(second, sizes), shares(first, sizes), atol=3e-3)
    assert (first != second).sum(axis=1).max() == (1 if k == 1 else 2)


def test_a_factor_must_change_unless_that_is_held_out():
    data = Distribution(rule=WEIGHTED.rule).of(Labels(a=2, b=4, c=5))
    first, second = pairs("ada_gvae", data)
    is_stuck = (first == second).all(axis=1)
    assert set(first[is_stuck, 2]) == {3, 4} and (first != second).sum(axis=1).max() == 1
    moved = second[(first == (0, 1, 1)).all(axis=1) & (second[:, 1] != 1), 1]
    np.testing.assert_allclose(shares(moved[:, None], (4,)), [1 / 3, 0, 1 / 3, 1 / 3], atol=0.03)


def test_slow_vae_keeps_a_factor_that_has_no_labels():
    data = Labels(x=4, y=3, instance=5)
    shown = data.factors
    data.images = lambda rows, random: torch.tensor(shown)[rows]
    data.factors, data.factor_names, data.factor_sizes = shown[:, :2], ("x", "y"), (4, 3)
    rows = torch.arange(60)[None]
    second = METHODS.get("slow_vae")().observe(data, rows, Streams.of([0]))["partners"][0].numpy()
    assert (second[:, 2] == shown[:30, 2]).all() and (second != shown[:30]).any(axis=1).all()


def test_slow_vaes_transitions():
    first, second = pairs("slow_vae", Labels(shape=3, x=5, y=2), 400_000)
    assert len(first) == 200_000 and (first[:, 0] == second[:, 0]).all()
    x, y = (np.exp(-abs(np.arange(n) - at) / math.log(n)) for n, at in ((5, 1), (2, 0)))
    x, y = x / x.sum(), y / y.sum()
    expected = np.outer(x, y)
    still = expected[1, 0]
    expected[:, 0] += still / 2 * x / (1 - x[1])
    expected[1] += still / 2 * y / (1 - y[0])
    expected[1, 0] = 0
    found = shares(second[(first[:, 1:] == (1, 0)).all(axis=1), 1:], (5, 2))
    np.testing.assert_allclose(found, expected.ravel(), atol=0.01)


def test_labelled_samples_have_the_training_distribution():
    data, sizes = WEIGHTED.of(Labels(a=2, b=4, c=5)), (2, 4, 5)
    rows, _ = METHODS.get("s2_beta_vae")(num_labelled=200_000).labelled_sample(data)
    found, expected = (shares(each, sizes) for each in (data.factors[rows], drawn(data)))
    np.testing.assert_allclose(found, expected, atol=3e-3)
