"""Each fused kernel against PyTorch's own operations in float64."""

import os
import subprocess
import sys

import numpy as np
import pytest
import torch
from torch.nn import functional

from disbench.benchmark.kernels import bernoulli
from disbench.benchmark.methods.total_correlation.estimators import minibatch_penalties
from disbench.benchmark.networks.layers import doubling_conv, halving_conv
from disbench.benchmark.networks.likelihoods import DenseDecoder, Likelihood
from disbench.benchmark.networks.mlp import Mlp
from support.training import Operations

BERNOULLI = Likelihood("bernoulli", 1)


@pytest.fixture(autouse=True)
def one_thread_and_a_seed():
    before = torch.get_num_threads()
    torch.set_num_threads(1)
    torch.manual_seed(0)
    yield
    torch.set_num_threads(before)


def assert_agree(function, exact, inputs, kernel, tolerance=3e-6):
    """Values and gradients. `kernel` is the operator that must be used, or None for none."""
    narrow = [each.detach().requires_grad_() for each in inputs]
    wide = [each.detach().double().requires_grad_() for each in inputs]
    expected = exact(*wide)
    upstream = torch.randn(expected.shape)
    with Operations() as operations:
        found = function(*narrow)
        gradients = torch.autograd.grad(found, narrow, upstream)
    assert kernel in operations.kernels if kernel else not operations.kernels
    wanted = torch.autograd.grad(expected, wide, upstream.double())
    for ours, theirs in zip((found, *gradients), (expected, *wanted), strict=True):
        assert ours.shape == theirs.shape
        assert (ours - theirs).abs().max() <= tolerance * theirs.abs().max()


def through(module):
    names = [name for name, _ in module.named_parameters()]

    def call(inputs, *weights, extra=()):
        given = dict(zip(names, weights, strict=True))
        return torch.func.functional_call(module, given, (inputs, *extra))

    return call, [torch.empty_like(each).normal_() for each in module.parameters()]


def test_the_polynomials_are_exact_to_float32():
    sizes = torch.logspace(-8, 1.9, 2000)
    logits = torch.cat([sizes, -sizes]).view(-1, 1, 1)  # a run for each
    losses, slopes = bernoulli.loss(logits, torch.zeros_like(logits))
    exact = logits.double().flatten()
    torch.testing.assert_close(losses.double(), exact.exp().log1p(), rtol=5e-7, atol=0)
    torch.testing.assert_close(slopes.flatten().double(), exact.sigmoid(), rtol=5e-7, atol=0)


@pytest.mark.parametrize(("bias", "rectifies"), [(True, True), (True, False), (False, True)])
@pytest.mark.parametrize(
    ("count", "coarse", "fine", "height", "width", "is_fused"),
    [
        (3, 32, 1, 8, 12, True),
        (9, 64, 3, 16, 16, True),  # several blocks of images, and a last one that is short
        (2, 32, 2, 1, 4, True),
        (19, 7, 32, 4, 4, True),
        (2, 64, 64, 3, 8, True),
        (2, 32, 32, 4, 6, False),
        (2, 32, 20, 4, 4, False),
        (2, 20, 1, 4, 4, False),
    ],
)
def test_convolutions(count, coarse, fine, height, width, is_fused, bias, rectifies):
    geometry, kernel = {"stride": 2, "padding": 1}, "doubled" if is_fused else None
    for layer, exact, shape in (
        (doubling_conv(coarse, fine, bias), functional.conv_transpose2d, (coarse, height, width)),
        (halving_conv(fine, coarse, bias=bias), functional.conv2d, (fine, 2 * height, 2 * width)),
    ):
        layer.rectifies, activation = rectifies, torch.relu if rectifies else torch.clone
        call, weights = through(layer)
        inputs = [torch.randn(count, *shape), *weights]
        assert_agree(call, lambda *g, f=exact, a=activation: a(f(*g, **geometry)), inputs, kernel)


def test_a_convolution_still_refuses_the_wrong_channels():
    for layer in (halving_conv(1, 32), doubling_conv(32, 32)):
        with pytest.raises(RuntimeError, match="channels"):
            layer(torch.zeros(2, 3, 8, 8))


def cross_entropy(logits, targets):
    return functional.binary_cross_entropy_with_logits(logits, targets.to(logits), reduction="sum")


@pytest.mark.parametrize("scale", [0.01, 3, 300])
def test_the_pixel_loss(scale):
    logits, targets = scale * torch.randn(5, 3, 7, 11), torch.rand(5, 3, 7, 11)
    assert_agree(
        lambda x: BERNOULLI.total_loss(lambda z: z, x, targets),
        lambda x: cross_entropy(x, targets),
        [logits],
        "fused_loss",
    )


