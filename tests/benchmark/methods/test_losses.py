"""Each objective and its gradients, against the protocol's formulas written out in float64."""

import math

import pytest
import torch
from torch.distributions import Normal, kl_divergence

from disbench.benchmark.first_names import FIRST_NAMES
from disbench.benchmark.methods.base import METHODS
from disbench.benchmark.networks.base import ARCHITECTURES
from disbench.benchmark.randomness import Streams
from disbench.benchmark.run import RunSpec, Training
from support.total_correlation import plain_tc, plain_weights
from support.training import GreyImages, plain_network, updated

BATCH, LATENTS = 8, 6
ESTIMATORS = ["mws", "mss0", "mss1", "density_ratio"]
DISCRIMINATOR = {"discriminator_width": 16, "discriminator_depth": 2}
SETTINGS = {
    "annealed_vae": {"anneal_steps": 10},
    "beta_vae": {},
    "dip_vae_i": {},
    "dip_vae_ii": {},
    "beta_stcvae": DISCRIMINATOR | {"group_size": 2},
    "beta_tc_vae": DISCRIMINATOR,
    "factor_vae": DISCRIMINATOR,
    "hfvae": DISCRIMINATOR | {"group_size": 3, "gamma": 2.5},
    "rtc_vae": DISCRIMINATOR,
}
TC_METHODS = ["beta_stcvae", "beta_tc_vae", "factor_vae", "hfvae", "rtc_vae"]
TESTED_ELSEWHERE = {"ada_gvae", "alpha_beta_vae", "infogan", "qlae"}
TESTED_ELSEWHERE |= METHODS.all().keys() - FIRST_NAMES["method"]  # in test_recent_methods.py


def small_run(method, strength=4.0, seed=0, **settings):
    kind = METHODS.get(method)
    return RunSpec(
        kind(**{kind.strength: strength} | SETTINGS[method] | settings),
        ARCHITECTURES.get("mlp")(latent_dim=LATENTS, width=24),
        Training(steps=20, batch_size=BATCH, learning_rate=1e-3),
        seed,
    )


def plain_density_ratio(weights, prefix, z, group_size, random):
    """(the estimate, the discriminator's loss)"""
    groups = z.split(group_size, dim=1)
    orders = random.permutations(f"{prefix}shuffle", len(groups), BATCH)
    shuffled = torch.cat([group[order] for group, order in zip(groups, orders, strict=True)], 1)
    own = f"auxiliary.{prefix}discriminator"
    real, fake = (plain_network(weights, own, each, 0.2) for each in (z, shuffled))
    p_real, p_fake = (each.softmax(1).clip(1e-6, 1 - 1e-6) for each in (real, fake))
    telling = -0.5 * p_real[:, 0].log().mean() - 0.5 * p_fake[:, 1].log().mean()
    return (real[:, 0] - real[:, 1]).mean(), telling


def plain_tc_penalty(method, weights, posterior, z, random):
    """(the penalty, each discriminator's loss)"""
    telling = {}

    def estimate(prefix, size):
        if method.tc_estimator == "density_ratio":
            tc, loss = plain_density_ratio(weights, prefix, z, size, random)
            telling[f"{prefix}discriminator_loss"] = loss
            return tc
        mixing = plain_weights(method.tc_estimator, BATCH, 40)
        if method.tc_estimator == "mws":  # training drops its constant
            mixing = torch.ones_like(mixing)
        return plain_tc(mixing, posterior, z, size)

    tc = estimate("", 1)
    if method.name == "factor_vae":
        return method.gamma * tc, telling
    if method.name == "beta_tc_vae":
        return (method.beta - 1) * tc, telling
    if method.name == "rtc_vae":
        eta = max(10, method.beta) if method.eta is None else method.eta
        return method.beta * tc + eta * posterior.variance.sum() / BATCH, telling
    joint = estimate("group_", method.group_size)
    within = method.gamma * (tc - joint) if method.name == "hfvae" else 0
    return -tc + method.beta * joint + within, telling


def plain_losses(run, weights, step):
    """(the VAE's loss, each discriminator's by name)"""
    method, random = run.method, Streams.of(run.seed).after(step)
    images = GreyImages().pixels[random.integers("batch", (BATCH,), 40)].flatten(1).double()
    mean, logvar = plain_network(weights, "encoder", images).split(LATENTS, dim=1)
    posterior = Normal(mean, logvar.exp().sqrt())
    z = mean + posterior.scale * random.normal("posterior", (BATCH, LATENTS)).double()
    p = plain_network(weights, "decoder", z).sigmoid()
    error = -(images * p.log() + (1 - images) * (1 - p).log()).sum(1).mean()
    kl = kl_divergence(posterior, Normal(0, 1)).sum(1).mean()

    if method.name == "beta_vae":
        return error + method.beta * kl, {}
    if method.name == "annealed_vae":
        return error + 1000 * abs(kl - method.c_max * min(1, step / method.anneal_steps)), {}
    if method.name in TC_METHODS:
        penalty, telling = plain_tc_penalty(method, weights, posterior, z, random)
        return error + kl + penalty, telling
    covariance, diagonal_weight = torch.cov(mean.T, correction=0), 10
    if method.name == "dip_vae_ii":
        covariance, diagonal_weight = covariance + posterior.variance.mean(0).diag(), 1
    pairs = [(i, j) for i in range(LATENTS) for j in range(LATENTS) if i != j]
    off = sum(covariance[pair] ** 2 for pair in pairs)
    on = sum((covariance[i, i] - 1) ** 2 for i in range(LATENTS))
    return error + kl + method.lambda_od * (off + diagonal_weight * on), {}


