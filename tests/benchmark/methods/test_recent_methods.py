"""Against values from the authors' own code, closed forms and plain loops."""

import itertools
import math
from functools import partial

import numpy as np
import pytest
import torch

from disbench.benchmark.errors import InputError
from disbench.benchmark.methods.autoencoders.tripod import hessian_penalty, multi_information
from disbench.benchmark.methods.base import METHODS, Batch
from disbench.benchmark.methods.hfs import support_distance
from disbench.benchmark.networks.base import ARCHITECTURES
from disbench.benchmark.randomness import Streams
from disbench.benchmark.run import model_weights
from support.training import GreyImages, Operations, small_run

I, J = torch.arange(8.0).double()[:, None], torch.arange(3.0).double()  # noqa: E741
U, LV = torch.sin(0.7 * (I + 1) * (J + 1) + J), torch.cos(0.5 * (I + 1) + J) - 2
RANDOM = Streams.of(0)


class Fixed(torch.nn.Module):
    def __init__(self, outputs):
        super().__init__()
        self.outputs = outputs

    def forward(self, images):
        return self.outputs


def terms_of(method, mean, logvar=None, observed=None, step=0, **settings):
    """The method's terms, if its encoder gives these outputs. A zero decoder gives R = 4·log 2."""
    run = small_run(method, settings=settings, model={"latent_dim": mean.shape[1]})
    model, images = run.initial_model((1, 2, 2)).double(), torch.ones(len(mean), 1, 2, 2).double()
    model.encoder = Fixed(torch.cat([mean, 0 * mean if logvar is None else logvar], dim=1))
    model.decoder = Fixed(0 * images)
    given = {name: make(images) for name, make in (observed or {}).items()}
    return run.method.losses(model, Batch(images, torch.tensor(step), RANDOM, 100, given)), model


def test_tripods_codes_multi_information_and_gradient():
    outputs = U.clone().requires_grad_()
    terms, model = terms_of("tripod", outputs, klm_weight=2, nhp_weight=0)
    levels = ((model.encode(None)[0] + 1) * 5.5).round().int().tolist()
    assert levels[:4] == [[9, 9, 2], [10, 3, 5], [9, 2, 9], [7, 7, 2]]
    assert levels[4:] == [[4, 10, 5], [2, 6, 9], [1, 1, 2], [2, 4, 5]]
    assert terms["multi_information"].item() == pytest.approx(0.86937705377785, rel=1e-12)
    assert terms["loss"].item() == pytest.approx(math.log(2) + 2 * 0.86937705377785)
    (gradient,) = torch.autograd.grad(terms["multi_information"], outputs)
    assert gradient[0].tolist() == pytest.approx([-0.09868527, -0.07755704, -0.04468349])


def test_a_constant_latent_leaves_tripods_gradient_finite():
    outputs = torch.cat([U[:, :2], 0 * U[:, :1]], dim=1).float().double().requires_grad_()
    terms, _ = terms_of("tripod", outputs, nhp_weight=0)
    assert torch.autograd.grad(terms["loss"], outputs)[0].isfinite().all()
    assert multi_information(torch.zeros(4, 2), torch.full((2,), 1e-6)).isfinite()


@pytest.mark.parametrize(
    ("function", "expected"),
    [(lambda a, b: a * a + b * b, 0), (lambda a, b: a * b, 1), (lambda a, b: a * a + a * b, 1 / 3)],
)
def test_the_hessian_penalty_is_the_share_of_mixed_derivatives(function, expected):
    def activations(points):
        return [function(*points.T)[:, None]] * 2

    penalty = hessian_penalty(activations, U[:2, :2], torch.ones(2).double(), RANDOM, 100_000)
    assert penalty.item() == pytest.approx(2 * expected, abs=0.04)


def test_the_hessian_penalty_needs_a_smooth_decoder():
    rough = {"model": {"activation": "relu"}}
    small_run("tripod", settings={"nhp_weight": 0}, **rough).check((1, 8, 8))
    with pytest.raises(InputError, match="activation: normed_gelu"):
        small_run("tripod", **rough).check((1, 8, 8))
    run = small_run("tripod", model={"depth": 3})
    decoder, latents = run.architecture.decoder((1, 2, 2)), torch.ones(5, 4)
    hidden = run.architecture.smooth_activations(decoder, latents)
    assert [each.shape for each in hidden] == [(5, 24)] * 3
    torch.testing.assert_close(decoder[-2:](hidden[-1]), decoder(latents))


def test_tripods_network_has_the_authors_size():
    network, method = ARCHITECTURES.get("tripod")(latent_dim=12), METHODS.get("tripod")()
    idle_biases = 4 * (32 + 64 + 128 + 256) + 4 * (64 + 128 + 256 + 512)
    unused_outputs = 513 * 12
    ours = model_weights(method, network, (3, 64, 64))
    assert ours + idle_biases - unused_outputs == 4_098_092 + 16_140_163
    with torch.device("meta"):
        hidden = network.smooth_activations(network.decoder((3, 64, 64)), torch.ones(2, 12))
    assert [each.shape[1:] for each in hidden] == [(256,), (256, 8, 8), (128, 16, 16), (64, 32, 32)]