def test_a_nearly_perfect_reconstruction_keeps_its_small_loss():
    targets = (torch.rand(2, 1, 8, 8) < 0.5).float()
    loss = BERNOULLI.total_loss(lambda z: z, (50 * targets - 25).requires_grad_(), targets)
    assert loss.item() == pytest.approx(128 * np.exp(-25), rel=1e-5, abs=0)


@pytest.mark.parametrize("value", ["nan", "inf", "-inf"])
def test_a_logit_that_is_not_finite_shows_in_the_loss(value):
    for target in (0.0, 1.0):
        logits = torch.zeros(2, 1, 8, 8).index_fill(3, torch.tensor(5), float(value))
        loss = BERNOULLI.total_loss(lambda z: z, logits, torch.full_like(logits, target))
        assert not loss.isfinite()


@pytest.mark.parametrize(
    ("count", "width", "shape"),
    [(8, 32, (1, 32, 32)), (4, 12, (3, 20, 24)), (12, 64, (1, 16, 34)), (5, 6, (1, 9, 9))],
)
def test_the_last_dense_layer_with_its_loss_in_a_stack(count, width, shape):
    call, weights = through(DenseDecoder(*Mlp(width=width, depth=1, latent_dim=3).decoder(shape)))
    targets = torch.rand(2, count, *shape)
    inputs = [torch.randn(2, count, 3), *(torch.stack([w / 3, -w / 5]) for w in weights)]
    fused = torch.vmap(lambda images, *given: call(*given, extra=[images]))
    exact = torch.vmap(lambda images, *given: cross_entropy(call(*given), images))
    assert_agree(lambda *g: fused(targets, *g), lambda *g: exact(targets, *g), inputs, "fused_loss")


@pytest.mark.parametrize("estimator", ["mws", "mss0", "mss1"])
@pytest.mark.parametrize(("count", "spread"), [(64, 1), (7, 1), (20, 30)])
def test_the_mixtures_of_posteriors(estimator, count, spread):
    """float64 takes the plain formula, which test_total_correlation.py holds to the papers'."""

    def penalties(noise, mean, logvar):
        sample = mean + noise * (logvar / 2).exp()
        return torch.stack(minibatch_penalties(estimator, sample, mean, logvar, 1000, [1, 2, 3]))

    inputs = [torch.randn(2, count, 6) * scale for scale in (1, spread, 1)]
    assert_agree(torch.vmap(penalties), torch.vmap(penalties), inputs, "fused_loss", 1e-4)


@pytest.mark.parametrize("network", ["dense", "convolutional"])
def test_a_plugin_can_take_further_derivatives(network):
    if network == "dense":
        decoder = DenseDecoder(*Mlp(width=8, latent_dim=3).decoder((1, 32, 32)))
        latents = torch.randn(4, 3)
    else:
        decoder = torch.nn.Sequential(halving_conv(1, 32), torch.nn.Tanh(), doubling_conv(32, 1))
        decoder[0].rectifies, latents = True, torch.randn(4, 1, 32, 32)
    targets = torch.rand(4, 1, 32, 32)

    def derivatives(latents, targets):
        def loss(latents):
            return BERNOULLI.total_loss(decoder, latents, targets)

        weights, free = list(decoder.parameters()), latents.clone().requires_grad_()
        slopes = torch.autograd.grad(loss(free), [free, *weights], create_graph=True)
        wanted = targets.clone().requires_grad_()
        return [
            *torch.autograd.grad(sum(each.square().sum() for each in slopes), weights),
            *torch.autograd.grad(BERNOULLI.total_loss(decoder, latents, wanted), wanted),
            torch.func.grad(loss)(latents),
            torch.func.jvp(loss, (latents,), (latents,))[1],
        ]

    found = derivatives(latents, targets)
    decoder.double()
    for ours, theirs in zip(found, derivatives(latents.double(), targets.double()), strict=True):
        assert (ours - theirs).abs().max() <= 1e-4 * theirs.abs().max()


@pytest.mark.slow
def test_the_narrower_vectors_of_other_processors(tmp_path):
    """Also with each index checked, as far as numba can."""
    command = [sys.executable, "-m", "pytest", "-q", __file__, "-k", "not other_processors"]
    settings = {"ATEN_CPU_CAPABILITY": "default", "NUMBA_BOUNDSCHECK": "1"}
    settings["NUMBA_CACHE_DIR"] = str(tmp_path)
    done = subprocess.run(command, env=os.environ | settings, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout
