"""Ada-GVAE's pairs, loss and refusals."""

import string

import numpy as np
import pytest
import torch
from scipy.stats import chisquare
from torch.distributions import Bernoulli, Normal, kl_divergence

from disbench.benchmark.datasets.base import ImageSet
from disbench.benchmark.errors import InputError
from disbench.benchmark.methods.supervised.ada_gvae import AdaGvae
from disbench.benchmark.randomness import Streams
from support.studies import Inline, run_inline
from support.training import GreyImages, plain_network, small_run, updated

SIZES = (2, 3, 4, 5)


class Labels(ImageSet):
    """An "image" is its row and a number that is redrawn at every access."""

    def __init__(self, factors):
        self.factors, self.device = factors, torch.device("cpu")
        self.factor_names = tuple(string.ascii_letters[: factors.shape[1]])

    def images(self, rows, random):
        return torch.stack([rows.float(), random.uniform("colour", rows.shape[-1:])], -1)


def shuffled_grid(copies=1):
    grid = np.tile(np.indices(SIZES).reshape(len(SIZES), -1).T, (copies, 1))
    return np.random.default_rng(0).permutation(grid)


def draw_pairs(factors, **settings):
    """The rows of both images, for two runs."""
    random = Streams.of([0, 1])
    rows = random.integers("batch", (6000,), len(factors))
    partners = AdaGvae(**settings).observe(Labels(factors), rows, random)["partners"]
    return rows.numpy().ravel(), partners[..., 0].long().numpy().ravel()


def is_uniform(outcomes, count):
    counts = np.unique(outcomes, axis=0, return_counts=True)[1]
    return len(counts) == count and chisquare(counts).pvalue > 1e-3


@pytest.mark.parametrize("copies", [1, 3])
@pytest.mark.parametrize(("k", "subsets"), [(1, 4), (2, 6), (3, 4)])
def test_pairs_differ_in_exactly_k_factors(k, subsets, copies):
    factors = shuffled_grid(copies)
    rows, partners = draw_pairs(factors, k=k)
    differs = factors[rows] != factors[partners]
    assert (differs.sum(1) == k).all()
    assert is_uniform(differs, subsets) and is_uniform(partners, len(factors))
    assert is_uniform(np.stack([factors[rows, 3], factors[partners, 3]], 1)[differs[:, 3]], 5 * 4)


def test_a_random_k_leaves_a_factor_shared():
    factors = shuffled_grid()
    rows, partners = draw_pairs(factors, k="random")
    counts = (factors[rows] != factors[partners]).sum(1)
    assert set(counts) == {1, 2, 3} and is_uniform(counts, 3)


def test_dlib_pairs_redraw_one_factor_or_k():
    factors = np.indices((3, 3, 3)).reshape(3, -1).T
    rows, partners = draw_pairs(factors, k=2, pairs="dlib")
    counts = np.bincount((factors[rows] != factors[partners]).sum(1))
    one, two = np.array([1, 2, 0]) / 3, np.array([1, 4, 4]) / 9  # a redraw changes 2 in 3
    assert chisquare(counts, len(rows) * (one + two) / 2).pvalue > 1e-3


def test_a_partner_has_its_own_colour():
    data, random = Labels(shuffled_grid()), Streams.of([0])
    rows = random.integers("batch", (2000,), len(data))
    both = data.images(rows, random), AdaGvae().observe(data, rows, random)["partners"]
    assert abs(np.corrcoef([each[0, :, 1] for each in both])[0, 1]) < 0.1


def plain_loss(run, weights, step):
    data, random = GreyImages(), Streams.of([run.seed]).after(step)
    rows = random.integers("batch", (8,), 40)
    pair = data.pixels[rows[0]], run.method.observe(data, rows, random)["partners"][0]
    noise = random.normal("posterior", (16, 4)).view(2, 8, 4)
    loss, shared = 0, 0
    for index in range(8):
        images = [each[index].flatten().double() for each in pair]
        outputs = [plain_network(weights, "encoder", image) for image in images]
        first, second = (Normal(each[:4], each[4:].exp().sqrt()) for each in outputs)
        apart = kl_divergence(first, second).tolist()
        same = [each < (min(apart) + max(apart)) / 2 for each in apart]
        average = Normal(
            (first.mean + second.mean) / 2, ((first.variance + second.variance) / 2).sqrt()
        )
        shared += sum(same) / 8
        for own, image, draw in zip((first, second), images, noise[:, index], strict=True):
            chosen = [average if each else own for each in same]
            latents = [Normal(each.mean[j], each.scale[j]) for j, each in enumerate(chosen)]
            z = torch.stack([q.mean + q.scale * e for q, e in zip(latents, draw, strict=True)])
            pixels = Bernoulli(logits=plain_network(weights, "decoder", z), validate_args=False)
            kl = sum(kl_divergence(q, Normal(0, 1)) for q in latents)
            loss += (run.method.beta * kl - pixels.log_prob(image).sum()) / 16
    return loss, shared


def test_loss_and_gradients_match_a_plain_loop():
    runs = [
        small_run("ada_gvae", beta, seed, settings={"k": 2}) for seed, beta in enumerate([1, 6])
    ]
    stack = updated(runs, 3)
    terms = stack.backpropagate()
    for index, run in enumerate(runs):
        weights = {k: w[index].detach().double().requires_grad_() for k, w in stack.weights.items()}
        loss, shared = plain_loss(run, weights, 3)
        loss.backward()
        assert terms["loss"][index].item() == pytest.approx(loss.item(), rel=1e-5)
        assert terms["shared_latents"][index].item() == shared
        for name, weight in weights.items():
            found = stack.weights[name].grad[index].double()
            torch.testing.assert_close(found, weight.grad, rtol=1e-3, atol=1e-5)


@pytest.mark.parametrize(
    ("factors", "k", "message"),
    [
        (np.empty((9, 0), int), 1, "the data has 0"),
        (np.stack([np.arange(9), np.zeros(9, int)], 1), "random", "the data has 1"),
        (shuffled_grid()[1:], 1, "2×3×4×5 combinations"),
        (np.tile(shuffled_grid()[1:], (2, 1)), 1, "238 images lack some"),
        (np.tile(np.arange(100)[:, None], 40), 1, "complete grid"),
        (shuffled_grid(), 4, "at most 3"),
    ],
)
def test_unfit_data_is_refused(factors, k, message):
    with pytest.raises(InputError, match=message):
        AdaGvae(k=k).check_data(Labels(factors))


@pytest.mark.parametrize("k", [0, -1, 1.5, True, "rnd", float("inf")])
def test_k_is_a_count_or_random(k):
    with pytest.raises(InputError, match="whole number from 1, or random"):
        AdaGvae.parse({"k": k}, "methods.supervised.ada_gvae")


def test_one_latent_is_refused():
    with pytest.raises(InputError, match="2 or more"):
        small_run("ada_gvae", model={"latent_dim": 1}).check((1, 16, 16))


def test_the_refusal_comes_before_any_job(workspace):
    target = Inline()
    with pytest.raises(InputError, match=r"ada_gvae on sprites: k is 5.* at most 4"):
        run_inline(workspace, target, methods={"ada_gvae": {"k": [1, 5]}})
    assert not target.specs