def plain_gradients(run, weights, step):
    loss, telling = plain_losses(run, weights, step)

    def trained_by(name):
        return telling[f"{name.split('.')[1]}_loss"] if "auxiliary" in name else loss

    return {
        name: torch.autograd.grad(trained_by(name), weight, retain_graph=True)[0]
        for name, weight in weights.items()
    }


def weights_of(stack, index):
    return {name: w[index].detach().double().requires_grad_() for name, w in stack.weights.items()}


def assert_plain(runs, step):
    stack = updated(runs, step)
    terms = stack.backpropagate()
    for index, run in enumerate(runs):
        weights = weights_of(stack, index)
        loss, telling = plain_losses(run, weights, step)
        assert terms["loss"][index].item() == pytest.approx(loss.item(), rel=2e-5)
        for name, expected in telling.items():
            assert terms[name][index].item() == pytest.approx(expected.item(), rel=1e-5)
        for name, expected in plain_gradients(run, weights, step).items():
            scale = expected.abs().max()
            assert scale > 0
            assert (stack.weights[name].grad[index] - expected).abs().max() < 1e-4 * scale, name


def test_every_method_is_covered():
    assert METHODS.all().keys() - TESTED_ELSEWHERE == SETTINGS.keys()


@pytest.mark.parametrize("method", SETTINGS)
@pytest.mark.parametrize("stack_size", [1, 2])
@pytest.mark.parametrize("step", [0, 4, 15])  # before, during and after annealing
def test_loss_and_gradient(method, stack_size, step):
    assert_plain([small_run(method, 3.0 + 2 * seed, seed) for seed in range(stack_size)], step)


@pytest.mark.parametrize("method", TC_METHODS)
@pytest.mark.parametrize("estimator", ESTIMATORS)
def test_every_estimator_serves_every_method(method, estimator):
    strengths = [3.0, 12.0]  # on both sides of RTC-VAE's floor for η
    runs = [small_run(method, s, seed, tc_estimator=estimator) for seed, s in enumerate(strengths)]
    assert_plain(runs, 4)


def test_a_given_eta_has_no_floor():
    assert_plain([small_run("rtc_vae", 12.0, eta=2)], 4)


@pytest.mark.parametrize("estimator", ESTIMATORS)
@pytest.mark.parametrize(
    ("method", "settings", "equal"),
    [
        ("beta_stcvae", {"group_size": 1}, "beta_tc_vae"),
        ("hfvae", {"gamma": 4.0}, "beta_tc_vae"),
        ("rtc_vae", {"eta": 0}, "factor_vae"),
    ],
)
def test_special_cases_are_older_methods(method, settings, equal, estimator):
    special = updated([small_run(method, 4.0, tc_estimator=estimator, **settings)], 3)
    older = updated([small_run(equal, 4.0, tc_estimator=estimator)], 3)
    terms = special.backpropagate()
    for name, expected in older.backpropagate().items():
        torch.testing.assert_close(terms[name], expected)
    for name, weight in older.weights.items():
        torch.testing.assert_close(special.weights[name].grad, weight.grad)


@pytest.mark.parametrize("method", ["beta_vae", "factor_vae"])
def test_updates_are_tensorflows_adam(method):
    run = small_run(method)
    weights = weights_of(updated([run], 0), 0)
    moments = {name: [0, 0] for name in weights}
    for t in range(1, 11):
        for name, gradient in plain_gradients(run, weights, t - 1).items():
            rate, b1, b2 = (1e-4, 0.5, 0.9) if "auxiliary" in name else (1e-3, 0.9, 0.999)
            m, v = moments[name]
            m, v = moments[name] = b1 * m + (1 - b1) * gradient, b2 * v + (1 - b2) * gradient**2
            change = rate * math.sqrt(1 - b2**t) / (1 - b1**t) * m / (v.sqrt() + 1e-8)
            weights[name] = (weights[name] - change).detach().requires_grad_()
    for name, actual in weights_of(updated([run], 10), 0).items():
        torch.testing.assert_close(actual, weights[name], rtol=0, atol=2e-6)


def test_epsilon_is_tensorflows():
    """With a gradient as small as ε, PyTorch's own first step would be 16 times as long."""
    from disbench.benchmark.training.adam import ProtocolAdam

    weight = torch.zeros(1, requires_grad=True)
    weight.grad = torch.tensor([1e-8])
    ProtocolAdam([{"params": [weight], "lr": 1.0, "betas": (0.9, 0.999)}]).update(1)
    assert weight.item() == pytest.approx(-math.sqrt(0.001) / (math.sqrt(0.001) + 1), rel=1e-5)


def test_elbo_terms_are_those_of_training():
    run, data = small_run("beta_vae"), GreyImages()
    random = Streams.of(run.seed)
    images = data.pixels[random.integers("batch", (BATCH,), 40)]
    terms = run.initial_model(data.shape).elbo_terms(images, random)
    loss, _ = plain_losses(run, weights_of(updated([run], 0), 0), 0)
    total = terms["reconstruction_loss"].mean() + 4 * terms["kl"].mean()
    assert total.item() == pytest.approx(loss.item(), rel=1e-5)
