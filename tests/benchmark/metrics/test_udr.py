"""Against a plain loop that follows the protocol's wording."""

import numpy as np
import pytest
from scipy.stats import spearmanr
from sklearn.linear_model import Lasso
from sklearn.preprocessing import StandardScaler

from disbench.benchmark.scoring.inputs import MetricInputs
from support.metrics import FactorImages, no_inference, score, table_inputs

pytestmark = pytest.mark.filterwarnings("error")

GRID = FactorImages((5, 6, 10)).factors.astype(int)
SOURCES = StandardScaler().fit_transform(GRID)  # exactly uncorrelated


def table(mean, logvar=-4.0, factors=GRID):
    logvar = None if logvar is None else np.broadcast_to(logvar, mean.shape)
    return table_inputs(factors, mean, logvar).table


def udr(own, peers, **settings):
    inputs = MetricInputs(own, no_inference, lambda: peers)
    return score("udr", inputs, **{"num_train": len(GRID)} | settings)


def trained(seed):
    """Five partly entangled latents, of which some have collapsed."""
    random = np.random.default_rng(seed)
    mean = SOURCES @ (np.eye(3, 5) + 0.4 * random.normal(size=(3, 5)))
    mean = np.tanh(mean + 0.3 * random.normal(size=mean.shape)) + 1
    live = random.permutation(5) >= seed % 3
    return table(mean * np.where(live, 1, 0.01), np.where(live, -3.0, 0.0))


def plain_pair(source, target, similarity):
    codes, masks = [], []
    for each in (source, target):
        kl = 0.5 * (each.mean**2 + np.exp(each.logvar) - each.logvar - 1).mean(axis=0)
        masks.append(kl > 0.01)
        codes.append(StandardScaler().fit_transform(each.mean.astype(float)))
    if similarity == "lasso":
        links = Lasso(alpha=0.1).fit(codes[0] * masks[0], codes[1] * masks[1]).coef_.T
    else:
        links = spearmanr(*codes).statistic[:5, 5:]
    links = np.abs(links)[masks[0]][:, masks[1]]
    strengths = [
        np.mean([line.max() ** 2 / line.sum() if line.any() else 0 for line in lines])
        for lines in (links, links.T)
    ]
    return sum(strengths) / 2


@pytest.mark.parametrize("similarity", ["lasso", "spearman"])
def test_agrees_with_a_plain_loop(similarity):
    tables = [trained(seed) for seed in range(5)]
    for own in tables:
        peers = [each for each in tables if each is not own]
        expected = np.median([plain_pair(peer, own, similarity) for peer in peers])
        assert udr(own, peers, similarity=similarity).value == pytest.approx(expected, abs=1e-4)


@pytest.mark.parametrize(("similarity", "best"), [("lasso", 0.9), ("spearman", 1)])
def test_seeds_that_agree_up_to_order_sign_and_scale_beat_rotated_ones(similarity, best):
    own, same = table(SOURCES), table(SOURCES[:, [2, 0, 1]] * [-1, 3, 0.5])
    assert udr(own, [same], similarity=similarity).value == pytest.approx(best)
    rotated = table(SOURCES @ (np.eye(3) - 2 / 3))
    assert udr(own, [rotated], similarity=similarity).value < 0.3


def test_one_latent_against_several_and_against_unrelated_ones():
    assert udr(table(SOURCES[:, :1]), [table(SOURCES)]).value == pytest.approx((0.9 + 0.3) / 2)
    assert udr(table(SOURCES), [table(SOURCES[:, :1])]).value == pytest.approx((0.9 + 0.3) / 2)
    assert udr(table(SOURCES[:, :1]), [table(SOURCES[:, 1:])]).value == 0


def test_collapsed_peers_and_constant_latents_are_left_out():
    own = table(np.hstack([SOURCES, np.full((len(GRID), 1), 3)]))
    assert udr(own, [table(SOURCES), table(SOURCES / 100, 0.0)]).value == pytest.approx(0.9)


def test_needs_no_factors_and_the_seed_picks_the_rows():
    own, peer = (table(trained(seed).mean, factors=GRID[:, :0]) for seed in (0, 3))
    first, again, other = (udr(own, [peer], num_train=100, seed=s).value for s in (0, 0, 1))
    assert first == again != other


@pytest.mark.parametrize(
    ("own", "peers", "settings", "reason"),
    [
        (table(SOURCES), [], {}, "another finished seed"),
        (table(SOURCES), [table(SOURCES, factors=GRID[::-1])], {}, "other images"),
        (table(SOURCES), [table(SOURCES)], {"num_train": 301}, "has 300 rows"),
        (table(SOURCES, None), [table(SOURCES)], {}, "logvar"),
        (table(SOURCES / 100, 0.0), [table(SOURCES)], {}, "no latent"),
        (table(SOURCES), [table(SOURCES / 100, 0.0)], {"similarity": "spearman"}, "no other seed"),
        (table(SOURCES), [table(SOURCES)], {"min_kl": 5}, "above 5"),
    ],
)
def test_undefined_has_a_reason(own, peers, settings, reason):
    found = udr(own, peers, **settings)
    assert found.value is None
    assert reason in found.reason