@pytest.mark.parametrize("name", ["qlae", "tripod"])
def test_images_that_an_instance_norm_would_blank_are_refused(name):
    with pytest.raises(InputError, match="more than 16×16"):
        ARCHITECTURES.get(name)().check((3, 16, 16))


def test_the_autoencoders_losses():
    code = torch.tensor([[-1.0, 2.0]]).double()
    assert terms_of("ae", code)[0]["loss"].item() == pytest.approx(math.log(2))
    terms, _ = terms_of("bio_ae", code, negativity_weight=3, activity_weight=7)
    assert terms["loss"].item() == pytest.approx(math.log(2) + 0.5 * 3 + 2.5 * 7)


def test_the_support_distance_and_its_gradient():
    ours, plain = U.clone().requires_grad_(), U.clone().requires_grad_()
    terms, _ = terms_of("hfs", ours, LV, gamma=5, beta=2)
    distance = terms["support_distance"]
    assert distance.item() == pytest.approx(1.80329333274939, rel=1e-12)
    rest = terms["loss"] - terms["reconstruction_loss"]
    torch.testing.assert_close(rest, 2 * terms["kl"] + 5 * distance)
    gaps = (plain[:, None] - plain).square()
    pairs = itertools.combinations(range(3), 2)
    sum((gaps[:, None, :, p] + gaps[:, :, r]).amin(-1).max() for p, r in pairs).backward()
    torch.testing.assert_close(torch.autograd.grad(distance, ours)[0], plain.grad)
    assert support_distance(torch.cartesian_prod(J, J, 2 * J), 25, RANDOM) == 0


def test_the_support_kernel_equals_the_plain_formula():
    means = torch.randn(3, 40, 9, generator=torch.Generator().manual_seed(0))
    found = []
    for each in (means.clone().requires_grad_(), means.double().requires_grad_()):
        with Operations() as seen:
            distances = torch.vmap(lambda mean: support_distance(mean, 25, RANDOM))(each)
        assert bool(seen.kernels) == (each.dtype == torch.float32)
        found.append([distances.double(), torch.autograd.grad(distances.sum(), each)[0].double()])
    torch.testing.assert_close(*found, rtol=1e-5, atol=1e-5)


def test_pairs_of_latents_are_drawn_without_replacement():
    each = [support_distance(U[:, pair], 1, RANDOM) for pair in ([0, 1], [0, 2], [1, 2])]
    found = {round(support_distance(U, 2, RANDOM.after(step)).item(), 9) for step in range(30)}
    assert found == {round((a + b).item(), 9) for a, b in itertools.combinations(each, 2)}


def test_slow_vaes_loss():
    order = [0, 2, 4, 6, 1, 3, 5, 7]
    terms, _ = terms_of("slow_vae", U[order], LV[order], {"partners": lambda x: x[:4]}, gamma=10)
    assert terms["slowness"].item() == pytest.approx(24.274813879691 - 0.781686172745)
    assert terms["loss"].item() - 8 * math.log(2) == pytest.approx(237.836995175030)


def test_ada_ml_vaes_shared_posterior():
    given = torch.tensor([0.0, 4.0]), torch.tensor([1.0, 3.0]).log()
    mean, logvar = METHODS.get("ada_ml_vae")().shared_posterior(*given)
    assert (mean.item(), logvar.exp().item()) == pytest.approx((1, 1.5))


@pytest.mark.parametrize(
    "base", ["beta_vae", "factor_vae", "beta_tc_vae", "dip_vae_i", "dip_vae_ii"]
)
@pytest.mark.parametrize(
    ("schedule", "step", "share"),
    [
        ("constant", 0, 1),
        ("linear", 2, 0.25),
        ("linear", 20, 1),
        ("switch", 8, 0),
        ("switch", 9, 1),
    ],
)
def test_the_supervised_term_is_added_to_the_plain_loss(base, schedule, step, share):
    targets = (LV[:, :2] + 3) / 2
    observed = {"labelled": lambda images: images, "targets": lambda _: targets}
    settings = {"label_weight": 3, "label_schedule": schedule, "label_steps": 8}
    ours, _ = terms_of(f"s2_{base}", U, LV, observed, step, **settings)
    term = torch.nn.functional.binary_cross_entropy(U[:, :2].sigmoid(), targets, reduction="sum")
    torch.testing.assert_close(ours["loss"], terms_of(base, U, LV)[0]["loss"] + 3 * share * term)


def test_the_four_kinds_of_labels():
    data = GreyImages()
    data.factor_sizes, data.factors = (2, 20), np.indices((2, 20)).reshape(2, 40).T
    method = partial(METHODS.get("s2_beta_vae"), num_labelled=5000)
    rows, exact = method().labelled_sample(data)
    np.testing.assert_allclose(exact, data.factors[rows] / (2, 20))
    binned, noisy, permuted = (
        method(labels=kind).labelled_sample(data)[1] for kind in ("binned", "noisy", "permuted")
    )
    np.testing.assert_allclose(binned, data.factors[rows] // (1, 4) / (2, 5))
    np.testing.assert_allclose((noisy != exact).float().mean(0), (0.05, 0.095), atol=0.015)
    mapping = set(zip(exact[:, 1].tolist(), permuted[:, 1].tolist(), strict=True))
    assert len(mapping) == len(permuted[:, 1].unique()) == 20 and not permuted.equal(exact)
    assert not method(label_seed=1).labelled_sample(data)[0].equal(rows)
